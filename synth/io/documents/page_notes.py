"""Tells a printed page's footnote marks from its exponents. Both start out as raised text: ^1."""

import re
from dataclasses import replace

from synth.io.documents.page_layout import TextLine, body_size

_NOTE = re.compile(r"\^?(\d{1,3})(?:\s+|(?=[^\x00-\x7f]))|\^(\d{1,3})")
_RAISED = re.compile(r"(?<=\S)\^(\d{1,3})(?![\d.]\d)")
_TAKES_A_POWER = re.compile(r"(?:(?<![\d.,])10|(?<![A-Za-z])(?:[A-Za-z]|[kcdmµn]m|ft))$")


def with_notes(lines: list[TextLine]) -> list[TextLine]:
    """The page's lines, with each footnote as `[^1]: ...` and its mark as `[^1]`."""
    if not any("^" in line.text for line in lines):
        return lines
    lines, small = list(lines), 0.95 * body_size(lines)
    for at, line in enumerate(lines):
        note = _NOTE.match(line.text)
        if not note or line.table or not (line.size < small or line.text[0] == "^"):
            continue
        label = note[1] or note[2]
        marks = [
            (bool(_TAKES_A_POWER.search(above.text, 0, mark.start())), index, mark.span())
            for index, above in enumerate(lines)
            if above.top < line.top and not above.table
            for mark in _RAISED.finditer(above.text)
            if mark[1] == label
        ]
        # A note that opens with a plain number needs a mark that can be nothing else.
        if marks and (line.text[0] == "^" or not min(marks)[0]):
            _, index, (start, end) = min(marks)
            text = lines[index].text
            lines[index] = replace(lines[index], text=f"{text[:start]}[^{label}]{text[end:]}")
            rest = line.text[note.end() :].lstrip("| ")
            lines[at] = replace(line, text=f"[^{label}]: {rest}".rstrip(), cells=False)
    return lines
