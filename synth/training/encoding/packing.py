"""Best-fit-decreasing packing (Ding et al. 2024, "Fewer Truncations Improve Language Modeling")."""

from bisect import bisect_left, insort
from collections.abc import Sequence


def best_fit(lengths: Sequence[int], capacity: int) -> list[list[int]]:
    """Groups positions of `lengths` into bins: longest first, each into the fullest it fits."""
    bins: list[list[int]] = []
    room: list[tuple[int, int]] = []  # (space left, bin), sorted
    for item in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        place = bisect_left(room, (lengths[item], 0))
        if place < len(room):
            space, chosen = room.pop(place)
        else:
            space, chosen = capacity, len(bins)
            bins.append([])
        bins[chosen].append(item)
        insort(room, (space - lengths[item], chosen))
    return sorted(map(sorted, bins))  # as near to the input's order as may be
