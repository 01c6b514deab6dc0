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
_TOPS = (1, 2, 3, 4, 6, 8, 10)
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
    """A histogram with round edges. With no `span` it starts at 0, and ends in an open bin."""
    both = Counter(kept) + Counter(rejected or {})
    low, high = span or (0, min(percentile(both, 0.99), 4 * percentile(both, 0.8)))
    step = _round_up(max((high - low) / _BINS, 0.01 if span else 1))
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1) if span else int(high // step) + 1
    edges = [round(step * i, 9) for i in range(first, last + 1)]

    def binned(counts: Counts) -> list[int]:
        values = np.minimum(list(counts), edges[-1])
        return list(map(int, np.histogram(values, edges, weights=list(counts.values()))[0]))

    figures = {"min": 0, "median": 0.5, "p90": 0.9, "max": 1}
    values = {
        name: math.floor(percentile(both, share) * 100 + 1e-9) / 100
        for name, share in figures.items()
    }
    caption = " · ".join(f"{name} {short(value)}" for name, value in values.items())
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
    width, top = 100 / len(kept), _round_up(max(*totals, 1), _TOPS)
    labels = [*map(short, edges[:-1]), short(edges[-1]) + ("+" if is_open else "")]
    round_step = _round_up((edges[-1] - edges[0]) / 6)
    marked = [i for i, edge in enumerate(edges) if abs(math.remainder(edge, round_step)) < 1e-9]
    if len(marked) < 3 or np.ptp(np.diff(edges)) > 1e-6:
        marked = list(range(0, len(edges), len(edges) // 7 + 1))
    ticks = [(i * width, labels[i]) for i in marked]
    chart = Chart(title, caption, short(top), ticks)
    for i, total in enumerate(totals):
        if total:
            height = max(100 * total / top, 1.5)  # a lone record must stay visible
            good, tip = height * kept[i] / total, f"{labels[i]} to {labels[i + 1]}: {total:,.0f}"
            chart.bars.append(Bar(width * (i + 0.06), width * 0.88, good, height - good, tip))
    for name, value in (limits or {}).items():
        if edges[0] <= value <= edges[-1]:
            x = float(np.interp(value, edges, range(len(edges)))) * width
            chart.limits.append((x, f"{name} {value:,g}"))
    return chart


def lines(
    title: str,
    caption: str,
    xs: Sequence[float],
    series: Mapping[str, Sequence[float]],
    unit: str = "",
) -> Chart:
    top, end = _round_up(max(map(max, series.values())) or 1, _TOPS), max(xs) or 1
    step = _round_up(max(end / 6, 1))
    ticks = [(100 * i * step / end, short(i * step)) for i in range(int(end / step) + 1)]
    drawn = {
        name: " ".join(
            f"{100 * x / end:.2f},{100 - 100 * y / top:.2f}" for x, y in zip(xs, ys, strict=True)
        )
        for name, ys in series.items()
    }
    return Chart(title, caption, short(top) + unit, ticks, lines=drawn)


def ranked(counts: Mapping[str, int]) -> list[tuple[str, int, float, float]]:
    """The commonest names with their count, share and bar width. An empty name is "other"."""
    rows = [row for row in Counter(counts).most_common() if row[0]][:_RANKED]
    total = sum(counts.values())
    bars = [(name, count, count / total, 100 * count / rows[0][1]) for name, count in rows]
    rest = total - sum(count for _, count in rows)
    return [*bars, ("other", rest, rest / total, 0.0)] if rest else bars


def _round_up(value: float, multiples: Sequence[int] = (1, 2, 5, 10)) -> float:
    power = 10.0 ** math.floor(math.log10(value))
    return next(n * power for n in multiples if n * power >= value * (1 - 1e-9))
