"""Declared shapes of replies: the schema to send, and the check of what comes back.

A reader raises `ValueError` with a sentence that the model is shown when it is asked again.
One whose check takes too long raises `Reject`, or `OverLimit` if it keeps doing so.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, takewhile
from typing import Any, NamedTuple

import orjson
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import SchemaError, from_json

from synth.core.errors import SynthError, unknown
from synth.text.allowance import OverLimit, Overruns

_FENCED = re.compile(r"^```\w*[ \t]*\r?\n(.*)^```", re.S | re.M)
_BROKEN_OFF = re.compile(r'[^\W\d_][,:]? "\s*[,}\]]')
_MOST_ERRORS, _LONGEST_ERROR = 5, 200
MOST_LEVELS, MOST_PARTS = 64, 20_000  # of the objects and lists in a schema
_MOST_SAMPLED = 100_000
_ANNOTATIONS = (
    *("title", "description", "default", "examples", "definitions", "then", "else"),
    *("minContains", "maxContains", "deprecated", "readOnly", "writeOnly", "discriminator"),
)

Schema = dict[str, Any]
TEXT: Schema = {"type": "string"}
TWO_TEXTS: Schema = {"type": "array", "items": TEXT, "minItems": 2, "maxItems": 2}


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
    if isinstance(declared, Shape):
        return declared
    if isinstance(declared, Mapping):
        return _from_schema(_as_json(dict(declared)))
    try:
        return _from_type(declared)
    except (RecursionError, SchemaError) as error:
        cause = str(error).splitlines()[-1].strip()
        raise OverLimit(f"Pydantic cannot build the shape ({cause:.200}). Simplify it.") from None
    except (PydanticUserError, TypeError, NameError, SyntaxError):
        raise SynthError(
            f"shape= takes a Pydantic model or a JSON Schema as a dict, not {declared!r:.80}."
        ) from None


def written_shape(schema: Schema) -> Shape:
    """From a user's schema. JSON Schema ignores a misspelt keyword, so here it is refused."""
    shape = shape_of(schema)
    _refuse_misspelt(schema)
    return shape


def _refuse_misspelt(schema: Schema) -> None:
    from jsonschema import Draft202012Validator

    known = {*Draft202012Validator.VALIDATORS, *_ANNOTATIONS}
    for key in schema.keys() - known:
        if not key.startswith(("$", "x-")):
            raise unknown("JSON Schema keyword", key, known)
    fields = schema.get("properties", {})
    for name in set(schema.get("required", ())) - fields.keys() if fields else ():
        raise unknown("property in 'required':", name, fields)
    for part in [*fields.values(), schema.get("items")]:
        if isinstance(part, dict) and "$ref" not in part:
            _refuse_misspelt(part)


def object_shape(*texts: str, **others: Schema) -> Schema:
    """The schema of an object that has just these fields, in this order."""
    fields = dict.fromkeys(texts, TEXT) | others
    closed = {"required": list(fields), "additionalProperties": False}
    return {"type": "object", "properties": fields, **closed}


def prose_shape(schema: Schema) -> Shape:
    """A shape whose texts are prose, so that none may end in a word and a space.

    One that does broke off where the model opened a quotation, which the grammar took for its end.
    """
    shape = shape_of(schema)

    def validate(text: str) -> Any:
        if _BROKEN_OFF.search(text):
            raise ValueError("a text breaks off at a quotation mark; inside a text, write ' for it")
        return shape.validate(text)

    return Shape(shape.schema, validate)


def list_shape(name: str, item: Schema, least: int, most: int, wanted: int = 0) -> Shape:
    """An object with the list `name`, read as that list.

    A server that ignores the schema may write words round it, or over `most` items, or under
    the number `wanted`. All these pass.
    """
    listed = {"type": "array", "items": item, "minItems": least}
    unbounded = prose_shape(object_shape(**{name: listed}))

    def validate(text: str) -> Any:
        return unbounded.validate(_object_in(text))[name]

    bounds = {"minItems": max(least, wanted), "maxItems": most}
    return Shape(object_shape(**{name: listed | bounds}), validate)


def _object_in(text: str) -> str:
    """Its one object as strict JSON, or else the text from its first brace on.

    Bare line breaks in a string, and braces left over at the end, are not worth a second request.
    """
    text = text[max(text.find("{"), 0) :]
    with suppress(ValueError, RecursionError):
        value, end = json.JSONDecoder(strict=False).raw_decode(text)
        if "{" not in text[end:]:
            return json.dumps(value, ensure_ascii=False)
    return text


def finished_items(reply: str, name: str, item: Schema) -> list[Any]:
    """Of an object that is cut off inside its list `name`, the whole items that fit `item`."""
    found = []
    with suppress(ValueError, LookupError, TypeError):  # an unfinished text is left out
        for one in from_json(reply[reply.index("{") :], allow_partial=True)[name]:
            found.append(shape_of(item).validate(orjson.dumps(one).decode()))
    return found


def stripped(value: Any) -> Any:
    """A text, or each text in an object or a list, without the white space around it."""
    if isinstance(value, dict):
        return {name: stripped(part) for name, part in value.items()}
    if isinstance(value, list):
        return [stripped(part) for part in value]
    return value.strip() if isinstance(value, str) else value


def _as_json(schema: dict[str, Any]) -> bytes:
    """The schema as JSON. Raises `OverLimit` for one that is too large, too deep or circular."""
    level: list[Any] = [schema]
    parts = 0
    for _ in range(MOST_LEVELS):
        inner = (x for part in level for x in (part.values() if isinstance(part, dict) else part))
        nested = (x for x in inner if isinstance(x, (dict, list, tuple)))
        level = list(islice(nested, MOST_PARTS + 1))
        if (parts := parts + len(level)) > MOST_PARTS:
            raise OverLimit(f"A JSON Schema has over {MOST_PARTS:,} objects and lists. Shorten it.")
        if not level:
            break
    else:
        raise OverLimit(f"A JSON Schema is nested over {MOST_LEVELS} levels deep. Flatten it.")
    try:
        return orjson.dumps(schema)
    except TypeError as error:
        raise SynthError(f"Not a JSON Schema: it is not plain JSON ({error}).") from None


@lru_cache(256)
def _from_type(declared: Any) -> Shape:
    adapter = TypeAdapter(declared)

    def validate(text: str) -> Any:
        _parse(text)  # Pydantic would take NaN, which no JSON file can hold
        try:
            return adapter.validate_json(text)
        except ValidationError as error:
            raise _explained((each["loc"], each["msg"]) for each in error.errors()) from None

    _as_json(schema := adapter.json_schema())
    return Shape(schema, validate)


@lru_cache(256)
def _from_schema(source: bytes) -> Shape:
    from synth.text.json_schemas import SchemaCheck  # its library is slow to load

    schema = orjson.loads(source)
    check, overruns = SchemaCheck(schema), Overruns()

    def validate(text: str) -> Any:
        value = _parse(text)
        with overruns.counted():
            errors = check.errors(value, _MOST_ERRORS)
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
            except orjson.JSONEncodeError as error:
                raise ValueError(f"the arguments of {name} are not plain JSON ({error})") from None
            except ValueError as error:
                raise ValueError(f"in the arguments of {name}, {error}") from None


def referred_to(reference: object, root: Any) -> Any:
    """The part of the schema `root` that a `$ref` names. Empty if there is none."""
    part = root
    for name in str(reference).split("/")[1:]:
        part = part.get(name, {}) if isinstance(part, dict) else {}
    return part


def sample_value(schema: Any, text: str, root: Any = None) -> Any:
    """A plain value for a dry run to go on with. It may miss a pattern or a custom check."""
    return _Sampler(root or schema, text).value(schema, 0)


@dataclass
class _Sampler:
    root: Any
    text: str
    room: int = _MOST_SAMPLED  # values and characters that may still be made

    def value(self, schema: Any, depth: int) -> Any:
        self.room -= 1
        if not isinstance(schema, dict) or depth > 12 or self.room < 0:
            return None
        if reference := schema.get("$ref"):
            schema = referred_to(reference, self.root)
        elif choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            schema = choices[-1] if depth > 6 else choices[0]  # the last is null if it is optional
        if not isinstance(schema, dict):
            return None
        if "$ref" in schema and not reference:
            return self.value(schema, depth + 1)
        if values := [schema["const"]] if "const" in schema else schema.get("enum"):
            return values[0]
        kind = schema.get("type", "object" if "properties" in schema else "string")
        match kind[0] if isinstance(kind, list) else kind:
            case "object":
                fields = schema.get("properties", {}).items()
                return {name: self.value(part, depth + 1) for name, part in fields}
            case "array":
                count = min(max(int(schema.get("minItems", 0)), int(depth <= 6)), self.room)
                items = takewhile(lambda _: self.room > 0, range(count))
                return [self.value(schema.get("items", {}), depth + 1) for _ in items]
            case "integer" | "number":
                least = schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1)
                return min(least, schema.get("maximum", least))
            case "string":
                self.room -= (length := min(int(schema.get("minLength", 0)), self.room))
                return self.text.ljust(length, ".")[: schema.get("maxLength")]
        return True if "boolean" in kind else None
