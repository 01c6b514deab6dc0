"""Answers that repeat themselves: the `loop` of `synth filter`, and a method's `repetitive`."""

import re

from rapidfuzz.distance import Postfix, Prefix

from synth.checks.rules.exchange import without_code
from synth.text.languages import profile
from synth.text.repetition import repeated_parts

_ITEM_NUMBER = re.compile(r"\n\d{1,3}[.、)] ?")
_LINE = re.compile(r"^([ \t]*+)([-*+•] |\d{1,3}[.、)）])?[ \t]*+(\S.*)", re.M)
_BULLETS = ("- ", "* ", "+ ", "• ")
_SHORTEST_ITEM = 25  # characters; a label or a rating may well recur
_MOST_REPEATED_LINES = 0.6  # a song's chorus stays well under this share
_LONGEST_PERIOD = 4000


def loop(answer: str, lang: str) -> str | None:
    """The answer repeats itself: one stretch over and over, most of its lines, or list items."""
    scale = profile(lang).length_scale
    if len(answer) < 60 * scale:
        return None
    prose = without_code(answer)
    text = _ITEM_NUMBER.sub("\n", "\n" + prose)
    return (
        _back_to_back(text, scale)
        or _repeated_lines(text, scale)
        or _repeated_items(prose, scale)
        # In code, only a long run is suspect.
        or (_back_to_back(answer, scale, leniency=5) if prose != answer else None)
    )


def _repeated_lines(text: str, scale: float) -> str | None:
    """Most long lines are repeats. Bullets do not count: one may recur under each heading."""
    if text.count("\n") <= 6:
        return None
    lines = (line for line in text.split("\n") if len(line) > 30 * scale)
    _, share = repeated_parts(line for line in lines if not line.lstrip().startswith(_BULLETS))
    return f"{share:.0%} of it is repeated lines" if share > _MOST_REPEATED_LINES else None


def _repeated_items(text: str, scale: float) -> str | None:
    """A list that repeats its own items twice or more. One repeat may be a step done again."""
    lines = _LINE.findall(text) if text.count("\n") > 1 else []
    lists: dict[int, set[str]] = {}  # by indent
    repeats = []
    for indent, mark, line in lines:
        # A heading or an outer item starts the lists under it afresh.
        lists = {at: seen for at, seen in lists.items() if at < len(indent) + bool(mark)}
        if mark and len(item := line.rstrip(" .。").casefold()) >= _SHORTEST_ITEM * scale:
            seen = lists.setdefault(len(indent), set())
            if item in seen:
                repeats.append(line)
            seen.add(item)
    return f"its list repeats: {repeats[0][:120]}" if len(repeats) > 1 else None


def _back_to_back(text: str, scale: float, leniency: int = 1) -> str | None:
    """A stretch that directly follows itself several times. `leniency` multiplies how many.

    At intervals, a few characters are looked for further on. The text up to where they occur
    again is the candidate, and the run of its copies is measured in both directions.
    """
    width, covered = int(8 + 8 * scale), 0
    for start in range(0, len(text) - 2 * width, int(40 * scale * leniency)):
        again = text.find(text[start : start + width], start + 1, start + _LONGEST_PERIOD)
        if again < 0 or start < covered:
            continue
        unit = text[start:again]
        if not text.startswith(unit, again):
            continue
        reach = 40 * len(unit) + 500
        after = Prefix.similarity(text[start : start + reach], text[again : again + reach])
        before = Postfix.similarity(
            text[max(start - reach, 0) : start], text[max(again - reach, 0) : again]
        )
        length, covered = before + len(unit) + after, start + after
        # Labels and table cells may well come several in a row.
        needed = 2.8 if len(unit) > 100 * scale else 3.8 if len(unit) > 16 * scale else 11
        needed *= leniency * (3 if "|" in unit else 1)
        if length >= max(needed * len(unit), 60 * scale * leniency) and any(map(str.isalpha, unit)):
            return f"{round(length / len(unit))} times or more: {unit.strip()[:80]}"
    return None
