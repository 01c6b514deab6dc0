"""Answers a request from the journal, or sends it when a slot and the budget allow."""

import asyncio
import heapq
import time
from collections.abc import Callable, Coroutine, Mapping

from synth.core.errors import StoppedEarly
from synth.core.records import digest
from synth.llm.request import UNANSWERED, Reply, Request, Transient
from synth.llm.runner.bookkeeping import Books, LaneObserver
from synth.llm.runner.budget import Reservation
from synth.llm.runner.lane import Asker, Attempt, Lane, Ticket

_MOST_UNANSWERED = 64  # in a row, though test requests are answered


class Dispatcher:
    """`before_sending` raises if nothing may be bought."""

    def __init__(
        self, lanes: Mapping[str, Lane], books: Books, seed: int, before_sending: Callable[[], None]
    ) -> None:
        self.roles, self.lanes, self.journal = lanes, list(lanes.values()), books.journal
        self.changed = asyncio.Event()
        self.failure: BaseException | None = None
        self.sending = False  # not until the journal has given all it can
        self._books, self._seed, self._before_sending = books, seed, before_sending
        for lane in self.lanes:
            lane.backend.observer = LaneObserver(books, lane)
            lane.reasons = lane.sets_own_limits and books.is_known_to_reason(lane)
        # Only one in-process model is in memory at a time.
        self._resident = next((lane for lane in self.lanes if lane.backend.in_process), None)
        self._pending: dict[str, Ticket] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._unanswered = 0

    def lookup(self, lane: Lane, key: str) -> Reply | None:
        self.changed.set()
        return self._books.lookup(lane, key)

    async def fetch(self, lane: Lane, key: str, step: str, request: Request, asker: Asker) -> Reply:
        if not (ticket := self._pending.get(key)):
            reply = asyncio.get_running_loop().create_future()
            ticket = Ticket(key, step, request, asker, reply)
            self._pending[key] = ticket
            lane.enqueue(ticket)
            self._pump()
        return await asyncio.shield(ticket.reply)

    def room(self) -> int:
        """How many more requests would keep the lanes full, with a few ready to follow."""
        free = (
            x.backend.concurrency * 9 // 8 + 1 - x.in_flight - len(x.queue) for x in self._active()
        )
        return min(free, default=0)

    def start(self) -> None:
        """The journal has given all it can."""
        self._before_sending()
        self._books.start_clock()
        self.sending = True
        self._pump()

    def double(self, lane: Lane, ticket: Ticket) -> None:
        """Send a second attempt beside a slow one. The first reply counts, and both are charged."""
        ticket.is_doubled = True
        lane.enqueue(ticket)
        self._pump()

    def drop(self, lane: Lane, ticket: Ticket) -> None:
        """Wait no longer for a request that the run does not need. It may be billed in full."""
        ticket.is_doubled = True
        self._cancel_attempts(lane, ticket, ticket.request.unknown_bill())

    def _cancel_attempts(self, lane: Lane, ticket: Ticket, bill: Reply) -> None:
        for task, attempt in lane.under_way.items():
            if attempt.ticket is ticket:
                task.cancel()
                self._books.lose(lane, bill)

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
            lane.pacer.stop()
            lane.backend.abandon()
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
                ticket = lane.queue[0][-1]
                if not ticket.reply.done():
                    lane.give_thinking_room(ticket)
                    held = self._books.ledger.reserve(lane.identity, ticket.request)
                    if isinstance(held, Exception):
                        return held
                    lane.in_flight += 1
                    self._spawn(self._fill_slot(lane, ticket, held))
                heapq.heappop(lane.queue)
        return None

    async def _fill_slot(self, lane: Lane, ticket: Ticket, held: Reservation) -> None:
        """Each attempt has a reservation of its own, since one that fails may be billed."""
        may_raise_limit = lane.sets_own_limits and not ticket.has_thinking_room
        try:
            try:
                reply = await self._attempt(lane, ticket)
                if reply and may_raise_limit and lane.is_cut_by_thinking(reply):
                    self._ask_with_room(lane, ticket, reply)
                elif reply:
                    self._settle(lane, ticket, reply)
            except Transient as fault:
                await self._recover(lane, ticket, fault)
        except Exception as error:
            self.fail(error)
        finally:
            lane.in_flight -= 1
            self._books.ledger.release(held)
            self.changed.set()
        self._pump()

    async def _attempt(self, lane: Lane, ticket: Ticket) -> Reply | None:
        booked, task = await lane.pacer.admit(ticket.request), asyncio.current_task()
        if ticket.reply.done():
            return None
        assert task
        seed = int(digest([self._seed, ticket.key]), 16) >> 33 if lane.backend.in_process else 0
        lane.under_way[task] = attempt = Attempt(ticket, time.monotonic(), ticket.attempts)
        try:
            reply = await lane.backend.complete(ticket.request, ticket.key, seed)
        finally:
            del lane.under_way[task]
        lane.answered(attempt, time.monotonic())
        lane.pacer.settle(booked, reply)
        self._unanswered = 0
        return reply

    def _ask_with_room(self, lane: Lane, ticket: Ticket, cut: Reply) -> None:
        """From now on, each request to this model has room for its thinking."""
        self._books.lose(lane, cut)
        self._books.remember_that_it_reasons(lane)
        lane.reasons = True
        ticket.attempts -= 1
        if not ticket.attempts:  # else another attempt goes on
            lane.enqueue(ticket)

    def _settle(self, lane: Lane, ticket: Ticket, reply: Reply) -> None:
        if reply.finish != UNANSWERED:
            self._books.save(lane, ticket, reply)
        del self._pending[ticket.key]
        ticket.reply.set_result(reply)
        if ticket.is_doubled:  # the other's bill is unknown, and likely the same
            self._cancel_attempts(lane, ticket, reply)

    async def _recover(self, lane: Lane, ticket: Ticket, fault: Transient) -> None:
        """The slot stays taken meanwhile, so that a server in trouble gets fewer requests."""
        lane.fault = f"retrying: {fault}"
        ticket.attempts -= 1
        if ticket.attempts:  # the other attempt goes on
            return
        ticket.failures += 1
        ticket.is_doubled = False
        if await lane.pacer.back_off(fault, ticket.failures):
            lane.enqueue(ticket)
            return
        try:
            reply = await lane.backend.after_retries(ticket.request, ticket.key, fault)
        except Transient as other:
            raise StoppedEarly(f"Out of retries ({other}). Run the same command again.") from None
        self._settle(lane, ticket, reply or self._give_up(ticket, fault))

    def _give_up(self, ticket: Ticket, fault: Transient) -> Reply:
        """The server answers others, but not this request."""
        is_own_fault = not fault.throttled and self._books.is_second_time(ticket.key)
        self._unanswered += not is_own_fault
        if self._unanswered > _MOST_UNANSWERED:
            raise StoppedEarly(
                f"{_MOST_UNANSWERED} requests in a row ran out of retries ({fault}), though a tiny "
                "one is answered. Check the server, or lower --concurrency, and run again."
            )
        # A reply that came in a later run would change, and so waste, all the prompts after it.
        is_final = is_own_fault or ticket.asker.is_relied_on
        return Reply(finish="failed" if is_final else UNANSWERED, error=str(fault))
