"""Answers a request from the journal, or sends it when a slot and the budget allow."""

import asyncio
import heapq
import itertools
import time
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from synth.llm.journal import Journal
from synth.llm.limits import NoReply, Sender
from synth.llm.model import Model
from synth.llm.request import Backend, Reply, Request
from synth.records import digest
from synth.runner.budget import Ledger
from synth.runner.calls import Call


@dataclass(order=True, slots=True)
class _Ticket:
    # The oldest item goes first, so that a budget buys finished records, not many first steps.
    rank: tuple[int, int]
    key: str
    step: str
    request: Request
    reply: asyncio.Future[Reply | NoReply]


@dataclass(eq=False)
class Lane:
    """One model's queue."""

    model: Model
    backend: Backend
    identity: str
    queue: list[_Ticket] = field(default_factory=list)
    in_flight: int = 0

    def __post_init__(self) -> None:
        self.sender = Sender(self.backend, self.model)

    def request(self, call: Call) -> Request:
        """The call under this model's own sampling options."""
        model, asked = self.model, call.request
        limit = (call.writes and model.max_tokens) or asked.max_tokens
        own = asked.temperature > 0 and model.temperature is not None
        return replace(
            asked,
            max_tokens=limit + (0 if asked.scored else model.thinking_tokens),
            temperature=model.temperature or 0 if own else asked.temperature,
            top_p=model.top_p if asked.temperature > 0 else None,
        )


class Gate(Protocol):
    def before_sending(self) -> None:
        """Raises if nothing may be bought."""

    def remember(self) -> None:
        """Called with the first reply that is bought."""


class Dispatcher:
    def __init__(
        self, lanes: Mapping[str, Lane], journal: Journal, ledger: Ledger, seed: int, gate: Gate
    ) -> None:
        self.roles, self.lanes, self.journal = lanes, list(lanes.values()), journal
        self.changed = asyncio.Event()
        self.failure: BaseException | None = None
        self.sending = False  # not until the journal has given all it can
        self._ledger, self._seed, self._gate = ledger, seed, gate
        # Only one in-process model is in memory at a time.
        self._resident = next((lane for lane in self.lanes if lane.backend.in_process), None)
        self._pending: dict[str, asyncio.Future[Reply | NoReply]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._serial = itertools.count()
        self._last_reply_at = 0.0

    def lookup(self, key: str) -> Reply | None:
        self.changed.set()
        return self.journal.get(key)

    async def fetch(self, lane: Lane, key: str, step: str, request: Request, item: int) -> Reply:
        if key not in self._pending:
            reply = self._pending[key] = asyncio.get_running_loop().create_future()
            ticket = _Ticket((item, next(self._serial)), key, step, request, reply)
            heapq.heappush(lane.queue, ticket)
            self._pump()
        outcome = await asyncio.shield(self._pending[key])
        if isinstance(outcome, NoReply):
            raise outcome
        return outcome

    def room(self) -> int:
        """How many more requests would keep the lanes full, with a few ready to follow."""
        free = (
            x.backend.concurrency * 9 // 8 + 1 - x.in_flight - len(x.queue) for x in self._active()
        )
        return min(free, default=0)

    def start(self) -> None:
        """The journal has given all it can."""
        self._gate.before_sending()
        self.sending, self._last_reply_at = True, time.monotonic()
        self._pump()

    def all_waiting(self) -> None:
        """No more requests will come until one is answered: swap models, send a batch, or stop."""
        resident, tasks = self._resident, len(self._tasks)
        wanted = [lane for lane in self.lanes if lane.backend.in_process and lane.queue]
        if resident and wanted and not (resident.queue or resident.in_flight):
            self._resident = None
            self._spawn(self._swap(resident, wanted[0]))
        over_budget = self._pump()
        if over_budget and not self._tasks:
            raise over_budget
        if len(self._tasks) == tasks:
            for lane in self.lanes:
                lane.backend.all_waiting()

    def fail(self, error: Exception) -> None:
        self.failure = self.failure or error
        self.changed.set()

    async def drain(self) -> None:
        """Send no more, but journal the replies that are already being paid for."""
        self.sending = False
        for lane in self.lanes:
            lane.sender.stop()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.drain()

    async def _swap(self, old: Lane, new: Lane) -> None:
        try:
            await old.backend.close()
        except Exception as error:
            self.fail(error)
        self._resident = new
        self.changed.set()

    def _spawn(self, coroutine: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._tasks.discard)

    def _active(self) -> list[Lane]:
        return [x for x in self.lanes if not x.backend.in_process or x is self._resident]

    def _pump(self) -> Exception | None:
        for lane in self._active() if self.sending and not self.failure else ():
            while lane.queue and lane.in_flight < lane.backend.concurrency:
                request = lane.queue[0].request
                worst = (lane.identity, request.input_bound(), request.max_tokens)
                if over_budget := self._ledger.reserve(*worst):
                    return over_budget
                lane.in_flight += 1
                self._spawn(self._send(lane, heapq.heappop(lane.queue), worst))
        return None

    async def _send(self, lane: Lane, ticket: _Ticket, worst: tuple[str, int, int]) -> None:
        try:
            seed = int(digest([self._seed, ticket.key]), 16) >> 33
            reply = await lane.sender.send(ticket.request, ticket.key, seed)
            self._save(lane, ticket, reply)
            ticket.reply.set_result(reply)
        except NoReply as failure:
            ticket.reply.set_result(failure)
        except Exception as error:
            self.fail(error)
        finally:
            del self._pending[ticket.key]
            lane.in_flight -= 1
            self._ledger.release(*worst)
            self.changed.set()
        self._pump()

    def _save(self, lane: Lane, ticket: _Ticket, reply: Reply) -> None:
        if not self._ledger.usage.sent:
            self._gate.remember()
        now = time.monotonic()
        seconds, self._last_reply_at = now - self._last_reply_at, now
        self.journal.put(ticket.key, lane.identity, ticket.step, ticket.request, reply, seconds)
        self._ledger.charge(lane.identity, reply.input_tokens, reply.output_tokens, seconds)
