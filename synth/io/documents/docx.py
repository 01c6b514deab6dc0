"""Word files as Markdown: headings, lists and tables, in the order of the body."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any

from synth.core.errors import require
from synth.core.records import Document, Meta
from synth.io.documents.packages import Package
from synth.io.documents.reading import Reading
from synth.io.documents.word_text import W, WordText
from synth.io.documents.writing import code_block
from synth.io.tables.table_text import table_as_text

_CODE_STYLE = re.compile(
    r"(?i)^(?:source ?|program ?)?code(?: ?(?:block|listing|sample))?$|preformatted|^代码"
)


def extract(data: bytes, reading: Reading) -> Document:
    docx = require("docx", "clean")
    package = Package(data, reading, ".docx")
    file = docx.Document(package.file)
    styles = {style.style_id: style for style in file.styles}
    notes = {
        (kind, note.get(f"{W}id")): note
        for kind in ("footnote", "endnote")
        if f"word/{kind}s.xml" in package
        for note in package.xml(f"word/{kind}s.xml")
    }
    words = WordText({id: style.element for id, style in styles.items()}, notes)
    blocks, extra = [], dict[str, str]()
    outermost = ".//*[self::w:p or self::w:tbl][not(ancestor::w:p|ancestor::w:tbl)]"
    body = file.element.body.xpath(outermost)
    in_code = _code_paragraphs(body, styles, words)
    for is_code, nodes in groupby(body, in_code.__contains__):
        if is_code:
            blocks += [code_block("\n".join(map(words.verbatim, nodes))), *words.due_notes()]
            continue
        for node in nodes:
            if node.tag == f"{W}tbl":
                blocks += _table(node, words, reading)
            elif text := words.of(node):
                marker = _marker(node, styles)
                blocks.append(marker + (" ".join(text.split()) if "#" in marker else text))
                if _style_name(node, styles) == "Title":
                    extra.setdefault("title", " ".join(text.split()))
            blocks += words.due_notes()
    return Document(text="\n\n".join(filter(None, blocks)), meta=Meta(extra=extra))


def _code_paragraphs(body: list[Any], styles: dict[str, Any], words: WordText) -> set[Any]:
    """Those in a style for code or in a fixed-width font, and the empty ones among them.

    The font tells nothing in a document that is all typed in it.
    """
    plain = [x for x in body if x.tag == f"{W}p" and words.has_text(x) and not _marker(x, styles)]
    found = {x for x in plain if words.is_fixed_width(x)}
    found = found if len(found) < len(plain) else set()
    found |= {x for x in plain if _CODE_STYLE.search(_style_name(x, styles))}
    for before, node in pairwise(body):
        if before in found and node.tag == f"{W}p" and not words.has_text(node):
            found.add(node)
    return found


def _style_name(paragraph: Any, styles: dict[str, Any]) -> str:
    return getattr(styles.get(paragraph.style), "name", "") or ""


def _table(table: Any, words: WordText, reading: Reading) -> list[str]:
    inside = table.xpath(".//w:p")
    is_box = len(table.xpath(".//w:tc")) == 1 and words.has_text(table)
    if is_box and all(map(words.is_fixed_width, inside)):
        return [code_block("\n".join(map(words.verbatim, inside)))]
    rows = [row for row in _rows(table, words) if any(row)]
    if len(rows) > 1 and max(map(len, rows)) > 1:
        return [table_as_text(rows, reading.table_form)]
    return list(dict.fromkeys(cell for row in rows for cell in row))  # a frame around text


def _rows(table: Any, words: WordText) -> Iterator[list[str]]:
    """The table's cell texts. A merged cell is repeated in each row and column that it covers."""
    above: list[str] = []
    for row in table.tr_lst:
        cells = [""] * row.grid_before
        for cell in row.tc_lst:
            merged = cell.vMerge == "continue" and len(cells) < len(above)
            text = "\n".join(map(words.of, cell.xpath(".//w:p[not(ancestor::w:p)]")))
            cells += [above[len(cells)] if merged else text] * min(cell.grid_span, 64)
        yield (above := cells)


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
