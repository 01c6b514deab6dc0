"""`synth table errors`: a record and one of its cells; is that cell wrong?"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from synth.core.command import as_function
from synth.core.options import Location
from synth.io.runs.folder import RunWriter
from synth.io.runs.stage import RowWords
from synth.io.tables.sheet import Names, SheetName, TableFile, read_sheet, shown
from synth.io.tables.table_writer import HEADER
from synth.tables import task
from synth.tables.evidence import Evidence
from synth.tables.labels import right_values
from synth.tables.new_table import save_edited
from synth.tables.odd_cells import OddCells
from synth.tables.task import Finding, Key, Truth

SUSPECTS = "suspect_columns"


class FindErrors(task.TaskStage):
    """Flag wrong cells, asking about those that the rest of the table leaves in doubt.

    The new table is the input with one more column, suspect_columns.
    --labels is a corrected copy of the table, or a list of line, column and value.
    """

    name = "table errors"
    example = "stock.csv --column price --explain --out runs/errors"
    row_words = RowWords("Cells checked", "Flagged", "Found sound", "rejected")

    source: TableFile
    column: Names = None
    """the columns to check (default: all)"""
    sheet: SheetName = None

    def task(self) -> "Errors":
        return Errors(self)


table_errors = as_function(FindErrors, "table_errors")


class Errors(task.Task):
    step, kind = "errors", "wrong_cell"

    def __init__(self, options: FindErrors) -> None:
        table = read_sheet(options.source, options.sheet, options.column)
        self.table, self.sheets, self.columns = table, [table], table.indices(options.column)
        self._odd, self._has_rules = OddCells(table), bool(options.context)

    def evidence(self, key: Key) -> Evidence:
        found = self._odd.evidence(*key)
        if self._has_rules and found.chance < 0.5:  # a usual value may break a rule of --context
            return Evidence(0.5, found.facts)
        return found

    def questions(self) -> Iterator[Key]:
        for line, row in self.table.records.items():
            yield from ((line, index) for index in self.columns if row[index].strip())

    @cached_property
    def common(self) -> list[list[str]]:
        """What each column's values look like, in a few words."""
        ranked = ([value for value, _ in values.most_common(3)] for values in self.table.values)
        return [[v for n, v in enumerate(top) if len("".join(top[:n])) < 40] for top in ranked]

    def show(self, key: Key) -> dict[str, Any]:
        line, index = key
        return {
            "record": self.table.record(line, range(len(self.table.columns))),
            "column": self.table.columns[index],
            "value": shown(self.table.rows[line][index]),
            "common": self.common[index],
        }

    def describe(self, key: Key) -> Finding:
        line, index = key
        column, value = self.table.columns[index], self.table.rows[line][index]
        return {"line": line, "column": column, "value": value}

    def truth(self, file: Location) -> Truth:
        right, rows = right_values(file, self.table), self.table.rows
        return {
            (line, index): rows[line][index].split() != right[line, index].split()
            for line, index in self.questions()
            if (line, index) in right
        }

    def score(self, found: Mapping[Key, Finding], truth: Truth, asked: set[Key]) -> Finding:
        # A cell without a label is not known to be right.
        return super().score({key: found[key] for key in found.keys() & truth}, truth, asked)

    def save(self, run: RunWriter, found: Mapping[Key, Finding]) -> None:
        suspects: dict[int, list[str]] = {line: [] for line in self.table.rows}
        for (line, _), finding in found.items():
            suspects[line].append(finding["column"])
        end = max(map(len, self.table.rows.values()))
        edits = {line: {end: "; ".join(names)} for line, names in suspects.items()}
        save_edited(run, self.table, {HEADER: {end: SUSPECTS}} | edits)
