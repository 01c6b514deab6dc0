"""Whether a cell stands out in its table: from its peers, its column's values, or their shape."""

import math
import re
from collections import Counter
from functools import cached_property

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from synth.methods.tables.evidence import Dependencies, Evidence, shape_of
from synth.methods.tables.sheet import Sheet, shown

_COMMON, _KNOWN, _FEWEST_OF_A_SHAPE = 3, 10, 20  # occurrences
_MOST_COMPARED = 2000
_LIKENESS = 0.5  # of a typo to its word, by edit distance
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?")


class _Column:
    def __init__(self, values: Counter[str]) -> None:
        self.values, self.shapes = values, Counter(map(shape_of, values.elements()))
        self.common = [x for x, count in values.most_common(_MOST_COMPARED) if count >= _COMMON]

    @cached_property
    def fences(self) -> tuple[float, float]:
        """Tukey's outer ones, around the first number in each cell."""
        numbers = [x for x in map(_number, self.values.elements()) if x is not None]
        low, high = np.quantile(numbers, [0.25, 0.75]) if numbers else (0, 0)
        least = low - 3 * (high - low)
        return max(least, 0) if low >= 0 else least, high + 3 * (high - low)

    @cached_property
    def has_codes(self) -> bool:
        """Whether nearly all of its cells have digits, in one of a few shapes."""
        usual = sum(n for shape, n in self.shapes.items() if "9" in shape and n >= self._often)
        return usual > 0.75 * self.values.total()

    @property
    def _often(self) -> float:
        return max(_FEWEST_OF_A_SHAPE, 0.03 * self.values.total())

    def has_usual_form(self, value: str, often: float = 0) -> bool:
        """A number, or a code with common words in a common shape."""
        shape, words = shape_of(value), re.findall(r"[^\W\d_]+", value)
        counts = [self.shapes[shape], *(self.words[word] for word in words)]
        return "9" in shape and min(counts) >= (often or self._often)

    def is_usual_code(self, value: str) -> bool:
        """Then a model knows no more of it than the table does."""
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
            is_typo = Levenshtein.normalized_similarity(value, peers.value) >= _LIKENESS
            is_typo &= count < peers.facts["agreeing"] and not column.has_usual_form(value, _KNOWN)
            return Evidence(
                0.98 if is_typo else 0.5 if count < _COMMON else 0.2, peers.facts, is_typo
            )
        facts = {"kind": "count", "count": count, "rows": column.values.total()}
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
        return Evidence(0.03, facts, True) if count >= _COMMON else Evidence(0.5, facts)


def _is_respelt(value: str, other: str) -> bool:
    """Two values that differ only in their numbers are two values."""
    return re.sub(r"\d+", "9", value) != re.sub(r"\d+", "9", other)


def _number(value: str) -> float | None:
    found = _NUMBER.search(value.replace(",", ""))
    return float(found[0]) if found and math.isfinite(float(found[0])) else None
