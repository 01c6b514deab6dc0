"""`synth table schema`: two columns; do they hold the same attribute?"""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from synth.core.command import as_function
from synth.core.errors import SynthError
from synth.core.options import Location, Rows
from synth.io.runs.folder import RunWriter
from synth.io.runs.stage import RowWords
from synth.io.tables.sheet import (
    Names,
    Sheet,
    SheetNames,
    TableFile,
    plain,
    read_sheet,
    read_two,
    shown,
)
from synth.io.tables.table_writer import defused
from synth.tables import task
from synth.tables.evidence import Evidence
from synth.tables.labels import listed_pairs
from synth.tables.new_table import save_rows
from synth.tables.task import Finding, Key, Truth

_MANY_VALUES = 13


class MatchColumns(task.TaskStage):
    """Find the columns of two tables that hold the same attribute.

    Every pair is judged by its names and commonest values. --labels is a table
    of left and right column names, and optionally label (1 or 0).
    """

    name = "table schema"
    example = "ours.csv theirs.csv --out runs/columns"
    row_words = RowWords("Pairs compared", "Matches", "No match")

    left: TableFile
    right: TableFile
    column: Names = None
    """the left table's columns to match (default: all)"""
    descriptions: Rows[Location | None] = None
    """a table of column and description, for either table's columns"""
    sheet: SheetNames = None

    def task(self) -> "Schema":
        return Schema(self)


table_schema = as_function(MatchColumns, "table_schema")


class Schema(task.Task):
    step, kind = "schema", "column_match"

    def __init__(self, options: MatchColumns) -> None:
        meanings = _meanings(read_sheet(options.descriptions)) if options.descriptions else {}
        left, right = self.sheets = read_two(options.left, options.right, options.sheet)
        self.pairs = list(itertools.product(left.indices(options.column), right.indices(None)))
        self.left, self.right = _profiles(left, meanings), _profiles(right, meanings)

    def questions(self) -> Iterable[Key]:
        return self.pairs

    def evidence(self, key: Key) -> Evidence:
        left, right = (
            set(map(plain, x.values[at])) for x, at in zip(self.sheets, key, strict=True)
        )
        names = {plain(column["name"]) for column in self.show(key).values()}
        shared, fewest = len(left & right), min(len(left), len(right))
        facts = {"kind": "values", "shared": shared, "rows": fewest}
        if fewest < _MANY_VALUES:  # a few codes say little: 0 and 1 may be no and yes
            return Evidence(0.5, facts)
        if len(names) == 1 and 2 * shared > fewest:
            return Evidence(0.99, facts, True)
        digits = [sum(any(map(str.isdigit, x)) for x in side) / len(side) for side in (left, right)]
        if len(names) == 2 and abs(digits[0] - digits[1]) > 0.9:
            return Evidence(0.02, facts | {"kind": "unlike"}, True)
        return Evidence(0.5, facts)

    def show(self, key: Key) -> dict[str, Any]:
        return {"left": self.left[key[0]], "right": self.right[key[1]]}

    def describe(self, key: Key) -> Finding:
        return {side: column["name"] for side, column in self.show(key).items()}

    def truth(self, file: Location) -> Truth:
        names = [{plain(x): at for at, x in enumerate(sheet.columns)} for sheet in self.sheets]
        return listed_pairs(file, names, self.sheets)

    def save(self, run: RunWriter, found: Mapping[Key, Finding]) -> None:
        header = ["left", "right", "confidence"]
        rows = [header, *([defused(str(each[name])) for name in header] for each in found.values())]
        save_rows(run, self.sheets, lambda: rows)


def _profiles(sheet: Sheet, meanings: dict[str, str]) -> list[dict[str, Any]]:
    """Each column as the prompt shows it."""
    return [
        {
            "name": name,
            "description": meanings.get(plain(name), ""),
            "common": [value[:60] for value, _ in values.most_common(3)],
        }
        for name, values in zip(sheet.columns, sheet.values, strict=True)
    ]


def _meanings(table: Sheet) -> dict[str, str]:
    if any(len(row) != 2 for row in table.rows.values()):
        raise SynthError(f"{table.path} must have two cells a row: column and description.")
    return {plain(name): shown(text) for name, text in [table.header, *table.rows.values()]}
