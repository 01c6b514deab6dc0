"""PowerPoint files as Markdown: a section a slide, with its tables, charts' figures and notes."""

from collections.abc import Iterator
from typing import Any

from synth.core.records import Document, Meta
from synth.io.documents.formulas import Piece, from_omml, joined, local_name
from synth.io.documents.packages import Package
from synth.io.documents.reading import Reading
from synth.io.documents.symbols import in_font
from synth.io.tables.table_text import table_as_text
from synth.text.pages import PAGE_STARTS

_R = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
_TITLES = ("title", "ctrTitle")
_FURNITURE = ("sldNum", "dt", "ftr", "hdr", "sldImg")


def extract(data: bytes, reading: Reading) -> Document:
    package, main = Package(data, reading, ".pptx"), "ppt/presentation.xml"
    links, text, starts = package.links(main), "", []
    extra: dict[str, Any] = {}
    for entry in package.xml(main).iterfind("{*}sldIdLst/{*}sldId"):
        starts.append(len(text))
        part = links[entry.get(f"{_R}id")]
        if (slide := package.xml(part)).get("show") in ("0", "false"):
            continue
        headed = (shape for shape in slide.iter("{*}sp") if _placeholder(shape) in _TITLES)
        paragraphs = (_text(paragraph) for shape in headed for paragraph in shape.iter("{*}p"))
        title = " ".join(" ".join(paragraphs).split())
        if title and len(starts) == 1:
            extra["title"] = title
        notes = [x for x in package.links(part).values() if "/notesSlides/" in x]
        blocks = [x for one in (part, *notes) for x in _blocks(package, one, reading)]
        if title or any(blocks):
            # Without a heading of its own, a slide would count as part of the one before.
            text += "\n\n".join(filter(None, [f"## {title or len(starts)}", *blocks])) + "\n\n"
    return Document(text=text.rstrip(), meta=Meta(extra=extra | {PAGE_STARTS: starts}))


def _blocks(package: Package, part: str, reading: Reading) -> Iterator[str]:
    """The texts and tables of a slide, its notes or a diagram, but for titles and footers."""

    def table(rows: list[list[str]]) -> str:
        return table_as_text(rows, reading.table_form) if any(map(any, rows)) else ""

    def within(node: Any) -> Iterator[str]:
        name = local_name(node)
        if name in ("txBody", "t"):  # the second is a diagram's
            yield "\n".join(filter(None, map(_item, node.iterfind("{*}p"))))
        elif name == "tbl":
            yield table(_cells(node))
        elif name == "chart" and (link := node.get(f"{_R}id")):
            chart = package.xml(package.links(part)[link])
            yield from map(_text, chart.iterfind("{*}chart/{*}title//{*}p"))
            yield table(_series(chart))
        elif name == "relIds":
            yield from _blocks(package, package.links(part)[node.get(f"{_R}dm")], reading)
        elif name != "Fallback" and _placeholder(node) not in (*_TITLES, *_FURNITURE):
            for child in node:
                yield from within(child)

    return within(package.xml(part))


def _placeholder(shape: Any) -> str | None:
    found = shape.find("{*}nvSpPr/{*}nvPr/{*}ph") if local_name(shape) == "sp" else None
    return None if found is None else str(found.get("type"))


def _item(paragraph: Any) -> str:
    settings = paragraph.find("{*}pPr")
    level = 0 if settings is None else int(settings.get("lvl", 0))
    text = _text(paragraph)
    return "  " * level + f"- {text}" if text and level else text


def _text(paragraph: Any) -> str:
    return joined(list(_pieces(paragraph))).strip()


def _pieces(node: Any) -> Iterator[Piece]:
    name = local_name(node)
    if name in ("r", "fld"):
        format = node.find("{*}rPr")
        settings = {} if format is None else format.attrib
        text, shift = node.findtext("{*}t", ""), float(settings.get("baseline", "0").rstrip("%"))
        for font in node.iterfind("{*}rPr/*[@typeface]"):
            if local_name(font) == "latin" or "\uf000" <= text[:1] <= "\uf0ff":
                text = in_font(text, font.get("typeface"))
                break
        if settings.get("strike", "noStrike") == "noStrike":
            yield text, "^" if shift > 0 else "_" if shift < 0 else None
    elif name == "br":
        yield "\n", None
    elif name == "oMath":
        yield f"${from_omml(node, lambda run: run.findtext('{*}t', ''))}$", None
    elif name != "Fallback":
        for child in node:
            yield from _pieces(child)


def _cells(table: Any) -> list[list[str]]:
    """A merged cell is repeated in each row and column that it covers."""
    rows: list[list[str]] = []
    for row in table.iterfind("{*}tr"):
        cells: list[str] = []
        for cell in row.iterfind("{*}tc"):
            if cell.get("hMerge") in ("1", "true") and cells:
                cells.append(cells[-1])
            elif cell.get("vMerge") in ("1", "true") and rows:
                cells.append(rows[-1][len(cells)])
            else:
                cells.append("\n".join(filter(None, map(_text, cell.iter("{*}p")))))
        rows.append(cells)
    return rows


def _series(chart: Any) -> list[list[str]]:
    """A column for each series, and a row for each category."""

    def points(series: Any, *holders: str) -> dict[str, str]:
        found = (pt for x in holders for pt in series.iterfind(f"{{*}}{x}//{{*}}pt"))
        return {point.get("idx"): point.findtext("{*}v", "") for point in found}

    header, rows = [""], dict[str, dict[int, str]]()
    for column, series in enumerate(chart.iter("{*}ser"), 1):
        header.append(series.findtext("{*}tx//{*}v", ""))
        labels = points(series, "cat", "xVal")
        for index, value in points(series, "val", "yVal").items():
            shown = format(float(value), ".12g") if value[:1].isdigit() else value
            rows.setdefault(f"{index} {labels.get(index, '')}", {})[column] = shown
    columns = range(1, len(header))
    body = [
        [key.partition(" ")[2], *(row.get(x, "") for x in columns)] for key, row in rows.items()
    ]
    return [header, *body] if body else []
