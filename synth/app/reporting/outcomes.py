"""The questions of an evaluation, sorted by how they came out."""

import random
from collections.abc import Iterable, Sequence
from typing import Any

from synth.app.reporting.survey import Reservoir
from synth.training.evaluation.questions import LIKELIHOOD, WIN_RATE
from synth.training.evaluation.results import Scored

_SHOWN, _SHOWN_CHARS = 30, 40_000  # of each outcome
_ORDER = (
    *("Undecided", "Won", "Lost", "Both wrong", "Both right", "Tied"),
    *("Wrong", "Partly right", "Right", "All", "Not answered"),
)
_ALONE = {0.0: "Wrong", 1.0: "Right"}

Outcomes = dict[str, Reservoir[Scored]]


def outcomes(rows: Iterable[Scored], stats: dict[str, Any], seed: int) -> Outcomes:
    """Samples by the leading metric, for --model beside the first other one."""
    names, metric = list(stats["models"].values())[:2], stats["metric"]
    found: Outcomes = {name: Reservoir(_SHOWN, seed) for name in _ORDER}
    for row in rows:
        if metric in row.metrics:
            found[_outcome(row, names, metric)].offer(lambda kept: kept, row)
    for sample in found.values():
        sample.items = _within_room(sample.items, seed)
    return {name: sample for name, sample in found.items() if sample.seen}


def _within_room(rows: list[Scored], seed: int) -> list[Scored]:
    """Answers are shown whole, so long ones make the sample smaller. It keeps one row at least."""
    kept, room = set(), _SHOWN_CHARS
    for at in random.Random(seed).sample(range(len(rows)), len(rows)):
        if room > 0:
            kept.add(at)
        texts = [*rows[at].references, *(x.text or "" for x in rows[at].answers.values())]
        room -= sum(map(len, texts))
    return [row for at, row in enumerate(rows) if at in kept]


def _outcome(row: Scored, names: Sequence[str], metric: str) -> str:
    if row.is_undecided(metric):
        return "Undecided"
    own, *other = scores = [row.answers[name].scores[metric] for name in names]
    if own is None or None in scores:
        return "Not answered"
    if not other:
        return "All" if metric == LIKELIHOOD else _ALONE.get(own, "Partly right")
    theirs = other[0] or 0.0
    own = 1 - theirs if metric == WIN_RATE else own
    if own != theirs:
        return "Won" if own > theirs else "Lost"
    return f"Both {_ALONE[own].lower()}" if own in _ALONE else "Tied"
