"""Drives a recipe over shards: one pass up to each deduplicator, and one after the last.

A pass's folder is named by a hash of all that decides its content, so whatever is finished in
it can be reused, and nothing stale can be found.
"""

import shutil
import sys
import uuid
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import numpy as np

from synth.core.errors import SynthError, require
from synth.core.parallel.executors import Crashed, Executor
from synth.core.records import Document, Ids
from synth.curate.cleaning import shards
from synth.curate.cleaning.duplicates import Comparison, Repeat
from synth.curate.cleaning.letters import Indices
from synth.curate.cleaning.shards import SHARD_BYTES, Pass, Summary, load, save
from synth.curate.cleaning.stats import StepStats
from synth.io.batching import batches
from synth.io.runs.folder import RunWriter
from synth.io.runs.manifest import Counts
from synth.io.runs.run_state import DATA, REJECTED

_MOST_CRASHES = 8  # in one shard; with more, the cause is not the documents


class Pipeline:
    """Runs the passes in workers, and writes their last shards into `run`."""

    def __init__(self, run: RunWriter, executor: Executor, passes: list[Pass]) -> None:
        self.run, self.executor, self.passes = run, executor, passes
        self.stats = defaultdict[str, StepStats](StepStats)
        self.reused = 0
        self._starts: dict[str, int] = {}  # each shard's name, and the number of its first row
        self._ids: list[str] = []
        self._places: list[str] = []

    def clean(self, items: list[Path | str]) -> None:
        root = self.passes[0].folder.parent
        for stale in set(root.glob("*")) - {plan.folder for plan in self.passes}:
            shutil.rmtree(stale, ignore_errors=True)
        for plan in self.passes:
            self._begin(plan)
            if plan.compared:
                self._deduplicate(plan, *plan.compared)
            else:
                self._read(plan, items)
            self._finish(plan)
        self._write(self.passes[-1].folder)

    def _begin(self, plan: Pass) -> None:
        plan.folder.mkdir(parents=True, exist_ok=True)
        # Named anew each time, since a worker of a Ray cluster may remember an earlier plan.
        self._plan, self._plan_path = plan, plan.folder / f"{uuid.uuid4().hex}.plan"
        save(self._plan_path, _pickled(plan, self.passes))
        self._pending: dict[Future[None], tuple[Any, ...]] = {}
        self._submitted: set[str] = set()
        self.run.manifest.counts = Counts()
        self.run.progress.done = 0
        self.reused += len(finished := self._names("done"))
        for name in finished:
            self._count(name)
        self.run.progress.restart_clock()

    def _names(self, suffix: str) -> list[str]:
        return sorted(path.stem for path in self._plan.folder.glob(f"[0-9]*.{suffix}"))

    def _read(self, plan: Pass, items: list[Path | str]) -> None:
        for number, batch in enumerate(batches(items, shards.weight, SHARD_BYTES)):
            name, first = f"{number:08}", batch[0]
            if shards.weight(first) < SHARD_BYTES:
                if name not in self._submitted:
                    save(plan.folder / f"{name}.todo", _pickled(batch))
                    self._submit(name, {})
            elif not (plan.folder / f"{name}.split").exists():
                future = self.executor.submit(shards.split, self._plan_path, name, first)
                self._pending[future] = (name, first)
        while True:
            # Shards are taken up while a large file is still being split.
            if len(self._pending) < 4 * self.executor.workers:
                for name in self._names("todo"):
                    self._submit(name, {})
            if not self._pending:
                return
            self._collect()

    def _deduplicate(self, plan: Pass, step_name: str, step: Comparison) -> None:
        def keys() -> Iterator[tuple[Any, Indices]]:
            for name, start in self._starts.items():
                if plan.previous and (path := plan.previous / f"{name}.keys").exists():
                    values, rows, counts = load(path)
                    yield values, np.repeat(rows + start, counts)

        def texts(numbers: list[int]) -> Iterator[tuple[int, str, str]]:
            names, starts = list(self._starts), list(self._starts.values())
            for shard, own in groupby(numbers, lambda number: bisect_right(starts, number) - 1):
                rows = shards.items_of(plan, names[shard])
                for number in own:
                    document = Document.model_validate(rows[number - starts[shard]])
                    yield number, document.text, str(document.meta.extra.get("title") or "")

        if self._submitted.issuperset(self._starts):
            return
        self.run.progress.activity = f"{step_name}: comparing"
        found = np.concatenate([np.empty((0, 4), np.int64), *step.find(keys)])
        found = step.confirmed(found, texts)
        edges = found[:, 0].searchsorted(list(self._starts.values()))
        by_shard = np.split(found, edges)[1:]
        for (name, start), rows in zip(self._starts.items(), by_shard, strict=True):
            matches = defaultdict(list)
            for row, other, first, last in rows.tolist():
                repeat = Repeat(self._ids[other], self._places[other], first, last)
                matches[row - start].append(repeat)
            self._submit(name, matches)
            while len(self._pending) > 4 * self.executor.workers:
                self._collect()
        while self._pending:
            self._collect()

    def _submit(self, name: str, matches: dict[int, list[Repeat]]) -> None:
        if name not in self._submitted:
            self._submitted.add(name)
            future = self.executor.submit(shards.process, self._plan_path, name, matches, [])
            self._pending[future] = (name, matches)

    def _collect(self) -> None:
        progress, number = self.run.progress, self.passes.index(self._plan) + 1
        progress.total = len(self._starts or self._submitted)
        progress.activity = f"pass {number} of {len(self.passes)}: {progress.done:,} shards done"
        for future in wait(self._pending, 0.1, FIRST_COMPLETED).done:
            name, argument = self._pending.pop(future)
            try:
                future.result()
            except Crashed:
                if isinstance(argument, dict):
                    self._recover(name, argument)
                else:  # what was split off before the crash stands
                    rejection = _pickled([shards.crash_rejection(argument)])
                    save(self._plan.folder / f"{name}-crash.todo", rejection)
                    save(self._plan.folder / f"{name}.split", b"")
            if isinstance(argument, dict):
                self._count(name)

    def _recover(self, name: str, matches: dict[int, list[Repeat]]) -> None:
        """Try a shard's items one by one, then do it without those that kill a worker."""
        crashed: list[int] = []

        def survives(only: int | None) -> bool:
            arguments = (self._plan_path, name, matches, crashed, only)
            try:
                self.executor.submit(shards.process, *arguments).result()
            except Crashed:
                return False
            return True

        if (self._plan.folder / f"{name}.done").exists():
            return
        for index in range(len(shards.items_of(self._plan, name))):
            if len(crashed) <= _MOST_CRASHES and not survives(index):
                crashed.append(index)
        if len(crashed) > _MOST_CRASHES or not survives(None):
            raise SynthError(
                "Workers keep dying, for lack of memory or through a plug-in. "
                "Finished shards are saved: run again, perhaps with fewer --workers."
            )

    def _count(self, name: str) -> None:
        summary: Summary = load(self._plan.folder / f"{name}.done")
        counts = self.run.manifest.counts
        counts.kept += summary.kept
        counts.rejected += summary.reasons.total()
        counts.reasons = dict(sorted((Counter(counts.reasons) + summary.reasons).items()))
        self._submitted.add(name)
        self.run.progress.done = (self.run.progress.done or 0) + 1

    def _finish(self, plan: Pass) -> None:
        names, sizes, text_bytes = self._names("done"), [], 0
        ids, scratch = Ids(), Document(text="")
        for name in names:
            summary: Summary = load(plan.folder / f"{name}.done")
            text_bytes += summary.text_bytes
            sizes.append(len(summary.labels))
            for step_name, stats in summary.stats.items():
                self.stats[step_name].add(stats)
            for scratch.id, place in summary.labels:
                self._ids.append(scratch.id and ids.stamp(scratch).id)
                self._places.append(place)
        if not plan.previous:
            self._starts = dict(zip(names, accumulate([0, *sizes]), strict=False))
            for name, step in filter(None, (later.compared for later in self.passes)):
                self._check_memory(name, step._memory_per_byte * text_bytes)

    def _check_memory(self, name: str, need: float) -> None:
        free = require("psutil", "clean").virtual_memory().available
        claim = f"{name} needs up to {np.ceil(need / 1e6):,.0f} MB of memory"
        if need > free:
            raise SynthError(
                f"{claim}, and {free / 1e6:,.0f} MB are free. "
                f"Run again with --skip {name}, or clean the input in parts."
            )
        if need:
            self.run.manifest.notes.append(f"{claim} for this input.")

    def _write(self, folder: Path) -> None:
        self.run.progress.activity = "writing"
        kept, rejected = self.run.rows(DATA, "document"), self.run.rows(REJECTED, "rejection")
        for name, start in self._starts.items():
            for number, row in enumerate(load(folder / f"{name}.json"), start):
                record = row.get("record", row)
                if self._ids[number]:
                    record["id"] = self._ids[number]
                (kept if record is row else rejected).write(row)


def _pickled(value: object, passes: Sequence[Pass] = ()) -> bytes:
    """Pickle with the code of plug-in, script and notebook classes: workers cannot import it."""
    cloudpickle = require("cloudpickle", "clean")
    for module in {type(step).__module__ for plan in passes for _, step in plan.steps}:
        if module.startswith("synth_plugin_"):
            cloudpickle.register_pickle_by_value(sys.modules[module])
    return bytes(cloudpickle.dumps(value))
