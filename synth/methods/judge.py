"""The judge of `synth filter`: is the instruction valid, and is the answer correct?"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson

from synth.errors import SynthError
from synth.files.sources.paths import expand
from synth.files.text import read_text
from synth.options import Location
from synth.records import Example, Message, Reject, Rejection
from synth.runner.work import Work, all_of
from synth.runs.folder import RunWriter
from synth.runs.manifest import Counts
from synth.text.languages import stated_or_guessed

Rows = Iterator[Example | Rejection]
_SCORES = ("score", "instruction_score", "answer_score")  # its keys in `meta.extra`


async def scores(example: Example, work: Work, rubric: str = "") -> dict[str, float]:
    """From 1 to 5. "score" is the lower of the two parts, or else the one that `rubric` gives."""
    turns = [{"role": turn.role, "text": _shown(turn)} for turn in example.messages]
    if rubric:
        return {"score": round(await work.rate("rubric", turns=turns, rubric=rubric), 3)}
    opening = next(i for i, turn in enumerate(example.messages) if turn.role == "user") + 1
    parts = {"instruction_score": work.rate("instruction", turns=turns[:opening])}
    if example.said_by("assistant"):
        parts["answer_score"] = work.rate("answer", turns=turns)
    found = [round(score, 3) for score in await all_of(parts.values())]
    return {"score": min(found), **dict(zip(parts, found, strict=True))}


def without_scores(extra: dict[str, Any], *more: str) -> dict[str, Any]:
    """A `meta.extra` less what was said of an answer that is now replaced or judged again."""
    return {key: value for key, value in extra.items() if key not in (*_SCORES, *more)}


def _shown(turn: Message) -> str:
    calls = (orjson.dumps(call["function"]).decode() for call in turn.tool_calls)
    return "\n".join(filter(None, [turn.content, *calls]))


def read_rubric(path: Location) -> str:
    (file, *others) = expand(path)
    if others or isinstance(file, str) or file.is_dir():
        raise SynthError(f"--rubric takes one text file, and {path} is not one.")
    if not (text := read_text(file).strip()):
        raise SynthError(f"{path} is empty. Write in it what earns each score from 1 to 5.")
    return text


@dataclass
class Judge:
    """Hands rows to the runner, and gets back those that it did not need."""

    rows: Rows
    min_score: float
    rubric: str
    counts: Counts = field(default_factory=Counts)
    unseen: int = 0  # kept rows whose pictures the judge would not have seen
    _open: deque[Example | Rejection] = field(default_factory=deque)
    _closed: int = 0

    def rest(self) -> Rows:
        self._forget_written()
        yield from self._open
        yield from self.rows

    def items(self) -> Rows:
        for row in self.rows:
            self._forget_written()
            self._open.append(row)
            yield row

    def _forget_written(self) -> None:
        # Each row gives one result, and results are written in order.
        while self._closed < self.counts.kept + self.counts.rejected:
            self._open.popleft()
            self._closed += 1

    async def process(self, example: Example, work: Work) -> None:
        if not (example.images or example.videos):
            work.lang = stated_or_guessed(example.meta.lang, example.prompt)
            found = await scores(example, work, self.rubric)
            example.meta.extra = without_scores(example.meta.extra) | found
            if found["score"] < self.min_score:
                shown = ", ".join(f"{name} {score:.2f}" for name, score in found.items())
                raise Reject("low_score", f"{shown}; the minimum is {self.min_score:g}")
        # Wrapped, so that the runner leaves a spare one for `rest`, which keeps the order.
        work.keep((example,))

    def keep(self, result: tuple[Example], run: RunWriter) -> None:
        (example,) = result
        self.unseen += bool(example.images or example.videos)
        run.keep(example)
