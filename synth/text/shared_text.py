"""Finds the text that many requests share: an instruction, a template or a passage."""

import re
from array import array
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from synth.text.languages import guess_language, profile

_SENTENCE_END = re.compile(r"\n|(?<=[.!?:])\s|(?<=[。！？：])")
_WORD = re.compile(r"[\u4e00-\u9fff]{1,2}|[^\s\u4e00-\u9fff]+")
_RUNS = (8, 10, 12, 16, 20, 24, 32)  # words at an end of a request that may be a template
_END_CHARS = 300
_TEMPLATE_SHARE, _FEWEST_ROWS, _MOST_ROWS = 0.02, 5, 200
_PASSAGE_SENTENCE = 10  # words; two people hardly write so long a sentence alike


class SharedText:
    """Give it every request with `add`, then ask about any of them."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._parts = array("q")

    def add(self, text: str) -> None:
        if (key := hash(text)) not in self._seen:  # copies of a request make no template
            self._seen.add(key)
            self._parts.extend({hash(part) for part in (*_sentences(text), *_ends(text))})

    def has_template(self, text: str) -> bool:
        """Whether many requests have one of its sentences, or open or close as it does."""
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        # A whole line in common is no chance, even in a file of two rows.
        least = max(2, self._share_of_rows) if lines[1:] else self._many
        if self._most < least:
            return False
        if lines[1:] and any(all(self._count(x) >= least for x in _sentences(y)) for y in lines):
            return True
        return any(self._count(part) >= self._many for part in (*_sentences(text), *_ends(text)))

    def split(self, text: str) -> tuple[list[str], str]:
        """The parts of a request that are shared, and the rest, which is never empty."""
        parts = _sentences(text)
        is_shared = list(map(self._is_shared, parts))
        shared = [part for part, mark in zip(parts, is_shared, strict=True) if mark]
        if all(is_shared):
            return shared, text
        if shared:
            return shared, " ".join(x for x, mark in zip(parts, is_shared, strict=True) if not mark)
        own = text.strip()
        for end in sorted(_ends(text), key=len, reverse=True):
            rest = own.removeprefix(end).removesuffix(end)
            if self._count(end) >= self._many and rest != own and rest.strip():
                own = rest
                shared.append(end)
        return shared, own.strip()

    def _is_shared(self, sentence: str) -> bool:
        if (count := self._count(sentence)) < 2:
            return False
        words = profile(guess_language(sentence)).word_count(sentence)
        in_most = count >= min(self._many, len(self._seen))
        return in_most or words >= _PASSAGE_SENTENCE or sentence.endswith((":", "："))

    def _count(self, part: str) -> int:
        return self._counts.get(hash(part), 1)

    @cached_property
    def _counts(self) -> dict[int, int]:
        parts, counts = np.unique(np.frombuffer(self._parts, np.int64), return_counts=True)
        return dict(zip(parts[counts > 1].tolist(), counts[counts > 1].tolist(), strict=True))

    @cached_property
    def _most(self) -> int:
        return max(self._counts.values(), default=1)

    @property
    def _share_of_rows(self) -> float:
        return min(_MOST_ROWS, _TEMPLATE_SHARE * len(self._seen))

    @property
    def _many(self) -> float:
        return max(_FEWEST_ROWS, self._share_of_rows)


def _sentences(text: str) -> list[str]:
    return list(filter(None, map(str.strip, _SENTENCE_END.split(text))))


def _ends(text: str) -> Iterator[str]:
    """Its first and its last words, in runs of several lengths."""
    head, tail = text.strip()[:_END_CHARS], text.strip()[-_END_CHARS:]
    first = [word.end() for word in _WORD.finditer(head)]
    if len(first) <= _RUNS[0]:
        return
    last = [word.end() for word in _WORD.finditer(tail[::-1])]
    for size in _RUNS:
        if size < min(len(first), len(last)):
            yield head[: first[size - 1]]
            yield tail[-last[size - 1] :]
