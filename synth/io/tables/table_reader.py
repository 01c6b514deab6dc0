"""Tables from CSV, TSV, spreadsheets and Parquet, with every cell as exact text."""

import csv
import datetime
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

import orjson

from synth.core.errors import SynthError
from synth.core.input_log import note_input
from synth.io.batching import batches
from synth.io.tables.delimited import Line, delimited_rows
from synth.io.tables.header import (
    DataAboveHeader,
    Expected,
    extent,
    first_data_row,
    header_index,
)
from synth.io.tables.spreadsheets import sheets
from synth.io.text import format_of, open_bytes, text_lines

DELIMITED = (".csv", ".tsv")
SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_FORMATS = (*DELIMITED, *SPREADSHEETS, ".parquet")
_HEAD_ROWS = 50
_HEAD_CHARS = 2_000_000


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
    above: list[Line] = field(default_factory=list)  # the rows of the title


def read_tables(
    path: Path, expected: Expected = lambda name: False, suffix: str = "", as_shown: bool = False
) -> Iterator[Table]:
    """One table per visible sheet. Column names that are `expected` help to find the header.

    Rows above the header are its title. If they look like data, the file is refused.
    With `as_shown`, a spreadsheet's numbers are as its cells show them, and not exact.
    """
    suffix = suffix or format_of(path)
    if suffix in SPREADSHEETS:
        for name, values in sheets(path, as_shown):
            lines = enumerate((list(map(cell_text, row)) for row in values), 1)
            yield from _table(path, name, lines, expected)
    elif suffix == ".parquet":
        rows = parquet_rows(path)
        for first in islice(rows, 1):
            yield table_of(chain([first], rows), list(first))
    else:
        head = next(batches(islice(text_lines(path), 4 * _HEAD_ROWS), len, _HEAD_CHARS), [])
        choices = "\t,;|" if suffix == ".tsv" else ",\t;|"
        delimiter = max(choices, key=lambda choice: _fit(head, choice, expected))
        # A space after the delimiter is layout if the header has it too, and otherwise text.
        top = list(filter(extent, csv.reader(head, delimiter=delimiter)))
        names = top[header_index(top, expected)][1:] if top else []
        spaced = bool(names) and all(name.startswith(" ") for name in names)
        found = delimited_rows(path, delimiter, spaced, len(names) + 1)
        yield from _table(path, "", found, expected, delimiter)


def table_of(rows: Iterable[dict[str, Any]], header: list[str]) -> Table:
    cells = ([cell_text(row.get(name)) for name in header] for row in rows)
    return Table("", "", header, enumerate(cells, 1))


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


def _fit(head: list[str], delimiter: str, expected: Expected) -> tuple[int, float, int]:
    """A delimiter's score: expected names found, share of rows of the usual width, that width."""
    rows = [row for row in csv.reader(head, delimiter=delimiter) if extent(row)]
    names = max((sum(map(expected, row)) for row in rows), default=0)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, count = widths.most_common(1)[0] if widths else (0, 0)
    return names, count / max(len(rows), 1), width


def _table(
    path: Path, name: str, lines: Iterator[Line], expected: Expected, delimiter: str = ""
) -> Iterator[Table]:
    lines = (line for line in lines if any(map(str.strip, line[1])))
    head, size = [], 0
    for line in islice(lines, _HEAD_ROWS):
        head.append(line)
        if (size := size + sum(map(len, line[1]))) > _HEAD_CHARS:
            break
    if not head:
        return
    at = header_index([cells for _, cells in head], expected)
    title = "\n".join(" ".join(filter(None, cells)).strip() for _, cells in head[:at])
    header = [cell.strip() for cell in head[at][1]]
    body = head[at + 1 :]
    above, below = [cells for _, cells in head[:at]], [cells for _, cells in body]
    where = ", ".join(filter(None, [str(path), name]))
    if (first := first_data_row(above, header, below)) is not None:
        raise DataAboveHeader(
            f"{where}, row {head[first][0]}, looks like data, but stands above row "
            f"{head[at][0]}, which looks like the header ({', '.join(filter(None, header))[:80]}). "
            "Put the header in the first row, or remove the rows above it."
        )
    if above:
        note_input("Rows above the header, taken as a title: {}.", [f"{at} in {where}"])
    # Spreadsheets pad every row, and may have text in a column without a name.
    del header[max(extent(cells) for _, cells in head[at:]) :]

    def fitted(cells: list[str]) -> list[str]:
        if len(cells) == len(header):
            return cells
        cells = cells[: max(extent(cells), len(header))]
        if len(header) == 1 and delimiter:  # in a lone column, a comma is just a comma
            return [delimiter.join(cells)]
        return cells + [""] * (len(header) - len(cells))

    rows = ((number, fitted(cells)) for number, cells in chain(body, lines))
    yield Table(name, title, header, rows, delimiter, head[:at])
