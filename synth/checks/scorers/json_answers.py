"""Rules for answers that are JSON, or tool calls."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from synth.checks.scorers.reading import without_thinking
from synth.checks.scorers.verdict import Verdict, right, undecided, wrong

Fields = Counter[tuple[str, str]]  # each field's name and value; a list gives one for each item
_FENCE = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL | re.IGNORECASE)
_MOST_TRIES = 200  # brackets at which a value is sought


def json_value(text: str) -> dict[str, Any] | list[Any] | None:
    """The object or array that the whole text is, in a code fence or not. Otherwise None."""
    fenced = _FENCE.fullmatch(text := text.strip())
    try:
        value = json.loads(fenced[1] if fenced else text, parse_constant=int)  # refuses NaN
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list) else None


def values_in(reply: str, kind: type) -> list[Any]:
    """The different objects, or else arrays, that stand in a reply and inside no other."""
    text, end, found = without_thinking(reply), 0, {}
    for bracket in islice(re.finditer(r"[{\[]", text), _MOST_TRIES):
        if bracket.start() >= end:
            with suppress(ValueError, RecursionError):
                value, end = json.JSONDecoder(parse_constant=int).raw_decode(text, bracket.start())
                found[canonical(value)] = value
                continue
            if re.match(r'\{\s*"|\[\s*\{', text[bracket.start() :]):
                break  # what is whole inside broken JSON is no answer
    return [value for value in found.values() if isinstance(value, kind)]


def json_verdict(reply: str, wanted: dict[str, Any] | list[Any]) -> Verdict:
    """A field that is null or empty is as good as left out. Texts may differ in case and spaces."""
    values = values_in(reply, type(wanted))
    matches = [canonical(_plain(value)) == canonical(_plain(wanted)) for value in values]
    if not values:
        return wrong("it holds no JSON of the reference's kind")
    if all(matches):
        return right(canonical(values[0]))
    if any(matches):
        return undecided("it holds several JSON values")
    said, fields = fields_of(values[0]), fields_of(wanted)
    if not (differing := sorted({name for name, _ in (said - fields) + (fields - said)})):
        return undecided("it has the same values in another order")
    return wrong(f"it differs in: {', '.join(differing)}", canonical(values[0]))


def fields_in(reply: str, wanted: dict[str, Any] | list[Any]) -> Fields | None:
    """Those of the reply's first value of the kind that is wanted, if it has one."""
    return next(map(fields_of, values_in(reply, type(wanted))), None)


def fields_of(value: Any) -> Fields:
    return Counter(_leaves(_plain(value), ""))


def fields_f1(said: Fields | None, wanted: Fields) -> float:
    if said is None or not (size := said.total() + wanted.total()):
        return float(said is not None)
    return 2 * (said & wanted).total() / size


def _leaves(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, name)
    else:
        yield name or "(item)", canonical(value)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        inner = {key: _plain(x) for key, x in value.items()}
        return {key: x for key, x in inner.items() if x not in (None, "", [], {})}
    if isinstance(value, list):
        return list(map(_plain, value))
    return " ".join(value.casefold().split()) if isinstance(value, str) else value


def same_calls(
    made: Sequence[Mapping[str, Any]],
    wanted: Sequence[Mapping[str, Any]],
    defaults: Mapping[str, Mapping[str, Any]],
) -> bool:
    """Whether two lists of {"name", "arguments"} are equal, in any order.

    To state an argument's default is the same as to leave it out. `defaults` has them by tool.
    """

    def filled(call: Mapping[str, Any]) -> str:
        name, given = call["name"], call["arguments"]
        return canonical(
            [name, {**defaults.get(name, {}), **given} if isinstance(given, dict) else given]
        )

    return sorted(map(filled, made)) == sorted(map(filled, wanted))


def canonical(value: Any) -> str:
    """Equal for equal JSON values: 1.0 is 1, and true is not."""

    def number(text: str) -> float:
        return int(found) if (found := float(text)).is_integer() else found

    plain = json.loads(json.dumps(value), parse_float=number)
    return json.dumps(plain, sort_keys=True, ensure_ascii=False)
