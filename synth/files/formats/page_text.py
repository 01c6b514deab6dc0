"""Joins the lines of printed pages into Markdown paragraphs and headings."""

import re
from dataclasses import dataclass

import regex

from synth.files.formats.page_layout import Line, body_size

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u3000-\u303f\uff00-\uffef]"
_IS_UNSPACED = regex.compile(_UNSPACED)
_FIRST_WORD = regex.compile(rf"{_UNSPACED}{{1,2}}|\S+?(?={_UNSPACED}|\s|$)")
_ENDED = regex.compile(r"[\p{STerm}:：][\p{Pe}\p{Pf}\"']*\d{0,2}$")
_ITEM = regex.compile(r"[•▪●■◆□√*\p{Co}]|[-–]\s|\d{1,2}(?:[.)]\s|、)|\p{Han}、|[(（]\w[)）]")


@dataclass
class _Paragraph:
    lines: list[tuple[int, Line]]  # each with the index of its page

    def heading_rank(self, body: float) -> float | None:
        """Higher for a more prominent heading."""
        first, last = self.lines[0][1], self.lines[-1][1]
        text = "".join(line.text for _, line in self.lines)
        if len(self.lines) > 3 or len(text.encode()) > 150 or sum(map(str.isalpha, text)) < 2:
            return None
        if last.cells or last.sideways or (_ENDED.search(text) and text[-1] not in "?？"):
            return None
        if first.size >= body * 1.15:
            return round(first.size)
        return 0 if first.bold and last.bold and first.size >= body * 0.95 else None


def flow(pages: list[list[Line]]) -> tuple[str, list[int]]:
    """The text, and the offset at which each page starts in it."""
    body = body_size(line for page in pages for line in page)
    paragraphs = _paragraphs(pages)
    ranks = [paragraph.heading_rank(body) for paragraph in paragraphs]
    levels = sorted({rank for rank in ranks if rank is not None}, reverse=True)
    words = " ".join(line.text for page in pages for line in page).lower()
    known = set(re.findall(r"\b\w+(?:-\w+)?", words))
    parts: list[str] = []
    starts: list[int] = []
    size, above = 0, None
    for paragraph, rank in zip(paragraphs, ranks, strict=True):
        for index, (page, line) in enumerate(paragraph.lines):
            text, glue = line.text, "\n" if above and above.cells and line.cells else "\n\n"
            if index:
                glue = _glue(parts[-1], text, known)
            elif rank is not None:
                text = "#" * min(levels.index(rank) + 1, 6) + " " + text
            elif re.match(r"#+\s|```|~~~", text):
                text = "\\" + text
            if glue == "-":
                parts[-1], size, glue = parts[-1][:-1], size - 1, ""
            glue = glue if parts else ""
            starts += [size + len(glue) if starts else 0] * (page + 1 - len(starts))
            parts.append(glue + text)
            size, above = size + len(parts[-1]), line
    return "".join(parts), starts + [size] * (len(pages) - len(starts))


def _paragraphs(pages: list[list[Line]]) -> list[_Paragraph]:
    paragraphs: list[_Paragraph] = []
    last, room = None, 0.0
    for number, page in enumerate(pages):
        for index, line in enumerate(page):
            if not (last and _continues(last, line, room)):
                paragraphs.append(_Paragraph([]))
            paragraphs[-1].lines.append((number, line))
            column = [
                near.right
                for near in page[max(0, index - 4) : index + 5]
                if abs(near.left - line.left) < 3 * line.size and near.size <= line.size * 1.1
            ]
            last, room = line, max(column, default=line.right) - line.right
    return paragraphs


def _continues(last: Line, line: Line, room: float) -> bool:
    """Whether `line` wrapped from `last`, which had `room` left at its end."""
    if last.cells or line.cells or abs(last.size - line.size) > line.size / 10:
        return False
    ended, drop = _ENDED.search(last.text), line.top - last.top
    if drop > 2.4 * line.size or (ended and _ITEM.match(line.text)):
        return False
    if not ended and line.text[0].islower():
        return True
    if not last.is_wide or last.bold != line.bold or _ITEM.match(line.text):
        return False
    if ended and (drop < 0 or drop > 1.7 * line.size or line.left > last.left + line.size / 2):
        return False  # a new column, a gap or an indent
    word = _FIRST_WORD.match(line.text)
    return room < (len(word[0]) + 2 if word else 2) * (line.right - line.left) / len(line.text)


def _glue(before: str, after: str, known: set[str]) -> str:
    """What goes at a line break. "-" means that the hyphen before it is to be removed."""
    if _IS_UNSPACED.match(before[-1]) or _IS_UNSPACED.match(after[0]):
        return ""
    if not re.search(r"\w[-–/\xad]$", before[-2:]):
        return " "
    head, tail = re.search(r"\b([^\W\d]+)[-\xad]$", before), re.match(r"[^\W\d]+", after)
    broken = head and tail and tail[0].islower() and f"{head[0]}{tail[0]}".lower() not in known
    return "-" if broken else ""
