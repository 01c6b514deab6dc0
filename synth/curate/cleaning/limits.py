"""Proposes each filter's limits from what it measured on a corpus."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from synth.curate.cleaning.operators import Filter, Operator
from synth.curate.cleaning.stats import StepStats

DEVIATIONS = 3  # as Data-Juicer's own recipes were made
Parameters = dict[str, dict[str, Any]]


class _Limit(NamedTuple):
    name: str  # of the step
    step: Filter
    measure: str
    side: str
    values: NDArray[np.float64]  # for each sampled document; NaN where it was not measured

    def at(self, tail: float | None) -> float:
        """The limit that cuts off the share `tail`, or else three deviations from the mean."""
        sign = 1 if self.side == "max" else -1
        known = sign * self.values[~np.isnan(self.values)]
        if tail is None:
            edge = float(known.mean() + DEVIATIONS * known.std())
        else:
            edge = float(np.quantile(known, 1 - tail, method="higher"))
        scale = 1 if (known == known.round()).all() else 10_000
        return max(0, sign * math.ceil(edge * scale) / scale)

    def breaks(self, tail: float | None) -> NDArray[np.bool_]:
        return self.values > self.at(tail) if self.side == "max" else self.values < self.at(tail)


def propose(
    steps: Mapping[str, Operator], stats: Mapping[str, StepStats], share: float | None
) -> tuple[Parameters, float]:
    """New parameters by step, and the share of the sampled documents that meets them all."""
    ids = sorted({id for step in stats.values() for id in step.values})[: StepStats.SAMPLE]
    limits = []
    for name, step in steps.items():
        for measure, sides in stats[name].sides().items():
            rows = (stats[name].values.get(id, {}) for id in ids)
            values = np.array([row.get(measure, np.nan) for row in rows])
            if isinstance(step, Filter) and not np.isnan(values).all():
                sides = {"min", "max"} if step._is_two_sided else sides
                settable = (side for side in sorted(sides) if step._with_limit(measure, side, 0))
                limits += [_Limit(name, step, measure, side, values) for side in settable]

    def kept(tail: float | None) -> float:
        return float(1 - np.any([x.breaks(tail) for x in limits], axis=0).mean())

    tail = None if share is None else _largest(lambda tail: kept(tail) >= share)
    found: Parameters = defaultdict(dict)
    for limit in limits:
        step, own = limit.step, found[limit.name]
        for key, value in step._with_limit(limit.measure, limit.side, limit.at(tail)).items():
            is_table = isinstance(value, dict)  # of several measures
            own[key] = own.get(key, getattr(step, key)) | value if is_table else value
    return dict(found), kept(tail)


def _largest(holds: Callable[[float], bool]) -> float:
    """The largest share from 0 to 0.5 for which `holds` is true, by bisection."""
    low, high = 0.0, 0.5
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
