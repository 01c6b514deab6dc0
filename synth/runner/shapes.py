"""Declared shapes of replies: the schema to send, and the check of what comes back.

A reader raises `ValueError` with a sentence that the model is shown when it is asked again.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import orjson
from pydantic import PydanticUserError, TypeAdapter, ValidationError

from synth.errors import SynthError

_FENCED = re.compile(r"^```\w*[ \t]*\r?\n(.*)^```", re.S | re.M)
_MOST_ERRORS, _LONGEST_ERROR = 5, 200


class Shape(NamedTuple):
    schema: dict[str, Any]
    validate: Callable[[str], Any]  # JSON text in, the value out

    def read(self, reply: str) -> Any:
        """The value in a reply that is JSON, or that has JSON in its one code block."""
        fence = max(reply.find("```"), 0)
        fenced = not reply.startswith(("{", "[", '"')) and _FENCED.match(reply[fence:])
        return self.validate(fenced[1] if fenced else reply)


def shape_of(declared: Any) -> Shape:
    """From a JSON Schema, or from a Pydantic model or any other type that Pydantic takes."""
    if isinstance(declared, Mapping):
        return _from_schema(orjson.dumps(dict(declared)))
    try:
        return _from_type(declared)
    except (PydanticUserError, TypeError, NameError, SyntaxError):
        raise SynthError(
            f"shape= takes a Pydantic model or a JSON Schema as a dict, not {declared!r:.80}."
        ) from None


@lru_cache(256)
def _from_type(declared: Any) -> Shape:
    adapter = TypeAdapter(declared)

    def validate(text: str) -> Any:
        _parse(text)  # Pydantic would take NaN, which no JSON file can hold
        try:
            return adapter.validate_json(text)
        except ValidationError as error:
            raise _explained((each["loc"], each["msg"]) for each in error.errors()) from None

    return Shape(adapter.json_schema(), validate)


@lru_cache(256)
def _from_schema(source: bytes) -> Shape:
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    schema = orjson.loads(source)
    kind = jsonschema.validators.validator_for(schema)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise SynthError(f"Not a JSON Schema, at {error.json_path}: {error.message}.") from None
    # With an empty registry, a $ref to a URL is never fetched.
    validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)

    def validate(text: str) -> Any:
        try:
            errors = list(validator.iter_errors(value := _parse(text)))
        except Unresolvable as error:
            raise SynthError(f"A JSON Schema refers to {error.ref}. Put it in $defs.") from None
        if errors:
            raise _explained((error.absolute_path, error.message) for error in errors)
        return value

    return Shape(schema, validate)


def _parse(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg}, line {error.lineno})") from None


def _explained(errors: Iterable[tuple[Iterable[object], str]]) -> ValueError:
    lines = [f"{'.'.join(map(str, path)) or 'the value'}: {problem}" for path, problem in errors]
    return ValueError("; ".join(line[:_LONGEST_ERROR] for line in lines[:_MOST_ERRORS]))


class Toolbox:
    """The tools of one request, each given as in OpenAI's API or as its bare function."""

    def __init__(self, tools: Iterable[Any]) -> None:
        self.definitions: list[dict[str, Any]] = []
        self._arguments: dict[str, Shape] = {}
        for tool in tools:
            function = tool.get("function", tool) if isinstance(tool, Mapping) else None
            if not (isinstance(function, Mapping) and isinstance(function.get("name"), str)):
                raise SynthError(
                    "tools= takes a list of dicts with a name, a description and parameters "
                    f"(a JSON Schema), not {tool!r:.80}."
                )
            self.definitions.append({"type": "function", "function": dict(function)})
            self._arguments[function["name"]] = shape_of(function.get("parameters") or {})

    def check(self, calls: list[dict[str, Any]]) -> None:
        for function in (call["function"] for call in calls):
            name, arguments = function["name"], function["arguments"]
            if name not in self._arguments:
                raise ValueError(f"there is no tool '{name}', only {', '.join(self._arguments)}")
            if not isinstance(arguments, dict):
                raise ValueError(f"the arguments of {name} are not a JSON object")
            try:
                self._arguments[name].validate(orjson.dumps(arguments).decode())
            except ValueError as error:
                raise ValueError(f"in the arguments of {name}, {error}") from None


def sample_value(schema: Any, text: str, root: Any = None, depth: int = 0) -> Any:
    """A plain value for a dry run to go on with. It may miss a pattern or a custom check."""
    if not isinstance(schema, dict) or depth > 12:
        return None
    root = root or schema
    if reference := schema.get("$ref"):
        schema = root
        for name in reference.split("/")[1:]:
            schema = schema.get(name, {})
    elif choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        schema = choices[-1] if depth > 6 else choices[0]  # the last is null if it is optional
    if "$ref" in schema and not reference:
        return sample_value(schema, text, root, depth + 1)
    if values := [schema["const"]] if "const" in schema else schema.get("enum"):
        return values[0]
    kind = schema.get("type", "object" if "properties" in schema else "string")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            fields = schema.get("properties", {}).items()
            return {name: sample_value(part, text, root, depth + 1) for name, part in fields}
        case "array":
            count = max(schema.get("minItems", 0), depth <= 6)
            return [sample_value(schema.get("items", {}), text, root, depth + 1)] * count
        case "integer" | "number":
            least = schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1)
            return min(least, schema.get("maximum", least))
        case "string":
            return text.ljust(schema.get("minLength", 0), ".")[: schema.get("maxLength")]
    return True if "boolean" in kind else None
