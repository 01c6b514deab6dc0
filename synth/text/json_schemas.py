"""The one place where a JSON Schema is checked and applied. Each is held to a size and a time."""

import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache
from itertools import islice
from typing import Any

import attrs
import jsonschema
from jsonschema_specifications import REGISTRY  # the drafts alone, so nothing is ever fetched
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from synth.core.errors import SynthError
from synth.text.allowance import Clock, OverLimit
from synth.text.user_patterns import compile_pattern, search_in_time

MOST_CHECKS = 10_000  # of one value, once references are followed
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
# Keywords that hold schemas: for the value itself or for its parts; directly, or by name.
_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_SAME_VALUE_BY_NAME = ("dependentSchemas", "dependencies")
_PARTS = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
)
_PARTS_BY_NAME = ("properties", "patternProperties")
_CLOCK: ContextVar[Clock] = ContextVar("clock")
_UNTIMED_STEPS = 200


class SchemaCheck:
    """Raises `SynthError` for what is no JSON Schema, and `OverLimit` for one past a limit."""

    def __init__(self, schema: dict[str, Any]) -> None:
        if not isinstance(schema.get("$schema", ""), str):
            raise SynthError("Not a JSON Schema: its $schema is not a text.")
        self._schema = schema
        self._draft: Any = jsonschema.validators.validator_for(schema)
        dialect = self._draft.META_SCHEMA["$schema"]
        self._resource = specification_with(dialect).create_resource
        self._checks: dict[int, int | None] = {}  # by a part's id; None while it is being counted
        self._with_key_patterns: set[int] = set()
        try:
            self._check_form(schema)
            self._waiting = [(schema, REGISTRY.resolver_with_root(self._resource(schema)))]
            while self._waiting:
                self._count(*self._waiting.pop())
        except RecursionError:
            raise OverLimit("A JSON Schema has too long a chain of $ref. Shorten it.") from None
        self._validator = self._validator_of(schema)

    def errors(self, value: Any, most: int) -> list[jsonschema.ValidationError]:
        """The first ways in which `value` does not fit. Raises `OverLimit` if it takes too long."""
        token = _CLOCK.set(Clock("Checking a value against the JSON Schema", _UNTIMED_STEPS))
        try:
            validator = self._validator
            if self._with_key_patterns:
                validator = self._validator_of(self._spelled_out(self._schema, set(_keys(value))))
            return list(islice(validator.iter_errors(value), most))
        except (RecursionError, OverflowError):
            raise OverLimit("The value is too deep or too large for its JSON Schema.") from None
        except Unresolvable as error:
            raise _unresolved(error.ref) from None
        finally:
            _CLOCK.reset(token)

    def _validator_of(self, schema: Any) -> Any:
        formats = self._draft.FORMAT_CHECKER
        return _bounded(self._draft)(schema, registry=REGISTRY, format_checker=formats)

    def _check_form(self, schema: Any) -> None:
        try:
            self._draft.check_schema(schema, format_checker=None)
        except jsonschema.SchemaError as error:
            raise SynthError(
                f"Not a JSON Schema, at {error.json_path}: {error.message:.200}."
            ) from None

    def _count(self, part: Any, resolver: Any) -> int:
        """How many schemas `part` applies to one value. Those for the value's parts are queued."""
        if not isinstance(part, dict):
            return 1
        if id(part) in self._checks:
            if (known := self._checks[id(part)]) is None:
                raise OverLimit("A $ref in a JSON Schema leads back to itself. Remove the loop.")
            return known
        self._checks[id(part)] = None
        self._check_patterns(part)
        same = self._inside(part, _SAME_VALUE, _SAME_VALUE_BY_NAME, resolver)
        targets = [self._target(part[key], resolver) for key in _REFERENCES if key in part]
        count = self._checks[id(part)] = 1 + sum(self._count(*one) for one in same + targets)
        if count > MOST_CHECKS:
            raise OverLimit(
                f"A JSON Schema checks one value over {MOST_CHECKS:,} times, once each $ref is "
                "followed. Simplify it."
            )
        self._waiting += self._inside(part, _PARTS, _PARTS_BY_NAME, resolver)
        return count

    def _inside(
        self, part: dict[str, Any], direct: tuple[str, ...], named: tuple[str, ...], resolver: Any
    ) -> list[tuple[Any, Any]]:
        found = [part.get(key) for key in direct]
        found += [list(part[key].values()) for key in named if isinstance(part.get(key), dict)]
        schemas = (x for one in found for x in (one if isinstance(one, list) else [one]))
        return [
            (x, resolver.in_subresource(self._resource(x))) for x in schemas if isinstance(x, dict)
        ]

    def _target(self, reference: Any, resolver: Any) -> tuple[Any, Any]:
        try:
            found = resolver.lookup(reference)
        except (Unresolvable, ValueError, TypeError, AttributeError):
            raise _unresolved(reference) from None
        if id(found.contents) not in self._checks:  # it may lie where no schema was expected
            self._check_form(found.contents)
        return found.contents, found.resolver

    def _check_patterns(self, part: dict[str, Any]) -> None:
        if by_key := part.get("patternProperties", {}):
            self._with_key_patterns.add(id(by_key))
        for source in [*by_key, *filter(None, [part.get("pattern")])]:
            compile_pattern(source)

    def _spelled_out(self, part: Any, keys: set[str]) -> Any:
        """A copy in which each pattern for keys is a list of the `keys` that it matches.

        Three of the library's keywords run these patterns, with no limit on their time.
        """
        if isinstance(part, list):
            return [self._spelled_out(x, keys) for x in part]
        if not isinstance(part, dict):
            return part
        copy = {name: self._spelled_out(x, keys) for name, x in part.items()}
        if id(part) not in self._with_key_patterns:
            return copy
        return {_MatchedKeys(source, keys): x for source, x in copy.items()}


class _MatchedKeys(str):
    """A pattern of plain alternatives, which a message shows as the one that it stands for."""

    source: str

    def __new__(cls, source: str, keys: set[str]) -> "_MatchedKeys":
        matched = "|".join(re.escape(key) + r"\Z" for key in sorted(keys) if _matches(source, key))
        # The comment keeps two patterns apart that match the same keys.
        pattern = super().__new__(cls, f"^(?:{matched or '(?!)'})(?#{source.encode().hex()})")
        pattern.source = source
        return pattern

    def __repr__(self) -> str:
        return repr(self.source)


@cache
def _bounded(draft: Any) -> Any:
    extend: Callable[..., Any] = jsonschema.validators.extend
    validator = extend(draft, {"pattern": _pattern, "uniqueItems": _unique_items})
    validator.evolve = _evolve
    return validator


def _evolve(validator: Any, **changes: Any) -> Any:
    """Called for each schema that is applied. The library's own would leave the bounded class."""
    _CLOCK.get().step()
    return attrs.evolve(validator, **changes)


def _matches(source: str, text: str) -> bool:
    _CLOCK.get().step(_UNTIMED_STEPS + 1)
    return bool(search_in_time(compile_pattern(source), text))


def _pattern(_: Any, source: str, value: Any, schema: Any) -> Iterator[Exception]:
    if isinstance(value, str) and not _matches(source, value):
        yield jsonschema.ValidationError(f"{value!r} does not match {source!r}")


def _unique_items(_: Any, is_wanted: bool, value: Any, schema: Any) -> Iterator[Exception]:
    """`uniqueItems` in linear time. The library's own compares every pair of objects."""
    if is_wanted and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield jsonschema.ValidationError(f"{value!r} has non-unique elements")


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return frozenset((key, _hashable(x)) for key, x in value.items())
    if isinstance(value, list):
        return "list", *map(_hashable, value)
    return isinstance(value, bool), value  # true is not 1


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _keys(inner)


def _unresolved(reference: object) -> SynthError:
    return SynthError(f"A JSON Schema refers to {reference!s:.200}. Put it in $defs.")
