"""Numbers as people write them: "two hundred five", "1.5 million", 三万二千."""

import re
from functools import cache

from pydantic import BaseModel

from synth.text.languages import every_language

DIGITS = r"\d+(?:,\d{3}(?!\d))*(?:\.\d+)?"
_PIECE = re.compile(r"[a-z]+|[^\0-\x7f]")  # each number word is one
_AFTER_A_PREFIX = tuple("克米瓦卡焦帕升")  # 5千克 is 5 kilograms


class _Numerals(BaseModel):
    """A part of profiles/<code>/grounding.toml."""

    numerals: dict[str, int]
    multipliers: dict[str, int]


@cache
def number_words() -> tuple[dict[str, int], dict[str, int]]:
    """Numerals and multipliers, of every language: a text may mix them."""
    found = every_language("grounding", _Numerals)()
    return (
        {word: value for each in found for word, value in each.numerals.items()},
        {word: value for each in found for word, value in each.multipliers.items()},
    )


@cache
def number_pattern(run: bool = True) -> re.Pattern[str]:
    """Matches a run of digits and number words in lower case, or else one part of such a run."""
    words = "|".join(word for table in number_words() for word in table)
    part = rf"{DIGITS}|(?<![a-z])(?:{words})(?![a-z])"
    return re.compile(rf"(?:(?:{part})[ -]?){{1,12}}" if run else part)


def value_of(run: str) -> float:
    """The value of a match of `number_pattern`."""
    numerals, multipliers = number_words()
    terms: list[float] = []
    for part in number_pattern(run=False).findall(run):
        if scale := multipliers.get(part):
            smaller = 0.0
            while terms and (terms[-1] < scale or not smaller):
                smaller += terms.pop()
            terms.append((smaller or 1) * scale)
        else:
            terms.append(numerals[part] if part in numerals else float(part.replace(",", "")))
    return round(sum(terms), 6)


def has_number_words(text: str) -> bool:
    pieces = set(_PIECE.findall(text.lower()))
    return any(not pieces.isdisjoint(table) for table in number_words())


def in_digits(text: str) -> str:
    """With "Forty-five", 四十五, "3 million" and "3万" as plain numbers."""
    numerals, multipliers = number_words()

    def plain(found: re.Match[str]) -> str:
        run = found[0].lower().rstrip(" -")
        if run.endswith("千") and text.startswith(_AFTER_A_PREFIX, found.end()):
            run = run[:-1]
        parts = number_pattern(run=False).findall(run)
        if parts and parts[0][0].isdigit():
            is_number = any(part in multipliers for part in parts[1:2])
        else:
            is_number = bool(parts) and parts[0] not in "百千万亿"
        if not is_number:
            return found[0]
        if parts[1:] and all(numerals.get(part, 10) < 10 for part in parts):  # 二〇〇八
            return "".join(str(numerals[part]) for part in parts) + found[0][len(run) :]
        value = value_of(run)
        if run[-2:-1] in tuple("百千万") and run[-1] in numerals:  # 两万五 is 25,000
            value += numerals[run[-1]] * (multipliers[run[-2]] // 10 - 1)
        return f"{value:.15g}{found[0][len(run) :]}"

    return _any_case().sub(plain, text) if has_number_words(text) else text


@cache
def _any_case() -> re.Pattern[str]:
    return re.compile(rf"(?<![\d.])(?ai:{number_pattern().pattern})")
