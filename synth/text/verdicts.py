"""Reads a judge's verdict from the start of its reply, and from nowhere else.

Later words cannot be trusted: "The answer isn't supported" ends on a word for yes. A reply that
does not open with a verdict has none.
"""

import re
import unicodedata
from collections.abc import Callable

from synth.text.reply_markup import markup

_YES = markup("verdicts", "yes")
_NO = markup("verdicts", "no")
_DENIAL = markup("verdicts", "denial")
_UNIT = markup("verdicts", "unit")
_OUT_OF = rf" ?\(?(?:/|{markup('verdicts', 'out_of')}) ?"
_UNSURE = re.compile(markup("verdicts", "unsure"), re.I)
_WORD = re.compile(rf"(?P<no>{_NO})|{_YES}", re.I)
_LEADING = re.compile(r"(?:(?![-.]\d)[\W_])*+")
_LABEL = re.compile(rf"{markup('verdicts', 'label')}(?: ?\([^()]*\))?[*_\" ]*(?:[:\]】>]|\n)", re.I)
# A verdict stands alone: no word, other choice or question mark is joined to it.
_GOES_ON = markup("verdicts", "goes_on")
_ALONE = rf"[*_\"'`”」]*+(?:{_GOES_ON}|(?![-']\w| *+[\w/|?、%]))"
_YES_OR_NO = re.compile(rf"(?:(?P<no>{_DENIAL}|{_NO})|{_YES}){_ALONE}", re.I)
_SCORE = re.compile(
    rf"(?P<score>[1-4](?:\.\d++)?+|5(?:\.0++)?+)[*_]*+(?: ?{_UNIT})?+"
    rf"(?:{_OUT_OF}5(?:\.0)?(?: ?{_UNIT})?+)?+"
    rf"(?!{_OUT_OF}\d|[.,:]\d| ?[-–~] ?\d){_ALONE}",  # another scale, a longer number, a range
    re.I,
)
_A_OR_B = re.compile(
    rf"(?P<named>(?i:answer|response|回答) ?)?(?P<letter>[AB])"
    rf"(?:{_ALONE}|(?= ?(?:is (?:the )?better|更好)))"
)
_LIST = re.compile(r"1[*_]*[.)、][*_ ]*[^\d\s*_]")
_OPENING_LENGTH = 200  # characters; all else is never looked at
# Below this, the model was about to write something other than a verdict.
_ENOUGH = 0.5


def yes_probability(text: str, first_token: dict[str, float]) -> float | None:
    """From the first token's probabilities, or else 0 or 1 from the first word, or else None."""
    opening, labelled = _opening(text)
    said = None if _UNSURE.match(opening) else _YES_OR_NO.match(opening)
    mean = _mean(first_token, _word_value, text, is_verdict=bool(said) and not labelled)
    if mean is not None:
        return mean
    return float(not said["no"]) if said and not _UNSURE.search(opening) else None


def rating(text: str, first_token: dict[str, float]) -> float | None:
    """A score from 1 to 5: the first token's mean, or else the first word, or else None."""
    opening, labelled = _opening(text)
    said = None if _LIST.match(opening) and not labelled else _SCORE.match(opening)
    digits = {digit: float(digit) for digit in "12345"}
    mean = _mean(first_token, digits.get, text, is_verdict=bool(said) and not labelled)
    return mean or (float(said["score"]) if said else None)


def chance_of_a(text: str, first_token: dict[str, float]) -> float | None:
    """Of a choice between A and B: the first token's chance of A, or else 0 or 1, or else None."""
    opening, labelled = _opening(text)
    if text.partition("\n")[0].strip(" *.") == "A":  # the choice, and not the label of an answer
        opening, labelled = "A", False
    said = _A_OR_B.match(opening)
    is_first = bool(said and not labelled and not said["named"])
    mean = _mean(first_token, {"A": 1.0, "B": 0.0}.get, text, is_verdict=is_first)
    return mean if mean is not None or not said else float(said["letter"] == "A")


def yes_or_no(word: str) -> float | None:
    """1 or 0 if the whole text is a word for yes or no, as a label in a table must be."""
    return _word_value(word.strip().rstrip(".。"))


def _word_value(word: str) -> float | None:
    return float(not found["no"]) if (found := _WORD.fullmatch(word)) else None


def _opening(text: str) -> tuple[str, bool]:
    """The reply from its first word, and whether a label such as "Score:" came before that."""
    text = _LEADING.sub("", unicodedata.normalize("NFKC", text.lstrip()[:_OPENING_LENGTH]), count=1)
    label = _LABEL.match(text)
    return (_LEADING.sub("", text[label.end() :], count=1), True) if label else (text, False)


def _mean(
    first_token: dict[str, float],
    value_of: Callable[[str], float | None],
    text: str,
    is_verdict: bool,
) -> float | None:
    """The mean over the tokens that are verdicts, if they are likely enough.

    The token that was written counts only if it `is_verdict`: "No" may have begun "No doubt".
    """
    weighted = [
        (value, weight)
        for token, weight in first_token.items()
        if (value := value_of(token.strip())) is not None
        and (is_verdict or not text.lstrip().lower().startswith(token.strip().lower()))
    ]
    total = sum(weight for _, weight in weighted)
    return sum(value * weight for value, weight in weighted) / total if total >= _ENOUGH else None
