"""Learns merges, as BPE (Sennrich et al. 2016) and WordPiece (Schuster and Nakajima 2012) do.

Unlike the library's trainers, it can start from any segmentation, and can score by likelihood.
A merge costs time only where its pair occurs: counts are updated, never taken again.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

_GAP = 0  # the symbol between words, and where a merged one used to be


class Merge(NamedTuple):
    left: str
    right: str
    piece: str
    frequency: int
    score: float


def learn_merges(
    words: Iterable[tuple[Sequence[str], int]],
    *,
    likelihood: bool = False,
    prefix: str = "",
    min_frequency: int = 1,
) -> Iterator[Merge]:
    """Merges for words given as their symbols and count, best first.

    The score is freq(ab), or with `likelihood` freq(ab) / (freq(a) * freq(b)). A tie goes to
    the pair seen first. `prefix` marks a symbol that continues a word.
    """
    text = _Text(words)
    scores = np.zeros(0)
    stale = np.arange(len(text.count))
    while True:
        if len(scores) < len(text.count):
            scores = np.concatenate([scores, np.zeros(len(text.count) + 1000 - len(scores))])
        counts = _pick(text.count, stale)
        parts = _pick(text.frequency, _pick(text.left, stale)).astype(float)
        parts *= _pick(text.frequency, _pick(text.right, stale))
        fresh = counts / np.maximum(parts, 1) if likelihood else counts
        scores[stale] = fresh * (counts >= min_frequency)
        if not (top := scores.max(initial=0)):
            return
        tied = np.flatnonzero(scores == top)
        best = int(tied[_pick(text.first_seen, tied).argmin()])
        left, right = text.left[best], text.right[best]
        names = text.names[left], text.names[right]
        piece = names[0] + names[1].removeprefix(prefix)
        yield Merge(*names, piece, text.count[best], float(top))
        changed = array("q", text.merge(best, piece))
        for symbol in (left, right, text.symbol(piece)) if likelihood else ():
            changed += text.pairs_with[symbol]  # their denominators have moved
        stale = np.frombuffer(changed, np.int64)


def _pick(values: "array[int]", indices: np.ndarray) -> np.ndarray:
    picked: np.ndarray = np.frombuffer(values, np.int64)[indices]
    return picked


class _Text:
    """All words end to end in a linked list, with the places where each pair occurs."""

    def __init__(self, words: Iterable[tuple[Sequence[str], int]]) -> None:
        # By symbol:
        self.names, self._symbols, self.frequency = [""], {"": _GAP}, array("q", [0])
        self.pairs_with: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))
        # By pair:
        self.left, self.right, self.count, self.first_seen = (array("q") for _ in range(4))
        self._pairs: dict[tuple[int, int], int] = {}
        self._places: list[array[int]] = []  # some may be out of date
        # By place:
        self._at, self._weight = array("i", [_GAP]), array("q", [0])
        for names, count in words:
            before = _GAP
            for symbol in [*map(self.symbol, names), _GAP]:
                if before and symbol:
                    self._add(before, symbol, len(self._at) - 1, count)
                self.frequency[symbol] += count
                self._at.append(before := symbol)
                self._weight.append(count)
        self._next = array("i", range(1, len(self._at) + 1))
        self._previous = array("i", range(-1, len(self._at) - 1))

    def symbol(self, name: str) -> int:
        if name not in self._symbols:
            self._symbols[name] = len(self.names)
            self.names.append(name)
            self.frequency.append(0)
        return self._symbols[name]

    def merge(self, pair: int, piece: str) -> set[int]:
        """Replace the pair wherever it occurs, and give the pairs whose counts changed."""
        left, right, merged = self.left[pair], self.right[pair], self.symbol(piece)
        at, changed, total = self._at, {pair}, 0
        places, self._places[pair] = self._places[pair], array("i")
        for place in sorted(places):
            second = self._next[place]
            if at[place] != left or at[second] != right:
                continue
            before, after, weight = self._previous[place], self._next[second], self._weight[place]
            if neighbour := at[before]:
                changed.add(self._remove(neighbour, left, weight))
                changed.add(self._add(neighbour, merged, before, weight))
            if neighbour := at[after]:
                changed.add(self._remove(right, neighbour, weight))
                changed.add(self._add(merged, neighbour, place, weight))
            at[place], at[second] = merged, _GAP
            self._next[place], self._previous[after] = after, place
            total += weight
        self.count[pair] -= total
        self.frequency[left] -= total
        self.frequency[right] -= total
        self.frequency[merged] += total
        return changed

    def _add(self, left: int, right: int, place: int, weight: int) -> int:
        pair = self._pairs.setdefault((left, right), len(self.count))
        if pair == len(self.count):
            self.left.append(left)
            self.right.append(right)
            self.count.append(0)
            self.first_seen.append(place)
            self._places.append(array("i"))
            self.pairs_with[left].append(pair)
            self.pairs_with[right].append(pair)
        self.count[pair] += weight
        self._places[pair].append(place)
        return pair

    def _remove(self, left: int, right: int, weight: int) -> int:
        pair = self._pairs[left, right]
        self.count[pair] -= weight
        return pair
