"""Tables from CSV, TSV, spreadsheets and Parquet, with every cell as exact text."""

import csv
import datetime
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

import orjson

from synth.errors import SynthError
from synth.files.text import FENCE, format_of, open_bytes, open_text

DELIMITED = (".csv", ".tsv")
SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_FORMATS = (*DELIMITED, *SPREADSHEETS, ".parquet")
MAX_CELL_CHARS = 100_000_000
_HEAD_ROWS = 50
_EXCEL_HINT = re.compile(r"sep=.\s*", re.I)  # names the separator, and is no title

Line = tuple[int, list[str]]
Expected = Callable[[str], bool]


@dataclass
class Table:
    """One sheet or file. `rows` streams, so read it before the next table. It skips empty rows.

    A short row is padded. One with text beyond the header is longer than the header.
    """

    name: str  # of the sheet
    title: str  # the text above the header
    header: list[str]
    rows: Iterator[Line]  # line number and cells
    delimiter: str = ""


def read_tables(path: Path, expected: Expected = lambda name: False) -> Iterator[Table]:
    """One table per visible sheet. Column names that are `expected` help to find the header."""
    suffix = format_of(path)
    if suffix in SPREADSHEETS:
        for name, lines in _sheets(path):
            yield from _table(name, lines, expected)
    elif suffix == ".parquet":
        rows = parquet_rows(path)
        for first in islice(rows, 1):
            cells = ([cell_text(value) for value in row.values()] for row in chain([first], rows))
            yield Table("", "", list(first), enumerate(cells, 1))
    else:
        csv.field_size_limit(MAX_CELL_CHARS)
        with open_text(path) as file:
            head = list(islice(file, 4 * _HEAD_ROWS))
        choices = "\t,;|" if suffix == ".tsv" else ",\t;|"
        delimiter = max(choices, key=lambda choice: _fit(head, choice, expected))
        # A space after the delimiter is layout if the header has it too, and otherwise text.
        top = list(filter(_extent, csv.reader(head, delimiter=delimiter)))
        names = top[_header_index(top, expected)][1:] if top else []
        spaced = bool(names) and all(name.startswith(" ") for name in names)
        yield from _table("", _delimited(path, delimiter, spaced), expected, delimiter)


def cell_text(value: Any) -> str:
    """A cell's value as text: 3.0 is "3", a date has no midnight, and None or NaN is empty."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return format(Decimal(repr(value)), "f").removesuffix(".0")
    if isinstance(value, bool | list | dict):
        return orjson.dumps(value, default=str).decode()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def parquet_rows(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        with open_bytes(path) as file:
            parquet = pyarrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
            for batch in parquet.iter_batches(batch_size=256, use_threads=False):
                yield from batch.to_pylist()
    except pyarrow.ArrowException as error:
        raise SynthError(f"{path} is not valid Parquet ({error}). Export it again.") from None


def _sheets(path: Path) -> Iterator[tuple[str, Iterator[Line]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with open_bytes(path) as file:
            book = CalamineWorkbook.from_filelike(file)
        for about in book.sheets_metadata:
            if about.visible == SheetVisibleEnum.Visible:
                sheet = book.get_sheet_by_name(about.name)
                if sheet.start:
                    cells = (list(map(cell_text, row)) for row in sheet.iter_rows())
                    yield about.name, enumerate(cells, 1)
    except CalamineError as error:
        raise SynthError(
            f"{path} cannot be opened as a spreadsheet ({error}). Save it again as .xlsx or .csv."
        ) from None


def _delimited(path: Path, delimiter: str, spaced: bool) -> Iterator[Line]:
    taken: list[str] = []  # the lines of the row being parsed

    def remembered(lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    with open_text(path) as file:
        reader = csv.reader(
            remembered(file), delimiter=delimiter, skipinitialspace=spaced, strict=True
        )
        while True:
            number = reader.line_num + 1
            taken.clear()
            try:
                cells = next(reader)
                is_hint = number == 1 and _EXCEL_HINT.fullmatch(taken[0])
                if not (is_hint or FENCE.fullmatch(taken[0])):
                    yield number, cells
            except StopIteration:
                return
            except csv.Error as error:
                if len(taken) > 1 or "expected after" not in str(error):
                    raise SynthError(
                        f"{path}, line {number}, opens a quotation mark that does not close at "
                        "the end of a cell. Quote the whole cell and double the marks inside it."
                    ) from None
                # A typed cell that merely starts with a quotation: "Hola" means what?
                yield number, taken[0].rstrip("\n").split(delimiter)


def _fit(head: list[str], delimiter: str, expected: Expected) -> tuple[int, float, int]:
    """A delimiter's score: expected names found, share of rows of the usual width, that width."""
    rows = [row for row in csv.reader(head, delimiter=delimiter) if _extent(row)]
    names = max((sum(map(expected, row)) for row in rows), default=0)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, count = widths.most_common(1)[0] if widths else (0, 0)
    return names, count / max(len(rows), 1), width


def _table(
    name: str, lines: Iterator[Line], expected: Expected, delimiter: str = ""
) -> Iterator[Table]:
    lines = (line for line in lines if any(map(str.strip, line[1])))
    head = list(islice(lines, _HEAD_ROWS))
    if not head:
        return
    at = _header_index([cells for _, cells in head], expected)
    title = "\n".join(" ".join(filter(None, cells)).strip() for _, cells in head[:at])
    header = [cell.strip() for cell in head[at][1]]
    body = head[at + 1 :]
    # Spreadsheets pad every row, and may have text in a column without a name.
    del header[max(_extent(cells) for _, cells in head[at:]) :]

    def fitted(cells: list[str]) -> list[str]:
        if len(cells) == len(header):
            return cells
        cells = cells[: max(_extent(cells), len(header))]
        if len(header) == 1 and delimiter:  # in a lone column, a comma is just a comma
            return [delimiter.join(cells)]
        return cells + [""] * (len(header) - len(cells))

    rows = ((number, fitted(cells)) for number, cells in chain(body, lines))
    yield Table(name, title, header, rows, delimiter)


def _header_index(rows: list[list[str]], expected: Expected) -> int:
    """The row with most expected names, or else the first that is about as wide as the data."""
    names = [sum(map(expected, row)) for row in rows]
    if any(names):
        return names.index(max(names))
    widths = [_extent(row) for row in rows]
    usual = sorted(widths)[len(widths) // 2]
    return next(
        at
        for at, row in enumerate(rows)
        if widths[at] >= usual or (len(row) >= usual and 2 * widths[at] > usual)
    )


def _extent(cells: list[str]) -> int:
    """The number of cells up to the last that has text."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)
