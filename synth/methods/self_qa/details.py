"""The details of a fact that a question can ask for: its code, numbers, names and nouns.

Left to choose them, a small model takes the subject again and again, or words that the fact lacks.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from synth.checks.rules.grounding import content_words, wording
from synth.text.blocks import code_spans
from synth.text.languages import profile

_MOST_WORDS = 4  # of one that is no name
_JOINTS = ("", " ", "-", ".", ",", "/", "'", "’", "_", ":")  # between the words of one detail


class _Sort(IntEnum):
    """Those that people ask for most come first."""

    EXACT = 0  # code, or a number
    NAME = 1
    NOUN = 2
    OTHER = 3


@dataclass
class _Span:
    sort: _Sort
    start: int
    end: int
    words: int = 1


def details(fact: str, title: str, lang: str) -> list[str]:
    """Word for word, the likeliest first. Verbs and the like make up a list that is too short."""
    known = content_words(title, lang)
    found = {
        fact[x.start : x.end]: x.sort for x in sorted(_spans(fact, lang), key=lambda x: x.sort)
    }
    new = [text for text in found if content_words(text, lang) - known]
    likely = [text for text in new if found[text] is not _Sort.OTHER]
    return likely if likely[2:] else new[:3]


def _spans(fact: str, lang: str) -> list[_Span]:
    code, phrases = list(code_spans(fact, inline=True)), wording(lang)
    spans: list[_Span] = []
    for start, end in _content_words(fact, lang):
        if any(low <= start < high for low, high in code):
            continue
        word, last = fact[start:end], spans[-1] if spans else None
        is_name = word[0].isupper()
        sort = _Sort.EXACT if word[0].isdigit() else _Sort.NAME if is_name else _Sort.OTHER
        if last and _goes_on(last, fact[last.end : start], sort, lang):
            last.end, last.words = end, last.words + 1
            continue
        if sort is _Sort.OTHER and phrases.before_noun.search(fact[:start]):
            sort = _Sort.NOUN
        spans.append(_Span(sort, start, end))
    if spans and spans[0].sort is _Sort.NAME and (spans[0].start, spans[0].words) == (0, 1):
        spans[0].sort = _Sort.OTHER  # any first word has a capital
    return [*(_Span(_Sort.EXACT, start, end) for start, end in code), *spans]


def _goes_on(last: _Span, gap: str, sort: _Sort, lang: str) -> bool:
    """Whether a word of `sort` belongs to the span before it."""
    if last.sort is _Sort.NAME and sort is _Sort.NAME and wording(lang).inside_name.fullmatch(gap):
        return True
    if gap not in _JOINTS:
        return False
    if gap.strip():  # as in "mid-18th" or "1,000"
        return True
    if last.sort is _Sort.EXACT:
        return last.words == 1 and sort is _Sort.OTHER  # its unit
    if last.sort is _Sort.NAME:
        return sort is not _Sort.OTHER
    return sort is _Sort.OTHER and last.words < _MOST_WORDS


def _content_words(fact: str, lang: str) -> Iterator[tuple[int, int]]:
    language, end = profile(lang), 0
    lowered = "".join(char.lower()[0] for char in fact)  # "İ" would grow, and shift the rest
    for word in language.words(fact):
        if (start := lowered.find(word, end)) >= 0:
            end = start + len(word)
            if word not in language.stop_words:
                yield start, end
