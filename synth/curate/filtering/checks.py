"""The checks of `synth filter` that look at one row alone, and so can run in any process."""

from collections.abc import Generator, Iterable, Sequence
from typing import Any

from synth.checks.rules.contamination import Benchmarks
from synth.checks.rules.filter_rules import Fault, FilterRules
from synth.checks.rules.habits import Habits
from synth.core.options import Source
from synth.core.parallel.mapping import WorkerPool
from synth.core.records import Example, Rejection
from synth.io.batching import batches

_BATCH_CHARS = 500_000
Row = Example | Rejection


class Checks:
    """The rules and the decontamination. Called on a batch, it gives each row's fault or None."""

    def __init__(
        self,
        skip: Sequence[str],
        lang: str | None,
        allow_pii: Sequence[str],
        decontaminate: Source | None,
        ngram: int,
        habits: Habits,
    ) -> None:
        self._options = skip, lang, allow_pii, decontaminate, ngram, habits
        skip = [*skip, "empty_answer"] if habits.only_prompts else skip
        self._rules, self._habits = FilterRules(skip, lang, allow_pii), habits
        self.benchmarks = Benchmarks(decontaminate, ngram) if decontaminate else None

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker builds its own: the benchmarks' hashes differ from process to process."""
        return Checks, self._options

    def __call__(self, batch: list[Row]) -> list[Fault | None]:
        return [self._fault(row) if isinstance(row, Example) else None for row in batch]

    def _fault(self, example: Example) -> Fault | None:
        fault = self._rules.fault(self._habits.as_meant(example))
        return self.benchmarks.fault(example) if self.benchmarks and not fault else fault

    def apply(self, rows: Iterable[Row], pool: WorkerPool) -> Generator[Row, None, None]:
        for batch, faults in pool.map(self, batches(rows, _size, _BATCH_CHARS)):
            for row, fault in zip(batch, faults, strict=True):
                if fault and isinstance(row, Example):
                    yield Rejection(stage="filter", reason=fault[0], detail=fault[1], record=row)
                else:
                    yield row


def _size(row: Row) -> int:
    turns = row.messages if isinstance(row, Example) else ()
    return 200 + sum(len(turn.content) for turn in turns)
