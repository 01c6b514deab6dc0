"""Cuts a long section into runs of paragraphs that can each be read alone."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import Protocol

from synth.text.chunks import Chunk, block_spans, sections, sentences

_LINE_BREAK = re.compile(r"\n\s*")
_CLOSED = re.compile(r"""[.!?。！？…؟।]["'”’」』)）*_]*(?:\[[^\]\n]{1,20}\])*\Z""")
LIST_ITEM = re.compile(r"[-*+•·] |\d{1,3}[.)、](?!\d)|[(（]\d{1,2}[)）]")
_FULL_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+ (?:[A-Z]\. )?([A-Z][a-z]+)")
_CAPITALISED = re.compile(r"[A-Z][\w.]*(?: [A-Z][\w.]*)*")
_OPENING = 200  # characters of a run in which a reference to earlier text is looked for
_SHORTEST_PARAGRAPH = 80  # that may end without a full stop; a shorter line is a subheading


class Openings(Protocol):
    """What a language can tell from the first words of a run."""

    def leaning_words(self, opening: str) -> str:
        """Those that need the text before them, such as "However"."""

    def is_vague(self, opening: str) -> bool:
        """Whether it may speak of something that came earlier, as "The model" does."""


def segments(text: str, least: int, most: int, openings: Openings) -> Iterator[Chunk]:
    """Each section, or its parts if it is over `most` characters.

    The cuts put as much text as they can into runs of `least` to `most` characters that open with
    no leaning words. What is left between those is yielded too, so no text vanishes.
    """
    for section in sections(text):
        body = section.text
        cuts = [0, len(body)] if len(body) <= most else _best_cuts(body, least, most, openings)
        for start, end in pairwise(cuts):
            piece, at = body[start:end].rstrip(), section.start + start
            words = openings.leaning_words(piece[:_OPENING]) if start else ""
            yield Chunk(piece, at, at + len(piece), section.headings, leans_on=words)


def _best_cuts(text: str, least: int, most: int, openings: Openings) -> list[int]:
    """By dynamic programming. A cut costs a little, so that runs are few and long.

    It costs more before a vague opening, or a bare surname whose bearer is introduced elsewhere.
    """
    surnames = set(_FULL_NAME.findall(text))
    places = [0, *_breaks(text, most), len(text)]
    ends = [_end_before(text, place) for place in places]
    # From each place on: the characters lost, and where the run that starts there ends, if any.
    lost, run_end = [0.0] * len(places), [0] * len(places)
    for at in reversed(range(len(places) - 1)):
        start = places[at]
        lost[at] = lost[at + 1] + places[at + 1] - start
        opening = text[start : start + _OPENING] if start else ""
        if opening and openings.leaning_words(opening):
            continue
        has_surname = any(name.rstrip(".") in surnames for name in _CAPITALISED.findall(opening))
        price = least if has_surname or openings.is_vague(opening) else least / 2
        first, last = bisect_left(ends, start + least), bisect_right(ends, start + most)
        if first < last:
            best = min(reversed(range(first, last)), key=lost.__getitem__)
            if (cost := lost[best] + price) <= lost[at]:
                lost[at], run_end[at] = cost, best
    cuts, at = {0, len(text)}, 0
    while at < len(places) - 1:
        if run_end[at]:
            cuts |= {places[at], places[run_end[at]]}
        at = run_end[at] or at + 1
    return sorted(cuts)


def _breaks(text: str, most: int) -> Iterator[int]:
    """Where paragraphs start, and where sentences do in a paragraph that is too long."""
    spans = block_spans(text)
    starts = [start for start, _ in spans]

    def is_in_block(place: int) -> bool:
        nearest = bisect_right(starts, place) - 1
        return nearest >= 0 and place < spans[nearest][1]

    gaps = (x for x in _LINE_BREAK.finditer(text) if not is_in_block(x.end()))
    paragraphs = [gap.end() for gap in gaps if _ends_paragraph(text, gap)]
    for start, end in pairwise([0, *paragraphs, len(text)]):
        position = start
        if start:
            yield start
        for sentence in sentences(text[start:end]) if end - start > most else ():
            place = text.index(sentence, position)
            position = place + len(sentence)
            before = _end_before(text, place)
            is_closed = _CLOSED.search(text, max(before - 50, start), before)
            if place > start and is_closed and not is_in_block(place):
                yield place


def _ends_paragraph(text: str, gap: re.Match[str]) -> bool:
    """Not a wrapped line, a subheading, a line that leads up to the next, or an item of a list."""
    line = text[text.rfind("\n", 0, gap.start()) + 1 : gap.start()].strip()
    if LIST_ITEM.match(text, gap.end()):
        return False
    if _CLOSED.search(line[-50:]):
        return True
    is_whole = len(line) >= _SHORTEST_PARAGRAPH or line.startswith(("```", "~~~", "|", "$$"))
    is_whole = is_whole or bool(LIST_ITEM.match(line))
    return is_whole and gap[0].count("\n") > 1 and not line.endswith((":", "：", ",", "，"))


def _end_before(text: str, place: int) -> int:
    while place and text[place - 1].isspace():
        place -= 1
    return place
