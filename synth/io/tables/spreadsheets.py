"""The cells of a workbook's visible sheets."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

from synth.core.errors import SynthError
from synth.core.input_log import note_input
from synth.io.archives import with_parts
from synth.io.tables.number_formats import shown_parts
from synth.io.tables.rich_text import plain_parts
from synth.io.text import open_bytes

MAX_SHEET_CELLS = 10_000_000  # from a sheet's first value to its last; the reader allots them all
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')


def sheets(path: Path, as_shown: bool = False) -> Iterator[tuple[str, Iterator[list[Any]]]]:
    """Each sheet's name, and its rows from the first on. `as_shown` applies numbers' formats."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with open_bytes(path) as file:
            data = BytesIO(file.read())
        if zipfile.is_zipfile(data):
            with zipfile.ZipFile(data) as archive:
                _check_size(archive, path)
                changed = plain_parts(archive)
                changed |= shown_parts(archive, changed) if as_shown else {}
                data = with_parts(archive, changed) if changed else data
        data.seek(0)
        book = CalamineWorkbook.from_filelike(data)
        for about in book.sheets_metadata:
            if about.visible != SheetVisibleEnum.Visible:
                note_input("Hidden sheets were not read: {}.", [f"'{about.name}' in {path}"])
            elif (sheet := book.get_sheet_by_name(about.name)).start:
                yield about.name, _unmerged(sheet)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise SynthError(
            f"{path} cannot be opened as a spreadsheet ({error}). Save it again as .xlsx or .csv."
        ) from None


def _unmerged(sheet: Any) -> Iterator[list[Any]]:
    """A cell that is merged downwards holds for each of its rows that has something else in it."""
    starting = defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        starting[top].append((left - sheet.start[1], bottom))
    carried: dict[int, tuple[Any, int]] = {}  # by column: the value, and its last row
    for number, row in enumerate(sheet.iter_rows()):
        carried = {column: one for column, one in carried.items() if number <= one[1]}
        if carried and any(cell != "" for cell in row):
            for column, (value, _) in carried.items():
                row[column] = value
        carried |= {at: (row[at], end) for at, end in starting[number] if 0 <= at < len(row)}
        yield row


def _check_size(archive: zipfile.ZipFile, path: Path) -> None:
    """Refuse a sheet with a stray value so far from its table that it would cost gigabytes."""
    for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
        columns, last, rest = set[bytes](), (b"A", b"1"), b""
        with archive.open(name) as sheet:
            while block := sheet.read(1 << 20):
                found = _FILLED_CELL.findall(rest + block)
                columns.update(column for column, _ in found)
                last, rest = found[-1] if found else last, block[-200:]
                widest = max(columns, key=lambda x: (len(x), x), default=b"A")
                if _column_number(widest) * int(last[1]) > MAX_SHEET_CELLS:
                    raise SynthError(
                        f"{path} has a sheet that reaches {(widest + last[1]).decode()}, "
                        f"which is over {MAX_SHEET_CELLS:,} cells. Delete any stray value "
                        "there, or save the sheet as .csv."
                    )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * int(26**power) for power, letter in enumerate(letters[::-1]))
