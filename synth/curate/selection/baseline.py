"""The chosen rows beside a random choice of as many."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from synth.curate.selection.choosing import Places
from synth.curate.selection.measures import RANDOM, Measures

_MOST_STORED, _MOST_NAMED = 200, 25
_TITLES = {"chosen": "Chosen", "random": "As many at random"}


def figures(
    sets: Mapping[str, Places], measures: Measures, groups: Places, names: Sequence[str]
) -> dict[str, Any]:
    scores, lengths = np.array(measures.scores), np.array(measures.lengths)
    counts = {title: np.bincount(groups[x], minlength=len(names)) for title, x in sets.items()}
    largest = np.argsort(-counts["all"], kind="stable")[: min(len(names), _MOST_STORED)]
    return {
        "by": " × ".join(measures.by),
        "sets": {
            title: {
                "rows": len(rows),
                "mean_score": float(scores[rows].mean()),
                "mean_answer_chars": float(lengths[rows].mean()),
                "largest_group": float(counts[title].max() / len(rows)),
            }
            for title, rows in sets.items()
        },
        "group_count": len(names),
        "groups": {names[at]: {x: int(counts[x][at]) for x in sets} for at in largest},
    }


def notes(stats: Mapping[str, Any], n: int) -> Iterator[str]:
    for name, title in _TITLES.items():
        own = stats["sets"][name]
        parts = [] if stats["by"] == RANDOM else [f"mean {stats['by']} {own['mean_score']:.4g}"]
        parts.append(f"answers of {own['mean_answer_chars']:,.0f} characters")
        if stats["groups"]:
            parts.append(f"{own['largest_group']:.0%} in the largest group")
        yield f"{title}: {', '.join(parts)}."
    for name, counts in list(stats["groups"].items())[:_MOST_NAMED]:
        yield f"  {counts['chosen']:>7,} of {counts['all']:>7,}  {' '.join(name.split())[:80]}"
    if (more := stats["group_count"] - _MOST_NAMED) > 0:
        yield f"  and {more:,} smaller groups"
    if stats["sets"]["chosen"]["rows"] < n:
        yield f"The input ran out before --n {n:,}."
