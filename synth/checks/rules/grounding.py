"""Whether a question stands alone, and whether a source bears out an answer."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache

from pydantic import BaseModel

from synth.text.blocks import code_spans
from synth.text.languages import LANGUAGES, profile
from synth.text.numerals import DIGITS, number_pattern, number_words, value_of
from synth.text.words import tokens

_NAME = re.compile(r"(?:(?<=[a-z,] )|(?<=[\u4e00-\u9fff]))[A-Z][a-z]{2,}")
_LIST_MARK = re.compile(r"^[^\S\n]*\d{1,2}[.)、](?!\d)", re.M)
# A model or version in a title: X200, 3.12, 2024. A leading "3.1" numbers a section.
_IDENTIFIER = re.compile(
    r"(?<![a-z])[a-z]++\d[a-z\d]*|(?<=[^\d.])\d++(?:\.\d+)+|(?<![\d.])\d{4}(?!\d)"
)


class GroundingPhrases(BaseModel):
    """profiles/<code>/grounding.toml, where each pattern is explained."""

    unanswered: re.Pattern[str]
    caption_reference: re.Pattern[str]
    vague_subject: re.Pattern[str]
    unit: re.Pattern[str]
    chat_over: re.Pattern[str]
    asks_for_number: re.Pattern[str]
    has_number: re.Pattern[str]
    asks_yes_or_no: re.Pattern[str]
    negation: re.Pattern[str]
    framing: re.Pattern[str]
    leaning: re.Pattern[str]
    before_noun: re.Pattern[str]
    inside_name: re.Pattern[str]
    trouble: re.Pattern[str]
    contrast: re.Pattern[str]
    yes: str
    no: str
    verdict: str
    cell: str
    between_cells: str
    corrections: list[str]
    not_known: list[str]
    thanks: list[str]
    welcomes: list[str]


def wording(lang: str) -> GroundingPhrases:
    return profile(lang).topic("grounding", GroundingPhrases)


def said(pattern: re.Pattern[str], text: str) -> str | None:
    """The first words of `text` that match, as evidence for a rejection."""
    return found[0] if (found := pattern.search(text)) else None


def unnamed_subject(question: str, title: str, lang: str, passage: str = "") -> str | None:
    """Why a reader without the document could not tell what `question` is about, or None.

    It must name the title's model, version or year, and must not say only "this product".
    """
    marks = _IDENTIFIER.findall(title.lower())
    squeezed = re.sub(r"[\s-]", "", question.lower())
    if marks and not any(mark in squeezed for mark in marks):
        return f"it does not name {' or '.join(marks)}"
    proper = [name for name in _NAME.findall(passage) if name in title]
    is_unnamed = proper and not (_NAME.search(question) or _names(question) & _names(title))
    if is_unnamed and lang in LANGUAGES:
        return f"it names neither {proper[0]} nor anything else"
    return said(wording(lang).vague_subject, question)


def unsupported_number(answer: str, source: str, spelled: bool = False) -> str | None:
    """The answer has a number that its source has in neither digits nor words.

    Gives the first. A number in words counts only before a unit, unless `spelled`, because prose
    also counts its own points: "for two reasons".
    """
    known, lowered = _numbers(source), source.lower()
    known_units = {word for word in number_words()[1] if word in lowered}
    for run in number_pattern().finditer(_LIST_MARK.sub("", _plain(answer))):
        written = [value_of(number) for number in re.findall(DIGITS, run[0])]
        is_figure = spelled or any(wording(x).unit.match(run.string, run.end()) for x in LANGUAGES)
        if is_figure and not written and value_of(run[0]) > 1:  # "one" is often no count
            written = [value_of(run[0])]
        # A table may give its unit once, far from the figure: "in millions".
        units = [word for word in number_words()[1] if word in run[0]]
        in_parts = known.issuperset(written) and known_units.issuperset(units)
        if written and not in_parts and value_of(run[0]) not in known:
            return run[0].strip(" -")
    return None


def has_number(text: str, lang: str) -> bool:
    return bool(_numbers(text) or wording(lang).has_number.search(text))


def identifiers(title: str) -> set[str]:
    """The models and versions in a title, such as X200 or 3.12. A year is neither."""
    return {found for found in _IDENTIFIER.findall(title.lower()) if not found.isdigit()}


def has_name(text: str) -> bool:
    """Whether it has code, or a word that is capitalised inside a sentence."""
    return "`" in text or bool(_NAME.search(text))


def unsupported_name(answer: str, source: str) -> str | None:
    """The first word that is capitalised inside a sentence, and that the source lacks."""
    text = source.lower()
    return next((name for name in _NAME.findall(answer) if name[:5].lower() not in text), None)


def changed_code(answer: str, source: str, inline: bool = False) -> str | None:
    """The first line of the answer's code that its source lacks, spaces aside."""
    known = "".join(source.split())
    for start, end in code_spans(answer, inline, indented=False):
        for line in map(str.strip, answer[start:end].splitlines()):
            is_fence = line.startswith(("```", "~~~")) and "\n" in answer[start:end]
            if not (is_fence or "".join(line.strip("`.…").split()) in known):
                return line
    return None


def word_support(answer: str, source: str, lang: str) -> float:
    """The share of an answer's content words that the source has, endings aside.

    An answer of signs alone, such as `[]`, is found whole or not at all.
    """
    if not (words := content_words(answer, lang)):
        signs = answer.strip().rstrip(".。").strip("`")
        return float(bool(signs) and not tokens(signs) and signs in source)
    text = source.lower()
    return sum(word[:5] in text for word in words) / len(words)


def content_words(text: str, lang: str) -> set[str]:
    return set(profile(lang).words(text)) - profile(lang).stop_words


def _names(text: str) -> set[str]:
    return {*tokens(text), *_IDENTIFIER.findall(text.lower())} - _stop_words()


@cache
def _stop_words() -> frozenset[str]:
    return frozenset(word for lang in LANGUAGES for word in profile(lang).stop_words)


def _plain(text: str) -> str:
    # Normalising would run "6½" together as 61⁄2.
    spaced = re.sub("[¼-¾]", r" \g<0>", text).replace("，", "、")
    return unicodedata.normalize("NFKC", spaced).lower()


@lru_cache(1024)
def _numbers(source: str) -> frozenset[float]:
    return frozenset(n for run in number_pattern().findall(_plain(source)) for n in _readings(run))


def _readings(run: str) -> Iterator[float]:
    """Each value that a run of number words may stand for: the whole, and its parts."""
    parts = number_pattern(run=False).findall(run)
    yield from map(value_of, [run, *parts])
    if all(value_of(part) < 10 and not part[0].isdigit() for part in parts):  # 二〇〇八
        yield float("".join(str(int(value_of(part))) for part in parts))
