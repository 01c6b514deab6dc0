"""Whether a call's arguments are what the user said, and not the model's invention."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from synth.checks.rules.grounding import content_words, unsupported_number, word_support
from synth.text.phrases import contains

_MOMENT = re.compile(r"(?:(\d{4})-\d\d-(\d\d))?[T ]?(?:(\d\d?):\d\d[\d:.Z+-]*)?")
_CODE = re.compile(r"[A-Z]{2,3}|[a-z]{2}(?:-[A-Z]{2})?")  # a currency, airport or language
_LEAST_SHARE, _FREE_TEXT_WORDS = 0.6, 4


def invented_value(arguments: Any, schema: Mapping[str, Any], said: str, lang: str) -> str | None:
    """A call has a value that is nowhere in the chat before it.

    Choices, switches, defaults and short codes are left to the judge: users word those freely.
    """
    for path, value in _literals(arguments, schema, schema, ""):
        if not is_given(value, said, lang):
            return f"{path} = {value!r}"
    return None


def is_literal(value: Any, schema: Mapping[str, Any], root: Mapping[str, Any]) -> bool:
    """Whether the user would have to spell `value` out."""
    return any(_literals(value, schema, root, ""))


def is_given(value: str | float, said: str, lang: str) -> bool:
    if not isinstance(value, str):
        return value in (0, 1) or _has_number(abs(value), said)
    if contains(said, value):
        return True
    if moment := _MOMENT.fullmatch(value):  # its month may be a name, and its hour 12 less
        year, day, hour = (int(x) if x else None for x in moment.groups())
        hours = () if hour is None or (year and not hour) else (hour, hour % 12 or 12)
        has_date = all(_has_number(x, said) for x in (year, day) if x)
        return bool(value) and has_date and (not hours or any(_has_number(x, said) for x in hours))
    least = _LEAST_SHARE if len(content_words(value, lang)) >= _FREE_TEXT_WORDS else 1
    return word_support(value, said, lang) >= least and not unsupported_number(value, said)


def _has_number(value: float, said: str) -> bool:
    return not unsupported_number(f"{value:f}", said)


def _literals(
    value: Any, schema: Any, root: Mapping[str, Any], path: str
) -> Iterator[tuple[str, str | float]]:
    forms = list(_forms(schema, root))
    if any("enum" in x or "const" in x or x.get("default", x) == value for x in forms):
        return
    if isinstance(value, dict):
        fields = {name: part for x in forms for name, part in x.get("properties", {}).items()}
        for name, inner in value.items():
            yield from _literals(inner, fields.get(name), root, f"{path}.{name}".lstrip("."))
    elif isinstance(value, list):
        items = next((x["items"] for x in forms if "items" in x), None)
        for inner in value:
            yield from _literals(inner, items, root, path)
    elif not (value is None or isinstance(value, bool) or _CODE.fullmatch(str(value))):
        yield path, value


def _forms(schema: Any, root: Mapping[str, Any], depth: int = 0) -> Iterator[Mapping[str, Any]]:
    """A schema, and those that it refers to or chooses among."""
    if isinstance(schema, dict) and depth < 8:
        yield schema
        folder, _, name = schema.get("$ref", "").removeprefix("#/").partition("/")
        parts = (part for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, ()))
        for inner in (root.get(folder, {}).get(name), *parts):
            yield from _forms(inner, root, depth + 1)
