"""Overlap with evaluation sets, by shared n-grams (Brown et al., 2020, appendix C)."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from synth.checks.rules.exchange import signs_in
from synth.checks.rules.near_questions import NearQuestions
from synth.core.errors import SynthError
from synth.core.options import Source
from synth.core.records import Example
from synth.io.examples.columns import NAMES, plain
from synth.io.sources.paths import expand
from synth.io.sources.rows import ROW_FORMATS, Row, read_rows
from synth.io.text import format_of
from synth.text.languages import guess_language, profile
from synth.text.words import tokens

_CHOICE = re.compile(r"(?:choices?|options?|endings?|candidates?|distractors?|选项)?[a-e\d]?")
_ANSWER = re.compile(
    rf"{NAMES['output'].replace(' ', '|')}|gpt|.*(?:answer|solution|label|explanation|reference).*"
)
_NOT_CONTENT = {"id", "meta", "system", "systemprompt", "tools"}
_SENTENCE_BREAK = re.compile(r"[\n:：?？!！。]|\.\s")
_QUOTABLE_WORDS = 5  # a shorter question could be part of any sentence
_TEMPLATE_ITEMS = 10  # what more items than this share is their template


class _BenchmarkItem(NamedTuple):
    name: str
    choices: tuple[str, ...]  # which a row must have too, where the question points at them


class Benchmarks:
    """The texts of evaluation items, whatever their columns are called."""

    def __init__(self, source: Source, ngram: int) -> None:
        self.items = 0
        self.unread: list[str] = []
        self._ngram = ngram
        # By the n-gram's width, then by its hash.
        self._grams: dict[int, dict[int, _BenchmarkItem]] = defaultdict(dict)
        # Questions shorter than the n-gram: by their first two tokens, or whole.
        self._quotable: dict[tuple[str, ...], list[tuple[str, _BenchmarkItem]]] = defaultdict(list)
        self._very_short: dict[str, _BenchmarkItem] = {}
        self._near = NearQuestions[_BenchmarkItem]()
        files = expand(source)
        for file in files:
            is_file = isinstance(file, Path) and file.is_file()
            if len(files) > 1 and is_file and format_of(Path(file)) not in ROW_FORMATS:
                self.unread.append(f"{file} is not a file of rows")
            else:
                self._add_file(file)
        if not (self._grams or self._quotable or self._very_short):
            why = self.unread[0] if self.unread else f"{files[0]} holds no question or text"
            raise SynthError(f"--decontaminate found nothing to compare with: {why}.")

    def notes(self) -> list[str]:
        notes = [f"Compared with {self.items:,} evaluation items."]
        if self.unread:
            notes.append(
                f"Unreadable in --decontaminate: {len(self.unread):,}. The first: {self.unread[0]}."
            )
        return notes

    def _add_file(self, file: Path | str) -> None:
        rows: list[tuple[str, list[tuple[str, str]]]] = []
        for row in read_rows(file):
            if isinstance(row, Row):
                # In a table without a header, such as MMLU's, the first item is taken for one.
                names = list(row.data) if not rows and isinstance(row.data, dict) else []
                if any(len(tokens(name.replace("_", ""))) >= _QUOTABLE_WORDS for name in names):
                    rows.append((f"{row.source}, first row", list(_texts(names))))
                rows.append((f"{row.source}, {row.place}", list(_texts(row.data))))
            else:
                self.unread.append(row.detail)
        self.items += len(rows)
        uses = Counter(text for _, texts in rows for text in {text for _, text in texts})
        shared: Counter[tuple[int, int]] = Counter()
        seen: set[str] = set()
        for place, texts in rows:
            choices = tuple(_spaced(tokens(text)) for part, text in texts if part == "choice")
            for part, text in texts:
                # An instruction that most items repeat says nothing of any one.
                if uses[text] > max(len(rows) / 2, 2) and any(
                    uses[t] < uses[text] and p == part for p, t in texts
                ):
                    continue
                item = _BenchmarkItem(f"{place}: {' '.join(text.split())[:100]}", ())
                words, lang = tokens(text), guess_language(text)
                width = round(self._ngram * profile(lang).tokens_per_word)
                if part == "question":
                    is_stem = choices and signs_in(lang).announces.search(text)
                    asked = item._replace(choices=choices) if is_stem else item
                    self._add_question(words, lang, width, asked)
                if len(words) >= width and text not in seen:
                    seen.add(text)
                    self._add_grams(words, width, item, shared)
        for (width, gram), others in shared.items():
            if others >= _TEMPLATE_ITEMS:
                del self._grams[width][gram]

    def _add_grams(
        self, words: list[str], width: int, item: _BenchmarkItem, shared: Counter[tuple[int, int]]
    ) -> None:
        grams = self._grams[width]
        for start, gram in enumerate(_hashes(words, width)):
            # A run of figures, such as 1 2 3 ..., is no sign of copying.
            is_figures = all(map(str.isdigit, words[start : start + width]))
            if not is_figures and grams.setdefault(gram, item) is not item:
                shared[width, gram] += 1

    def _add_question(self, words: list[str], lang: str, width: int, item: _BenchmarkItem) -> None:
        """Index a question that n-grams of `width` tokens could miss."""
        length = len(words) / profile(lang).tokens_per_word
        # Under twice the n-gram's length, one changed word can leave no n-gram whole.
        if not item.choices and _QUOTABLE_WORDS <= length < 2 * self._ngram:
            self._near.add(words, lang, item)
        if len(words) >= width or length < 2:
            return
        if length >= _QUOTABLE_WORDS or item.choices:
            self._quotable[tuple(words[:2])].append((_spaced(words), item))
        else:
            self._very_short.setdefault(_spaced(words), item)

    def fault(self, example: Example) -> tuple[str, str] | None:
        """The reason and the evidence, if `example` overlaps with an evaluation item."""
        turns = [turn for turn in example.messages + example.rejected if turn.role != "system"]
        words = tokens("\n".join(f"{turn.reasoning_content}\n{turn.content}" for turn in turns))
        item = self._by_grams(words) or self._by_quote(words) or self._by_sentence(example)
        item = item or self._near.find(tokens("\n".join(example.said_by("user"))))
        return ("contaminated", f"overlaps with {item.name}") if item else None

    def _by_grams(self, words: list[str]) -> _BenchmarkItem | None:
        found = Counter[_BenchmarkItem]()
        for width, grams in self._grams.items():
            found.update(filter(None, map(grams.get, _hashes(words, width))))
        return found.most_common(1)[0][0] if found else None

    def _by_quote(self, words: list[str]) -> _BenchmarkItem | None:
        text = _spaced(words)
        for start in dict.fromkeys(pairwise(words)):
            for question, item in self._quotable.get(start, ()):
                choices = item.choices
                if question in text and 2 * sum(x in text for x in choices) >= len(choices):
                    return item
        return None

    def _by_sentence(self, example: Example) -> _BenchmarkItem | None:
        asked = example.said_by("user") if self._very_short else []
        parts = (part for text in asked for part in (text, *_SENTENCE_BREAK.split(text)))
        found = (self._very_short.get(_spaced(tokens(part))) for part in parts)
        return next(filter(None, found), None)


def _texts(value: Any, part: str = "question") -> Iterator[tuple[str, str]]:
    """Every text in a row, as a "question", a "choice" or an "answer"."""
    if isinstance(value, str):
        yield part, value
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(inner, part)
    elif isinstance(value, dict):
        speaker = value.get("role") or value.get("from")
        for key, inner in value.items():
            name = plain(str(speaker or key))
            if name in _NOT_CONTENT:
                continue
            if _CHOICE.fullmatch(name) and (name != "a" or "b" in map(plain, value)):
                yield from _texts(inner, "choice")
            else:
                yield from _texts(inner, "answer" if _ANSWER.fullmatch(name) else part)


def _hashes(words: Sequence[str], width: int) -> Iterator[int]:
    return map(hash, zip(*(words[start:] for start in range(width)), strict=False))


def _spaced(words: Sequence[str]) -> str:
    return f" {' '.join(words)} "
