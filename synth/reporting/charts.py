"""Charts as geometry. Positions are percentages of the plot, which the template draws in SVG."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import numpy as np

_BINS = 24
_RANKED = 10
Counts = Mapping[float, int]


class Bar(NamedTuple):
    x: float
    width: float
    kept: float  # heights
    rejected: float
    title: str


@dataclass
class Chart:
    title: str
    caption: str
    top: str  # the value at the top of the plot
    ticks: list[tuple[float, str]]
    bars: list[Bar] = field(default_factory=list)
    limits: list[tuple[float, str]] = field(default_factory=list)
    lines: dict[str, str] = field(default_factory=dict)  # CSS class: SVG points


def short(value: float) -> str:
    """Three significant digits, as in 0.25, 480 and 12.5k."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size * 0.9995:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def percentile(counts: Counts, share: float) -> float:
    values = sorted(counts)
    running = list(accumulate(counts[value] for value in values))
    return next(v for v, n in zip(values, running, strict=True) if n >= share * running[-1])


def distribution(
    title: str,
    kept: Counts,
    rejected: Counts | None = None,
    *,
    span: tuple[float, float] | None = None,
    limits: Mapping[str, float] | None = None,
) -> Chart:
    """Round bins. Without a `span` they start at 0, and the last one holds any long tail."""
    both = Counter(kept) + Counter(rejected or {})
    low, high = span or (0, percentile(both, 0.99))
    step = _round_up(max((high - low) / _BINS, 0.01 if span else 1))
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1) if span else int(high // step) + 1
    edges = [round(step * i, 9) for i in range(first, last + 1)]

    def binned(counts: Counts) -> list[int]:
        values = np.minimum(list(counts), edges[-1])
        return list(map(int, np.histogram(values, edges, weights=list(counts.values()))[0]))

    ranks = {"median": 0.5, "90%": 0.9, "99%": 0.99}
    figures = {"min": min(both), **{name: percentile(both, share) for name, share in ranks.items()}}
    caption = " · ".join(f"{k} {short(v)}" for k, v in (figures | {"max": max(both)}).items())
    is_open = max(both) > edges[-1]
    return histogram(title, caption, edges, binned(kept), binned(rejected or {}), limits, is_open)


def histogram(
    title: str,
    caption: str,
    edges: Sequence[float],
    kept: Sequence[float],
    rejected: Sequence[float] = (),
    limits: Mapping[str, float] | None = None,
    is_open: bool = False,
) -> Chart:
    """Bins are drawn equally wide, whatever their edges."""
    totals = [a + b for a, b in zip(kept, rejected or [0] * len(kept), strict=True)]
    width, top = 100 / len(kept), _round_up(max(*totals, 1))
    labels = [*map(short, edges[:-1]), short(edges[-1]) + "+" * is_open]
    every = next(n for n in (1, 2, 4, 5, 10, 20, 25, 50) if len(kept) <= 6 * n)
    ticks = [(i * width, labels[i]) for i in range(0, len(labels), every)]
    chart = Chart(title, caption, short(top), ticks)
    for i, total in enumerate(totals):
        if total:
            height = max(100 * total / top, 1.5)  # a lone record must stay visible
            good, tip = height * kept[i] / total, f"{labels[i]} to {labels[i + 1]}: {total:,.0f}"
            chart.bars.append(Bar(width * (i + 0.06), width * 0.88, good, height - good, tip))
    for name, value in (limits or {}).items():
        if edges[0] <= value <= edges[-1]:
            x = float(np.interp(value, edges, range(len(edges)))) * width
            chart.limits.append((x, f"{name} {short(value)}"))
    return chart


def lines(
    title: str,
    caption: str,
    xs: Sequence[float],
    series: Mapping[str, Sequence[float]],
    unit: str = "",
) -> Chart:
    top, end = _round_up(max(max(ys) for ys in series.values()) or 1), max(xs) or 1
    step = _round_up(max(end / 6, 1))
    ticks = [(100 * i * step / end, short(i * step)) for i in range(int(end / step) + 1)]
    drawn = {
        name: " ".join(
            f"{100 * x / end:.2f},{100 - 100 * y / top:.2f}" for x, y in zip(xs, ys, strict=True)
        )
        for name, ys in series.items()
    }
    return Chart(title, caption, short(top) + unit, ticks, lines=drawn)


def ranked(counts: Mapping[str, int], most: int = _RANKED) -> list[tuple[str, int, float, float]]:
    """The commonest names with their count, share and bar width. An empty name is "other"."""
    rows = [row for row in Counter(counts).most_common() if row[0]][:most]
    total = sum(counts.values())
    if rest := total - sum(count for _, count in rows):
        rows.append(("other", rest))
    return [(name, n, n / total, 100 * n / max(n for _, n in rows)) for name, n in rows]


def _round_up(value: float) -> float:
    power = 10.0 ** math.floor(math.log10(value))
    return next(n * power for n in (1, 2, 5, 10) if n * power >= value * (1 - 1e-9))
