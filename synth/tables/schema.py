"""`synth table schema`: two columns; do they hold the same attribute?"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

from synth.core.errors import SynthError
from synth.core.options import Location, Out, about, command
from synth.io.runs.folder import RunWriter
from synth.io.runs.run import Run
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
from synth.llm.runner.budget import Budget
from synth.llm.runner.job import DryRun, ModelChoice, PromptFolder, Update
from synth.tables import task
from synth.tables.evidence import Evidence
from synth.tables.labels import listed_pairs
from synth.tables.new_table import save_rows
from synth.tables.task import Finding, Key, Truth

_MANY_VALUES = 13


@command
def table_schema(
    left: TableFile,
    right: TableFile,
    *,
    out: Out,
    column: Annotated[Names, about("the left table's columns to match (default: all)")] = None,
    descriptions: Annotated[
        Location | None, about("a table of column and description, for either table's columns")
    ] = None,
    sheet: SheetNames = None,
    threshold: task.Threshold = 0.5,
    explain: task.Explain = False,
    ask_all: task.AskAll = False,
    sft: task.Sft = False,
    context: task.Context = None,
    examples: task.Examples = None,
    labels: task.Labels = None,
    only_labelled: task.OnlyLabelled = False,
    lang: task.Lang = None,
    prompts: PromptFolder = None,
    dry_run: DryRun = False,
    update: Update = False,
    model: ModelChoice = None,
    budget: Budget | None = None,
) -> Run:
    """Find the columns of two tables that hold the same attribute.

    Every pair is judged by its names and commonest values. --labels is a table
    of left and right column names, and optionally label (1 or 0).
    """
    arguments = dict(locals())
    meanings = _meanings(read_sheet(descriptions)) if descriptions else {}
    return task.run_task(Schema(read_two(left, right, sheet), column, meanings), arguments)


class Schema(task.Task):
    step, kind = "schema", "column_match"

    def __init__(
        self, sheets: list[Sheet], columns: Sequence[str] | None, meanings: dict[str, str]
    ) -> None:
        self.sheets = sheets
        self.pairs = list(itertools.product(sheets[0].indices(columns), sheets[1].indices(None)))
        self.left, self.right = (
            [
                {
                    "name": name,
                    "description": meanings.get(plain(name), ""),
                    "common": [value[:60] for value, _ in values.most_common(3)],
                }
                for name, values in zip(sheet.columns, sheet.values, strict=True)
            ]
            for sheet in sheets
        )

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
        is_unlike = len(names) == 2 and abs(digits[0] - digits[1]) > 0.9
        return (
            Evidence(0.02, facts | {"kind": "unlike"}, True) if is_unlike else Evidence(0.5, facts)
        )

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


def _meanings(table: Sheet) -> dict[str, str]:
    if any(len(row) != 2 for row in table.rows.values()):
        raise SynthError(f"{table.path} must have two cells a row: column and description.")
    return {plain(name): shown(text) for name, text in [table.header, *table.rows.values()]}
