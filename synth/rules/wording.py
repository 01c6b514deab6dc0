"""Faults that an instruction's or an answer's wording gives away."""

import re
from collections.abc import Sequence
from functools import cache

from pydantic import BaseModel

from synth.rules.exchange import without_code
from synth.text.languages import profile

# An instruction that holds its own material: after a colon, on a new line, or in quotes.
HOLDS_MATERIAL = re.compile(
    r"""[:：]\s*\S|\n\s*\S|["“‘「《`\[].+["”’」》`\]]|(?<!\w)'.+'|[?？].{12}"""
)
SHORT_APOLOGY_WORDS = 80  # Evol-Instruct's limit
SHORTEST_ITEM = 25  # characters; a label or a rating may well recur
_LINE = re.compile(r"^([ \t]*)([-*+•] |\d{1,3}[.、)）])?[ \t]*(\S.*)", re.M)


class _Screening(BaseModel):
    blocked_words: list[str]
    word_form: str


def apology(answer: str, lang: str) -> str | None:
    """The apology or refusal that a short answer opens with."""
    found = profile(lang).refusal.search(answer[:160])
    return found[0] if found and profile(lang).word_count(answer) < SHORT_APOLOGY_WORDS else None


def is_contentless(answer: str, lang: str) -> bool:
    """Only stop words and punctuation."""
    language = profile(lang)
    return len(answer) < 400 and language.stop_words.issuperset(language.words(answer))


def repeated_items(answer: str, lang: str) -> str | None:
    """An item of a list that is padded with its own items. One repeat may be a step done again."""
    lists: dict[int, set[str]] = {}  # by indent
    repeats = []
    for indent, mark, text in _LINE.findall(without_code(answer)):
        # A heading or an outer item starts the lists under it afresh.
        lists = {at: seen for at, seen in lists.items() if at < len(indent) + bool(mark)}
        item = text.rstrip(" .。").casefold()
        if mark and len(item) >= SHORTEST_ITEM * profile(lang).length_scale:
            seen = lists.setdefault(len(indent), set())
            repeats += [text] * (item in seen)
            seen.add(item)
    return repeats[0][:120] if len(repeats) > 1 else None


def missing_input(instruction: str, lang: str) -> str | None:
    """The words that announce an input which is not there."""
    found = profile(lang).missing_input.search(instruction)
    return found[0] if found and not HOLDS_MATERIAL.search(instruction) else None


def source_reference(text: str, lang: str) -> str | None:
    """The words that point at a passage which the reader does not have."""
    found = profile(lang).source_reference.search(text)
    return found[0] if found else None


def blocked_word(instruction: str, lang: str, words: Sequence[str] | None = None) -> str | None:
    """The first of `words` in an instruction; by default, of those for what is not text."""
    found = _blocked(lang, None if words is None else tuple(words)).search(instruction)
    return found[0] if found else None


@cache
def _blocked(lang: str, words: tuple[str, ...] | None) -> re.Pattern[str]:
    screening = profile(lang).topic("screening", _Screening)
    listed = "|".join(map(re.escape, screening.blocked_words if words is None else words))
    return re.compile(screening.word_form.format(listed or "(?!)"), re.I)
