"""Self-Instruct's ROUGE-L test against a growing pool: exact, without scanning the pool.

F1 is 2·LCS/(m+n), and the LCS is at most the number of tokens that two texts share. An entry
that shares `need` of a text's m tokens has at least k of any m − need + k of them. So only the
lists of the text's rarest tokens are read, and only entries found k times in them are scored.
Entries are indexed in bands of similar length, because `need` grows with their length.
"""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence, Sized
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Indel, LCSseq
from rapidfuzz.process import extractOne

from synth.core.records import digest
from synth.text.words import tokens

MAX_TOKENS = 50_000  # the LCS is quadratic, so longer texts match only their equals
_BAND_STARTS = sorted({round(1.3**power) for power in range(45)})
_UNSEEN = 0
_SHORT_LIST = 500
_SORTING_COST = 300  # of an entry, in places of a table of counts
_SCORING_COST = 12  # of an entry, in entries read from a list


class Match(NamedTuple):
    key: str
    score: float


def rouge_l(a: str, b: str) -> float:
    """The ROUGE-L F1 of two texts."""
    ids: dict[str, int] = {}
    left, right = ([ids.setdefault(word, len(ids)) for word in _words(text)] for text in (a, b))
    return 2 * LCSseq.similarity(left, right) / (len(left) + len(right))


class RougePool:
    """A text matches an entry when their F1 is above the threshold. A tie is no match."""

    def __init__(self, threshold: float = 0.7) -> None:
        self.threshold = threshold
        # Above the threshold means LCS · _scale > (m + n) · _share, in integers.
        self._share, self._scale = (Fraction(str(threshold)) / 2).as_integer_ratio()
        self._ids: dict[str, int] = {}
        self._entries: list[str | list[int]] = []
        self._keys: list[str] = []
        self._bands: dict[int, dict[int, array[int]]] = defaultdict(dict)

    def __len__(self) -> int:
        return len(self._keys)

    def match(self, text: str) -> Match | None:
        """The entry that scores highest above the threshold; of equals, the earliest."""
        return self._match(_words(text))

    def add(self, text: str, key: str) -> None:
        self._add(_words(text), key)

    def admit(self, text: str, key: str) -> Match | None:
        """Add the text unless it matches."""
        words = _words(text)
        if (match := self._match(words)) is None:
            self._add(words, key)
        return match

    def _add(self, words: list[str], key: str) -> None:
        ids = [self._ids.setdefault(word, len(self._ids) + 1) for word in words]
        band = self._bands[_band(len(ids))]
        entry = len(self._entries)
        for element in _elements(ids):
            if element in band:
                band[element].append(entry)
            else:
                band[element] = array("I", (entry,))
        self._entries.append(_packed(ids))
        self._keys.append(key)

    def _match(self, words: list[str]) -> Match | None:
        ids = [self._ids.get(word, _UNSEEN) for word in words]
        if not (candidates := self._candidates(ids)):
            return None
        packed = _packed(ids)
        best = extractOne(
            packed,
            [self._entries[entry] for entry in candidates],
            scorer=Indel.normalized_similarity,  # the F1, in floating point
            score_cutoff=max(0, self.threshold - 1e-4),
        )
        if best is None:
            return None
        common, total = LCSseq.similarity(packed, best[0]), len(ids) + len(best[0])
        if common * self._scale <= total * self._share:
            return None
        return Match(self._keys[candidates[best[2]]], 2 * common / total)

    def _candidates(self, ids: list[int]) -> list[int]:
        """In order, every entry that may share enough tokens with `ids`."""
        share, scale, length = self._share, self._scale, len(ids)
        elements = _elements([token for token in ids if token != _UNSEEN])
        shortest = length * share // (scale - share) + 1
        hits = min(shortest, 2 + length // 7)  # k: more lists to read, but fewer pairs to score
        bands: list[tuple[list[array[int]], int]] = []  # the lists, and how many may lack an entry
        for number in range(_band(shortest), len(_BAND_STARTS)):
            need = (length + max(shortest, _BAND_STARTS[number])) * share // scale + 1
            if need > len(elements):
                break
            if band := self._bands.get(number):
                present = sorted(filter(None, map(band.get, elements)), key=len)
                if len(present) >= need:
                    bands.append((present, spare := len(present) - need))
                    # A template's word is in every entry: its long list would rule nothing out.
                    while hits > 1 and _dwarfs_others(present, spare + hits - 1):
                        hits -= 1
        lists = [one for present, spare in bands for one in present[: spare + hits]]
        if not lists:
            return []
        return _found_often(np.frombuffer(b"".join(lists), np.uint32), hits, len(self), length)


def _dwarfs_others(lists: Sequence[Sized], place: int) -> bool:
    size = len(lists[place]) if place < len(lists) else 0
    return size > _SHORT_LIST and size > _SCORING_COST * sum(map(len, lists[:place]))


def _found_often(entries: Any, times: int, pool_size: int, most: int) -> list[int]:
    """In order. Counting takes time for the whole pool, so a few entries are sorted instead."""
    if len(entries) * _SORTING_COST > pool_size:
        counts = np.zeros(pool_size, np.min_scalar_type(most))
        np.add.at(counts, entries, counts.dtype.type(1))
        return list(np.flatnonzero(counts >= times).tolist())
    entries = np.sort(entries)
    later = entries[times - 1 :]
    return list(dict.fromkeys(later[later == entries[: len(later)]].tolist()))


def _words(text: str) -> list[str]:
    """A text without tokens, or with too many, is one token that only its equal shares."""
    words = tokens(text)
    if len(words) > MAX_TOKENS:
        return [" " + digest(words)]
    return words or [" " + text.strip()]


def _band(length: int) -> int:
    return bisect_right(_BAND_STARTS, length) - 1


def _elements(ids: list[int]) -> set[int]:
    """A bag as a set: each repeat of a token is an element of its own."""
    elements = set(ids)
    if len(elements) < len(ids):
        repeats: dict[int, int] = {}
        for token in ids:
            repeats[token] = element = repeats.get(token, token - (1 << 32)) + (1 << 32)
            elements.add(element)
    return elements


def _packed(ids: list[int]) -> str | list[int]:
    """A string is small and quick to score. RapidFuzz takes a character and its number as equal."""
    return "".join(map(chr, ids)) if max(ids) < 0x110000 else ids
