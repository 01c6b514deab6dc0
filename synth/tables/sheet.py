"""One table in memory, and the new tables made from it."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

from synth.errors import SynthError, unknown
from synth.files import table_writer as writer
from synth.files.sources import expand
from synth.files.tables import SPREADSHEETS, TABLE_FORMATS, Table, read_tables
from synth.files.text import format_of
from synth.options import Location, Source, about
from synth.records import Rejection
from synth.runs.folder import RunWriter

TableFile = Annotated[Location, about("a CSV, TSV, spreadsheet or Parquet file")]
SheetName = Annotated[str | None, about("the sheet, in a workbook that has several")]
SheetNames = Annotated[
    Sequence[str] | None, about("the sheet of both workbooks, or of each", max_length=2)
]
_SHOWN_CHARS = 600


@dataclass
class Sheet:
    path: Path
    name: str  # in its workbook
    header: list[str]  # as written
    rows: dict[int, list[str]]  # by line
    delimiter: str = ""

    @cached_property
    def columns(self) -> list[str]:
        """The header, with every name filled and distinct."""
        names: list[str] = []
        for number, name in enumerate(map(shown, self.header), 1):
            while not name or plain(name) in map(plain, names):
                name = f"{name or 'column'} {number}"
            names.append(name)
        return names

    @cached_property
    def records(self) -> dict[int, list[str]]:
        """The rows that fit the header, and are not the header again."""
        fits = len(self.header)
        return {n: row for n, row in self.rows.items() if len(row) == fits and row != self.header}

    @cached_property
    def values(self) -> list[Counter[str]]:
        """How often each column holds each value."""
        rows = self.records.values()
        return [
            Counter(text for row in rows if (text := shown(row[index])))
            for index in range(len(self.header))
        ]

    def malformed(self) -> Iterator[Rejection]:
        return (self.misfit(n, row) for n, row in self.rows.items() if len(row) > len(self.header))

    def misfit(self, line: int, row: list[str]) -> Rejection:
        detail = f"{self.path}, line {line}, has {len(row)} cells and the header {len(self.header)}"
        record = (self.delimiter or ",").join(row)
        return Rejection(stage="read", reason="malformed_row", detail=detail, record=record)

    def find(self, *names: str) -> int | None:
        known = list(map(plain, self.columns))
        return next((known.index(name) for name in map(plain, names) if name in known), None)

    def index(self, name: str) -> int:
        if (found := self.find(name)) is None:
            raise unknown(f"column of {self.path}:", name, self.columns)
        return found

    def indices(self, names: Sequence[str] | None) -> list[int]:
        return sorted(set(map(self.index, names))) if names else list(range(len(self.header)))

    def record(self, line: int, columns: Iterable[int]) -> list[tuple[str, str]]:
        """A row as a prompt shows it. An empty cell is no evidence, and is left out."""
        row = self.rows[line]
        return [(self.columns[index], text) for index in columns if (text := shown(row[index]))]

    def head(self) -> str:
        return " ".join(itertools.chain(self.header, *itertools.islice(self.rows.values(), 20)))


def plain(text: str) -> str:
    return " ".join(text.split()).casefold()


def shown(cell: str) -> str:
    """On one line, so that a cell cannot pose as another."""
    text = " ".join(cell.split())
    return text if len(text) <= _SHOWN_CHARS else text[:_SHOWN_CHARS] + "…"


def tables_in(
    source: Source, sheet: str | None = None, columns: Sequence[str] | None = None
) -> Iterator[tuple[Path, Table]]:
    """Every table of the files, or those of the sheets named `sheet`."""
    wanted = set(map(plain, columns or ()))
    for path in map(Path, expand(source)):
        if format_of(path) not in TABLE_FORMATS or path.is_dir():
            raise SynthError(f"{path} is not a table. Give one of: {', '.join(TABLE_FORMATS)}.")
        names = []
        for table in read_tables(path, lambda name: plain(name) in wanted):
            names.append(table.name)
            if not (sheet and table.name) or plain(table.name) == plain(sheet):
                yield path, table
        if sheet and any(names) and plain(sheet) not in map(plain, names):
            raise unknown(f"sheet of {path}:", sheet, names)


def read_sheets(
    source: Source, sheet: str | None = None, columns: Sequence[str] | None = None
) -> list[Sheet]:
    sheets = [
        Sheet(path, table.name, table.header, rows, table.delimiter)
        for path, table in tables_in(source, sheet, columns)
        if (rows := dict(table.rows))
    ]
    if not sheets:
        raise no_rows(source)
    return sheets


def read_sheet(
    source: Location, sheet: str | None = None, columns: Sequence[str] | None = None
) -> Sheet:
    first, *others = read_sheets(source, sheet, columns)
    if any(other.path != first.path for other in others):
        raise SynthError(f"{source} holds several files. Name one.")
    if others:
        names = ", ".join(each.name for each in (first, *others))
        raise SynthError(f"{source} has several sheets ({names}). Name one with --sheet.")
    return first


def read_two(left: Location, right: Location, sheets: Sequence[str] | None) -> list[Sheet]:
    """One table given twice is one object."""
    names = sheets or [""]
    first, second = read_sheet(left, names[0]), read_sheet(right, names[-1])
    same = first.path.samefile(second.path) and first.name == second.name
    return [first, first if same else second]


def no_rows(source: Source) -> SynthError:
    name = ", ".join(map(str, expand(source)))
    return SynthError(f"{name} has no rows under a header. Check the file.")


def save_edited(run: RunWriter, sheet: Sheet, edits: writer.Edits) -> None:
    """The input again with `edits`, as near to its own form as the format allows."""

    def rows() -> Iterator[list[str]]:
        for line, row in [(writer.HEADER, sheet.header), *sheet.rows.items()]:
            cells = dict(enumerate(row)) | dict(edits.get(line, {}))
            yield [cells.get(index, "") for index in range(max(cells) + 1)]

    def patch(target: Path) -> None:
        writer.patch_csv(sheet.path, sheet.delimiter, sheet.rows, edits, target)

    if not writer.is_xlsx(sheet.path):
        save_rows(run, [sheet], rows, patch if sheet.delimiter else None)
        return
    target = _output(run, "table.xlsm" if format_of(sheet.path) == ".xlsm" else "table.xlsx")
    if left := writer.patch_xlsx(sheet.path, sheet.name, min(sheet.rows), edits, target):
        cells = ", ".join(left[:5])
        run.manifest.notes.append(f"Left unchanged for their formulas: {len(left):,} ({cells}).")


def save_rows(
    run: RunWriter,
    sources: Sequence[Sheet],
    rows: Callable[[], Iterable[Sequence[str]]],
    write_csv: Callable[[Path], None] | None = None,
) -> None:
    """CSV cannot mark a cell as text, so it holds no formula but those that a CSV input had."""
    risky = sum(writer.is_formula(cell) for row in rows() for cell in row)
    workbook = risky or any(format_of(sheet.path) in SPREADSHEETS for sheet in sources)
    if write_csv:
        write_csv(_output(run, "table.csv"))
    elif not workbook or all(sheet.delimiter for sheet in sources):
        writer.write_csv(rows(), _output(run, "table.csv"))
    if workbook and not writer.write_xlsx(rows(), _output(run, "table.xlsx")):
        run.manifest.notes.append("It is cut at 1,048,576 rows and 32,767 characters a cell.")
    if risky and "table.csv" in run.manifest.outputs:
        run.manifest.notes.append(
            f"Cells that start like formulas: {risky:,}. In a spreadsheet, open table.xlsx, "
            "which holds them as text."
        )


def _output(run: RunWriter, name: str) -> Path:
    run.manifest.notes.append(f"New table: {run.path / name}")
    return run.stage(name, "table")
