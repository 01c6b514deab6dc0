"""The words of a text that say what it asks or answers, and how two texts differ in them."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache

import regex
from pydantic import BaseModel
from rapidfuzz.distance import Indel

from synth.text.languages import ASCII_LANGUAGE, LANGUAGES, profile
from synth.text.words import UNSPACED

# Unlike `tokens`, these keep signs and decimals: 2+3 is not 2*3, nor C++ C#, nor -4.5 45.
_SIGN = r"[*/%#&]|\.(?=/)|!(?==)|(?<![a-z-])-(?=\d| \d)"
_ASCII_WORD = re.compile(rf"[a-z0-9]+(?:\.\d+)*|[$+<=>^|]|{_SIGN}")
_WORD = regex.compile(
    rf"[{UNSPACED}]|[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]+(?:\.\d+)*|[\p{{S}}--[`~]]|{_SIGN}",
    regex.V1,
)
_NAME = re.compile(r"(?:(?<=[\w,] )|(?<=[\u4e00-\u9fff]))[A-Z][A-Za-z]+")
_SHORTEST_STEM = 3


class RepeatWords(BaseModel):
    """profiles/<code>/repeats.toml, where each is explained."""

    fillers: frozenset[str]
    filler_phrases: re.Pattern[str]
    ending: re.Pattern[str]
    decisive: frozenset[str]
    yes_or_no: re.Pattern[str]
    same: dict[str, re.Pattern[str]]


def gist(text: str) -> list[str]:
    """The words of `text` in order, without case, punctuation, endings and fillers."""
    plain = unicodedata.normalize("NFKC", text).lower().replace("’", "'")
    word, said = _ASCII_WORD if plain.isascii() else _WORD, " ".join(plain.split())
    for language in _languages(only_ascii=plain.isascii()):
        for usual, pattern in language.same.items():
            said = pattern.sub(usual, said)
        said = language.filler_phrases.sub(" ", said)
    # A text of fillers alone, such as "Hello" or the label "A", is those words.
    stems = list(filter(None, map(_stem, word.findall(said))))
    return stems or word.findall(plain) or plain.split()


def differences(one: list[str], other: list[str]) -> tuple[list[str], list[str]]:
    """The words of each that are outside their longest common subsequence."""
    edits = Indel.editops(one, other)
    return (
        [one[edit.src_pos] for edit in edits if edit.tag == "delete"],
        [other[edit.dest_pos] for edit in edits if edit.tag == "insert"],
    )


def has_decisive(words: Iterable[str], *texts: str) -> bool:
    """Whether a word of a gist is a number, sign, letter, negation, question word or name.

    A name is a word that has a capital inside a sentence of `texts`.
    """
    # In a text that is mostly capitalised, a capital marks no name.
    named = ((_NAME.findall(text), len(text.split())) for text in texts)
    names = {
        _stem(x.lower()) for found, size in named if len(found) < max(3, size - 2) for x in found
    }
    return any(
        not word.isalpha()
        or (len(word) == 1 and word.isascii())
        or word in names
        or word in _decisive()
        for word in words
    )


def yes_or_no(answer: str) -> str:
    """The yes or no that an answer opens with, if any."""
    opening = answer[:20].strip().lower()
    found = (language.yes_or_no.match(opening) for language in _languages())
    return next((match[0] for match in found if match), "")


@cache
def _languages(only_ascii: bool = False) -> list[RepeatWords]:
    codes = [ASCII_LANGUAGE] if only_ascii else LANGUAGES
    return [profile(code).topic("repeats", RepeatWords) for code in codes]


@cache
def _decisive() -> frozenset[str]:
    return frozenset(_stem(word) for language in _languages() for word in language.decisive)


@lru_cache(1 << 16)
def _stem(word: str) -> str:
    """The word without its ending, or "" if it is a filler."""
    for language in _languages():
        if word in language.fillers:
            return ""
        if found := language.ending.search(word, _SHORTEST_STEM):
            word = word[: found.start()]
    return word
