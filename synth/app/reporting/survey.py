"""One pass over a run's files, in bounded memory: exact counts, and seeded samples."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Set
from decimal import ROUND_FLOOR, Context
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import orjson

from synth.app.reporting.readable import Turn, shortened, turns_of
from synth.core.records import Document, Example, Record, Rejection, longer_side, preference_of
from synth.io.media.media_types import MEDIA_MARK
from synth.io.runs.run_records import Place, damaged, lines_of, read_run
from synth.io.runs.run_state import DATA, RECORD_KINDS, REJECTED
from synth.text.language_detection import detect_language
from synth.text.pii import blotted

T = TypeVar("T")
SAMPLE = 5000  # texts that diversity is measured on
SAMPLED_CHARS = 2000
_SHOWN, _SHOWN_ROWS, _SHOWN_TURNS, _SHOWN_CHARS = 4, 25, 4, 500
_MOST_REASONS, _MOST_SCORES, _MOST_VALUES = 60, 8, 1000
_DOWN = Context(4, ROUND_FLOOR)  # rounded up, a score could cross its limit
_DETECTED = 1000  # of the records that state no language
# Keys of meta.extra, or of a finding.
_GROUPS = ("operator", "depth", "is_classification", "column", "kind", "form", "origin")


class Reservoir(Generic[T]):
    """A uniform sample of a stream. An item is made only if it is drawn."""

    def __init__(self, size: int, seed: int) -> None:
        self.items: list[T] = []
        self.seen = 0
        self._size, self._random = size, random.Random(seed).random

    def offer(self, make: Callable[..., T], *arguments: Any) -> None:
        self.seen += 1
        if len(self.items) < self._size:
            self.items.append(make(*arguments))
        elif (slot := int(self._random() * self.seen)) < self._size:
            self.items[slot] = make(*arguments)


class Excerpt(NamedTuple):
    turns: list[Turn]
    more_turns: int
    origin: str
    detail: str


class Survey:
    """The lengths, groups, scores and samples of a run's kept and rejected records.

    `watch` is given each kept example, so that it needs no pass of its own.
    """

    def __init__(
        self,
        folder: Path,
        outputs: Mapping[str, str],
        accepted: Set[Place],
        seed: int,
        watch: Callable[[Example], None] | None = None,
    ) -> None:
        self.lengths = defaultdict[str, Counter[float]](Counter)
        self.groups = defaultdict[str, Counter[str]](Counter)
        self.scores: dict[str, tuple[Counter[float], Counter[float]]] = {}  # kept, rejected
        self.texts = Reservoir[tuple[str, str]](SAMPLE, seed)  # prompt or document, and answer
        self._unstated = Reservoir[str](_DETECTED, seed)
        self.kept = Reservoir[Excerpt](_SHOWN, seed)
        self.findings = Reservoir[tuple[int, dict[str, Any]]](_SHOWN_ROWS, seed)  # with its index
        self.drops: dict[tuple[str, str], Reservoir[Excerpt]]  # by stage and reason
        self.drops = defaultdict(lambda: Reservoir(_SHOWN, seed))
        if outputs.get(DATA) in RECORD_KINDS:
            for record in read_run(folder):
                self._keep(record)
                if watch and isinstance(record, Example):
                    watch(record)
            self._detect_languages()
        elif outputs.get(DATA, "tokens") != "tokens":
            for index, (_, finding) in enumerate(parsed_lines(folder, DATA, orjson.loads)):
                self.findings.offer(tuple, (index, finding))
                self._note(finding, is_kept=True)
        if REJECTED in outputs:
            for place, rejection in parsed_lines(folder, REJECTED, Rejection.model_validate_json):
                self._drop(rejection, is_restored=place in accepted)

    def _keep(self, record: Record) -> None:
        meta = record.meta
        if isinstance(record, Document):
            self.lengths["Documents"][len(record.text)] += 1
            first, answer = record.text, ""
        else:
            for message in record.messages:
                has_words = MEDIA_MARK.sub("", message.content)
                if has_words and message.role in ("user", "assistant"):
                    name = "Prompts" if message.role == "user" else "Answers"
                    self.lengths[name][len(message.content)] += 1
            first, answer = record.prompt, record.answer
            self._count("messages", len(record.messages))
            self._compare(record)
        if MEDIA_MARK.sub("", first):
            self.texts.offer(lambda: (first[:SAMPLED_CHARS], answer[:SAMPLED_CHARS]))
        self.kept.offer(_excerpt, record, "")
        self._count("record", type(record).__name__.lower())
        if meta.lang:
            self._count("language", meta.lang)
        else:
            self._unstated.offer(lambda: first[:SAMPLED_CHARS])
        self._count("strategy", meta.strategy)
        self._count("model", meta.model)
        self._count("source", meta.source)
        self._note(meta.extra, is_kept=True)

    def _detect_languages(self) -> None:
        found, seen = list(map(detect_language, self._unstated.items)), self._unstated.seen
        for at, lang in enumerate(found):  # each stands for its share of those not sampled
            self.groups["language"][lang] += seen * (at + 1) // len(found) - seen * at // len(found)

    def _compare(self, example: Example) -> None:
        if kind := preference_of(example):
            self._count("preference", kind)
        if example.rejected:
            self.lengths["Rejected answers"][len(example.rejected[-1].content)] += 1
            self._count("longer answer", longer_side(example))

    def _drop(self, rejection: Rejection, is_restored: bool) -> None:
        key, record = (rejection.stage, rejection.reason), rejection.record
        if key not in self.drops and len(self.drops) >= _MOST_REASONS:
            key = ("", "other reasons")
        self.drops[key].offer(_excerpt, record, rejection.detail, masked)
        if is_restored:  # its scores count as kept
            return
        if not isinstance(record, str):
            self._note(record.meta.extra, is_kept=False)
        elif rejection.reason == "below_threshold" and record.startswith("{"):  # a table's finding
            self._note(orjson.loads(record), is_kept=False)

    def _note(self, facts: Mapping[str, Any], is_kept: bool) -> None:
        for name, value in facts.items():
            if is_kept and name in _GROUPS:
                self._count(name, value)
            elif ("score" in name or name == "confidence") and _is_number(value):
                if name not in self.scores and len(self.scores) < _MOST_SCORES:
                    self.scores[name] = (Counter(), Counter())
                if name in self.scores:
                    self.scores[name][not is_kept][float(_DOWN.create_decimal(repr(value)))] += 1

    def _count(self, group: str, value: object) -> None:
        counts, name = self.groups[group], str(value) or "(none)"
        counts[name if name in counts or len(counts) < _MOST_VALUES else ""] += 1


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def parsed_lines(folder: Path, name: str, parse: Callable[[bytes], T]) -> Iterator[tuple[Place, T]]:
    """Each line of one of a run's files, with its place."""
    for offset, line in lines_of(folder, name):
        place = Place(name, offset)
        try:
            yield place, parse(line)
        except ValueError:
            raise damaged(folder, place) from None


def masked(text: str, most: int) -> str:
    """The text with personal data masked, and then cut. A cut made first could hide a match."""
    return shortened(blotted(text[: 4 * most]), most)


def _excerpt(
    record: Record | str, detail: str, cut: Callable[[str, int], str] = shortened
) -> Excerpt:
    turns = turns_of(record) if record else []
    sides = list({turn["side"]: turn for turn in turns if "side" in turn}.values())
    asked = [turn for turn in turns if "side" not in turn]
    shown = asked[-2:] + sides if sides else turns[:_SHOWN_TURNS]
    return Excerpt(
        [Turn(role=x.get("side", x["role"]), text=cut(x["text"], _SHOWN_CHARS)) for x in shown],
        len(turns) - len(shown),
        "" if isinstance(record, str) else shortened(record.meta.where, _SHOWN_CHARS),
        cut(detail, _SHOWN_CHARS),
    )
