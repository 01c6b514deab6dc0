"""Answers a request from the journal, or sends it when a slot and the budget allow."""

import asyncio
import heapq
import time
from collections.abc import Callable, Coroutine, Mapping

from synth.core.errors import StoppedEarly
from synth.core.records import digest
from synth.llm.request import UNANSWERED, Reply, Request, Transient
from synth.llm.runner.bookkeeper import Bookkeeper, EndpointObserver
from synth.llm.runner.budget import Reservation
from synth.llm.runner.endpoint import Asker, Attempt, Endpoint, PendingRequest

_MOST_UNANSWERED = 64  # in a row, though test requests are answered


class Dispatcher:
    """Sends the requests of one run. `before_sending` raises if none may be bought."""

    def __init__(
        self,
        endpoints: Mapping[str, Endpoint],
        keeper: Bookkeeper,
        seed: int,
        before_sending: Callable[[], None],
    ) -> None:
        self.roles, self.endpoints = endpoints, list(endpoints.values())
        self.journal = keeper.journal
        self.changed = asyncio.Event()
        self.failure: BaseException | None = None
        self.sending = False  # until `start`
        self._keeper, self._seed, self._before_sending = keeper, seed, before_sending
        for endpoint in self.endpoints:
            endpoint.backend.observer = EndpointObserver(keeper, endpoint)
            endpoint.reasons = endpoint.sets_own_limits and keeper.is_known_to_reason(endpoint)
        self._in_process = [endpoint for endpoint in self.endpoints if endpoint.backend.in_process]
        self._resident = next(iter(self._in_process), None)  # only one is in memory at a time
        self._pending: dict[str, PendingRequest] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._unanswered = 0

    def lookup(self, endpoint: Endpoint, key: str) -> Reply | None:
        self.changed.set()
        return self._keeper.lookup(endpoint, key)

    async def fetch(
        self, endpoint: Endpoint, key: str, step: str, request: Request, asker: Asker
    ) -> Reply:
        if not (pending := self._pending.get(key)):
            reply = asyncio.get_running_loop().create_future()
            pending = PendingRequest(key, step, request, asker, reply)
            self._pending[key] = pending
            endpoint.enqueue(pending)
            self._pump()
        return await asyncio.shield(pending.reply)

    def room(self) -> int:
        """How many more requests would keep the endpoints full, with a few ready to follow."""
        free = (
            x.backend.concurrency * 9 // 8 + 1 - x.in_flight - len(x.queue) for x in self._active()
        )
        return min(free, default=0)

    def start(self) -> None:
        """Begin to send. Call it once no waiting request can be answered from the journal."""
        self._before_sending()
        self._keeper.start_clock()
        self.sending = True
        self._pump()

    def hedge(self, endpoint: Endpoint, pending: PendingRequest) -> None:
        """Send a second attempt beside a slow one. The first reply counts, and both are charged."""
        pending.is_hedged = True
        endpoint.enqueue(pending)
        self._pump()

    def drop(self, endpoint: Endpoint, pending: PendingRequest) -> None:
        """Wait no longer for a request that the run does not need. It may be billed in full."""
        pending.is_hedged = True
        self._cancel_attempts(endpoint, pending, pending.request.unknown_bill())

    def _cancel_attempts(self, endpoint: Endpoint, pending: PendingRequest, bill: Reply) -> None:
        for task, attempt in endpoint.under_way.items():
            if attempt.pending is pending:
                task.cancel()
                self._keeper.charge_loss(endpoint, bill)

    def all_waiting(self) -> None:
        """No more requests will come until one is answered: swap models, send a batch, or stop."""
        resident, tasks = self._resident, len(self._tasks)
        wanted = [endpoint for endpoint in self._in_process if endpoint.queue]
        if resident and wanted and not (resident.queue or resident.in_flight):
            self._resident = None
            self._spawn(self._swap(resident, wanted[0]))
        over_budget = self._pump()
        if over_budget and not self._tasks:
            raise over_budget
        if len(self._tasks) == tasks:
            for endpoint in self.endpoints:
                endpoint.backend.all_waiting()

    def fail(self, error: Exception) -> None:
        self.failure = self.failure or error
        self.changed.set()

    async def drain(self) -> None:
        """Send no more, but journal the replies that are already being paid for."""
        self.sending = False
        for endpoint in self.endpoints:
            endpoint.pacer.stop()
            endpoint.backend.abandon()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.drain()

    async def _swap(self, old: Endpoint, new: Endpoint) -> None:
        try:
            await old.backend.close()
        except Exception as error:
            self.fail(error)
        self._resident = new
        self.changed.set()

    def _spawn(self, coroutine: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._tasks.discard)

    def _active(self) -> list[Endpoint]:
        return [x for x in self.endpoints if not x.backend.in_process or x is self._resident]

    def _pump(self) -> Exception | None:
        """Start queued requests in the free slots. Gives the budget's refusal, if it made one."""
        for endpoint in self._active() if self.sending and not self.failure else ():
            while endpoint.queue and endpoint.in_flight < endpoint.backend.concurrency:
                pending = endpoint.queue[0][-1]
                if not pending.reply.done():
                    endpoint.give_thinking_room(pending)
                    held = self._keeper.ledger.reserve(endpoint.identity, pending.request)
                    if isinstance(held, Exception):
                        return held
                    endpoint.in_flight += 1
                    self._spawn(self._fill_slot(endpoint, pending, held))
                heapq.heappop(endpoint.queue)
        return None

    async def _fill_slot(
        self, endpoint: Endpoint, pending: PendingRequest, held: Reservation
    ) -> None:
        """Make one attempt and act on its outcome. Then free its slot and its reservation."""
        may_raise_limit = endpoint.sets_own_limits and not pending.has_thinking_room
        try:
            try:
                reply = await self._attempt(endpoint, pending)
                if reply and may_raise_limit and endpoint.is_cut_by_thinking(reply):
                    self._ask_with_room(endpoint, pending, reply)
                elif reply:
                    self._settle(endpoint, pending, reply)
            except Transient as fault:
                await self._recover(endpoint, pending, fault)
        except Exception as error:
            self.fail(error)
        finally:
            endpoint.in_flight -= 1
            self._keeper.ledger.release(held)
            self.changed.set()
        self._pump()

    async def _attempt(self, endpoint: Endpoint, pending: PendingRequest) -> Reply | None:
        booked, task = await endpoint.pacer.admit(pending.request), asyncio.current_task()
        if pending.reply.done():
            return None
        assert task
        backend = endpoint.backend
        seed = int(digest([self._seed, pending.key]), 16) >> 33 if backend.in_process else 0
        endpoint.under_way[task] = attempt = Attempt(pending, time.monotonic(), pending.attempts)
        try:
            reply = await backend.complete(pending.request, pending.key, seed)
        finally:
            del endpoint.under_way[task]
        endpoint.answered(attempt, time.monotonic())
        endpoint.pacer.settle(booked, reply)
        self._unanswered = 0
        return reply

    def _ask_with_room(self, endpoint: Endpoint, pending: PendingRequest, cut: Reply) -> None:
        """Queue again a request that reasoning cut off, and raise the model's later limits."""
        self._keeper.charge_loss(endpoint, cut)
        self._keeper.remember_that_it_reasons(endpoint)
        endpoint.reasons = True
        pending.attempts -= 1
        if not pending.attempts:  # else another attempt goes on
            endpoint.enqueue(pending)

    def _settle(self, endpoint: Endpoint, pending: PendingRequest, reply: Reply) -> None:
        if reply.finish != UNANSWERED:
            self._keeper.save(endpoint, pending, reply)
        del self._pending[pending.key]
        pending.reply.set_result(reply)
        if pending.is_hedged:  # the other's bill is unknown, and likely the same
            self._cancel_attempts(endpoint, pending, reply)

    async def _recover(self, endpoint: Endpoint, pending: PendingRequest, fault: Transient) -> None:
        """Retry or give up. The wait holds a slot, so a server in trouble gets fewer requests."""
        endpoint.fault = f"retrying: {fault}"
        pending.attempts -= 1
        if pending.attempts:  # the other attempt goes on
            return
        pending.failures += 1
        pending.is_hedged = False
        if await endpoint.pacer.back_off(fault, pending.failures):
            endpoint.enqueue(pending)
            return
        try:
            reply = await endpoint.backend.after_retries(pending.request, pending.key, fault)
        except Transient as other:
            raise StoppedEarly(f"Out of retries ({other}). Run the same command again.") from None
        self._settle(endpoint, pending, reply or self._give_up(pending, fault))

    def _give_up(self, pending: PendingRequest, fault: Transient) -> Reply:
        """The failed reply for a request that is out of retries, while others are answered."""
        is_own_fault = not fault.throttled and self._keeper.note_unanswered(pending.key)
        self._unanswered += not is_own_fault
        if self._unanswered > _MOST_UNANSWERED:
            raise StoppedEarly(
                f"{_MOST_UNANSWERED} requests in a row ran out of retries ({fault}), though a tiny "
                "one is answered. Check the server, or lower --concurrency, and run again."
            )
        # A reply that came in a later run would change, and so waste, all the prompts after it.
        is_final = is_own_fault or pending.asker.is_relied_on
        return Reply(finish="failed" if is_final else UNANSWERED, error=str(fault))
