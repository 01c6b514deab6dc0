"""Intervals, paired tests and AUC for scores from 0 to 1, on questions that come in groups.

Questions on one passage rise and fall together, so the group is the unit of chance.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import groupby
from statistics import NormalDist, fmean
from typing import Literal

import numpy as np

FEWEST_GROUPS = 10  # with fewer, the spread between groups cannot be estimated
_Z = NormalDist().inv_cdf(0.975)
_DRAWS = 20_000
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


def units(groups: Sequence[Hashable]) -> Sequence[Hashable]:
    """Each question's unit of chance: its group, or itself if the groups are too few."""
    return groups if len(set(groups)) >= FEWEST_GROUPS else range(len(groups))


def interval(values: Sequence[float], groups: Sequence[Hashable]) -> tuple[float, float]:
    """The mean's 95% interval: Wilson's, for the number of questions that the sample is worth.

    That number comes from the variance between groups, as in a survey's design effect.
    """
    mean, size = fmean(values), float(len(values))
    sums = _sums([value - mean for value in values], groups)
    count, is_binary = len(sums), _is_whole(values)
    if count >= FEWEST_GROUPS and (count < size or not is_binary):
        variance = sum(x * x for x in sums) / size**2 * count / (count - 1)
        if variance > 1e-30:
            worth = mean * (1 - mean) / variance * (_Z / _t_quantile(count - 1)) ** 2
            size = min(worth, size) if is_binary else worth
    spread = _Z * math.sqrt(mean * (1 - mean) / size + (_Z / size / 2) ** 2)
    centre, scale = mean + _Z**2 / size / 2, 1 + _Z**2 / size
    low, high = (centre - spread) / scale, (centre + spread) / scale
    return max(0.0, min(low, mean)), min(1.0, max(high, mean))


def paired_test(differences: Sequence[float], groups: Sequence[Hashable]) -> tuple[float, str]:
    """The two-sided p of a sign-flip test on each group's summed difference, and the test's name.

    For right-or-wrong scores it is exact, and with one question a group it is McNemar's.
    """
    sums = _sums(differences, groups)
    if not _is_whole(differences):
        return _sampled_p(sums), "sampled sign-flip"
    name = "exact McNemar" if len(sums) == len(differences) else "exact sign-flip"
    return _exact_p([round(x) for x in sums if x]), name


def _exact_p(sums: list[int]) -> float:
    chances = np.ones(1)  # of each total that the groups with a plus sign may have
    for step in map(abs, sums):
        chances = (np.pad(chances, (0, step)) + np.pad(chances, (step, 0))) / 2
    smaller = min(sum(x for x in sums if x > 0), -sum(x for x in sums if x < 0))
    return min(1.0, 2 * float(chances[: smaller + 1].sum()))


def _sampled_p(sums: list[float]) -> float:
    # Sorted, so that neither the rows' order nor the models' changes the draw.
    sizes, random = np.sort(np.abs(sums)), np.random.default_rng(0)
    observed, as_large = abs(math.fsum(sums)) * (1 - 1e-9), 0
    for _ in range(_DRAWS // 100):
        signs = random.integers(0, 2, (100, len(sizes))) * 2.0 - 1
        as_large += int((np.abs(signs @ sizes) >= observed).sum())
    return (as_large + 1) / (_DRAWS + 1)


def _sums(values: Sequence[float], groups: Sequence[Hashable]) -> list[float]:
    sums: dict[Hashable, float] = defaultdict(float)
    for value, unit in zip(values, units(groups), strict=True):
        sums[unit] += value
    return list(sums.values())


def _is_whole(values: Sequence[float]) -> bool:
    return all(value in (-1, 0, 1) for value in values)


def _t_quantile(freedom: int) -> float:
    """Student's t at 97.5%, by Fisher's expansion. From 9 degrees on, it is within 0.005."""
    return _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)


def auc(scored: Sequence[tuple[float, bool]]) -> float:
    """The chance that a good row scores above a bad one. A tie counts half."""
    good, bad = ([score for score, mark in scored if mark is side] for side in (True, False))
    below, not_above = (np.searchsorted(np.sort(bad), good, side) for side in _SIDES)
    return float((below + not_above).sum() / 2 / len(good) / len(bad))


def threshold_for(scored: Sequence[tuple[float, bool]], precision: float) -> float | None:
    """The lowest score such that this share of the rows at or above it is good."""
    found, kept, good = None, 0, 0
    for score, rows in groupby(sorted(scored, reverse=True), key=lambda row: row[0]):
        marks = [mark for _, mark in rows]
        kept, good = kept + len(marks), good + sum(marks)
        found = score if any(marks) and good / kept >= precision else found
    return found
