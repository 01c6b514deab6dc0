"""Writes down what requests give and cost: in the journal, the ledger and the summary."""

import time
from collections.abc import Callable

from synth.llm.journal import Journal, Spent
from synth.llm.request import Observer, Reply, Request
from synth.llm.runner.budget import Ledger
from synth.llm.runner.endpoint import THINKING_ROOM, Endpoint, PendingRequest


class Bookkeeper:
    """Records each reply and cost. It calls `before_first` before it saves a run's first reply."""

    def __init__(self, journal: Journal, ledger: Ledger, before_first: Callable[[], None]) -> None:
        self.journal, self.ledger = journal, ledger
        # What a server did to the replies still holds when they are replayed.
        self.notes = journal.recall(f"{journal.writer}notes")  # whether each lasts
        self._before_first = before_first
        self._failures: dict[str, Reply] = {}  # that --retry-failed has set aside
        self._failed_now: set[str] = set()
        self._last_reply_at = 0.0

    def start_clock(self) -> None:
        self._last_reply_at = time.monotonic()

    def lookup(self, endpoint: Endpoint, key: str) -> Reply | None:
        reply = self.journal.get(key)
        asks_again = endpoint.model.retry_failed and key not in self._failed_now
        if reply and reply.has_failed and asks_again:
            self._failures[key] = reply
            return None
        return reply

    def save(self, endpoint: Endpoint, pending: PendingRequest, reply: Reply) -> None:
        if not self.ledger.usage.sent:
            self._before_first()
        now, model = time.monotonic(), endpoint.identity
        seconds, self._last_reply_at = now - self._last_reply_at, now
        if replaced := self._failures.pop(pending.key, None):
            self.journal.put_loss(model, replaced)
            self.ledger.write_off(replaced)
        if reply.has_failed:
            self._failed_now.add(pending.key)
        self.journal.put(pending.key, model, pending.step, pending.request, reply, seconds)
        self.ledger.charge(Spent(model, pending.step, 1, *reply.tokens, seconds))
        self.ledger.learn(model, pending.request, reply)

    def charge_loss(self, endpoint: Endpoint, billed: Reply) -> None:
        self.journal.put_loss(endpoint.identity, billed)
        self.ledger.charge(Spent(endpoint.identity, "", 0, *billed.tokens))

    def is_known_to_reason(self, endpoint: Endpoint) -> bool:
        return endpoint.identity in self.journal.recall("models that reason")

    def remember_that_it_reasons(self, endpoint: Endpoint) -> None:
        known = self.journal.recall("models that reason")
        self.journal.remember("models that reason", known | {endpoint.identity: True})
        self.note(
            f"{endpoint.identity} reasons first, so each reply had {THINKING_ROOM:,} more tokens. "
            "--thinking-tokens sets another number.",
            lasts=True,
        )

    def note_unanswered(self, key: str) -> bool:
        """Note that a request went unanswered. Gives whether it did in an earlier run too."""
        is_known = key not in self._failed_now and bool(self.journal.recall(f"unanswered {key}"))
        self._failed_now.add(key)
        if self.ledger.usage.requests:  # else the server may fail all but the smallest requests
            self.journal.remember(f"unanswered {key}", {"once": True})
        return is_known

    def note(self, text: str, lasts: bool) -> None:
        if text not in self.notes:
            self.notes[text] = lasts
            lasting = {note: True for note, stays in self.notes.items() if stays}
            self.journal.remember(f"{self.journal.writer}notes", lasting)


class EndpointObserver(Observer):
    def __init__(self, keeper: Bookkeeper, endpoint: Endpoint) -> None:
        self._keeper, self._endpoint = keeper, endpoint

    def billed(self, tokens: Reply, request: Request) -> None:
        self._keeper.charge_loss(self._endpoint, tokens)
        self._keeper.ledger.learn(self._endpoint.identity, request, tokens)

    def note(self, text: str, lasts: bool = True) -> None:
        self._keeper.note(text, lasts)
