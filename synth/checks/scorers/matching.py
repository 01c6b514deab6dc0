"""Compares an answer with a reference. Every function here is pure."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from synth.text.phrases import comparable, contains, folded

_FENCE = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL | re.IGNORECASE)
# A letter names a choice where it is announced as the answer, or opens the reply and stands alone.
_ANNOUNCED = re.compile(
    r"(?i:answer|(?:correct|right|best) (?:choice|option)|答案|正确选项|"
    r"(?<![不别])(?<!不[能应该])选择?(?!项)|boxed)"
    r"(?i:\W|is|would be|option|选项|应该?|[是为])*+([A-Z])(?![A-Za-z0-9'])"
    r"(?!(?<=[AI]) (?!is\b|because\b)[a-z])"
)
_OPENING = re.compile(
    r"\W*+(?i:option |选项 ?)?([A-Z]|[a-z](?=\W*$))"
    r"(?=[*_ ]*(?:$|[\n)\]:,、。]|\.(?![A-Z]\.)|- |is (?:correct|right|the)|是正确|项正确))"
    r"(?!.*\n\W*B[.)、])"  # the choices, copied out
)
_SIGNS = re.compile(r"\A[<>≤≥]|(?<=\A[A-Z])[-+]\Z|(?<=\A[A-Z]{2})[-+]\Z")  # <5, A+, AB-
_NEGATIONS, _MULTIPLIERS = frozenset("不没未非"), frozenset("百千万亿")
_ANOTHER = re.compile(r"[)\] ]*(?:[,、/或和]|or|and)[(\[ ]*[A-Z](?![A-Za-z]| (?!or|and)[a-z])")


def holds(answer: str, reference: str) -> bool:
    """Whether the reference is in the answer as whole words, with its signs and its meaning."""
    said, wanted = comparable(answer, reference)
    if wanted.strip() in ("yes", "no"):  # "no idea" is neither
        return bool(re.search(rf"(?i)\b{wanted.strip()}\b(?! [a-z])", answer))
    if wanted.strip() in ("是", "否"):  # 是 is also "is"
        verdict = re.search(r"(?<![但可于])(不是?|是|否)的?(?![\w:])", folded(answer))
        return bool(verdict and (verdict[1] == "是") == (wanted.strip() == "是"))
    if not _has_signs(answer, reference):
        return False
    starts = (found.start() for found in re.finditer(f"(?={re.escape(wanted)})", said))
    return bool(wanted) and any(not _is_altered(said, at, wanted) for at in starts)


def _has_signs(answer: str, reference: str) -> bool:
    return all(sign in folded(answer) for sign in _SIGNS.findall(folded(reference).strip()))


def _is_altered(said: str, start: int, wanted: str) -> bool:
    """By a negation or, in Chinese, by a multiplier that is written as part of the word."""
    is_negated = said[start - 1 : start] in _NEGATIONS and len(wanted.split()) <= 3
    is_negated |= said[:start].endswith((" not", " 不 是", " 不 在"))
    after = said[start + len(wanted) :][:1]
    return is_negated or (wanted[-2:-1].isdigit() and after in _MULTIPLIERS)


def exact(answer: str, reference: str) -> bool:
    """Whether they are the same words or, if the reference is JSON, the same value."""
    if (value := json_value(reference)) is not None:
        return _canonical(json_value(answer)) == _canonical(value)
    said, wanted = comparable(answer, reference)
    return bool(wanted) and said == wanted and _has_signs(answer, reference)


def json_value(text: str) -> dict[str, Any] | list[Any] | None:
    """The object or array that the whole text is, in a code fence or not. Otherwise None."""
    fenced = _FENCE.fullmatch(text := text.strip())
    try:
        value = json.loads(fenced[1] if fenced else text, parse_constant=int)  # refuses NaN
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list) else None


def same_calls(made: Sequence[Mapping[str, Any]], wanted: Sequence[Mapping[str, Any]]) -> bool:
    """Whether two lists of {"name", "arguments"} are equal, in any order."""
    return sorted(map(_canonical, made)) == sorted(map(_canonical, wanted))


def _canonical(value: Any) -> str:
    """Equal for equal JSON values: 1.0 is 1, and true is not."""

    def number(text: str) -> float:
        return int(found) if (found := float(text)).is_integer() else found

    return json.dumps(json.loads(json.dumps(value), parse_float=number), sort_keys=True)


def chosen(answer: str, choices: Mapping[str, str]) -> str | None:
    """The letter of the one choice that an answer names, by its letter or else by its text."""
    text = folded(answer).strip()
    *_, named = [_OPENING.match(text), *_ANNOUNCED.finditer(text)]
    if named and named[1].upper() in choices:
        return None if _ANOTHER.match(text, named.end()) else named[1].upper()
    found = {letter: choice for letter, choice in choices.items() if contains(answer, choice)}
    # "Red wine" holds "red" too, and is one choice.
    whole = [x for x in found if all(contains(found[x], other) for other in found.values())]
    return whole[0] if len(whole) == 1 else None
