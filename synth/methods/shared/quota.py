"""For methods whose kept rows must have given shares: a row that fails is written again."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar

from pydantic import Field, PrivateAttr

from synth.core.errors import StoppedEarly
from synth.core.options import Free
from synth.core.records import Example, Reject
from synth.io.runs.manifest import Manifest
from synth.llm.runner.job import PAUSE, Job
from synth.llm.runner.work import Work
from synth.methods.shared.repeats import check_not_repeated
from synth.methods.shared.shares import Cell, Shares, cells
from synth.methods.strategy import Strategy
from synth.text.listing import listed
from synth.text.repeats import Chat, RepeatPool

_MOST_NAMED = 8


@dataclass(eq=False)
class Slot:
    """One row to be filled."""

    number: int
    cell: Cell
    failures: list[str] = field(default_factory=list)  # the reason of each try so far
    is_filled: bool = False

    @property
    def groups(self) -> list[Any]:
        """The categories that it counts towards: each of its values, and all of them together."""
        return [*self.cell.items(), tuple(self.cell.items())]


class QuotaStrategy(Strategy):
    """Each pass tries every empty slot once, so a slow category holds up no other within it."""

    rules: ClassVar[tuple[str, ...]] = ("duplicate",)
    default_n = 100

    tries: Free[int] = Field(30, ge=1)
    """give up on a row, or on a category that has never passed, after this many failures"""
    threshold: Free[float] = Field(0.8, gt=0, le=1)
    """a reworded request is a duplicate only if its ROUGE-L with the first is above this"""

    @abstractmethod
    def shares(self) -> Sequence[Shares]:
        """The columns whose shares must hold."""

    @abstractmethod
    async def fill(self, slot: Slot, work: Work) -> tuple[Example, Chat]:
        """A row for `slot`, and what of it must not repeat another. It may raise `Reject`."""

    def items(self) -> Iterator[Any]:
        wanted = islice(cells(self.shares(), self.seed), self._wanted)
        for number, cell in enumerate(wanted):
            self._slots.append(slot := Slot(number, cell))
            yield slot
        yield PAUSE
        while again := self._worth_another_try():
            yield from again
            yield PAUSE
        if not all(slot.is_filled for slot in self._slots):
            raise StoppedEarly(
                f"The shares do not hold. {self._shortfall()} Read rejected.jsonl, then change "
                "the model, prompts or checks, or raise --tries."
            )

    def set_up_job(self, job: Job) -> None:
        self._wanted, job.total, job.most_yield = job.n, job.n, 1

    async def make(self, item: Slot, work: Work) -> None:
        work.draw = f"{item.number}-{len(item.failures)}"
        try:
            example, compared = await self.fill(item, work)
        except Reject as drop:
            item.failures.append(drop.reason)
            raise
        self._candidates[id(example)] = example, item, compared
        work.keep(example)

    def accept(self, example: Example) -> None:
        _, slot, compared = self._candidates.pop(id(example))
        try:
            check_not_repeated(self, self._pool, compared)
        except Reject as drop:
            slot.failures.append(drop.reason)
            raise
        slot.is_filled = True

    def add_to_manifest(self, manifest: Manifest) -> None:
        kept: dict[str, Counter[str]] = defaultdict(Counter)
        for slot in self._slots:
            for name, value in slot.cell.items():
                kept[name][str(value)] += slot.is_filled
        manifest.stats["shares"] = kept
        for name, counts in kept.items():
            ranked = [f"{value} {count:,}" for value, count in counts.most_common()]
            manifest.notes.append(f"Kept by {name}: {listed(ranked, _MOST_NAMED)}.")
        if not all(slot.is_filled for slot in self._slots):
            manifest.notes.append(self._shortfall())

    def _worth_another_try(self) -> list[Slot]:
        """The empty slots that have tries left, outside the categories that always fail."""
        failed, passed = Counter[Any](), set[Any]()
        for slot in self._slots:
            failed.update(dict.fromkeys(slot.groups, len(slot.failures)))
            if slot.is_filled:
                passed.update(slot.groups)
        hopeless = {group for group, count in failed.items() if count >= self.tries} - passed
        return [
            slot
            for slot in self._slots
            if not slot.is_filled
            and len(slot.failures) < self.tries
            and hopeless.isdisjoint(slot.groups)
        ]

    def _shortfall(self) -> str:
        """The empty rows, under the fewest values that account for them."""
        empty = [slot for slot in self._slots if not slot.is_filled]
        wanted = Counter(pair for slot in self._slots for pair in slot.cell.items())
        parts = []
        while empty:
            short = Counter(pair for slot in empty for pair in slot.cell.items())
            pair = max(short, key=lambda x: (short[x] / wanted[x], short[x]), default=None)
            own = [slot for slot in empty if not pair or pair in slot.cell.items()]
            empty = [slot for slot in empty if pair and pair not in slot.cell.items()]
            reasons = Counter(reason for slot in own for reason in slot.failures).most_common(1)
            why = f", mostly for {reasons[0][0]}" if reasons else ""
            among = f"{wanted[pair]:,} with {pair[0]} {pair[1]}" if pair else f"{self._wanted:,}"
            parts.append(f"{len(own):,} of the {among}{why}")
        return f"Rows not filled: {listed(parts, _MOST_NAMED, '; ')}."

    # The state of one run.

    _wanted: int | None = None
    _slots: list[Slot] = PrivateAttr(default_factory=list)
    _candidates: dict[int, tuple[Example, Slot, Chat]] = PrivateAttr(default_factory=dict)

    @cached_property
    def _pool(self) -> RepeatPool:
        return RepeatPool(self.threshold)
