"""The questions of an evaluation, sorted by how they came out."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from synth.app.reporting.survey import Reservoir
from synth.io.runs.run_records import Place, lines_of, parse_record
from synth.io.runs.run_state import DATA

_SHOWN = 30
# By whether the model, and then the one it is set against, was right.
_NAMES = {
    (True, False): "Won",
    (False, True): "Lost",
    (False, False): "Both wrong",
    (True, True): "Both right",
    (False,): "Wrong",
    (True,): "Right",
}

Outcomes = dict[str, Reservoir[dict[str, Any]]]


def outcomes(folder: Path, stats: Mapping[str, Any], seed: int) -> Outcomes:
    """Samples of `meta.extra.eval`, by the leading metric. Like the scores, they ignore reviews."""
    names, metric = list(stats["models"].values()), stats["metric"]
    found: Outcomes = {name: Reservoir(_SHOWN, seed) for name in [*_NAMES.values(), "Tied", "All"]}
    for offset, line in lines_of(folder, DATA):
        row = parse_record(folder, Place(DATA, offset), line, "example").meta.extra["eval"]
        scores = [row["answers"][name]["scores"].get(metric) for name in names]
        if None not in scores:
            found[_outcome(scores, metric)].offer(dict, row)
    return {name: sample for name, sample in found.items() if sample.seen}


def _outcome(scores: list[float], metric: str) -> str:
    if metric != "likelihood":
        return _NAMES[tuple(map(bool, scores))]
    if len(scores) == 1:
        return "All"
    return "Won" if scores[0] > scores[1] else "Lost" if scores[0] < scores[1] else "Tied"
