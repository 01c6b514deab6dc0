"""The rows of a CSV or TSV file, whether a program quoted it or a person typed it."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from synth.core.errors import SynthError
from synth.core.input_log import note_input
from synth.io.text import FENCE, MAX_LINE_CHARS, line_too_long, text_lines

Line = tuple[int, list[str]]  # its number, and its cells
_EXCEL_HINT = re.compile(r"sep=.\s*", re.I)  # names the separator, and is no title
_SWALLOWED = (
    "A quoted cell spans lines that each look like a row: {}. If they are rows, double the "
    "quotation marks in them and quote those cells."
)

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))


def delimited_rows(path: Path, delimiter: str, spaced: bool, width: int) -> Iterator[Line]:
    """The file's rows. `width` is the header's. If `spaced`, a space may follow a delimiter."""

    def are_rows(lines: list[str]) -> bool:
        return width > 1 and all(x.count(delimiter) == width - 1 for x in lines if x.strip())

    # Many programs never quote tab-separated text. It shows when a mark would swallow rows.
    is_unquoted = delimiter == "\t" and any(
        are_rows(lines) and (len(lines) > 1 or cells is None)
        for _, lines, cells in _records(path, delimiter, spaced)
    )
    for number, lines, cells in _records(path, delimiter, spaced, is_unquoted):
        if cells is None:
            raise SynthError(
                f"{path}, line {number}, opens a quotation mark that does not close at "
                "the end of a cell. Quote the whole cell and double the marks inside it."
            )
        if len(lines) > 2 and are_rows(lines):
            note_input(_SWALLOWED, [f"{path}, line {number}"])
        if not ((number == 1 and _EXCEL_HINT.fullmatch(lines[0])) or FENCE.fullmatch(lines[0])):
            yield number, cells


def _records(
    path: Path, delimiter: str, spaced: bool, is_unquoted: bool = False
) -> Iterator[tuple[int, list[str], list[str] | None]]:
    """Each row's first line number, its lines, and its cells: None if its quoting is broken."""
    taken: list[str] = []
    number = size = 0

    def remembered() -> Iterator[str]:
        nonlocal size
        for line in text_lines(path):
            if (size := size + len(line)) >= MAX_LINE_CHARS:
                raise line_too_long(path, number)
            taken.append(line)
            yield line

    quoting: Literal[0, 3] = csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL
    reader = csv.reader(
        remembered(), delimiter=delimiter, skipinitialspace=spaced, strict=True, quoting=quoting
    )
    while True:
        number, size, taken = reader.line_num + 1, 0, []
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            # A typed cell may merely start with a quotation: "Hola" means what?
            is_typed = len(taken) == 1 and "expected after" in str(error)
            yield number, taken, taken[0].rstrip("\n").split(delimiter) if is_typed else None
        else:
            yield number, taken, cells
