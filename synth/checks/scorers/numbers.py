"""The rule for an answer that is a number or a formula, with any unit, or a list of them."""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

import regex

from synth.checks.scorers.amounts import Amount, amounts_in, with_digits
from synth.checks.scorers.reading import LONGEST, Reading, cue, plain_text
from synth.checks.scorers.same_amount import Algebra, same_amount
from synth.checks.scorers.units import is_unit, unit_at
from synth.checks.scorers.verdict import Verdict, right, undecided, wrong, wrong_unless_reworded

_MOST_LISTED = 50
_BARE = 12  # characters of a sentence that is little more than its number
_PLACE = "\ufffc"  # stands for an amount
# One more word may follow the amounts, as in "3 red balls" and 45个苹果.
_ONLY_AMOUNTS = (
    rf"(?:[^\w{_PLACE}]|<about>)*+{_PLACE}(?:\W|<about>|<both>|<either>)*+"
    r"(?:(?-i:[a-z]+)|\p{Han}{1,3})?\W*"
)


@lru_cache(1024)
def wanted_amounts(reference: str) -> tuple[Amount, ...]:
    """What a reference comes to, if it is only amounts, or is a solution that works one out."""
    reading = Reading(reference, "", with_digits)
    text = reading[reading.announcements[-1]] if reading.announcements else reading.text
    amounts = amounts_in(text)
    for amount in reversed(amounts):
        is_title = regex.fullmatch("[A-Z][a-z]{2,}", amount.unit) and not is_unit(amount.unit)
        text = text if is_title else text[: amount.start] + _PLACE + text[amount.end :]
    if cue(_ONLY_AMOUNTS).fullmatch(text) and len(amounts) <= _MOST_LISTED:
        return tuple(amounts)
    return stated_amounts(reference, "") if regex.search(r"\d ?=", reading.text) else ()


def stated_amounts(reply: str, question: str) -> tuple[Amount, ...]:
    """The one amount that a reply gives as its answer, or nothing."""
    found = _Amounts(reply, question)
    given = found.given() if found.live else []
    return tuple(given[:1]) if len({x.formula for x in given}) == 1 else ()


def number_verdict(
    reply: str, question: str, wanted: tuple[Amount, ...], algebra: Algebra
) -> Verdict:
    found = _Amounts(reply, question, with_years=any(map(_is_year, wanted)))
    if not found.live:
        is_sure = found.reading.declines or found.amounts
        return (wrong if is_sure else wrong_unless_reworded)("it gives no number")
    given = found.listed() if wanted[1:] else found.given()
    unit = _asked_unit(question) if any(x.unit for x in given) else ""
    if unit and any(x.unit not in ("", unit) and is_unit(x.unit) for x in given):
        wanted = tuple(x._replace(unit=x.unit or unit) for x in wanted)
    if given[1:] and not wanted[1:] and regex.fullmatch(r"\(.*,.*\)", wanted[0].formula):
        point = f"({', '.join(x.formula for x in given)})"  # from "x = 2, y = 5"
        given = [Amount(given[0].start, given[-1].end, point, point, None, "")]
    shown = ", ".join(x.shown for x in given)
    stated = shown if found.is_announced else ""
    if wanted[1:]:
        matches = [_same_list(found, given, wanted, algebra)]
    else:
        matches = [same_amount(x, wanted[0], algebra) for x in given]
    if all(matches):
        is_hedged = not given[1:] and found.reading.is_one_of_two(given[0])
        is_hedged |= given[0].value is None and not found.is_new(given[0])  # "15 - 6", as asked
        is_hedged |= not found.is_announced and found.reading.is_taken_back(given[-1])
        return (
            undecided("it does not stand by the reference's value") if is_hedged else right(stated)
        )
    if any(matches) and found.are_listed(given):
        return wrong("it gives more than one number", stated)
    if any(x is not False for x in matches):
        return undecided(f"no rule can tell whether {shown} is the answer")
    if not wanted[1:] and any(same_amount(x, wanted[0], algebra) for x in found.other_claims()):
        return undecided(f"it gives the reference's value, and also {shown}")
    return wrong(f"it gives {shown}, not {', '.join(x.shown for x in wanted)}", stated)


class _Amounts:
    """A reply's amounts. Unless `with_years`, a year that dates something is none."""

    def __init__(self, reply: str, question: str, with_years: bool = True) -> None:
        reading = self.reading = Reading(reply, question, lambda x: _unchecked(with_digits(x)))
        # Most replies end by announcing their answer, and then their working need not be read.
        last = [x.start for x in reading.announcements[-1:] if x.start >= reading.corrected_from]
        for start in (*last, 0):
            self.amounts = [
                x
                for x in amounts_in(reading.text, start)
                if with_years or not (_is_year(x) and cue(r"<dates>\Z").search(reading.before(x)))
            ]
            self.live, self.is_announced = reading.standing(self.amounts)
            if self.is_announced:
                break

    def given(self) -> list[Amount]:
        """What the reply gives as its answer: several amounts if a rule cannot tell which."""
        reading, last = self.reading, self.live[-1]
        if self.is_announced or cue("<concludes>").search(reading[reading.sentence_of(last)]):
            return self._result_beside(last)
        new = [x for x in self.live if self.is_new(x)] or self.live
        first, closing = reading.sentence_of(new[0]), self._result_beside(new[-1])
        # A reply that opens with a statement may have answered at once, and then explained.
        if first != reading.sentences[0] or first.holds(new[-1]) or "=" in reading[first]:
            return closing
        opening = self._result_beside(new[0])
        return opening if len(reading[first]) <= _BARE else opening + closing

    def listed(self) -> list[Amount]:
        """The last row of amounts with only commas between them, or else its last sentence's."""
        rows = [self.live[:1]]
        for one, other in pairwise(self.live):
            gap = self.reading.text[one.end : other.start]
            if not cue(r"\p{Han}?(?:[^\w.。:]|<both>|<either>)*").fullmatch(gap):
                rows.append([])
            rows[-1].append(other)
        closing = self._beside(self.live[-1])
        return next((row for row in reversed(rows) if row[1:] and row[-1] in closing), closing)

    def other_claims(self) -> list[Amount]:
        """What may be the answer instead: an opening statement or, with no working, any other."""
        reading, claims = self.reading, [] if self.is_announced else self.live
        if cue("=|<concludes>").search(reading.text):
            opening = reading.sentences[0]
            is_statement = not cue("=|<concludes>").search(reading[opening])
            claims = [x for x in claims if is_statement and opening.holds(x)]
        return [x for x in claims if self.is_new(x) and not reading.is_aside(x)]

    def are_listed(self, amounts: list[Amount]) -> bool:
        """As in "17 or 18", and in "1, 2, 3"."""
        gaps = [self.reading.text[one.end : other.start] for one, other in pairwise(amounts)]
        either, comma = cue(r"\p{Han}?\W*<either>\W*(?:\w+\W*){0,2}"), cue(r"[,;/\ ]*<both>?\ ?")
        is_guess = any(map(either.fullmatch, gaps))
        is_guess |= any(cue("<either>").fullmatch(x.unit) for x in amounts[:-1])
        return is_guess or bool(gaps and all(map(comma.fullmatch, gaps)))

    def _beside(self, amount: Amount) -> list[Amount]:
        return list(filter(self.reading.sentence_of(amount).holds, self.live))

    def _result_beside(self, amount: Amount) -> list[Amount]:
        """Of its sentence: less the asides, the working, and what the question gave."""
        reading, amounts = self.reading, self._beside(amount)

        def prefer(test: Callable[[Amount], object]) -> None:
            if amounts[1:]:
                amounts[:] = list(filter(test, amounts)) or amounts

        prefer(lambda x: not reading.is_aside(x))
        prefer(lambda x: not regex.search(r"\([^)]*\Z", reading.before(x)))
        results = [x for x in amounts if x.whole != x.formula or "=" in reading.before(x)[-2:]]
        if results and not self.are_listed(results):
            prefer(lambda x: x.start >= results[-1].start)
        if self.are_listed(amounts):
            return amounts
        prefer(lambda x: self.is_announced or cue("<concludes>").search(reading.before(x)))
        prefer(lambda x: self.is_new(x, by_unit=True))
        if self.is_announced:
            return amounts[:1]
        prefer(self.is_new)
        return amounts

    def is_new(self, amount: Amount, by_unit: bool = False) -> bool:
        """Whether it is worked out, or not in the question. `by_unit`, the unit counts too."""
        asked = _asked(self.reading.question)
        same = (x for x in asked if (x.value or x.whole) == (amount.value or amount.whole))
        is_given = any(not by_unit or x.unit == amount.unit for x in same)
        return amount.whole != amount.formula or not is_given


def _same_list(
    found: _Amounts, given: list[Amount], wanted: tuple[Amount, ...], algebra: Algebra
) -> bool | None:
    is_as_long = len(given) == len(wanted)
    if len(given) > _MOST_LISTED or (not is_as_long and found.are_listed(given)):
        return False
    if is_as_long and all(same_amount(x, y, algebra) for x, y in zip(given, wanted, strict=True)):
        return True
    table = [[same_amount(one, other, algebra) for one in given] for other in wanted]
    if any(all(x is False for x in row) for row in table):
        return False
    is_reordered = is_as_long and all(map(any, [*table, *zip(*table, strict=True)]))
    return True if is_reordered and not cue("<asks_order>").search(found.reading.question) else None


@lru_cache(64)
def _asked(question: str) -> list[Amount]:
    return amounts_in(with_digits(plain_text(question[-LONGEST:])))


def _asked_unit(question: str) -> str:
    """The unit in "How many minutes ...?", or whatever word stands in its place."""
    *_, found = [None, *cue("<asks_amount>").finditer(question)]
    return unit_at(question, found.end())[0] if found else ""


def _is_year(amount: Amount) -> bool:
    return amount.whole.isdigit() and len(amount.whole) == 4 and "1000" < amount.whole < "2100"


def _unchecked(text: str) -> str:
    """Less a closing check of the answer, unless that ends by giving the answer again."""
    digit = regex.search(r"\d", text)
    check = digit and cue(r"(?<=^|[.。(])\W{0,9}<checks>").search(text, digit.end())
    if not check or cue("<announces>|<corrects>").search(text, check.end()):
        return text
    return text[: check.start()]
