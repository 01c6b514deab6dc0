"""One model's queue, and the attempts that are under way."""

import asyncio
import heapq
import itertools
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from synth.llm.limits import Pacer
from synth.llm.model import Model
from synth.llm.request import Backend, Reply, Request

_LEAST_SAMPLES, _SHORTEST_WAIT = 8, 1.0
_CLEAR_LEAD = 3  # races that later attempts won, less those that they lost
_MOST_ATTEMPTS_AT_ONCE = 3
_TIMES_THE_USUAL = 3  # of the 90th percentile of a step's latency
THINKING_ROOM = 4000  # tokens that are added to each reply's limit, once a model is seen to reason


class Asker(Protocol):
    """The item that waits for a reply."""

    index: int

    @property
    def is_relied_on(self) -> bool:
        """Whether the prompts of later items depend on what it gets."""


@dataclass(eq=False, slots=True)
class PendingRequest:
    key: str
    step: str
    request: Request
    asker: Asker
    reply: asyncio.Future[Reply]
    failures: int = 0
    attempts: int = 0  # in the queue or in a slot
    is_hedged: bool = False  # it has had a second attempt beside a slow one
    has_thinking_room: bool = False


@dataclass(eq=False, slots=True)
class Attempt:
    pending: PendingRequest
    sent_at: float
    number: int  # among its request's attempts that run side by side


@dataclass(eq=False)
class Endpoint:
    model: Model
    backend: Backend
    identity: str
    # The oldest item goes first, so that a budget buys finished records, not many first steps.
    queue: list[tuple[int, int, PendingRequest]] = field(default_factory=list)
    in_flight: int = 0
    under_way: dict[asyncio.Task[None], Attempt] = field(default_factory=dict)  # the oldest first
    fault: str = ""  # the latest passing fault, until a reply arrives
    reasons: bool = False  # its thinking has run into a reply's limit

    def __post_init__(self) -> None:
        self.pacer = Pacer(self.model)
        self._serial = itertools.count()
        self._latencies: dict[str, deque[float]] = defaultdict(partial(deque, maxlen=256))
        self._latest_answered = 0.0  # when it was sent
        self._later_lead = 0

    @property
    def hedging_pays(self) -> bool:
        """Whether a second attempt at a slow request usually ends before the first."""
        return self._later_lead >= _CLEAR_LEAD

    def enqueue(self, pending: PendingRequest) -> None:
        pending.attempts += 1
        heapq.heappush(self.queue, (pending.asker.index, next(self._serial), pending))

    @property
    def sets_own_limits(self) -> bool:
        """Whether reply limits are Synth's to raise. A batch cannot be asked again at once."""
        return not (self.model.thinking_tokens or self.model.max_tokens or self.model.batch)

    def give_thinking_room(self, pending: PendingRequest) -> None:
        """Raise a request's reply limit if the model reasons. Its journal key stays the same."""
        request = pending.request
        if self.reasons and not pending.has_thinking_room and request.scored is None:
            pending.request = replace(request, max_tokens=request.max_tokens + THINKING_ROOM)
            pending.has_thinking_room = True

    def is_cut_by_thinking(self, reply: Reply) -> bool:
        """Whether reasoning used up the limit. Where a server hides that, the reply is empty."""
        is_hidden = not (self.backend.in_process or reply.text or reply.tool_calls)
        return reply.finish == "length" and bool(reply.reasoning or is_hidden)

    def answered(self, attempt: Attempt, now: float) -> None:
        self.fault = ""
        self._latencies[attempt.pending.step].append(now - attempt.sent_at)
        self._latest_answered = max(self._latest_answered, attempt.sent_at)
        if attempt.pending.attempts > 1:
            self._later_lead += 1 if attempt.number > 1 else -1

    def overdue(self, now: float) -> Iterator[tuple[PendingRequest, float, bool]]:
        """Each late request, its age over its step's fair wait, and whether a later one ended."""
        waits: dict[str, float] = {}
        for attempt in self.under_way.values():
            if (age := now - attempt.sent_at) < _SHORTEST_WAIT:
                return
            pending = attempt.pending
            if pending.step not in waits:
                waits[pending.step] = self._fair_wait(pending.step)
            is_latest_of_few = attempt.number == pending.attempts < _MOST_ATTEMPTS_AT_ONCE
            may_add = not pending.is_hedged or (is_latest_of_few and self.hedging_pays)
            if age > waits[pending.step] and may_add:
                yield pending, age / waits[pending.step], attempt.sent_at < self._latest_answered

    def _fair_wait(self, step: str) -> float:
        if len(seen := sorted(self._latencies[step])) < _LEAST_SAMPLES:
            return float("inf")
        return max(_TIMES_THE_USUAL * seen[len(seen) * 9 // 10], _SHORTEST_WAIT)
