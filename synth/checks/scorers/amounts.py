"""The numbers and formulas in a text, each whole and with its unit."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import regex

from synth.checks.scorers.reading import answer_words, cue, sentences_of
from synth.checks.scorers.units import converted, unit_at
from synth.text.numerals import DIGITS, has_number_words, in_digits

_CURRENCY = "[$€£¥]"
_FORMULA = regex.compile(
    rf"""(?(DEFINE)
      (?P<number> \d+\ \d/\d\d?\b | (?:{DIGITS}|(?<!\w)\.\d+)(?:[eE][-+]?\d+)? )
      (?P<name> \\(?!times|cdot|div|approx|[lgn]eq?\b|q?quad)[a-zA-Z]+ | [√π∞]
        | (?<![A-Za-z])(?:sqrt|pi|sin|cos|tan|ln|log)(?![A-Za-z]) )
      (?P<letter> (?<![A-Za-z'’])[A-Za-z](?![A-Za-z'’]) )
      (?P<group> \{{(?:[^{{}}]++|(?&group))*+\}}
        | [(\[] (?:(?&number)|(?&name)|(?&letter)|(?&group)|(?&operator)|[ ,])++ [)\]] )
      (?P<operator> [-+*/^×·÷=≈<>≤≥±_] | \\(?:times|cdot|div|approx|[lgn]eq?)\b
        | (?<=\d\ )x(?=\ \d) | (?<=\d):(?=\d) )
      (?P<atom> \\begin\{{\w+\}}(?s:.{{0,2000}}?)\\end\{{\w+\}} | {_CURRENCY}?(?&number)
        | (?&name)(?:\ (?=[\d\\]|(?&letter)))?
        | (?&letter) | (?&group) | \ (?=\\(?:pi|sqrt|frac)|[√π])(?<=\d\ ) ) )
    (?<![A-Za-z\d_]) (?:(?<![)%\d])-)? (?&atom)++ (?: \ ?(?&operator)\ ?-? (?&atom)++ )*+""",
    regex.X,
)
_PLAIN = regex.compile(
    rf"""(?P<minus>-)? (?: (?P<whole>\d+)?\ ?\\frac\{{?(?P<above>-?\d+?)\}}?\{{?(?P<below>\d+)\}}?
      | (?:(?P<whole>\d+)\ )?(?P<above>\d+)\ ?[/:]\ ?(?P<below>\d+)
      | (?P<hundreds>\d+00)\+(?P<digits>\d\d?)
      | (?:(?P<digits>{DIGITS}|\.\d+)\ ?(?:[×x*·]|\\times|\\cdot)\ ?)?
        10\^[{{(]?(?P<power>[-+]?\d{{1,3}})[}})]?
      | (?P<digits>{DIGITS}|\.\d+)(?:[eE](?P<power>[-+]?\d{{1,3}}))? )""",
    regex.X,
)
_SIGN, _BRACKETED = regex.compile(_CURRENCY), regex.compile(r"\([^,()]*\)")
_CLOCK = regex.compile(r"([01]?\d|2[0-3]):([0-5]\d)")
_UNIT_LETTER = regex.compile(r"(?<=\d)[gmshlLVWAJNK](?:\^\d|/[sh](?:\^\d)?)?\Z")
_EQUALS = regex.compile(r"(?<![<>])=|≈|\\approx")
_RELATION = regex.compile(r"[<>≤≥]|\\[lgn]eq?\b")
_IS_MATHS = regex.compile(r"[\d√π∞]|\\[a-z]|[a-z] ?[+^=] ?[a-z]")
_STEP = regex.compile(r"(?im)^\W*(?:step )?(\d\d?)[.):、](?!\d) ?\S")  # a list's number
_YEAR = regex.compile(r"\b(?:1\d|20)\d\d\b")
_LONGEST_NUMBER = 400  # characters


class Amount(NamedTuple):
    start: int
    end: int  # after its unit
    formula: str  # what follows its last equals sign
    whole: str  # with what precedes that
    value: Fraction | None  # if the formula is a plain number
    unit: str  # the word that follows, which may be no unit at all

    @property
    def is_relation(self) -> bool:
        """An inequality, or an equation that does more than give a name to a value."""
        left = _EQUALS.split(self.whole)[:-1]
        is_named = not left or regex.fullmatch(r"\\?[A-Za-z]+(?:_\S+|\(\w\))? ?", left[0])
        return bool(_RELATION.search(self.whole)) or not is_named

    @property
    def shown(self) -> str:
        return f"{self.formula} {self.unit}".strip()


def with_digits(text: str) -> str:
    """With numbers in digits. Beside other numbers, a lone "one" is left as prose."""

    def rewritten(sentence: str) -> str:
        has_digits = any(map(str.isdigit, _YEAR.sub("", sentence)))
        parts = cue("(<no_number>|<one>)" if has_digits else "(<no_number>)").split(sentence)
        parts[::2] = map(in_digits, parts[::2])
        return "".join(parts)

    if has_number_words(text):
        text = "".join(rewritten(text[start:end]) for start, end in sentences_of(text))
    for language in answer_words():
        for pattern, plain in language.rewrites.items():
            text = cue(pattern).sub(plain, text)
    return text


def amounts_in(text: str, start: int = 0) -> list[Amount]:
    """In a text that has been through `with_digits`. "1 hour 30 minutes" is one amount."""
    amounts: list[Amount] = []
    for amount in _separate_amounts(text, start):
        last = amounts[-1] if amounts else amount._replace(unit="")
        is_next = last.unit and amount.unit and text[last.end : amount.start] in ("", " ", " and ")
        scale = converted(Fraction(1), amount.unit, last.unit) if is_next else None
        if scale and scale < 1 and last.value and amount.value and amount.value * scale < 1:
            value, formula = last.value + amount.value * scale, text[last.start : amount.end]
            amount = amounts.pop()._replace(end=amount.end, value=value, formula=formula)
        amounts.append(amount)
    return amounts


def _separate_amounts(text: str, end: int) -> Iterator[Amount]:
    steps = {found.start(1) for found in _STEP.finditer(text)} if "\n" in text else set()
    for found in _FORMULA.finditer(text, end):
        whole, start = found[0].strip(), found.start()
        if start < end or start in steps or not _IS_MATHS.search(whole):
            continue
        letters = _UNIT_LETTER.search(whole)
        whole = whole[: letters.start()] if letters else whole
        unit, end = unit_at(text, start + len(whole))
        formula = _EQUALS.split(whole)[-1].strip()
        sign = _SIGN.search(formula)
        formula, whole = _SIGN.sub("", formula), _SIGN.sub("", whole)
        if _BRACKETED.fullmatch(formula):
            formula = _EQUALS.split(formula[1:-1])[-1].strip()
        value = _value(formula)
        if clock := _CLOCK.fullmatch(formula):  # in minutes, on a dial of twelve hours
            value = Fraction(int(clock[1]) % 12 * 60 + int(clock[2]))
            unit = "pm" if int(clock[1]) > 12 else unit.lower()
            unit = unit if unit in ("am", "pm") else ""
        yield Amount(start, end, formula, whole, value, sign[0] if sign else unit)


def _value(formula: str) -> Fraction | None:
    if len(formula) > _LONGEST_NUMBER or not (found := _PLAIN.fullmatch(formula)):
        return None
    if found["below"]:
        if not int(found["below"]):
            return None
        value = int(found["whole"] or 0) + Fraction(int(found["above"]), int(found["below"]))
    else:
        value = Fraction((found["digits"] or "1").replace(",", "")) + int(found["hundreds"] or 0)
        value *= Fraction(10) ** int(found["power"] or 0)
    return -value if found["minus"] else value
