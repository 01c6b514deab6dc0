"""What the report adds for a `synth table` run: its tiles, and the rows behind a match."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from synth.io.runs.manifest import Manifest
from synth.io.runs.run_state import DATA
from synth.io.tables.spreadsheets import sheets
from synth.io.tables.table_reader import cell_text
from synth.tables.impute import LEFT_EMPTY, Impute
from synth.tables.match import EntityMatching

_SET_ASIDE = ("read", "blocking")  # stages that drop a whole row, of which nothing is asked
Cells = list[tuple[str, str]]  # a row's columns with their values


class Questions(NamedTuple):
    """What became of those that gave no finding."""

    noes: int
    unanswered: int
    rows_set_aside: int
    left_empty: int | None  # of `table impute`: also the cells that it did not try


class Match(NamedTuple):
    finding: dict[str, Any]
    left: Cells
    right: Cells


def questions(manifest: Manifest, drops: Mapping[tuple[str, str], int]) -> Questions:
    """`drops` are counts by stage and reason."""
    noes = sum(count for (_, reason), count in drops.items() if reason == "below_threshold")
    set_aside = sum(count for (stage, _), count in drops.items() if stage in _SET_ASIDE)
    unanswered, left_empty = sum(drops.values()) - noes - set_aside, None
    if manifest.outputs.get(DATA) == Impute.kind:
        left_empty = manifest.stats.get(LEFT_EMPTY, noes + unanswered)
    return Questions(noes, unanswered, set_aside, left_empty)


def matches(
    folder: Path, manifest: Manifest, findings: Mapping[int, dict[str, Any]]
) -> list[Match]:
    """The two rows of each of `table match`'s `findings`, which are by their index.

    The run's new table has them side by side, in the same order. Empty if that table is gone, or
    no longer agrees with the findings.
    """
    if manifest.outputs.get(DATA) != EntityMatching.kind or not findings:
        return []
    rows = _new_table(folder, manifest)
    header, found = next(rows, []), []
    for index, row in enumerate(islice(rows, max(findings) + 1)):
        if finding := findings.get(index):
            if row[-1:] != [str(finding["confidence"])]:
                return []
            found.append(Match(finding, _side("left_", header, row), _side("right_", header, row)))
    return found if len(found) == len(findings) else []


def _new_table(folder: Path, manifest: Manifest) -> Iterator[list[str]]:
    name = "table.csv" if "table.csv" in manifest.outputs else "table.xlsx"
    if not (path := folder / name).is_file():
        return
    if name == "table.csv":
        with path.open(encoding="utf-8", errors="replace", newline="") as file:
            yield from csv.reader(file)
    else:
        yield from (list(map(cell_text, row)) for _, rows in sheets(path) for row in rows)


def _side(prefix: str, header: Sequence[str], row: Sequence[str]) -> Cells:
    cells = zip(header, row, strict=False)
    return [(name.removeprefix(prefix), x) for name, x in cells if x and name.startswith(prefix)]
