"""Chooses the form of a run's new table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from synth.io.runs.folder import RunWriter
from synth.io.tables import table_writer as writer
from synth.io.tables.sheet import Sheet
from synth.io.tables.table_reader import SPREADSHEETS
from synth.io.text import format_of


def save_edited(run: RunWriter, sheet: Sheet, edits: writer.Edits) -> None:
    """The input again with `edits`, as near to its own form as the format allows."""
    path = Path(sheet.path)

    def rows() -> Iterator[list[str]]:
        for line, row in [(writer.HEADER, sheet.header), *sheet.rows.items()]:
            cells = dict(enumerate(row)) | dict(edits.get(line, {}))
            yield [cells.get(index, "") for index in range(max(cells) + 1)]

    def patch(target: Path) -> None:
        writer.patch_csv(path, sheet.delimiter, sheet.rows, edits, target)

    if not writer.is_xlsx(path):
        save_rows(run, [sheet], rows, patch if sheet.delimiter else None)
        return
    target = _output(run, "table.xlsm" if format_of(path) == ".xlsm" else "table.xlsx")
    if left := writer.patch_xlsx(path, sheet.name, min(sheet.rows), edits, target):
        cells = ", ".join(left[:5])
        run.manifest.notes.append(f"Left unchanged for their formulas: {len(left):,} ({cells}).")


def save_rows(
    run: RunWriter,
    sources: Sequence[Sheet],
    rows: Callable[[], Iterable[Sequence[str]]],
    write_csv: Callable[[Path], None] | None = None,
) -> None:
    """Write table.csv, table.xlsx or both. A CSV holds no formula but a CSV input's own."""
    risky = sum(writer.is_formula(cell) for row in rows() for cell in row)
    workbook = risky or any(format_of(Path(sheet.path)) in SPREADSHEETS for sheet in sources)
    is_cut = workbook and not writer.write_xlsx(rows(), _output(run, "table.xlsx"))
    if is_cut:
        run.manifest.notes.append(
            "A worksheet ends at 1,048,576 rows and 32,767 characters a cell. table.csv is whole."
        )
    if write_csv:
        write_csv(_output(run, "table.csv"))
    elif is_cut or not workbook or all(sheet.delimiter for sheet in sources):
        writer.write_csv(rows(), _output(run, "table.csv"))
    if risky and "table.csv" in run.manifest.outputs:
        run.manifest.notes.append(
            f"Cells that start like formulas: {risky:,}. In a spreadsheet, open table.xlsx, "
            "which holds them as text."
        )


def _output(run: RunWriter, name: str) -> Path:
    run.manifest.notes.append(f"New table: {run.path / name}")
    return run.stage(name, "table")
