"""Lays out a table whose cells may cover several rows or columns."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")
Merged = tuple[T, int, int]  # a cell, and the columns and rows that it covers
_WIDEST = 64


def unmerged(rows: Iterable[Iterable[Merged[T]]], width: int | None = None) -> list[list[T]]:
    """The rows, with a merged cell in each place that it covers.

    With a `width`, a row also ends when it is full.
    """
    table: list[list[T]] = []
    from_above: dict[tuple[int, int], T] = {}
    row: list[T] = []

    def fill() -> None:
        while (len(table), len(row)) in from_above:
            row.append(from_above.pop((len(table), len(row))))

    for cells in rows:
        for cell, across, down in cells:
            fill()
            while width and len(row) >= width:
                table.append(row)
                row = []
                fill()
            for _ in range(min(across, _WIDEST)):
                below = range(len(table) + 1, len(table) + min(down, _WIDEST))
                from_above |= {(at, len(row)): cell for at in below}
                row.append(cell)
        fill()
        table.append(row)
        row = []
    return table
