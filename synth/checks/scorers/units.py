"""Units of measure and of money, by Pint and by the names in profiles/<code>/answers.toml."""

from contextlib import suppress
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

import regex

from synth.checks.scorers.reading import answer_words
from synth.text.languages import ASCII_LANGUAGE, profile

PER = regex.compile("/| per |每")
_WORD = r"(?:°\ ?[CF]\b|[A-Za-zμΩ]+)(?:\^-?\d)?"


def unit_at(text: str, at: int) -> tuple[str, int]:
    """The word or sign that follows a number, which may be no unit, and where it ends."""
    found = _pattern().match(text, at)
    if not found or (found[1] in profile(ASCII_LANGUAGE).stop_words - {"m", "s", "am"}):
        return "", at
    return found[1], found.end()


@cache
def _aliases() -> dict[str, str]:
    return {name: unit for language in answer_words() for name, unit in language.units.items()}


@cache
def _pattern() -> regex.Pattern[str]:
    signs = sorted((x for x in _aliases() if not x.isascii() or not x.isalpha()), key=len)
    one = rf"(?:(?:square|cubic)\ )?{_WORD}|{'|'.join(map(regex.escape, reversed(signs)))}"
    return regex.compile(rf"[ -]?((?:{one})(?:(?:/|\ per\ |每)(?:{one}))?)")


def is_unit(name: str) -> bool:
    return _quantity(name) is not None


def converted(value: Fraction, unit: str, to: str) -> Fraction | None:
    """None unless both are units, and of one dimension."""
    source, target = _quantity(unit), _quantity(to)
    if source is None or target is None or source.dimensionality != target.dimensionality:
        return None
    with suppress(ArithmeticError, TypeError):
        amount = type(source)(value * source.magnitude, source.units).to(target.units)
        return Fraction(amount.magnitude) / Fraction(target.magnitude)
    return None


@lru_cache(4096)
def _quantity(name: str) -> Any:
    """One of the unit as Pint has it, or None for a word such as "apples"."""
    import pint

    registry, quantity = _registry(), None
    for part in PER.split(name.replace("° ", "°")) if name else ():
        known = _aliases().get(part.lower(), part)
        unit, _, parts = known.partition("/") if known[-1].isdigit() else (known, "", "")
        try:
            # Pint reads "cats" as centi-atmospheres.
            prefixes = [found[0] for found in registry.parse_unit_name(unit)]
            if len(unit) > 3 and prefixes and all(x and not unit.startswith(x) for x in prefixes):
                return None
            one = registry.Quantity(Fraction(1, int(parts or 1)), unit)
            quantity = one if quantity is None else quantity / one
        except (pint.PintError, ValueError, TypeError, AttributeError):
            return _quantity(name.lower()) if name != name.lower() else None
    return quantity


@cache
def _registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry(non_int_type=Fraction, on_redefinition="ignore")
    for currency in ("dollar", "euro", "yuan"):
        registry.define(f"{currency} = [{currency}]")
    registry.define("cent = dollar / 100")
    return registry
