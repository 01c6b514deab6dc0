"""Writes tables in which copied cells keep their text, and no cell becomes a formula."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from synth.io.tables.table_reader import cell_text
from synth.io.text import open_text

HEADER = 0  # stands for the header's line in `Edits`
Edits = Mapping[int, Mapping[int, str]]  # line: {column: one line of text}

_BOOK = "xl/workbook.xml"
# A sign before nothing but digits is a negative number or a phone number, and can call nothing.
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![\d\s().,%/+-]*(?:\d[eE][+-]?\d+)?$))")
_NUMBER = re.compile(r"-?\d{1,15}(?:\.\d+)?", re.ASCII)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would run this cell of a CSV file."""
    return bool(_FORMULA.match(text))


def defused(text: str) -> str:
    """The cell with an apostrophe before it, if a spreadsheet would run it as a formula."""
    return f"'{text}" if is_formula(text) else text


def write_csv(rows: Iterable[Sequence[str]], target: Path) -> None:
    with target.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def write_xlsx(rows: Iterable[Sequence[str]], target: Path) -> bool:
    """Write every cell as text. Returns False if some did not fit in a worksheet."""
    import xlsxwriter

    with xlsxwriter.Workbook(target, {"constant_memory": True, "use_zip64": True}) as book:
        sheet, as_text = book.add_worksheet(), book.add_format({"num_format": "@"})
        faults = (
            sheet.write_string(down, across, cell, as_text)
            for down, row in enumerate(rows)
            for across, cell in enumerate(row)
            if cell
        )
        return not sum(faults)


def patch_csv(
    source: Path, delimiter: str, rows: Mapping[int, list[str]], edits: Edits, target: Path
) -> None:
    """Copy the file line by line, writing only the edited rows anew."""
    with open_text(source) as file:
        assert isinstance(file, io.TextIOWrapper)
        file.reconfigure(newline="")
        lines = list(file)
        # Without a BOM, Excel would take UTF-8 for the code page that the source was in.
        encoding = "utf-8" if file.encoding == "utf-8" else "utf-8-sig"
    above = csv.reader(lines[: min(rows) - 1], delimiter=delimiter, skipinitialspace=True)
    last, header = [(above.line_num, row) for row in above if "".join(row).strip()][-1]
    for line, changes in edits.items():
        cells = dict(enumerate(header if line == HEADER else rows[line]))
        breaks = "".join(cells.values()).count("\n")
        first = (line or last - breaks) - 1
        cells |= {column: defused(text) for column, text in changes.items()}
        written = io.StringIO()
        row = [cells.get(column, "") for column in range(max(cells) + 1)]
        csv.writer(written, delimiter=delimiter, lineterminator="\n").writerow(row)
        parts = [part.rstrip("\r") for part in written.getvalue()[:-1].split("\n")]
        old = lines[first : first + breaks + 1]
        ends = [text[len(text.rstrip("\r\n")) :] for text in old]
        new = "".join(map(str.__add__, parts[:-1], ends)) + parts[-1] + ends[-1]
        lines[first : first + breaks + 1] = [new, *[""] * breaks]
    target.write_text("".join(lines), encoding=encoding, newline="")


def is_xlsx(path: Path) -> bool:
    """Whether the content is an .xlsx workbook. Other formats are often saved under that name."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return _BOOK in archive.namelist()


def patch_xlsx(source: Path, sheet: str, first_line: int, edits: Edits, target: Path) -> list[str]:
    """Copy the workbook with the edits. Returns the cells not edited because they hold formulas.

    A library that loads and saves workbooks would lose charts and the formulas' last results.
    """
    from lxml import etree
    from python_calamine import CalamineWorkbook

    with source.open("rb") as file:  # the reader's columns start at the first one in use
        start = CalamineWorkbook.from_filelike(file).get_sheet_by_name(sheet).start
    with zipfile.ZipFile(source) as old:

        def parse(name: str) -> Any:
            return etree.fromstring(old.read(name), etree.XMLParser(resolve_entities=False))

        book = parse(_BOOK)
        for settings in book.iter("{*}calcPr"):  # formulas may depend on the new values
            settings.set("fullCalcOnLoad", "1")
        entry = next(x for x in book.iter("{*}sheet") if x.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        links = {x.get("Id"): x.get("Target") for x in parse("xl/_rels/workbook.xml.rels")}
        part = str(PurePosixPath("/xl", links[link]))[1:]
        changed = {_BOOK: book, part: parse(part)}
        left = _edit_sheet(changed[part], first_line, start[1] if start else 0, edits)
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
            for item in old.infolist():
                if (root := changed.get(item.filename)) is None:
                    new.writestr(item, old.read(item))
                else:
                    new.writestr(item, etree.tostring(root, encoding="UTF-8", standalone=True))
    return left


def _edit_sheet(root: Any, first_line: int, offset: int, edits: Edits) -> list[str]:
    from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

    def numbered(elements: Any, read: Any) -> dict[int, Any]:
        found, at = {}, 0
        for element in elements:  # a position may be left implicit
            at = read(element.get("r")) if element.get("r") else at + 1
            found[at] = element
        return found

    def cells_of(row: Any) -> dict[int, Any]:
        return numbered(row.iterfind("{*}c"), lambda name: xl_cell_to_rowcol(name)[1] + 1)

    def add(parent: Any, name: str) -> Any:
        parent.append(parent.makeelement(root.tag.replace("worksheet", name)))
        return parent[-1]

    rows = numbered(root.iterfind("{*}sheetData/{*}row"), int)
    header = max(n for n, row in rows.items() if n < first_line and "".join(row.itertext()).strip())
    numeric = {
        column
        for line in range(first_line, first_line + 100)
        for column, cell in (cells_of(rows[line]) if line in rows else {}).items()
        if cell.get("t", "n") == "n" and cell.findtext("{*}v")
    }
    root[:] = [x for x in root if x not in root.findall("{*}dimension")]  # optional, and now stale
    left = []
    for line, changes in edits.items():
        row = rows[line or header]
        cells = cells_of(row)
        for index, text in changes.items():
            column = offset + index + 1
            cell = cells[column] = cells[column] if column in cells else add(row, "c")
            if cell.find("{*}f") is not None:
                left.append(xl_rowcol_to_cell(line - 1, column - 1))
                continue
            del cell[:]
            if not text:
                cell.attrib.pop("t", None)
            elif column in numeric and _NUMBER.fullmatch(text) and cell_text(float(text)) == text:
                cell.set("t", "n")
                add(cell, "v").text = text
            else:
                cell.set("t", "inlineStr")
                add(add(cell, "is"), "t").text = _NOT_XML.sub("", text)
        for column, cell in cells.items():
            cell.set("r", xl_rowcol_to_cell((line or header) - 1, column - 1))
        row.attrib.pop("spans", None)
        row[:] = [cells[column] for column in sorted(cells)]
    return left
