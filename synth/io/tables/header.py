"""Which row of a table is its header, and whether the rows above it are a title or data."""

import re
from collections.abc import Callable

from synth.core.errors import SynthError

Cells = list[str]
Expected = Callable[[str], bool]
_SENTENCE = re.compile(r"[.?!。？！]$|.{60}")
PHRASE = re.compile(r"[.?!。？！]$|\S\s+\S+\s+\S|[\u3400-\u9fff]{7}")
_FIGURE = re.compile(r"[-+$€£¥]?\d[\d\s.,:/%-]*")
_YEAR = re.compile(r"20\d\d(?:[-/.年].*)?")
_CAPTION = re.compile(
    r"#.*|.*[:：]|(?:(?:last )?(?:export|generat|creat|updat|modifi|prepar|print)ed|export|report"
    r"|date|author|title|source|version|note|owner|project|period|filter|total)s?(?: \w+){0,2}"
    r"|(?:导出|制表|创建|更新|生成|填报)\w{0,3}|日期|作者|标题|来源|版本|备注|说明|单位|部门|项目",
    re.IGNORECASE,
)


class DataAboveHeader(SynthError):
    """The row that was taken for the header has rows of data above it."""


def header_index(rows: list[Cells], expected: Expected) -> int:
    """The first row that is about as wide as the data, or else that with most expected names.

    Data may have such a name as a value, so a row with a sentence in it, or one under a block of
    full rows, is not taken for its names.
    """
    widths = [extent(row) for row in rows]
    usual = sorted(widths)[len(widths) // 2]
    wide = [
        at
        for at, row in enumerate(rows)
        if widths[at] >= usual or (len(row) >= usual and 2 * widths[at] > usual)
    ]
    full = [at for at in wide if usual > 2 and all(map(str.strip, rows[at][:usual]))]
    names = [
        sum(map(expected, row))
        if at <= wide[0] or not any(_SENTENCE.search(x.strip()) for x in row if not expected(x))
        else 0
        for at, row in enumerate(rows[: full[1] + 1 if full[1:] else None])
    ]
    return names.index(max(names)) if any(names) else wide[0]


def first_data_row(above: list[Cells], header: Cells, body: list[Cells]) -> int | None:
    """The first of the rows above the header whose cells are like those below it."""
    width = extent(header)
    below = [{_kind(row[at]) for row in body if at < len(row)} for at in range(width)]
    for number, row in enumerate(above):
        filled = [(at, cell.strip()) for at, cell in enumerate(row) if cell.strip()]
        if _is_caption(row, [cell for _, cell in filled]):
            continue
        kinds = [(_kind(cell), below[at] if at < width else set()) for at, cell in filled]
        fits = [kind in seen or not body for kind, seen in kinds]
        has_phrase = any(kind == "phrase" and kind in seen for kind, seen in kinds)
        if len(filled) == 1:  # most titles are one cell
            is_data = width == 1 and (filled[0][1][-1] in "?？" or len(above) > 2)
        elif 2 * len(filled) > width:
            is_data = 2 * sum(fits) > len(fits) or bool(_SENTENCE.search(filled[0][1]))
        else:
            is_data = all(fits) and has_phrase
        if is_data:
            return number
    return None


def extent(cells: Cells) -> int:
    """The number of cells up to the last that has text."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def _is_caption(row: Cells, texts: list[str]) -> bool:
    """Such as "Exported by | Ada", "Returns | 2024", or a title that its own commas have split."""
    is_dated = len(texts) == 2 and _kind(texts[0]) == "word" and _YEAR.fullmatch(texts[1])
    is_split = len(texts) > 1 and all(cell.startswith(" ") for cell in row[1 : extent(row)])
    return bool(is_dated or is_split or _CAPTION.fullmatch(texts[0]))


def _kind(cell: str) -> str:
    if not (text := cell.strip()):
        return ""
    return "figure" if _FIGURE.fullmatch(text) else "phrase" if PHRASE.search(text) else "word"
