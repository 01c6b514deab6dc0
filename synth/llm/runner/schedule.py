"""Starts items as slots free up, and commits their results in order."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from synth.core.errors import StoppedEarly
from synth.core.records import Document, Example, Reject, Rejection, Surplus
from synth.io.runs.folder import RunWriter
from synth.llm.request import UNANSWERED, Reply
from synth.llm.runner.calls import Call, Setting
from synth.llm.runner.dispatch import Dispatcher
from synth.llm.runner.endpoint import Asker
from synth.llm.runner.english_only import EnglishOnly
from synth.llm.runner.event_loop import WatchedLoop
from synth.llm.runner.job import PAUSE, Job, settled_before
from synth.llm.runner.keys import SampleKeys, under_another_limit
from synth.llm.runner.ordering import WaitingLine
from synth.llm.runner.stall import StallGuard
from synth.llm.runner.work import Item, Work, count_records

_YIELD_POINTS = 128
_END = object()
_FEWEST_TO_TIME = 3  # finished items, before the time left is told
_READ_AHEAD = 5000  # items, to see early whether the input can reach `n`
_WATCH_SECONDS = 0.1
# A request that holds up only the run's end gets this many times the wait of one that blocks work.
_AT_THE_END = 10


@dataclass(eq=False, slots=True)
class _RunningItem(Item):
    dispatcher: Dispatcher
    keys: SampleKeys
    english_only: EnglishOnly
    feedback: bool
    results: list[Any] | None = None  # once finished
    task: asyncio.Task[None] | None = None
    calls: int = 0
    waiting: int = 0  # calls that the model has yet to answer
    may_stall: bool = True
    fresh: int = 0  # calls that the journal could not answer
    failures: tuple[Reply, ...] = ()

    @property
    def is_relied_on(self) -> bool:
        return self.feedback and not self.place.left

    async def call(self, call: Call) -> Reply:
        self.calls += 1
        dispatcher = self.dispatcher
        role = call.role_among(dispatcher.roles)
        endpoint = dispatcher.roles[role]
        request, key = self.keys.next(call, endpoint.model, endpoint.identity)
        reply = dispatcher.lookup(endpoint, key)
        reply = reply or under_another_limit(
            dispatcher.journal, call, endpoint.model, endpoint.identity
        )
        if not reply:
            self.english_only.check(call, role, endpoint.model, self.index)
            self.waiting += 1
            try:
                reply = await dispatcher.fetch(endpoint, key, call.step, request, self)
            finally:
                self.waiting -= 1
                self.fresh += 1
        if reply.has_failed:
            self.failures += (reply,)
        return reply

    async def once(self, key: str, compute: Callable[[], str]) -> str:
        journal = self.dispatcher.journal
        if not journal.recall(key):
            journal.remember(key, {"text": await asyncio.to_thread(compute)})
        return str(journal.recall(key)["text"])


class Scheduler:
    def __init__(
        self, job: Job, setting: Setting, run: RunWriter, dispatcher: Dispatcher, guard: StallGuard
    ) -> None:
        self.dispatcher = dispatcher
        self._first_requests: Counter[str] = Counter()
        self._english_only = EnglishOnly(job.scored_roles)
        self._line = WaitingLine(on_advance=dispatcher.changed.set)
        self._event_loop = WatchedLoop.running()
        self._job, self._setting, self._run, self._guard = job, setting, run, guard
        self._counts = run.manifest.counts
        self._inputs = chain(self._read_ahead(), job.further_items)
        self._exhausted = self._paused = False
        self._window: deque[_RunningItem] = deque()  # started and not yet committed
        slots = dispatcher.endpoints[0].backend.concurrency
        self._widest = max(2048, 32 * min(slots, 4096), 2 * slots)
        self._started = self._running = self._ready = 0
        self._waited_items = self._waited_replies = 0  # of those that the journal did not serve
        self._paid_items = self._paid_records = 0  # of committed items that asked the model
        self._failed: Counter[str] = Counter()  # by the server's words
        self._unanswered, self._last_fault = 0, ""

    async def run(self) -> None:
        self._run.progress.watch, self._run.progress.work_ratio = self._activity, self._work_ratio
        watch = asyncio.create_task(self._watch_slow_requests())
        try:
            await self._loop()
        except Exception:
            await self._wind_down()
            raise
        else:
            await self._wind_down()
        finally:
            watch.cancel()
            if self._failed:
                ((commonest, _),) = self._failed.most_common(1)
                self._run.manifest.notes.append(
                    f"Requests that failed for a reason of their own: {self._failed.total():,} "
                    f"({commonest}). --retry-failed asks them again."
                )
            await self._cancel_items()
            await self.dispatcher.cancel()
        if self._unanswered:
            raise StoppedEarly(
                f"Requests that got no reply after every retry: {self._unanswered:,} "
                f"({self._last_fault}). Run the same command to ask for them again."
            )

    def _read_ahead(self) -> Iterator[Any]:
        """The job's items. If they cannot give `n`, progress counts them in place of records."""
        job, items = self._job, iter(self._job.items)
        if not (job.n and job.most_yield):
            return items
        needed = -(-job.n // job.most_yield)
        ahead = [] if job.total else list(islice(items, min(needed, _READ_AHEAD)))
        total = job.total or (len(ahead) if len(ahead) < _READ_AHEAD else needed)
        if total < needed:
            self._count_items(total)
        return chain(ahead, items)

    def _count_items(self, total: int) -> None:
        self._run.progress.total, self._run.progress.done = total, 0

    async def _watch_slow_requests(self) -> None:
        """Ask again for a request that is far beyond the usual latency, and holds up others."""
        dispatcher = self.dispatcher
        endpoints = [endpoint for endpoint in dispatcher.endpoints if endpoint.model.is_live_server]
        while endpoints:
            before = time.monotonic()
            await asyncio.sleep(_WATCH_SECONDS)
            if (now := time.monotonic()) - before > 5 * _WATCH_SECONDS:
                continue  # it was this process that was slow
            for endpoint in endpoints:
                patience = 1 if endpoint.hedging_pays else _AT_THE_END
                for pending, lateness, is_overtaken in list(endpoint.overdue(now)):
                    if not dispatcher.sending:
                        if lateness > patience:
                            dispatcher.drop(endpoint, pending)
                    elif (is_overtaken and self._blocks(pending.asker)) or (
                        lateness > patience and not endpoint.queue
                    ):
                        dispatcher.hedge(endpoint, pending)

    def _blocks(self, asker: Asker) -> bool:
        return asker.is_relied_on or self._started - asker.index > self._widest * 3 // 4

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
        """Begin to send once the oldest item waits for a reply, so a finished run sends nothing."""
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
        news = (endpoint.backend.status or endpoint.fault for endpoint in self.dispatcher.endpoints)
        ready = f"{self._ready:,} more wait for earlier rows" if self._ready else ""
        return next(filter(None, news), ready)

    def _work_ratio(self) -> float:
        under_way = sum(item.fresh for item in self._window.copy())  # another thread asks
        if self._waited_items < _FEWEST_TO_TIME:
            return 0
        return 1 + under_way / self._waited_replies

    def _need(self) -> float:
        return float("inf") if self._job.n is None else self._job.n - self._counts.kept

    def _start_items(self) -> bool:
        job, before = self._job, self._started
        observed_yield = (self._paid_records + 4 * job.expected_yield) / (self._paid_items + 4)
        need = self._need()
        if self.dispatcher.endpoints[0].backend.in_process:
            need = need * 1.1 + 2  # spare rows ride along in the batch, and save a slow last round
        self._paused &= bool(self._window)
        for _ in range(0 if self._paused else self.dispatcher.room()):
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
                if self._ready + self._running * max(observed_yield, job.most_yield or 0) < need:
                    self._count_items(self._started)
                break
            if subject is PAUSE:
                self._paused = True
                break
            self._start(subject, settled)
        return self._started > before

    def _start(self, subject: Any, settled: int) -> None:
        index, keys = self._started, SampleKeys(self._first_requests)
        parts = self.dispatcher, keys, self._english_only, self._job.feedback
        item = _RunningItem(*parts, index=index, settled=settled, place=self._line.join(index))
        item.may_stall = self._job.may_stall and not self._job.is_preparation(subject)
        item.task = asyncio.create_task(self._process(item, subject))
        self._window.append(item)
        self._started = self._english_only.items = index + 1
        self._running += 1

    async def _process(self, item: _RunningItem, subject: Any) -> None:
        work = Work(self._setting, item, self._job.lang, subject)
        try:
            with work.attempt():
                if isinstance(subject, Rejection):
                    work.keep(subject)
                else:
                    await self._job.process(subject, work)
        except Exception as error:
            self.dispatcher.fail(error)
            return
        item.results = work.results
        self._running -= 1
        self._ready += count_records(work.results)
        item.place.leave()

    def _commit_finished(self) -> None:
        while self._window and self._need() > 0:
            item = self._window[0]
            if item.results is None:
                return
            self._window.popleft()
            self._ready -= count_records(item.results)
            self._waited_items += bool(item.fresh)
            self._waited_replies += item.fresh
            kept_before = self._counts.kept
            for result in item.results:
                self._commit(result)
            if item.calls:
                self._paid_items += 1
                self._paid_records += self._counts.kept - kept_before
            for failure in item.failures:
                if failure.finish == UNANSWERED:
                    self._unanswered, self._last_fault = self._unanswered + 1, failure.error
                else:
                    self._failed[failure.error[:120]] += 1
            if self._job.n is None or self._run.progress.done is not None:
                self._run.progress.done = item.index + 1
            self._note_yield(item.index + 1)
            if item.may_stall:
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
                self._job.accept(result)
                self._job.commit(result, self._run)
                self._guard.kept()
            except Reject as drop:
                self._commit(drop.rejection(self._job.name, result))
            except Surplus:
                self._leave_unused(result)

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
