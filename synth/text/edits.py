"""Replaces spans of a text."""

from collections.abc import Iterable

Edit = tuple[int, int, str]  # a span's start and end, and what takes its place


def edited(text: str, edits: Iterable[Edit]) -> str:
    """`text` with the edits made. They must be in order, and must not overlap."""
    parts, position = [], 0
    for start, end, new in edits:
        parts += [text[position:start], new]
        position = end
    return "".join([*parts, text[position:]])
