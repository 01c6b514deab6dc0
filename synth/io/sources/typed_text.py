"""What a .txt file holds: JSON, a table, questions with answers, or just lines."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from synth.core.errors import SynthError
from synth.core.input_log import note_input
from synth.io.examples.columns import field_named, is_known, plain
from synth.io.text import MAX_LINE_CHARS, format_of, line_too_long, open_text, text_lines

PAIRS = "labelled pairs"
_JSON = re.compile(r'\s*(?:```\w*\s*)?(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*"[^\n]*"\s*,\s*"')
_LABEL = re.compile(
    r"\s*(?:\d+[.)、]\s*)?[*【]*([^\W\d]{1,12}) ?"
    r"(?:\d*(?:\**[:：]\**|】[:：]?)|\d+[.)、](?!\d)\**)\s*(.*)",
    re.S,
)
_SPEAKERS = ("user", "human")  # their turns may belong to one chat, or to many
_PARTS = ("instruction", "input", "output")


def row_format(path: Path) -> str:
    """The file's suffix or, for a .txt file, the suffix that its content would have."""
    if (suffix := format_of(path)) != ".txt":
        return suffix
    with open_text(path, "replace") as file:
        opening = file.read(20_000)
    lines = list(filter(str.strip, opening.split("\n")))
    if _JSON.match(opening):
        return ".jsonl"
    for line in lines[:5]:
        for delimiter, suffix in (("\t", ".tsv"), (",", ".csv"), (";", ".csv"), ("|", ".csv")):
            cells = [cell.strip('" ') for cell in line.split(delimiter)]
            if sum(map(is_known, cells)) > (delimiter != "\t" or len(cells) == 1):
                return suffix
    labels = [field for field, _, _ in map(_labelled, lines)]
    asks = "instruction" in islice(labels, 5)
    return PAIRS if asks and "output" in labels[labels.index("instruction") :] else ".txt"


def labelled_pairs(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Rows typed as "Q: ..." and "A: ...", each with its first line's number."""
    parts: dict[str, list[str]] = {}
    lines: list[str] = []
    start = size = 0
    spelled: dict[str, str] = {}  # a label that is spelt otherwise than the first is text
    for number, line in enumerate(text_lines(path), 1):
        field, label, text = _labelled(line)
        if field and spelled.setdefault(field, label) != label:
            field = ""
        if field == "instruction":
            if label in _SPEAKERS:
                raise SynthError(
                    f"{path}, line {number}, starts a transcript, in which nothing marks where "
                    "a chat ends. Save the chats as JSON Lines, or label pairs with Q: and A:."
                )
            if parts:
                yield start, _joined(parts)
            parts, start, size = {}, number, 0
        if (size := size + len(line)) >= MAX_LINE_CHARS:
            raise line_too_long(path, start)
        if start and field and "output" not in parts and field not in parts:
            lines = parts[field] = [text]
        elif start:
            lines.append(line)
        elif line.strip():
            if field == "output":
                raise SynthError(
                    f"{path}, line {number}, has an answer above the first question. "
                    "Label its question as the others are, or remove it."
                )
            note_input("Taken as a title, and not read: {}.", [f"{path}, line {number}"])
    yield start, _joined(parts)


def _labelled(line: str) -> tuple[str, str, str]:
    """The field that a line's label names, the label, and the rest."""
    found = _LABEL.match(line)
    if found and (field := field_named(found[1])) in _PARTS:
        return field, plain(found[1]), found[2]
    return "", "", line


def _joined(parts: dict[str, list[str]]) -> dict[str, str]:
    return {field: "".join(lines).strip() for field, lines in parts.items()}
