"""Whether a cell stands out in its table: from its peers, its column's values, or their shape."""

import math
import re
from collections import Counter
from datetime import date
from functools import cached_property

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from synth.io.tables.sheet import Sheet, shown
from synth.tables.evidence import Dependencies, Evidence, shape_of

_COMMON, _KNOWN, _FEWEST_OF_A_SHAPE = 3, 10, 20  # occurrences
_MOST_COMPARED = 2000
_LIKENESS = 0.5  # of a typo to its word, by edit distance
_LONG_WORD = 5
_DATE = re.compile(r"([12]\d{3})[-/.年](\d\d?)[-/.月](\d\d?)(?!\d)")
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?")


class _Column:
    def __init__(self, values: Counter[str]) -> None:
        self.values, self.shapes = values, Counter(map(shape_of, values.elements()))
        self.common = [x for x, count in values.most_common(_MOST_COMPARED) if count >= _COMMON]

    @cached_property
    def fences(self) -> tuple[float, float]:
        """A little wider than nearly all of the cells' first numbers."""
        numbers = [x for x in map(_number, self.values.elements()) if x is not None]
        low, high = np.quantile(numbers, [0.05, 0.95]) if numbers else (0, 0)
        least = low - 0.2 * (high - low)
        return max(least, 0) if low >= 0 else least, high + 0.2 * (high - low)

    @cached_property
    def has_codes(self) -> bool:
        """Whether nearly all of its cells have digits, in one of a few shapes."""
        usual = sum(n for shape, n in self.shapes.items() if "9" in shape and n >= self._often)
        return usual > 0.75 * self.values.total()

    @cached_property
    def is_mostly_unique(self) -> bool:
        """Whether most values occur once, as names do, so that rarity is no sign of error."""
        once = sum(count == 1 for count in self.values.values())
        return once >= _KNOWN and once > 0.5 * self.values.total()

    @property
    def _often(self) -> float:
        return max(_FEWEST_OF_A_SHAPE, 0.03 * self.values.total())

    def has_usual_form(self, value: str, often: float = 0) -> bool:
        """A number, or a code with common words in a common shape."""
        shape, words = shape_of(value), re.findall(r"[^\W\d_]+", value)
        counts = [self.shapes[shape], *(self.words[word] for word in words)]
        return "9" in shape and min(counts) >= (often or self._often)

    def is_usual_code(self, value: str) -> bool:
        """Whether it has a usual form and a number in range. A model could tell no more."""
        number = _number(value)
        is_within = number is None or self.fences[0] <= number <= self.fences[1]
        return is_within and self.has_usual_form(value)

    @cached_property
    def words(self) -> Counter[str]:
        return Counter(x for cell in self.values.elements() for x in re.findall(r"[^\W\d_]+", cell))


class OddCells:
    def __init__(self, table: Sheet) -> None:
        self._table, self._dependencies = table, Dependencies(table)
        self._columns: dict[int, _Column] = {}

    def evidence(self, line: int, index: int) -> Evidence:
        if index not in self._columns:
            self._columns[index] = _Column(self._table.values[index])
        column, value = self._columns[index], shown(self._table.rows[line][index])
        count, peers = column.values[value], self._dependencies.usual_value(line, index)
        if peers and peers.is_clear:
            if peers.value == value:
                return Evidence(0.01, peers.facts, True)
            is_new = count < peers.facts["agreeing"] and not column.has_usual_form(value, _KNOWN)
            if is_new and _is_misspelt(value, peers.value):
                return Evidence(0.98, peers.facts, True)
            return Evidence(0.7 if is_new or count >= _COMMON else 0.5, peers.facts)
        facts = {"kind": "count", "count": count, "rows": column.values.total()}
        if _is_no_date(value) and count < _COMMON:
            return Evidence(0.9, facts)
        if column.is_usual_code(value):
            return Evidence(0.03, facts | {"kind": "shape"}, True)
        found = process.extract(
            value, column.common, scorer=Levenshtein.normalized_similarity, score_cutoff=0.7
        )
        likes = (x for x, *_ in found if column.values[x] >= 5 * count and _is_respelt(value, x))
        if like := next(likes, None):
            return Evidence(0.9, facts | {"like": like, "like_count": column.values[like]})
        is_rare = count < 0.01 * column.values.total() or count < _COMMON
        if is_rare and column.has_codes and not column.has_usual_form(value):
            return Evidence(0.8, facts)
        if count >= _COMMON and not (peers and peers.value != value):
            return Evidence(0.03, facts, True)
        return Evidence(0.2 if column.is_mostly_unique and not peers else 0.5, facts)


def _is_misspelt(value: str, usual: str) -> bool:
    """Only a long Latin word counts: II and I, or 惠州 and 广州, are different words."""
    new_words = set(value.split()) - set(usual.split())
    is_long = any(len(word) >= _LONG_WORD and word.isascii() for word in new_words)
    return is_long and Levenshtein.normalized_similarity(value, usual) >= _LIKENESS


def _is_no_date(value: str) -> bool:
    if not (found := _DATE.match(value)):
        return False
    try:
        date(*map(int, found.groups()))
    except ValueError:
        return True
    return False


def _is_respelt(value: str, other: str) -> bool:
    """Two values that differ only in their numbers are two values."""
    return re.sub(r"\d+", "9", value) != re.sub(r"\d+", "9", other)


def _number(value: str) -> float | None:
    found = _NUMBER.search(value.replace(",", ""))
    return float(found[0]) if found and math.isfinite(float(found[0])) else None
