"""Deals out categories so that their shares hold in the first N rows, whatever N is."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from math import gcd, lcm
from typing import Any, NamedTuple

import numpy as np

Weights = Mapping[Any, float]
Cell = dict[str, Any]  # one row's value in each column
_FINEST = 10_000  # the largest denominator of a weight
_LOOK_AHEAD = 4096  # rows


class Shares(NamedTuple):
    """A column of choices. With `by`, there are weights for each value of that earlier column."""

    name: str
    weights: Weights | Mapping[Any, Weights]
    by: str = ""


class Dealer:
    """After any number of draws, each value's count is its share, rounded up or down.

    A value's next draw is due by the row at which its count would fall a whole row short. That is
    Balinski and Young's quota method, except that any value may go next if it makes no other late.
    """

    def __init__(self, weights: Weights) -> None:
        exact = {k: Fraction(x).limit_denominator(_FINEST) for k, x in weights.items() if x}
        scale = min(lcm(*(x.denominator for x in exact.values())), _FINEST**2)
        whole = [max(1, round(x * scale)) for x in exact.values()]
        self.values = list(exact)
        self._weights = np.array(whole) // gcd(*whole)
        self._total = int(self._weights.sum())
        self._counts = np.zeros_like(self._weights)
        self.shares = dict(zip(self.values, self._weights / self._total, strict=True))

    def allowed(self) -> list[Any]:
        """The values that may be drawn next."""
        weights, counts, total = self._weights, self._counts, self._total
        row = int(counts.sum()) + 1
        is_open = counts * total < row * weights
        due = -(-(counts + 1) * total // weights)
        first, last = due[is_open].min(), due[is_open].max()
        ahead = np.arange(first, min(last, first + _LOOK_AHEAD))
        owed = np.maximum(ahead[:, None] * weights // total - counts, 0).sum(1)
        tight = ahead[owed > ahead - row]
        latest = tight[0] if len(tight) else first + len(ahead)
        return [self.values[at] for at in np.flatnonzero(is_open & (due <= latest))]

    def take(self, value: Any) -> None:
        self._counts[self.values.index(value)] += 1


def cells(columns: Sequence[Shares], seed: int) -> Iterator[Cell]:
    """Rows without end. A free choice goes to the value that is rarest beside the row's others."""
    rng, dealers = random.Random(seed), dict[tuple[str, Any], Dealer]()
    seen: dict[Any, Counter[Any]] = defaultdict(Counter)
    while True:
        cell: Cell = {}
        for name, weights, by in columns:
            if (key := (name, cell.get(by))) not in dealers:
                own: Any = weights[cell[by]] if by else weights
                dealers[key] = Dealer(own)
            dealer = dealers[key]
            beside = [seen[key, other] for other in (*cell.items(), tuple(cell.items()))]
            totals = sum(counts.total() + 1 for counts in beside)
            lack = {
                value: totals * dealer.shares[value] - sum(counts[value] for counts in beside)
                for value in dealer.allowed()
            }
            most = max(lack.values()) - 1e-9
            cell[name] = value = rng.choice([x for x in lack if lack[x] >= most])
            dealer.take(value)
            for counts in beside:
                counts[value] += 1
        yield cell
