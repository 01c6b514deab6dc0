"""Checks for the 25 types of instruction in IFEval (arXiv 2311.07911), under its names.

In Chinese, a character counts as a word, and full-width commas and quotes count as such.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import Field, ValidationError, validate_call

from synth.text.language_detection import identify_language

Relation = Literal["less than", "at least"]
Phrase = Annotated[str, Field(pattern=r"\S")]
Checker = TypeVar("Checker", bound=Callable[..., bool])
CHECKERS: dict[str, Callable[..., bool]] = {}
FIXED_ANSWERS = {
    "en": ("My answer is yes.", "My answer is no.", "My answer is maybe."),
    "zh": ("我的回答是肯定的。", "我的回答是否定的。", "我的回答是不确定。"),
}
_HAN = r"\u3400-\u9fff"
_WORD = re.compile(rf"[{_HAN}]|[^\W{_HAN}]+")
# A word as a treebank has it: "U.S." and "E-MAIL" are one, and "DON'T" is two.
_TREEBANK_WORD = re.compile(
    r"""(?i)n't\b|'(?:s|m|d|ll|re|ve)\b|(?:(?!n't\b|--|\.\.)[^\s,;:!?()\[\]{}<>"'*#@$%&])+"""
)
_SENTENCE_END = re.compile(
    r"""(?<!\S)(\S*?)([.!?])["')\]}]*(?=\s+(\S)|[*;:(\[{@])|[。！？]+[”’」』）]*+(?=\s*\S)"""
)
_ABBREVIATIONS = {
    *("mr", "mrs", "ms", "dr", "prof", "st", "jr", "sr", "gen", "sen", "rep"),
    *("vs", "inc", "co", "corp", "ltd", "ft", "jan", "feb", "aug", "sept", "oct", "nov", "dec"),
    *("u.s", "u.k", "u.n", "u.s.a", "a.m", "p.m", "ph.d", "d.c"),
}


class Constraint(NamedTuple):
    type: str
    arguments: dict[str, Any]

    def holds(self, answer: str) -> bool:
        """Whether the answer meets the constraint. A blank answer meets none."""
        return CHECKERS[self.type](answer, **self.arguments) and bool(answer.strip())


def constraints_of(columns: Mapping[str, Any]) -> list[Constraint]:
    """From IFEval's two columns. Raises `ValueError` for a type or argument that is not known."""
    types, arguments = (_listed(columns.get(x)) for x in ("instruction_id_list", "kwargs"))
    if arguments and len(arguments) != len(types):
        raise ValueError("instruction_id_list and kwargs differ in length")
    found = []
    for name, given in zip(types, arguments or [{}] * len(types), strict=True):
        name = ":".join(str(name).split(":")[-2:])  # some copies put the language first
        if not (name in CHECKERS and isinstance(given or {}, dict)):
            raise ValueError(f"'{name}' with {given} is none of IFEval's constraints")
        found.append(Constraint(name, {k: v for k, v in (given or {}).items() if v is not None}))
        try:
            found[-1].holds("")
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{name}, {first['loc'][0]}: {first['msg']}") from None
    return found


def _listed(value: Any) -> Sequence[Any]:
    value = json.loads(value) if isinstance(value, str) and value.startswith("[") else value
    return value if isinstance(value, list) else [value] if value else []


def _checks(name: str) -> Callable[[Checker], Checker]:
    def register(checker: Checker) -> Checker:
        CHECKERS[name] = validate_call(checker)
        return checker

    return register


def _is(count: int, relation: Relation, limit: int) -> bool:
    return count < limit if relation == "less than" else count >= limit


def _parts(text: str, divider: str) -> list[str] | None:
    """A divider may open or close the text. None if two have nothing between them."""
    parts = [part.strip() for part in text.split(divider)]
    return list(filter(None, parts)) if all(parts[1:-1]) else None


def sentence_count(text: str) -> int:
    ends = 0
    for found in _SENTENCE_END.finditer(text):
        word, following = (found[1] or "").lstrip("\"'([{*").lower(), found[3] or ""
        is_mark = word.isdigit() or (len(word) == 1 and word.isalpha())
        goes_on = following.islower() or (is_mark and word.isalpha() and following.isupper())
        is_inner = word in _ABBREVIATIONS or word.endswith(".") or (is_mark and goes_on)
        ends += found[2] != "." or not is_inner
    return ends + bool(text.strip())


@_checks("keywords:existence")
def has_keywords(text: str, keywords: list[Phrase]) -> bool:
    return all(word.lower() in text.lower() for word in keywords)


@_checks("keywords:frequency")
def repeats_keyword(text: str, keyword: Phrase, frequency: int, relation: Relation) -> bool:
    return _is(text.lower().count(keyword.strip().lower()), relation, frequency)


@_checks("keywords:forbidden_words")
def avoids_words(text: str, forbidden_words: list[Phrase]) -> bool:
    def whole(word: str) -> str:
        letter = rf"[^\W{_HAN}]"
        is_han = re.search(f"[{_HAN}]", word)
        return re.escape(word) if is_han else rf"(?<!{letter}){re.escape(word)}(?!{letter})"

    return not any(re.search(whole(word), text, re.IGNORECASE) for word in forbidden_words)


@_checks("keywords:letter_frequency")
def repeats_letter(text: str, letter: Phrase, let_frequency: int, let_relation: Relation) -> bool:
    return repeats_keyword(text, letter, let_frequency, let_relation)


@_checks("language:response_language")
def is_in_language(text: str, language: Phrase) -> bool:
    has_letters = any(map(str.isalpha, text))
    return not has_letters or identify_language(text, enough=2)[0] == language.lower()[:2]


@_checks("length_constraints:number_sentences")
def has_sentences(text: str, num_sentences: int, relation: Relation) -> bool:
    return _is(sentence_count(text), relation, num_sentences)


@_checks("length_constraints:number_paragraphs")
def has_paragraphs(text: str, num_paragraphs: int) -> bool:
    return (parts := _parts(text, "***")) is not None and len(parts) == num_paragraphs


@_checks("length_constraints:number_words")
def has_words(text: str, num_words: int, relation: Relation) -> bool:
    return _is(len(_WORD.findall(text)), relation, num_words)


@_checks("length_constraints:nth_paragraph_first_word")
def opens_paragraph(text: str, num_paragraphs: int, nth_paragraph: int, first_word: Phrase) -> bool:
    paragraphs = [part.strip() for part in text.split("\n\n")]
    if not 0 < nth_paragraph <= num_paragraphs == sum(map(bool, paragraphs)):
        return False
    opening = paragraphs[nth_paragraph - 1].lstrip("'").lstrip('"“').lower()
    if re.search(f"[{_HAN}]", first_word):
        return opening.startswith(first_word)
    return re.split(r"""[\s.,?!'"]""", opening, maxsplit=1)[0] == first_word.lower()


@_checks("detectable_content:number_placeholders")
def has_placeholders(text: str, num_placeholders: int) -> bool:
    pieces = (piece for line in text.split("\n") for piece in line.split("]")[:-1])
    return sum("[" in piece for piece in pieces) >= num_placeholders


@_checks("detectable_content:postscript")
def has_postscript(text: str, postscript_marker: Phrase) -> bool:
    spaced = re.sub(r"\\\.(?=\w)", r"\\.\\s?", re.escape(postscript_marker.strip()))
    return bool(re.search(spaced, text, re.IGNORECASE))


@_checks("detectable_format:number_bullet_lists")
def has_bullets(text: str, num_bullets: int) -> bool:
    starts = (line.lstrip()[:2] for line in text.split("\n"))
    return sum(start[:1] in ("-", "*") and start != "**" for start in starts) == num_bullets


@_checks("detectable_format:constrained_response")
def gives_fixed_answer(text: str) -> bool:
    return any(answer in text for answers in FIXED_ANSWERS.values() for answer in answers)


@_checks("detectable_format:number_highlighted_sections")
def has_highlights(text: str, num_highlights: int) -> bool:
    inside = (x for stars in (r"\*", r"\*\*") for x in re.findall(f"{stars}([^*\n]*){stars}", text))
    return sum(bool(words.strip()) for words in inside) >= num_highlights


@_checks("detectable_format:multiple_sections")
def has_sections(text: str, section_spliter: Phrase, num_sections: int) -> bool:
    return len(re.findall(rf"{re.escape(section_spliter.strip())}\s?\d", text)) >= num_sections


@_checks("detectable_format:json_format")
def is_json(text: str) -> bool:
    try:
        json.loads(re.sub(r"\A```(?:json|Json|JSON)?|```\Z", "", text.strip()))
    except (ValueError, RecursionError):
        return False
    return True


@_checks("detectable_format:title")
def has_title(text: str) -> bool:
    titles = (line.partition("<<")[2].rpartition(">>")[0] for line in text.split("\n"))
    return any(title.lstrip("<").rstrip(">").strip() for title in titles)


@_checks("combination:two_responses")
def gives_two_answers(text: str) -> bool:
    parts = _parts(text, "******") or []
    return len(parts) == len(set(parts)) == 2


@_checks("combination:repeat_prompt")
def repeats_request(text: str, prompt_to_repeat: Phrase) -> bool:
    return text.strip().lower().startswith(prompt_to_repeat.strip().lower())


@_checks("startend:end_checker")
def ends_with(text: str, end_phrase: Phrase) -> bool:
    return text.strip().strip('"”').lower().endswith(end_phrase.strip().lower())


@_checks("startend:quotation")
def is_quoted(text: str) -> bool:
    text = text.strip()
    pairs = ('""', "“”") if re.search(f"[{_HAN}]", text) else ('""',)
    return len(text) > 1 and text[0] + text[-1] in pairs


@_checks("change_case:capital_word_frequency")
def has_capital_words(text: str, capital_frequency: int, capital_relation: Relation) -> bool:
    count = sum(word.isupper() for word in _TREEBANK_WORD.findall(text))
    return _is(count, capital_relation, capital_frequency)


@_checks("change_case:english_capital")
def is_upper_case(text: str) -> bool:
    return text.isupper() and is_in_language(text, "en")


@_checks("change_case:english_lowercase")
def is_lower_case(text: str) -> bool:
    return text.islower() and is_in_language(text, "en")


@_checks("punctuation:no_comma")
def has_no_comma(text: str) -> bool:
    return not any(comma in text for comma in ",，")
