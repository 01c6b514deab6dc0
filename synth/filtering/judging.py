"""The judge as a job for the runner."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from synth.errors import SynthError
from synth.files.sources.paths import expand
from synth.files.text import read_text
from synth.llm.prompts import Prompts
from synth.methods.judge import scores
from synth.options import Location
from synth.records import Example, Reject, Rejection, digest
from synth.runner.job import Job
from synth.runner.work import Work
from synth.runs.folder import RunWriter
from synth.runs.manifest import Counts
from synth.text.languages import LANGUAGES, guess_language

Rows = Iterator[Example | Rejection]
_PARTS = ("score", "instruction_score", "answer_score")


def read_rubric(path: Location) -> str:
    (file, *others) = expand(path)
    if others or isinstance(file, str) or file.is_dir():
        raise SynthError(f"--rubric takes one text file, and {path} is not one.")
    if not (text := read_text(file).strip()):
        raise SynthError(f"{path} is empty. Write in it what earns each score from 1 to 5.")
    return text


@dataclass
class Judging:
    """Hands rows to the runner, and gets back those that it did not need."""

    rows: Rows
    min_score: float
    rubric: str
    counts: Counts = field(default_factory=Counts)
    unseen: int = 0  # kept rows whose pictures the judge would not have seen
    _open: deque[Example | Rejection] = field(default_factory=deque)
    _closed: int = 0

    def job(self, n: int | None, overrides: Location | None, inputs: dict[str, str]) -> Job:
        prompts = Prompts("filter", overrides)
        hashes = inputs | {"prompts": prompts.hash(), "rubric": digest(self.rubric)}
        return Job(
            "filter", prompts, self._items(), self._process, self._keep, hashes, n, may_stall=False
        )

    def rest(self) -> Rows:
        self._forget_written()
        yield from self._open
        yield from self.rows

    def _items(self) -> Rows:
        for row in self.rows:
            self._forget_written()
            self._open.append(row)
            yield row

    def _forget_written(self) -> None:
        # Each row gives one result, and results are written in order.
        while self._closed < self.counts.kept + self.counts.rejected:
            self._open.popleft()
            self._closed += 1

    async def _process(self, example: Example, work: Work) -> None:
        if not (example.images or example.videos):
            lang = example.meta.lang
            work.lang = lang if lang in LANGUAGES else guess_language(example.prompt)
            found = await scores(example, work, self.rubric)
            extra = example.meta.extra
            example.meta.extra = {key: extra[key] for key in extra if key not in _PARTS} | found
            if found["score"] < self.min_score:
                shown = ", ".join(f"{name} {score:.2f}" for name, score in found.items())
                raise Reject("low_score", f"{shown}; the minimum is {self.min_score:g}")
        # Wrapped, so that the runner leaves a spare one for `rest`, which keeps the order.
        work.keep((example,))

    def _keep(self, result: tuple[Example], run: RunWriter) -> None:
        (example,) = result
        self.unseen += bool(example.images or example.videos)
        run.keep(example)
