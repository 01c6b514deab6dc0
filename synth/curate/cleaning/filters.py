"""Steps that judge one document at a time."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import filterfalse
from math import inf
from typing import Any, ClassVar, Self
from urllib.parse import unquote

import numpy as np
from pydantic import NonNegativeInt, model_validator

from synth.core.errors import require, unknown
from synth.curate.cleaning.draft import PIECE_CHARS, Draft
from synth.curate.cleaning.language_limits import SENTENCE_ENDS, limits_of
from synth.curate.cleaning.letters import window_hashes
from synth.curate.cleaning.operators import Entries, Filter, LanguageCodes, Measure, Share
from synth.text.language_detection import identify_language
from synth.text.repetition import line_repetition, ngram_repetition

# Gopher's rules that count no words, and so hold for a language without a profile.
_ANY_LANGUAGE = {
    "repeated_lines": (0, 0.3),
    "repeated_paragraphs": (0, 0.3),
    "repeated_line_chars": (0, 0.2),
    "repeated_paragraph_chars": (0, 0.2),
    "bullet_lines": (0, 0.9),
    "ellipsis_lines": (0, 0.3),
}
_ELLIPSIS = re.compile(r"\.\.\.+|…+")
_HEADING_MARKS = re.compile(r"^#{1,6} ", re.M)
_BULLET = re.compile(r"[•●▪■◆·‣◦]|[-*+] ")
_GARBLED = re.compile("[\ufffd\ue000-\uf8ff]|锟斤拷")
_LAYOUT = " \t\n\u3000|-"  # the last two draw Markdown tables


def plain_url(url: str) -> str:
    """The URL less its scheme, www, fragment, tracking parameters and last slash."""
    url = re.sub(r"^(?:\w+://)?(?:www\.)?|#(?![!/]).*", "", url.strip(), flags=re.I)
    host, path = re.split(r"(?=[/?])|$", url, maxsplit=1)
    path = re.sub(r"(?<=[?&])(?:utm_\w+|fbclid|gclid)=[^&]*&?", "", path)
    return host.lower() + path.rstrip("?&/")


class Url(Filter):
    """RefinedWeb's URL lists (appendix G.1). A document without a URL passes."""

    domains: Entries = ()  # with their subdomains
    urls: Entries = ()
    substrings: Entries = ()  # anywhere, even if punctuation breaks them up
    words: Entries = ()
    soft_words: Entries = ()  # two of them are needed

    @cached_property
    def lists(self) -> dict[str, set[str]]:
        return {
            name: {plain_url(e if name == "urls" else e.lower()) for e in getattr(self, name)}
            for name in Url.model_fields
        }

    def measure(self, draft: Draft) -> Iterator[Measure]:
        if not (url := plain_url(draft.url)):
            return
        labels = re.split("[/?]", url)[0].rpartition("@")[2].partition(":")[0].split(".")
        words = re.findall(r"[^\W_]+", unquote(url).lower())
        joined, lists = "".join(words), self.lists
        found = {
            "domain": lists["domains"] & {".".join(labels[i:]) for i in range(len(labels))},
            "url": lists["urls"] & {url},
            "url_substring": {s for s in lists["substrings"] if re.sub(r"\W", "", s) in joined},
            "url_word": lists["words"].intersection(words),
            "url_soft_words": lists["soft_words"].intersection(words),
        }
        for name, hits in found.items():
            most = int(name == "url_soft_words")
            yield Measure(f"blocked_{name}", len(hits), max=most, evidence=", ".join(sorted(hits)))


class Language(Filter):
    keep: LanguageCodes = ()  # any, if empty
    min_score: Share = 0.65

    def measure(self, draft: Draft) -> Iterator[Measure]:
        if self.keep:
            evidence = f"{draft.lang} is not among {', '.join(self.keep)}"
            yield Measure("other_language", int(draft.lang not in self.keep), None, 0, evidence)
        if (score := draft._language[1]) < self.min_score:
            score = identify_language(draft.text, self.min_score)[1]
        yield Measure("language_score", score, self.min_score, evidence=draft.lang)

    def _with_limit(self, measure: str, side: str, value: float) -> dict[str, Any]:
        return {"min_score": value} if measure == "language_score" else {}


class _Gopher(Filter):
    """Gopher's rules, with limits from the language's profile unless `min` or `max` sets them."""

    min: dict[str, float] = {}  # noqa: RUF012 (pydantic copies it)
    max: dict[str, float] = {}  # noqa: RUF012
    _names: ClassVar[tuple[str, ...]]

    @model_validator(mode="after")
    def _known(self) -> Self:
        for name in {*self.min, *self.max}.difference(self._names):
            raise ValueError(unknown("measure", name, self._names))
        return self

    def _judged(self, draft: Draft, values: dict[str, float]) -> Iterator[Measure]:
        limits = known.limits if (known := limits_of(draft.lang)) else {}
        for name, value in values.items():
            low, high = limits.get(name) or _ANY_LANGUAGE.get(name, (0, inf))
            low, high = self.min.get(name, low), self.max.get(name, high)
            if low or high < inf:
                yield Measure(name, value, low or None, high if high < inf else None)

    def _with_limit(self, measure: str, side: str, value: float) -> dict[str, Any]:
        return {side: {measure: value}}


class Repetition(_Gopher):
    _names = (*line_repetition(""), *ngram_repetition([]))

    def measure(self, draft: Draft) -> Iterator[Measure]:
        yield from self._judged(draft, line_repetition(draft.text))
        yield from self._judged(draft, ngram_repetition(draft.words))


class Quality(_Gopher):
    _names = (
        *("word_count", "word_length", "hashes_per_word", "ellipses_per_word"),
        *("bullet_lines", "ellipsis_lines", "words_with_letters", "stop_words"),
        "sentence_length",
    )

    def measure(self, draft: Draft) -> Iterator[Measure]:
        text, words, lines, known = draft.text, draft.words, draft.lines, limits_of(draft.lang)
        count, line_count = len(words) or 1, len(lines) or 1
        hashes = text.count("#") and _HEADING_MARKS.sub("", text).count("#")
        ellipses = len(_ELLIPSIS.findall(text)) if "..." in text or "…" in text else 0
        mixed = filterfalse(str.isalpha, words)
        values = (
            len(words),
            len("".join(words)) / count,
            hashes / count,
            ellipses / count,
            sum(1 for line in lines if _BULLET.match(line)) / line_count,
            sum(line.endswith(("...", "…")) for line in lines) / line_count,
            1 - sum(not any(map(str.isalpha, word)) for word in mixed) / count,
            len(known.function_words.intersection(words)) if known else 0,
            len(words) / (sum(map(text.count, SENTENCE_ENDS)) + 1),
        )
        return self._judged(draft, dict(zip(self._names, values, strict=True)))


class Junk(Filter):
    """Rejects garbled, symbol-only or looping text. It holds for any language and any length."""

    max_symbols: Share = 0.7
    max_garbled: Share = 0.2
    max_repeated: Share = 0.8

    def measure(self, draft: Draft) -> Iterator[Measure]:
        letters, repeated = _letters_and_repeats(draft)
        yield Measure("letters", letters, min=1)
        visible = len(draft.text) - sum(map(draft.text.count, _LAYOUT)) or 1
        garbled = sum(map(len, _GARBLED.findall(draft.text)))
        yield Measure("garbled", garbled / visible, max=self.max_garbled)
        yield Measure("symbols", 1 - letters / visible, max=self.max_symbols)
        yield Measure("repeated_text", repeated, max=self.max_repeated)

    def _with_limit(self, measure: str, side: str, value: float) -> dict[str, Any]:
        name = f"{side}_{measure.removesuffix('_text')}"
        return {name: min(value, 1)} if name in Junk.model_fields else {}


def _letters_and_repeats(draft: Draft) -> tuple[int, float]:
    """How many letters there are, and the share of their runs of 50 that came before."""
    pieces = -(-len(draft.text) // PIECE_CHARS) or 1
    letters, runs, sampled = 0, 0, []
    for piece in draft._letter_pieces():
        hashes = window_hashes(piece, 50)
        letters, runs = letters + len(piece), runs + len(hashes)
        # Sampled by value, so that a run is counted wherever it recurs, or nowhere.
        sampled.append(np.unique(hashes[hashes <= 2**64 // pieces]) if pieces > 1 else hashes)
    ordered = np.sort(np.concatenate(sampled))
    distinct = len(ordered) - np.count_nonzero(ordered[1:] == ordered[:-1])
    return letters, max(0, runs - int(distinct) * pieces) / (runs or 1)


class Length(Filter):
    min_chars: NonNegativeInt | None = None
    max_chars: NonNegativeInt | None = None
    min_words: NonNegativeInt | None = None
    max_words: NonNegativeInt | None = None
    _is_two_sided = True

    def measure(self, draft: Draft) -> Iterator[Measure]:
        yield Measure("char_count", len(draft.text), self.min_chars, self.max_chars)
        if self.min_words is not None or self.max_words is not None:
            yield Measure("word_count", len(draft.words), self.min_words, self.max_words)

    def _with_limit(self, measure: str, side: str, value: float) -> dict[str, Any]:
        return {f"{side}_{measure.removesuffix('_count')}s": int(value)}


class SensitiveWords(Filter):
    """Rejects a document that has listed words, in any case. "ass" does not match in "class"."""

    words: Entries
    max_hits: NonNegativeInt = 0

    @cached_property
    def automaton(self) -> Any:
        words = sorted({word.lower() for word in self.words})
        return require("ahocorasick_rs", "clean").AhoCorasick(words)

    def measure(self, draft: Draft) -> Iterator[Measure]:
        text = f" {draft.text.lower()} "
        hits = [
            text[start:end]
            for _, start, end in self.automaton.find_matches_as_indexes(text, overlapping=True)
            if not any(_inside_word(text[edge - 1 : edge + 1]) for edge in (start, end))
        ]
        evidence = ", ".join(list(dict.fromkeys(hits))[:5])
        yield Measure("sensitive_words", len(hits), max=self.max_hits, evidence=evidence)


def _inside_word(pair: str) -> bool:
    return all(char.islower() or char.isdigit() for char in pair)
