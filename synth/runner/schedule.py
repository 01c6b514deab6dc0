"""Starts items as slots free up, and commits their results in order."""

import asyncio
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

from synth.errors import StoppedEarly
from synth.llm.limits import NoReply
from synth.llm.request import Reply, Request
from synth.records import Document, Example, Reject, Rejection, digest
from synth.runner.dispatch import Dispatcher
from synth.runner.job import Job, settled_before
from synth.runner.stall import StallGuard
from synth.runner.work import Call, Setting, Work
from synth.runs.folder import RunWriter

_QUIET_SECONDS = 0.02
_YIELD_POINTS = 128
_END = object()


@dataclass(eq=False, slots=True)
class _Item:
    scheduler: "Scheduler"
    index: int
    settled: int
    results: list[Any] | None = None  # once finished
    task: asyncio.Task[None] | None = None
    turn: asyncio.Future[None] | None = None
    turn_over: bool = False
    calls: int = 0
    waiting: int = 0
    fresh: int = 0
    twin: int | None = None
    asked: Counter[str] = field(default_factory=Counter)

    async def call(self, call: Call) -> Reply:
        self.calls += 1
        dispatcher = self.scheduler.dispatcher
        lane = dispatcher.lanes[-1 if call.verdict else 0]
        model = lane.model
        sampled = call.temperature > 0
        request = Request(
            call.messages,
            ((not call.verdict and model.max_tokens) or call.max_tokens) + model.thinking_tokens,
            model.temperature if sampled and model.temperature is not None else call.temperature,
            model.top_p if sampled else None,
            logprobs=call.verdict or call.logprobs,
        )
        key = request_key(lane.identity, request, model.extra_body)
        key = f"{key}.{self._occurrence(key)}" if sampled else key
        if reply := dispatcher.lookup(key):
            return reply
        self.waiting += 1
        try:
            return await dispatcher.fetch(lane, key, call.step, request, self.index)
        finally:
            self.waiting -= 1
            self.fresh += 1

    def _occurrence(self, key: str) -> str:
        """Numbers identical requests in a way that timing cannot change.

        Items make their first request in order, so those are counted across the job; an item's
        later requests carry that count, and are counted within the item.
        """
        if self.twin is None:
            self.twin = self.scheduler.first_requests[key]
            self.scheduler.first_requests[key] += 1
        self.asked[key] += 1
        return f"{self.twin}.{self.asked[key] - 1}"

    async def wait_for_turn(self) -> None:
        if self.turn_over:
            raise RuntimeError("an item has only one turn")
        if self.scheduler.turns[0] is not self:
            self.turn = asyncio.get_running_loop().create_future()
            await self.turn

    def end_turn(self) -> None:
        self.turn_over = True
        turns = self.scheduler.turns
        while turns and turns[0].turn_over:
            turns.popleft()
        if turns and turns[0].turn and not turns[0].turn.done():
            turns[0].turn.set_result(None)
        self.scheduler.dispatcher.changed.set()


def request_key(identity: str, request: Request, extra_body: dict[str, Any]) -> str:
    """Part of the stored format: a change here would buy every reply again."""
    options = [request.max_tokens, float(request.temperature), request.top_p, request.logprobs]
    return digest([identity, request.messages, options, extra_body], size=16)


class Scheduler:
    def __init__(
        self, job: Job, setting: Setting, run: RunWriter, dispatcher: Dispatcher, guard: StallGuard
    ) -> None:
        self.dispatcher = dispatcher
        self.first_requests: Counter[str] = Counter()
        self.turns: deque[_Item] = deque()  # items that have not had their turn
        self._job, self._setting, self._run, self._guard = job, setting, run, guard
        self._counts = run.manifest.counts
        self._inputs = iter(job.items)
        self._exhausted = False
        self._patience = _QUIET_SECONDS
        self._window: deque[_Item] = deque()  # started and not yet committed
        slots = dispatcher.lanes[0].backend.concurrency
        self._widest = max(2048, 32 * min(slots, 4096), 2 * slots)
        self._started = self._running = self._ready = 0
        self._paid_items = self._paid_records = 0  # of committed items that asked the model
        self._unanswered: list[NoReply] = []

    async def run(self) -> None:
        try:
            await self._loop()
        except Exception:
            await self._wind_down()
            raise
        else:
            await self._wind_down()
        finally:
            await self._cancel_items()
            await self.dispatcher.cancel()
        if self._unanswered:
            raise StoppedEarly(
                f"{len(self._unanswered):,} items got no reply after every retry "
                f"({self._unanswered[-1]}). Run the same command to ask for them again."
            )

    async def _loop(self) -> None:
        dispatcher = self.dispatcher
        while True:
            dispatcher.changed.clear()
            self._commit_finished()
            if self._need() <= 0 or (self._exhausted and not self._window):
                return
            if dispatcher.failure:
                raise dispatcher.failure
            if self._start_items():
                await asyncio.sleep(0)
            elif await self._all_waiting():
                if not dispatcher.sending:
                    self._run.progress.restart_clock()
                await dispatcher.all_waiting()
            news = (lane.backend.status or lane.sender.fault for lane in dispatcher.lanes)
            ready = f"{self._ready:,} more wait for earlier rows" if self._ready else ""
            self._run.progress.activity = next(filter(None, news), ready)

    async def _all_waiting(self) -> bool:
        """Wait for a change. True if none comes, and the oldest item awaits the model."""
        changed = self.dispatcher.changed
        if not self._window:
            return False
        try:
            async with asyncio.timeout(self._patience):
                await changed.wait()
            self._patience = _QUIET_SECONDS
        except TimeoutError:
            self._patience = min(2 * self._patience, 1)  # waking often slows a model on the CPU
            for _ in range(10):  # a slow step may have let the timer overtake runnable items
                await asyncio.sleep(0)
        return not changed.is_set() and self._window[0].waiting > 0

    def _need(self) -> float:
        return float("inf") if self._job.n is None else self._job.n - self._counts.kept

    def _start_items(self) -> bool:
        job, before = self._job, self._started
        observed_yield = (self._paid_records + 4 * job.expected_yield) / (self._paid_items + 4)
        need = self._need()
        if self.dispatcher.lanes[0].backend.in_process:
            need = need * 1.1 + 2  # spare rows ride along in the batch, and save a slow last round
        for _ in range(self.dispatcher.room()):
            settled = settled_before(self._started)
            if (
                self._exhausted
                or len(self._window) >= self._widest
                or self._ready + self._running * observed_yield >= need
                or (job.feedback and self.turns and self.turns[0].index < settled)
            ):
                break
            if (subject := next(self._inputs, _END)) is _END:
                self._exhausted = True
                break
            item = _Item(self, self._started, settled)
            item.task = asyncio.create_task(self._process(item, subject))
            self._window.append(item)
            self.turns.append(item)
            self._started += 1
            self._running += 1
        return self._started > before

    async def _process(self, item: _Item, subject: Any) -> None:
        work = Work(self._setting, item, self._job.lang, subject)
        try:
            with work.attempt():
                if isinstance(subject, Rejection):
                    work.keep(subject)
                else:
                    await self._job.process(subject, work)
        except NoReply as failure:
            # Going on without a turn would change, and so waste, every later prompt.
            if failure.server_down or (self._job.feedback and not item.turn_over):
                self._fail(StoppedEarly(f"Out of retries: {failure}. Run the same command again."))
                return
            self._unanswered.append(failure)
            work.results = []
        except Exception as error:
            self._fail(error)
            return
        item.results = work.results
        self._running -= 1
        self._ready += _records(work.results)
        item.end_turn()

    def _fail(self, error: Exception) -> None:
        self.dispatcher.failure = self.dispatcher.failure or error
        self.dispatcher.changed.set()

    def _commit_finished(self) -> None:
        while self._window and self._need() > 0:
            item = self._window[0]
            if item.results is None:
                return
            self._window.popleft()
            self._ready -= _records(item.results)
            kept_before = self._counts.kept
            for result in item.results:
                self._commit(result)
            if item.calls:
                self._paid_items += 1
                self._paid_records += self._counts.kept - kept_before
            if self._job.n is None:
                self._run.progress.done = item.index + 1
            self._note_yield(item.index + 1)
            if self._job.may_stall:
                self._guard.count(item.fresh)

    def _note_yield(self, items: int) -> None:
        """Keep evenly spaced points of (items, kept, rejected) for the report."""
        points = self._run.manifest.stats.setdefault("yield", [])
        if not points or items % points[0][0] == 0:
            points.append([items, self._counts.kept, self._counts.rejected])
        if len(points) == _YIELD_POINTS:
            del points[::2]

    def _commit(self, result: Any) -> None:
        if isinstance(result, Rejection):
            self._run.reject(result)
            self._guard.rejected(result)
        elif self._need() <= 0:
            self._leave_unused(result)
        else:
            try:
                self._job.commit(result, self._run)
                self._guard.kept()
            except Reject as drop:
                why = {"reason": drop.reason, "detail": drop.detail}
                self._commit(Rejection(stage=self._job.name, record=drop.record or result, **why))

    def _leave_unused(self, result: Any) -> None:
        if isinstance(result, Example | Document):
            self._run.leave_unused(result)

    async def _wind_down(self) -> None:
        self._run.progress.activity = "saving the replies in flight"
        await self.dispatcher.drain()
        for _ in range(10):  # lets the items that those replies complete finish
            await asyncio.sleep(0)
        for item in self._window:
            for result in item.results or ():
                self._leave_unused(result)

    async def _cancel_items(self) -> None:
        tasks = [item.task for item in self._window if item.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _records(results: list[Any]) -> int:
    return sum(not isinstance(result, Rejection) for result in results)
