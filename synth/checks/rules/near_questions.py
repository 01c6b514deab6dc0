"""Finds a known question in a text, though one of its words was changed, added or left out."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

from rapidfuzz.distance import Postfix, Prefix

from synth.text.languages import profile

T = TypeVar("T")
_ANY_WORD = 8  # in a shorter question, another noun makes another question


class _Question(NamedTuple):
    words: list[str]
    slack: int  # tokens that one word may take
    small_words: frozenset[str] | None  # the only ones that may differ, if not any


class NearQuestions(Generic[T]):
    """One change leaves a question's start or its end as it was, so those are looked up."""

    def __init__(self) -> None:
        # By an anchor's width and words: the question, and the anchor's place in it.
        self._anchors: dict[int, dict[tuple[str, ...], list[tuple[_Question, int, T]]]] = {}

    def add(self, words: list[str], lang: str, value: T) -> None:
        language = profile(lang)
        is_short = len(words) < _ANY_WORD * language.tokens_per_word
        small = frozenset(language.stop_words) if is_short else None
        question = _Question(words, round(language.tokens_per_word), small)
        width = min((len(words) - question.slack) // 2, 5)
        anchors = self._anchors.setdefault(width, defaultdict(list))
        for at in (0, len(words) - width):
            anchors[tuple(words[at : at + width])].append((question, at, value))

    def find(self, words: list[str]) -> T | None:
        for width, anchors in self._anchors.items():
            for place in range(len(words) - width + 1):
                for question, at, value in anchors.get(tuple(words[place : place + width]), ()):
                    if any(_is_near(question, x) for x in _windows(words, place, at, question)):
                        return value
        return None


def _windows(words: list[str], place: int, at: int, question: _Question) -> Iterator[list[str]]:
    size = len(question.words)
    for more in range(-question.slack, question.slack + 1):
        start = place - at - more if at else place
        if start >= 0 and start + size + more <= len(words):
            yield words[start : start + size + more]


def _is_near(question: _Question, window: list[str]) -> bool:
    head = Prefix.similarity(question.words, window)
    tail = Postfix.similarity(question.words[head:], window[head:])
    old, new = (words[head : len(words) - tail] for words in (question.words, window))
    if max(len(old), len(new)) > question.slack:
        return False
    small = question.small_words
    return small is None or all("".join(part) in small for part in (old, new) if part)
