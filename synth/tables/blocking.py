"""Finds a row's likeliest partners without comparing all pairs: TF-IDF on an inverted index."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from synth.text.words import tokens

_GRAM = 4
_CELL_CHARS = 200
# A search reads about this many index entries, rarest features first, whatever the table's size.
_SEARCH_BUDGET = 3000


def _features(cells: Sequence[str]) -> Iterable[str]:
    """Words, and runs of letters that survive typos and spacing, from whichever column."""
    found = []
    for cell in cells:
        words = tokens(cell[:_CELL_CHARS])
        text = f" {''.join(words)} "
        found += words
        found += [text[at : at + _GRAM] for at in range(len(text) - _GRAM + 1)]
        if not cell.isascii():  # where a character is a token, most words have two
            found += map(str.__add__, words, words[1:])
    return dict.fromkeys(found)


class RowIndex:
    def __init__(self, rows: Iterable[Sequence[str]]) -> None:
        self._ids: dict[str, int] = {}
        ids, entries, lengths = self._ids, array("i"), []
        for cells in rows:
            row = [ids.setdefault(feature, len(ids)) for feature in _features(cells)]
            entries.extend(row)
            lengths.append(len(row))
        features = np.frombuffer(entries, np.intc)
        owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        self._sizes = np.bincount(features)
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._weights = np.log1p(len(lengths) / self._sizes) ** 2
        self._norms = np.sqrt(np.bincount(owners, self._weights[features]))
        self._rows = owners[np.argsort(features, kind="stable")]

    def nearest(
        self, cells: Sequence[str], count: int, among: NDArray[np.bool_] | None = None
    ) -> list[int]:
        """The positions of up to `count` rows that share something with `cells`, best first."""
        ids = np.array([n for n in map(self._ids.get, _features(cells)) if n is not None], np.intp)
        if not len(ids):
            return []
        ids = ids[np.argsort(self._sizes[ids], kind="stable")]
        ends = np.minimum(np.cumsum(self._sizes[ids]), _SEARCH_BUDGET)
        sizes = np.diff(ends, prepend=0)
        entries = np.repeat(self._starts[ids] - ends + sizes, sizes) + np.arange(ends[-1])
        rows, inverse = np.unique(self._rows[entries], return_inverse=True)
        scores = np.bincount(inverse, np.repeat(self._weights[ids], sizes)) / self._norms[rows]
        if among is not None:
            rows, scores = rows[among[rows]], scores[among[rows]]
        if len(rows) > count:
            best = scores >= np.partition(scores, -count)[-count]
            rows, scores = rows[best], scores[best]
        return list(map(int, rows[np.argsort(-scores, kind="stable")[:count]]))


class Rarity:
    """Tells what two rows share from what many rows share, such as "Brewing Company"."""

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        self._rows = len(rows)
        self._counts = Counter(feature for cells in rows for feature in _features(cells))

    def overlap(self, left: Sequence[str], right: Sequence[str]) -> float:
        """The share of the lesser row that is in the other, with rare features counting most."""
        first, second = set(_features(left)), set(_features(right))
        lesser = min(self._weight(first), self._weight(second))
        return self._weight(first & second) / lesser if lesser else 0

    def _weight(self, features: Iterable[str]) -> float:
        # What only the two rows have is as rare as what only one has.
        return math.fsum(math.log1p(self._rows / max(self._counts[x], 2)) ** 2 for x in features)
