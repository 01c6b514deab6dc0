"""Joins the lines of printed pages into Markdown paragraphs and headings."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import regex

from synth.core.errors import require
from synth.io.documents.page_layout import TextLine, body_size
from synth.io.tables.table_text import TableForm, table_as_text

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u3000-\u303f\uff00-\uffef]"
_IS_UNSPACED = regex.compile(_UNSPACED)
_FIRST_WORD = regex.compile(rf"{_UNSPACED}{{1,2}}|\S+?(?={_UNSPACED}|\s|$)")
_ENDED = regex.compile(r"[\p{STerm}:：][\p{Pe}\p{Pf}\"']*(?:\[\^\d+\]|\^?\d{0,2})$")
_NOTE_MARKS = "[^0123456789*†‡①②③④⑤⑥⑦⑧⑨"
_ITEM = regex.compile(
    r"\[\^\d+\]:|[•▪●■◆□√*\p{Co}]|[-–]\s|\d\d?(?:[.)]\s|、)|\p{Nt=Nu}+、|[(（]\w[)）]"
)


@dataclass
class _Paragraph:
    lines: list[tuple[int, TextLine]]  # each with the index of its page
    room: float = 0  # left at the end of the last line

    @property
    def last(self) -> TextLine:
        return self.lines[-1][1]

    def heading_rank(self, body: float) -> float | None:
        """None if the paragraph is no heading, or else a number that is higher for a larger one."""
        first, last = self.lines[0][1], self.last
        text = "".join(line.text for _, line in self.lines)
        if len(self.lines) > 3 or len(text.encode()) > 150 or sum(map(str.isalpha, text)) < 2:
            return None
        is_statement = _ENDED.search(text) and text[-1] not in "?？"
        if last.table or last.cells or last.sideways or is_statement:
            return None
        if first.size >= body * 1.15:
            return round(first.size)
        return 0 if first.bold and last.bold and first.size >= body * 0.95 else None


def pages_as_markdown(pages: list[list[TextLine]], table_form: TableForm) -> tuple[str, list[int]]:
    """The pages as Markdown, and the offset at which each page starts in it."""
    body = body_size(line for page in pages for line in page)
    paragraphs = _paragraphs(pages)
    ranks = [paragraph.heading_rank(body) for paragraph in paragraphs]
    levels = sorted({rank for rank in ranks if rank is not None}, reverse=True)
    words = " ".join(line.text for page in pages for line in page).lower()
    known = set(re.findall(r"\b\w+(?:-\w+)?", words))
    parts: list[str] = []
    starts: list[int] = []
    header: list[str] = []  # of the latest table, which may go on over the page
    size, above = 0, None
    for paragraph, rank in zip(paragraphs, ranks, strict=True):
        for index, (page, line) in enumerate(paragraph.lines):
            text, joiner = line.text, "\n" if above and above.cells and line.cells else "\n\n"
            if index:
                joiner = _joiner(parts[-1], text, known)
            elif line.table:
                continued = above and above.table and page >= len(starts)
                if not (continued and len(header) == len(line.table[0])):
                    header = line.table[0]
                rows = line.table[1:] if header == line.table[0] else line.table
                text = table_as_text([header, *rows], table_form)
            elif rank is not None:
                text = "#" * min(levels.index(rank) + 1, 6) + " " + text
            elif re.match(r"#+\s|```|~~~", text):
                text = "\\" + text
            if joiner == "-":
                parts[-1], size, joiner = parts[-1][:-1], size - 1, ""
            joiner = joiner if parts else ""
            starts += [size + len(joiner) if starts else 0] * (page + 1 - len(starts))
            parts.append(joiner + text)
            size, above = size + len(parts[-1]), line
    return "".join(parts), starts + [size] * (len(pages) - len(starts))


def unwrapped(lines: Iterable[str]) -> str:
    """Wrapped lines as one, with words that a hyphen broke made whole."""
    text = ""
    for line in lines:
        joiner = _joiner(text, line, set()) if text else ""
        text = text[:-1] + line if joiner == "-" else text + joiner + line
    return text


def _paragraphs(pages: list[list[TextLine]]) -> list[_Paragraph]:
    paragraphs: list[_Paragraph] = []
    cut: _Paragraph | None = None  # a sentence that footnotes have interrupted
    owner: _Paragraph | None = None
    for number, page in enumerate(pages):
        for index, line in enumerate(page):
            before = owner if index else None
            owner = next((p for p in (cut, owner) if p and _continues(p, line)), None)
            if cut and line.size > 0.9 * cut.last.size:
                cut = None
            if owner is None:
                if before and line.size < 0.9 * before.last.size and line.text[0] in _NOTE_MARKS:
                    cut = None if _ENDED.search(before.last.text) else before
                paragraphs.append(owner := _Paragraph([]))
            column = [
                near.right
                for near in page[max(0, index - 4) : index + 5]
                if abs(near.left - line.left) < 3 * line.size and near.size <= line.size * 1.1
            ]
            owner.lines.append((number, line))
            owner.room = max(column, default=line.right) - line.right
    return paragraphs


def _continues(paragraph: _Paragraph, line: TextLine) -> bool:
    """Whether `line` wrapped from the paragraph's last."""
    last, room = paragraph.last, paragraph.room
    ended, drop = _ENDED.search(last.text), line.top - last.top
    if last.cells or line.cells or last.table or line.table or drop > 2.4 * line.size:
        return False
    alike = abs(last.size - line.size) <= line.size / 10
    if not ended and line.text[0].islower() and (alike or (last.is_wide and room < line.size)):
        return True
    if not (alike and last.is_wide) or last.bold != line.bold or _ITEM.match(line.text):
        return False
    if ended and (drop < 0 or drop > 1.7 * line.size or line.left > last.left + line.size / 2):
        return False  # a new column, a gap or an indent
    word = _FIRST_WORD.match(line.text)
    return room < (len(word[0]) + 2 if word else 2) * (line.right - line.left) / len(line.text)


def _joiner(before: str, after: str, known: set[str]) -> str:
    """What goes at a line break. "-" means that the hyphen before it is to be removed."""
    if _IS_UNSPACED.match(before[-1]) or _IS_UNSPACED.match(after[0]):
        return ""
    if not re.search(r"\w[-–/\xad]$", before[-2:]):
        return " "
    head, tail = re.search(r"\b([^\W\d]+)[-\xad]$", before), re.match(r"[^\W\d]+", after)
    broken = head and tail and tail[0].islower() and f"{head[0]}{tail[0]}".lower() not in known
    return "-" if broken and head and tail and not _is_compound(head, tail[0], known) else ""


def _is_compound(head: re.Match[str], tail: str, known: set[str]) -> bool:
    """Whether the halves are English words, and their join is none: long-term."""
    whole = f"{head[1]}{tail}".lower()
    if whole in known or head[0].endswith("\xad") or min(len(head[1]), len(tail)) < 3:
        return False
    words = _dictionary()
    return whole not in words and head[1].lower() in words and tail in words


@cache
def _dictionary() -> Any:
    return require("spellchecker", "clean").SpellChecker()
