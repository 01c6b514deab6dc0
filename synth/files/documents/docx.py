"""Word files as Markdown: headings, lists and tables, in the order of the body."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from synth.errors import require
from synth.files.documents.reading import Reading
from synth.files.tables.table_text import table_as_text
from synth.records import Document, Meta, Reject

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_SYMBOLS = {f"{_W}tab": "\t", f"{_W}br": "\n", f"{_W}cr": "\n", f"{_W}noBreakHyphen": "-"}
# Not paragraph.text, which leaves out tracked insertions, fields and text boxes.
_VISIBLE = "[not(ancestor::w:del|ancestor::w:moveFrom|ancestor::*[local-name()='Fallback'])]"


def extract(data: bytes, reading: Reading) -> Document:
    docx = require("docx", "clean")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Reject("encrypted", "It needs a password. Save a copy without one.")
        raise Reject("unsupported_format", "It is an old .doc file. Save it as .docx.")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        reading.check_size(sum(member.file_size for member in archive.infolist()))
    file = docx.Document(io.BytesIO(data))
    styles = {style.style_id: style for style in file.styles}
    text = "\n\n".join(filter(None, _blocks(file.element.body, styles, reading)))
    return Document(text=text, meta=Meta())


def _blocks(body: Any, styles: dict[str, Any], reading: Reading) -> Iterator[str]:
    for node in body.xpath(".//*[self::w:p or self::w:tbl][not(ancestor::w:p|ancestor::w:tbl)]"):
        if node.tag == f"{_W}p":
            text = _text(node)
            marker = _marker(node, styles) if text else ""
            yield marker + (" ".join(text.split()) if "#" in marker else text)
        elif rows := [row for row in _rows(node) if any(row)]:
            if len(rows) > 1 and max(map(len, rows)) > 1:
                yield table_as_text(rows, reading.table_form)
            else:  # a frame around text
                yield from dict.fromkeys(cell for row in rows for cell in row)


def _rows(table: Any) -> Iterator[list[str]]:
    """The table's cell texts. A merged cell is repeated in each row and column that it covers."""
    above: list[str] = []
    for row in table.tr_lst:
        cells = [""] * row.grid_before
        for cell in row.tc_lst:
            merged = cell.vMerge == "continue" and len(cells) < len(above)
            text = "\n".join(map(_text, cell.xpath(".//w:p")))
            cells += [above[len(cells)] if merged else text] * min(cell.grid_span, 64)
        yield (above := cells)


def _text(paragraph: Any) -> str:
    nodes = paragraph.xpath(f"(.//w:r/*|.//m:t){_VISIBLE}")
    pieces = ((n.text or "") if n.tag.endswith("}t") else _SYMBOLS.get(n.tag, "") for n in nodes)
    return "".join(pieces).strip()


def _marker(paragraph: Any, styles: dict[str, Any]) -> str:
    """A paragraph's Markdown heading or list marker, from its style, base styles or outline."""
    holders, style = [paragraph], styles.get(paragraph.style)
    while style is not None and len(holders) < 10:
        if named := re.fullmatch(r"(?i)title|heading ([1-9])", style.name or ""):
            return "#" * min(int(named[1] or 1), 6) + " "
        holders.append(style.element)
        style = getattr(style, "base_style", None)
    outline = [int(x) for holder in holders for x in holder.xpath("w:pPr/w:outlineLvl/@w:val")]
    if outline and outline[0] < 6:
        return "#" * (outline[0] + 1) + " "
    listed = [x for holder in holders for x in holder.xpath("w:pPr/w:numPr/w:numId/@w:val")]
    return "- " if listed and listed[0] != "0" else ""
