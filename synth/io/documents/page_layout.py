"""Which lines of a printed page are its body, and in what order they are read."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from statistics import median

from synth.text.quantities import quantities

PROSE_WIDTH = 10  # in ems: anything narrower is a cell or a label
_FINE_PRINT = 7  # points: a printer's marks, whose numbers may vary freely
_NUMBER = re.compile(r"\d{1,9}")
_PAGE_NUMBER = re.compile(
    r"(?i)[-–— ]*(page|第)? *(\d{1,4}|[ivx]{1,5}) *页?( *(of|/) *\d+)?[-–— ]*"
)


@dataclass(frozen=True, eq=False)
class TextLine:
    """A run of text on a page. Coordinates are in points, with y growing down the page."""

    text: str
    left: float
    right: float
    top: float
    bottom: float
    size: float
    bold: bool = False
    sideways: bool = False
    cells: bool = False  # joined from several pieces, as a table's row is
    table: list[list[str]] | None = None  # stands for a whole ruled table

    @property
    def is_wide(self) -> bool:
        return self.right - self.left >= PROSE_WIDTH * self.size

    def is_level_with(self, other: "TextLine") -> bool:
        return abs(self.top + self.bottom - other.top - other.bottom) < max(self.size, other.size)


@dataclass(frozen=True)
class Page:
    lines: list[TextLine]
    top: float
    bottom: float


def body_size(lines: Iterable[TextLine]) -> float:
    sizes: Counter[float] = Counter()
    for line in lines:
        sizes[line.size] += len(line.text)
    return max(sizes, key=sizes.__getitem__, default=0)


def body_lines(pages: list[Page]) -> Iterator[list[TextLine]]:
    """Each page's lines, less running headers, footers and page numbers."""
    largest = 1.3 * body_size(line for page in pages for line in page.lines)
    seen = defaultdict(set)
    for number, page in enumerate(pages):
        for line in page.lines:
            if line.sideways or _in_margin(line, page):
                for key in _signatures(line, number):
                    for slack in (-1, 0, 1):
                        seen[key, round(line.top / 8) + slack].add(number)
    needed = 2 if len(pages) < 6 else 3

    def repeats(line: TextLine, number: int) -> bool:
        height = round(line.top / 8)
        places = max((seen.get((key, height), set()) for key in _signatures(line, number)), key=len)
        if len(places) < needed or line.size > largest:
            return False
        return number > min(places) or not quantities(line.text)  # a rating stays, once

    for number, page in enumerate(pages):
        dropped = {
            line
            for line in page.lines
            if line.sideways and (line.size < 5 or repeats(line, number))
        }
        upright = sorted((line for line in page.lines if not line.sideways), key=lambda x: x.top)
        for inward in (upright, upright[::-1]):
            # From the edge in. White space must follow, or this is a table's repeated header.
            for index, line in enumerate(inward[:-1]):
                numbered = line.size <= largest and _PAGE_NUMBER.fullmatch(line.text)
                if not (_in_margin(line, page) and (numbered or repeats(line, number))):
                    break
                if abs(inward[index + 1].top - line.top) > (1.8 if index else 1.5) * line.size:
                    dropped.update(inward[: index + 1])
        yield [line for line in page.lines if line not in dropped]


def _in_margin(line: TextLine, page: Page) -> bool:
    depth = min(line.top - page.top, page.bottom - line.bottom)
    return not line.table and depth < 0.17 * (page.bottom - page.top)


def _signatures(line: TextLine, page: int) -> Iterator[object]:
    """Keys that a header or footer shares across pages: its text, less any page number."""
    rated = tuple(quantities(line.text))
    yield _NUMBER.sub("", line.text) if line.size < _FINE_PRINT else line.text, rated
    for found in _NUMBER.finditer(line.text):
        rest = line.text[: found.start()] + line.text[found.end() :]
        yield rest.strip(), int(found[0]) - page, rated


def reading_order(lines: list[TextLine]) -> list[TextLine]:
    """The lines in reading order: prose column by column, other text as the file has it."""
    rows: list[TextLine] = []
    for line in _by_column(lines):
        last = rows[-1] if rows else None
        follows = last and last.is_level_with(line) and line.left > last.right - line.size
        if last and follows and not (last.table or line.table):
            # A list's marker stands apart from its text too, and so may a sentence.
            prose = line.is_wide and (len(last.text) <= 4 or last.text.endswith("."))
            cells = line.left - last.right > line.size and not prose
            text = last.text + (" | " if cells else " ") + line.text
            rows[-1] = replace(line, text=text, left=last.left, cells=cells or last.cells)
        else:
            rows.append(line)
    if not rows:
        return rows
    # A title is often drawn last.
    first = rows[0]
    above = [x for x in rows if x.top < first.top and x.left < first.right and first.left < x.right]
    return downward(above) + [row for row in rows if row not in above]


def _by_column(lines: list[TextLine]) -> list[TextLine]:
    gutter = _gutter(lines)
    if gutter is None:
        return lines
    # Lines across the gutter cut the page into bands; each has a left and a right part.
    across = sorted(line.top for line in lines if line.left < gutter < line.right)
    parts = defaultdict(list)
    for line in lines:
        side = -1 if line.left < gutter < line.right else line.left >= gutter
        parts[bisect_right(across, line.top + line.size / 2), side].append(line)
    return [line for key in sorted(parts) for line in _by_column(downward(parts[key]))]


def downward(lines: list[TextLine]) -> list[TextLine]:
    rows: list[list[TextLine]] = []
    for line in sorted(lines, key=lambda line: line.top + line.bottom):
        if not (rows and rows[-1][0].is_level_with(line)):
            rows.append([])
        rows[-1].append(line)
    return [line for row in rows for line in sorted(row, key=lambda line: line.left)]


def _gutter(lines: list[TextLine]) -> float | None:
    """The x of the gap between two columns of prose, or None if there are not two."""
    wide = [line for line in lines if line.is_wide]
    for left, _ in Counter(round(line.left / 4) * 4 for line in wide).most_common(6):
        gutter = left - 5
        before = [line for line in lines if line.right <= gutter]
        after = [line for line in lines if line.left >= gutter]
        if _is_prose(before) and _is_prose(after):
            beside = sum(any(abs(a.top - b.top) < a.size for b in before) for a in after)
            if beside >= 4:
                return gutter
    return None


def _is_prose(lines: list[TextLine]) -> bool:
    """Whether most lines are wide and of one width, as in prose and not in a table's column."""
    widths = [line.right - line.left for line in lines if line.is_wide]
    if len(widths) < 4:
        return False
    usual = median(widths)
    return sum(abs(width - usual) < usual / 6 for width in widths) > len(lines) / 2
