"""The metrics `contains` and `exact`, which go by the words alone."""

import re

from synth.checks.scorers.json_answers import canonical, json_value
from synth.text.phrases import comparable, folded

_SIGNS = re.compile(r"\A[<>≤≥]|(?<=\A[A-Z])[-+]\Z|(?<=\A[A-Z]{2})[-+]\Z")  # <5, A+, AB-
_NEGATIONS, _MULTIPLIERS = frozenset("不没未非"), frozenset("百千万亿")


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
        return canonical(json_value(answer)) == canonical(value)
    said, wanted = comparable(answer, reference)
    return bool(wanted) and said == wanted and _has_signs(answer, reference)
