"""Going down a ranking with equal places for each group, as DEITA does (arXiv 2312.15685)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Places = NDArray[np.int64]
Admit = Callable[[Places], NDArray[np.bool_]]  # which of these rows, in this order, may be kept


def choose(ranking: Places, groups: Places, n: int, admit: Admit | None = None) -> Places:
    """`ranking` lists rows, the best first. A group that runs out leaves its places to the rest."""
    waiting, chosen = ranking, [ranking[:0]]
    kept = np.zeros(groups.max(initial=0) + 1, np.int64)
    while len(waiting) and (need := n - int(kept.sum())):
        own = groups[waiting]
        # Each row's place in its group, were all before it kept. The lowest places are filled.
        places = kept[own] + _count_before(own)
        taken = np.zeros(len(waiting), bool)
        taken[np.argsort(places, kind="stable")[:need]] = True
        rows, waiting = waiting[taken], waiting[~taken]
        chosen.append(rows[admit(rows)] if admit else rows)
        kept += np.bincount(groups[chosen[-1]], minlength=len(kept))
    return np.concatenate(chosen)


def _count_before(groups: Places) -> Places:
    """For each entry, how many earlier ones are of its group."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    counts = np.empty(len(groups), np.int64)
    counts[order] = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return counts
