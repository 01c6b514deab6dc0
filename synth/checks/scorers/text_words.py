"""A short answer's words, each in a form that its other spellings share."""

import unicodedata
from functools import cache, lru_cache
from typing import Literal, NamedTuple

import regex
import Stemmer

from synth.checks.scorers.amounts import with_digits
from synth.checks.scorers.reading import answer_words, cue
from synth.text.languages import LANGUAGES, profile
from synth.text.numerals import in_digits
from synth.text.words import UNSPACED

Sort = Literal["name", "month", "number", "han", "word"]
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August"),
    *("September", "October", "November", "December"),
)
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]"
_WORD = regex.compile(
    rf"(?:(?<![\w%)])-)?\d+(?:[.,:]\d+)*(?:st|nd|rd|th)?(?!{_LETTER})|[{UNSPACED}]"
    rf"|(?:{_LETTER}|\d|_(?=\w))+(?:\+\+?|\#|(?<=\b[A-Z]{{1,2}})-(?!\w))?|[%<>≤≥]",
    regex.V1,
)
_DATE = regex.compile(
    r"(\d{4})[-/](\d\d?)[-/](\d\d?)|(?:(\d{4}) ?年 ?)?(\d\d?) ?月(?: ?(\d\d?) ?[日号])?"
)
_YEARS = regex.compile(r"\b(1\d|20)(\d\d)[-–/](\d\d)\b(?![-/])")  # 1979–80
_INITIALS = regex.compile(r"\b(?:[A-Z]\. ?)+[A-Z]\b\.?")
_STROKED = str.maketrans("łøđı", "lodi")  # Unicode does not take these apart
_LEAST_STEM = 6  # letters that two forms of one word share
_stemmer = Stemmer.Stemmer("english", 0)  # with no cache, threads can share it


class Word(NamedTuple):
    start: int
    end: int
    stem: str
    sort: Sort
    is_stop: bool  # an answer may do without it

    def is_like(self, other: "Word") -> bool:
        """The same stem, or one of a word's other forms, as "alchemy" is of "alchemist"."""
        if self.stem == other.stem:
            return True
        short, long = sorted((self.stem, other.stem), key=len)
        if len(short) < _LEAST_STEM or "word" not in (self.sort, other.sort) or not long.isalpha():
            return False
        return long.startswith(short[: max(len(short) - 1, _LEAST_STEM)])


def plain_forms(text: str) -> str:
    """With numbers in digits, dates as "4 May 1990", and initials without their dots."""

    def date(found: regex.Match[str]) -> str:
        year, month, day = (found[n] or found[n + 3] or "" for n in (1, 2, 3))
        if not 0 < int(month) <= len(_MONTHS):
            return found[0]
        return f" {day.lstrip('0')} {_MONTHS[int(month) - 1]} {year} "

    text = _YEARS.sub(r"\1\2 \1\3", text)
    text = _INITIALS.sub(lambda found: regex.sub(r"\W", "", found[0]), text)
    return _DATE.sub(date, with_digits(in_digits(text)))


def words_of(text: str) -> list[Word]:
    return [Word(x.start(), x.end(), *_described(x[0])) for x in _WORD.finditer(text)]


def key_words(words: list[Word]) -> list[Word]:
    return [word for word in words if not word.is_stop]


@lru_cache(1 << 16)
def _described(word: str) -> tuple[str, Sort, bool]:
    stem = _stem(word)
    is_stop = word.lower() in _stop_words() or bool(cue("<optional>").fullmatch(word))
    if stem[-1:].isdigit():
        return stem, "number", False
    if word[0].isupper() and stem in _month_stems():
        return stem, "month", False
    if word[0].isupper():
        return stem, "name", is_stop and not (word.isupper() and word != "A")
    return stem, "han" if regex.match(f"[{UNSPACED}]", word) else "word", is_stop


def _stem(word: str) -> str:
    word = regex.sub(
        r"\p{Mn}", "", unicodedata.normalize("NFKD", word.casefold().translate(_STROKED))
    )
    word = next((x.same_words[word] for x in answer_words() if word in x.same_words), word)
    if number := regex.fullmatch(r"(-?[\d.,]+)(?:st|nd|rd|th)?", word):
        return number[1].replace(",", "")
    return "percent" if word == "%" else str(_stemmer.stemWord(word))


@cache
def _stop_words() -> frozenset[str]:
    return frozenset(word for lang in LANGUAGES for word in profile(lang).stop_words)


@cache
def _month_stems() -> frozenset[str]:
    return frozenset(map(_stem, _MONTHS))
