"""Starts items as slots free up, and commits their results in order."""

import asyncio
from collections import Counter, deque
from dataclasses import dataclass
from typing import Any

from synth.errors import StoppedEarly
from synth.llm.limits import NoReply
from synth.llm.request import Reply
from synth.records import Document, Example, Reject, Rejection
from synth.runner.calls import MAIN, Call, Setting
from synth.runner.dispatch import Dispatcher
from synth.runner.event_loop import WatchedLoop
from synth.runner.job import Job, settled_before
from synth.runner.keys import SampleKeys, request_key
from synth.runner.ordering import Place, WaitingLine
from synth.runner.stall import StallGuard
from synth.runner.work import Work
from synth.runs.folder import RunWriter

_YIELD_POINTS = 128
_END = object()


@dataclass(eq=False, slots=True)
class _RunningItem:
    dispatcher: Dispatcher
    keys: SampleKeys
    place: Place
    index: int
    settled: int
    results: list[Any] | None = None  # once finished
    task: asyncio.Task[None] | None = None
    calls: int = 0
    waiting: int = 0  # calls that the model has yet to answer
    fresh: int = 0  # calls that the journal could not answer

    async def call(self, call: Call) -> Reply:
        self.calls += 1
        dispatcher = self.dispatcher
        lane = dispatcher.roles.get(call.role) or dispatcher.roles[MAIN]
        request = lane.request(call)
        key = request_key(lane.identity, request, lane.model.extra_body)
        key = self.keys.next(key, sampled=call.request.temperature > 0)
        if reply := dispatcher.lookup(key):
            return reply
        self.waiting += 1
        try:
            return await dispatcher.fetch(lane, key, call.step, request, self.index)
        finally:
            self.waiting -= 1
            self.fresh += 1


class Scheduler:
    def __init__(
        self, job: Job, setting: Setting, run: RunWriter, dispatcher: Dispatcher, guard: StallGuard
    ) -> None:
        self.dispatcher = dispatcher
        self._first_requests: Counter[str] = Counter()
        self._line = WaitingLine(on_advance=dispatcher.changed.set)
        self._event_loop = WatchedLoop.running()
        self._job, self._setting, self._run, self._guard = job, setting, run, guard
        self._counts = run.manifest.counts
        self._inputs = iter(job.items)
        self._exhausted = False
        self._window: deque[_RunningItem] = deque()  # started and not yet committed
        slots = dispatcher.lanes[0].backend.concurrency
        self._widest = max(2048, 32 * min(slots, 4096), 2 * slots)
        self._started = self._running = self._ready = 0
        self._paid_items = self._paid_records = 0  # of committed items that asked the model
        self._unanswered: list[NoReply] = []

    async def run(self) -> None:
        self._run.progress.watch = self._activity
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
        dispatcher, loop = self.dispatcher, self._event_loop
        loop.on_idle = self._when_all_wait
        try:
            while True:
                dispatcher.changed.clear()
                self._commit_finished()
                if self._need() <= 0 or (self._exhausted and not self._window):
                    return
                if dispatcher.failure:
                    raise dispatcher.failure
                if self._start_items() or not self._window:
                    await asyncio.sleep(0)
                else:
                    await dispatcher.changed.wait()
        finally:
            loop.on_idle = lambda: None

    def _when_all_wait(self) -> None:
        """Nothing is bought until the oldest item needs it, so a finished run sends nothing."""
        if not (self._window and self._window[0].waiting) or self.dispatcher.failure:
            return
        try:
            if not self.dispatcher.sending:
                self._run.progress.restart_clock()
                self.dispatcher.start()
            if not self._event_loop.threads:  # an item in a thread may have a request to add
                self.dispatcher.all_waiting()
        except Exception as error:
            self.dispatcher.fail(error)

    def _activity(self) -> str:
        news = (lane.backend.status or lane.sender.fault for lane in self.dispatcher.lanes)
        ready = f"{self._ready:,} more wait for earlier rows" if self._ready else ""
        return next(filter(None, news), ready)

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
                or (job.feedback and self._line.places and self._line.places[0].index < settled)
            ):
                break
            if (subject := next(self._inputs, _END)) is _END:
                self._exhausted = True
                break
            keys = SampleKeys(self.dispatcher.journal, self._first_requests)
            place = self._line.join(self._started)
            item = _RunningItem(self.dispatcher, keys, place, self._started, settled)
            item.task = asyncio.create_task(self._process(item, subject))
            self._window.append(item)
            self._started += 1
            self._running += 1
        return self._started > before

    async def _process(self, item: _RunningItem, subject: Any) -> None:
        work = Work(self._setting, item, self._job.lang, subject)
        try:
            with work.attempt():
                if isinstance(subject, Rejection):
                    work.keep(subject)
                else:
                    await self._job.process(subject, work)
        except NoReply as failure:
            # Going on without a turn would change, and so waste, every later prompt.
            if failure.server_down or (self._job.feedback and not item.place.left):
                self.dispatcher.fail(
                    StoppedEarly(f"Out of retries: {failure}. Run the same command again.")
                )
                return
            self._unanswered.append(failure)
            work.results = []
        except Exception as error:
            self.dispatcher.fail(error)
            return
        item.results = work.results
        self._running -= 1
        self._ready += _records(work.results)
        item.place.leave()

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
                self._commit(drop.rejection(self._job.name, result))

    def _leave_unused(self, result: Any) -> None:
        if isinstance(result, Example | Document):
            self._run.leave_unused(result)

    async def _wind_down(self) -> None:
        self._run.progress.activity = "saving the replies in flight"
        await self.dispatcher.drain()
        await self._event_loop.quiet()  # lets the items that those replies complete finish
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
