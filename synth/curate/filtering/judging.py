"""The paid part of `synth filter`: rows go to the judge in order, after any labelled ones."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from synth.checks.calibration import comparison, comparison_line
from synth.checks.judge import chance_of_better, evidence_of, scores, without_scores
from synth.checks.support import Claim, Support, SupportCheck
from synth.core.records import Example, Reject, Rejection, longer_side, preference_of
from synth.io.runs.folder import RunWriter
from synth.io.runs.manifest import Counts, Manifest
from synth.llm.runner.work import Work
from synth.text.language_detection import language_of

Rows = Iterator[Example | Rejection]
Labelled = tuple[Example, bool]
Question = Literal["quality", "supported", "better"]


@dataclass
class Judging:
    """Hands rows to the runner, and gets back those that it did not need."""

    rows: Rows
    question: Question
    min_score: float
    support: SupportCheck
    rubric: str
    labelled: Sequence[Labelled] = ()
    counts: Counts = field(default_factory=Counts)
    _unseen: int = 0  # kept rows whose pictures the judge would not have seen
    scored: list[tuple[float, bool]] = field(default_factory=list)
    _compared: list[tuple[list[float], str]] = field(default_factory=list)
    _open: deque[Example | Rejection] = field(default_factory=deque)
    _closed: int = 0

    def rest(self) -> Rows:
        """The rows that the runner has not written, in order."""
        self._forget_written()
        yield from self._open
        yield from self.rows

    def items(self) -> Iterator[Example | Rejection | Labelled]:
        yield from self.labelled
        for row in self.rows:
            self._forget_written()
            self._open.append(row)
            yield row

    def _forget_written(self) -> None:
        # Each row gives one result, and results are written in order.
        while self._closed < self.counts.kept + self.counts.rejected:
            self._open.popleft()
            self._closed += 1

    async def process(self, item: Example | Labelled, work: Work) -> None:
        """Score a labelled row, or else keep or reject a row. One with media is not judged."""
        example = item[0] if isinstance(item, tuple) else item
        work.lang = language_of(example)
        if isinstance(item, tuple):
            with suppress(Reject):
                if not example.media:
                    self.scored.append((await self._measure(example, work), item[1]))
            return
        if not example.media:
            await self._check(example, work)
        # Wrapped, so that the runner leaves a spare one for `rest`, which keeps the order.
        work.keep((example,))

    async def _measure(self, example: Example, work: Work) -> float:
        """The row's support or score, which is also written into its `meta.extra`."""
        if self.question == "supported":
            support = await self.support.support(Claim.of(example), work)
            example.meta.extra["support"] = support.score
            return support.score
        found = await scores(example, work, self.rubric)
        example.meta.extra = without_scores(example.meta.extra) | found
        return found["score"]

    async def _check(self, example: Example, work: Work) -> None:
        if self.question == "better":
            await self._compare(example, work)
        elif self.question == "quality":
            if await self._measure(example, work) < self.min_score:
                extra = example.meta.extra
                shown = (f"{x} {extra[x]:g}" for x in extra if x not in without_scores(extra))
                raise Reject("low_score", f"{', '.join(shown)}; the minimum is {self.min_score:g}")
        elif preference_of(example) != "bad":
            support = await self._measure(example, work)
            if fault := self.support.fault(Support(support, by_judge=True)):
                raise Reject("unsupported", fault)

    async def _compare(self, pair: Example, work: Work) -> None:
        chances = await chance_of_better(pair, work, evidence_of(pair))
        self._compared.append((chances, longer_side(pair)))
        pair.meta.extra["chosen_wins"] = chances = [round(chance, 3) for chance in chances]
        if min(chances) <= 0.5:
            raise Reject("judge_disagrees", "in the two orders: {} and {}".format(*chances))

    def keep(self, result: tuple[Example], run: RunWriter) -> None:
        (example,) = result
        self._unseen += bool(example.media)
        run.keep(example)

    def add_to(self, manifest: Manifest) -> None:
        if self._unseen:
            note = f"Not judged, since they have media files: {self._unseen:,} rows."
            manifest.notes.append(note)
        if self._compared:
            manifest.stats["comparison"] = found = comparison(self._compared)
            manifest.notes.append(comparison_line(found))
