"""The cells of an AsciiDoc table."""

import csv
import re
from collections.abc import Sequence

from synth.io.documents.sites.merged_cells import Merged, unmerged

# Before a cell's bar: how often it repeats or what it spans, its alignment and its style.
_SPECIFIER = re.compile(
    r"(?:^|(?<=\s))(?:(\d{1,3})?(?:\.(\d{1,3}))?([*+]))?[<^>]?(?:\.[<^>])?([adehlmsv])?\Z"
)
_COLUMN = re.compile(r"(?:(\d{1,2})\*)?.*?([lm])?")
Cell = tuple[str, str]  # its source, and its style's letter


def table_cells(lines: Sequence[str], delimiter: str, settings: dict[str, str]) -> list[list[Cell]]:
    """The rows between two lines such as `|===`, with each merged cell repeated."""
    form = settings.get("format") or {",": "csv", ":": "dsv"}.get(delimiter[0], "psv")
    separator = settings.get("separator", "").replace("\\t", "\t")[:1]
    if form != "psv":
        separator = separator or {"tsv": "\t", "dsv": ":"}.get(form, ",")
        rows = csv.reader((f"{x}\n" for x in lines), delimiter=separator, skipinitialspace=True)
        return [[(cell, "") for cell in row] for row in rows if row]
    styles = _column_styles(settings.get("cols", ""))
    cells, in_first_line = _cells(
        "\n".join(x for x in lines if not x.startswith("//")), separator or delimiter[0]
    )
    table = unmerged([cells], len(styles) or in_first_line)
    # A header is never set in its column's style.
    return [
        [
            (text, style or (styles[at] if number and at < len(styles) else ""))
            for at, (text, style) in enumerate(row)
        ]
        for number, row in enumerate(table)
        if row
    ]


def _column_styles(written: str) -> list[str]:
    """One for each column of `cols="1,2m"`, `cols="3*"` or `cols=3`."""
    if written.isdecimal():
        return [""] * min(int(written[:3]), 99)
    columns = (_COLUMN.fullmatch(x.strip()) for x in re.split("[,;]", written) if written)
    return [x[2] or "" for x in columns if x for _ in range(int(x[1] or 1))]


def _cells(text: str, bar: str) -> tuple[list[Merged[Cell]], int]:
    """All cells in order, and how many columns those of the first line cover."""
    pieces = re.split(rf"(?<!\\){re.escape(bar)}", text)
    cells: list[Merged[Cell]] = []
    width, is_first_line = 0, True
    specifier = _SPECIFIER.search(pieces[0][-20:])
    for number, piece in enumerate(pieces[1:], 2):
        count, down, sign, style = specifier.groups() if specifier else (None,) * 4
        # The next cell's specifier ends this one's text, after a space.
        is_last = number == len(pieces)
        specifier = None if is_last else _SPECIFIER.search(f"x{piece[-20:]}", 1)
        own = piece[: len(piece) - len(specifier[0])] if specifier else piece
        cell = own.replace(f"\\{bar}", bar).strip(), style or ""
        times, across = (int(count or 1), 1) if sign == "*" else (1, int(count or 1))
        cells += [(cell, across, int(down or 1))] * min(times, 64)
        width += times * across if is_first_line else 0
        is_first_line = is_first_line and "\n" not in piece
    return cells, width
