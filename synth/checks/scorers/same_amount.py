"""Whether two amounts are the same: by their values, their units and their rounding."""

from collections.abc import Callable
from fractions import Fraction

import regex

from synth.checks.scorers.amounts import Amount
from synth.checks.scorers.units import PER, converted, is_unit

# Gives the values of two formulas if both are numbers, or else whether they are equal, if known.
Algebra = Callable[[str, str], tuple[Fraction, Fraction] | bool | None]
_NOISE = Fraction(1, 10**12)  # relative; what a float loses
_ENOUGH_DIGITS = 3  # of a rounded value
_PERCENT = ("%", "percent")


def same_amount(said: Amount, wanted: Amount, algebra: Algebra) -> bool | None:
    """None if no rule can tell. A unit that only one of them states is taken as understood."""
    if not isinstance(values := _values(said, wanted, algebra), tuple):
        return values
    value, target = values
    if said.unit == wanted.unit:
        return _close(value, target, said, wanted)
    if {said.unit.lower(), wanted.unit.lower()} == {"am", "pm"}:
        return False
    if value != target and (said.unit in _PERCENT) != (wanted.unit in _PERCENT):
        value *= 100 if wanted.unit in _PERCENT else Fraction(1, 100)
    elif said.unit and wanted.unit and is_unit(wanted.unit):
        if not is_unit(said.unit):  # as in "8 light years"
            return None if value == target else False
        in_its_unit = converted(value, said.unit, wanted.unit)
        if in_its_unit is None:  # "$18" will do for "18 dollars per day"
            in_its_unit = converted(value, said.unit, PER.split(wanted.unit)[0])
        if in_its_unit is None:  # "8 km per day" may do for "8 km"
            is_rate = converted(value, PER.split(said.unit)[0], wanted.unit) == target
            return None if is_rate and not PER.search(wanted.unit) else False
        value = in_its_unit
    return _close(value, target, said, wanted)


def _values(
    said: Amount, wanted: Amount, algebra: Algebra
) -> tuple[Fraction, Fraction] | bool | None:
    if said.value is not None and wanted.value is not None and not wanted.is_relation:
        return said.value, wanted.value
    one, other = (x.whole if wanted.is_relation else x.formula for x in (said, wanted))
    if one.replace(" ", "") == other.replace(" ", ""):
        return Fraction(1), Fraction(1)
    return algebra(one, other)


def _close(value: Fraction, target: Fraction, said: Amount, wanted: Amount) -> bool | None:
    """Equal by relative size, or else one is the other as rounded."""
    gap = abs(value - target)
    is_exact = None not in (said.value, wanted.value)
    if gap <= (0 if is_exact and value.denominator == 1 else _NOISE * abs(target)):
        return True
    for rounded, size, other in ((said, value, wanted), (wanted, target, said)):
        decimal = regex.match(r"-?([\d,]*\.\d+)", rounded.formula)
        digits = int(regex.sub(r"\D", "", decimal[1])) if decimal else 0
        if digits and gap <= abs(size) / digits / 2:  # half of its last place
            never_ends = other.value is None or (other.value * 10**30).denominator > 1
            return True if never_ends and len(str(digits)) >= _ENOUGH_DIGITS else None
    return False
