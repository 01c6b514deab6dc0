"""Reads a judge's verdict: from its first token's probabilities, or else from its text."""

import re
import unicodedata

from synth.text.replies import any_language

_YES, _NO = any_language(lambda markup: markup.yes), any_language(lambda markup: markup.no)
# Only whole words count, and "no" is tried first: "不是" contains "是".
_ANSWER = re.compile(rf"(?<![a-z])(?:(?P<no>{_NO}|not\b)|{_YES})(?![a-z])", re.I)
_UNSURE = re.compile(any_language(lambda markup: markup.unsure), re.I)
_SCALE = re.compile(any_language(lambda markup: markup.scale), re.I)
_SCORE = re.compile(r"(?<![\d.])([1-4](?:\.\d+)?|5(?:\.0+)?)(?!\.?\d)")
_STATED = re.compile(rf"{any_language(lambda m: m.score_cue)}\W*{_SCORE.pattern}", re.I)
# Below this, the model was about to write something other than a verdict.
_ENOUGH = 0.5


def yes_probability(text: str, first_token: dict[str, float]) -> float | None:
    answers = [(_ANSWER.fullmatch(token.strip()), p) for token, p in first_token.items()]
    if (mean := _mean([(not found["no"], p) for found, p in answers if found])) is not None:
        return mean
    if _UNSURE.search(text):
        return None
    # What follows a label, as in "是否相同：否", comes first.
    found = _ANSWER.match(text.lstrip("*# ")) or _ANSWER.search(
        re.split("[:：]", text, maxsplit=1)[-1]
    )
    return float(not found["no"]) if found else None


def rating(text: str, first_token: dict[str, float]) -> float | None:
    digits = [(token.strip(), p) for token, p in first_token.items()]
    if mean := _mean([(int(digit), p) for digit, p in digits if digit in tuple("12345")]):
        return mean
    text = _SCALE.sub(" ", unicodedata.normalize("NFKC", text))
    found = _STATED.search(text) or _SCORE.match(text.lstrip("*# "))
    # A number within a sentence is a score only if the sentence ends on it.
    found = found or re.search(rf"{_SCORE.pattern}\W*\Z", text)
    return float(found[1]) if found else None


def _mean(weighted: list[tuple[float, float]]) -> float | None:
    total = sum(weight for _, weight in weighted)
    return sum(value * weight for value, weight in weighted) / total if total >= _ENOUGH else None
