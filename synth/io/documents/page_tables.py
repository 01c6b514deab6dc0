"""Finds the tables that are drawn with rules, and puts each line of text in its cell."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from statistics import median

from synth.io.documents.page_layout import TextLine, downward
from synth.io.documents.page_text import unwrapped

Box = tuple[float, float, float, float]  # left, top, right, bottom
THIN = 3.0  # in points: rules closer than this are one rule


class Rulings:
    def __init__(self, strokes: Iterable[Box]) -> None:
        # Each is its position, and where it starts and ends.
        self._upright: list[tuple[float, float, float]] = []
        self._level: list[tuple[float, float, float]] = []
        for left, top, right, bottom in strokes:
            if right - left < THIN < bottom - top:
                self._upright.append((left, top - 1, bottom + 1))
            elif bottom - top < THIN < right - left:
                self._level.append((top, left - 1, right + 1))

    def borders(self, y: float) -> list[float]:
        return [x for x, start, end in self._upright if start < y < end]

    def cell(self, line: TextLine) -> Box | None:
        x, y = (line.left + line.right) / 2, (line.top + line.bottom) / 2
        xs, ys = self.borders(y), [at for at, start, end in self._level if start < x < end]
        if not (xs and ys and min(xs) < x < max(xs) and min(ys) < y < max(ys)):
            return None
        left, top = max(at for at in xs if at < x), max(at for at in ys if at < y)
        return left, top, min(at for at in xs if at >= x), min(at for at in ys if at >= y)


def with_tables(lines: list[TextLine], rules: Rulings) -> list[TextLine]:
    """The lines, with those of each ruled table replaced by one line that holds its rows."""
    cells = defaultdict(list)
    for line in lines:
        if box := rules.cell(line):
            cells[box].append(line)
    groups: list[list[Box]] = []
    bottom = float("-inf")
    for box in sorted(cells, key=lambda box: box[1]):
        if box[1] > bottom + THIN:
            groups.append([])
        groups[-1].append(box)
        bottom = max(bottom, box[3])
    for boxes in groups:
        xs, ys = _starts(box[0] for box in boxes), _starts(box[1] for box in boxes)
        # With many lines to a cell, the rules frame columns or boxes of text, not rows.
        if min(len(xs), len(ys)) < 2 or median(len(cells[box]) for box in boxes) > 3:
            continue
        rows = [[""] * len(xs) for _ in ys]
        for box in boxes:
            text = unwrapped(line.text for line in downward(cells[box]))
            columns = [at for at, x in enumerate(xs) if box[0] - THIN < x < box[2] - THIN]
            for row, y in zip(rows, ys, strict=True):
                if box[1] - THIN < y < box[3] - THIN:
                    for at in columns if row is rows[0] and len(text) < 30 else columns[:1]:
                        row[at] = text  # a merged label holds for each row, or column, under it
        inside = {line for box in boxes for line in cells[box]}
        first = next(line for line in lines if line in inside)
        right, end = max(box[2] for box in boxes), max(box[3] for box in boxes)
        table = replace(first, left=xs[0], top=ys[0], right=right, bottom=end, table=rows)
        lines = [table if x is first else x for x in lines if x is first or x not in inside]
    return lines


def _starts(edges: Iterable[float]) -> list[float]:
    pairs = pairwise([float("-inf"), *sorted(edges)])
    return [edge for before, edge in pairs if edge - before >= THIN]
