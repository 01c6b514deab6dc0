"""Other formats' tool definitions and calls, in OpenAI's form, which chat templates take.

What cannot be converted raises ValueError, with the cause.
"""

import re
from collections.abc import Iterator
from typing import Any

from synth.io.examples.columns import plain
from synth.io.examples.turns import is_blank
from synth.io.examples.values import decoded, listed

Json = dict[str, Any]
_GROUPS = ("functiondeclarations", "toolspec", "tools", "functions")  # Gemini's, Bedrock's, MCP's
_SCHEMA_KEY = re.compile(r".*(?:param|input|arg|参数).*|(?:json)?schema")
_RESULT_KEY = re.compile(r"output|response|return|result")
TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
TYPES |= {"list": "array", "dict": "object"}
TYPES |= {name: name for name in TYPES.values()}
_VALUES = ("default", "const", "enum", "examples")  # in a schema, these hold data
_CALL_KEYS = {
    "name": "name toolname functionname function tool",
    "arguments": "arguments args parameters params input toolinput 参数",
    "id": "callid toolcallid tooluseid id",
}


def tools_of(value: Any) -> list[Json]:
    """Tool definitions, each with its schema as `parameters`, and without null padding."""
    return [_tool(unpadded(tool) if _has_null(tool) else tool) for tool in _listed_tools(value)]


def has_padding(value: Any) -> bool:
    """Whether tool definitions have the nulls that Arrow adds for the other tools' keys."""
    return any(map(_has_null, _listed_tools(value)))


def calls_of(value: Any) -> Iterator[tuple[Json, bool]]:
    """Each call, and whether its arguments were JSON text, which nothing pads."""
    for call in map(decoded, listed(value)):
        if is_blank(call):
            continue
        if not isinstance(call, dict):
            raise ValueError("a tool call has no name")
        keys = {plain(key): key for key in call if call[key] is not None}
        inner = next((x for x in call.values() if isinstance(x, dict) and "name" in x), None)
        if isinstance(call.get("function"), dict) or keys.keys() <= {"functioncall", "tooluse"}:
            call = {key: x for key, x in call.items() if x is not inner} | (inner or {})
            keys = {plain(key): key for key in call if call[key] is not None}
        found = {
            field: next((call[keys.pop(name)] for name in names.split() if name in keys), None)
            for field, names in _CALL_KEYS.items()
        }
        if not (found["name"] and isinstance(found["name"], str)):
            raise ValueError("a tool call has no name")
        for name, key in keys.items():
            if name not in ("type", "index", "id") and call[key]:
                if found["arguments"] is None:
                    raise ValueError(f"a tool call has '{key}' and no 'arguments'")
                if _RESULT_KEY.search(name):
                    raise ValueError(f"a tool call has '{key}'; move it to a turn of the tool")
        if not isinstance(arguments := decoded(found["arguments"] or {}), dict):
            raise ValueError("a tool call's arguments are not an object")
        made = {"type": "function", "function": {"name": found["name"], "arguments": arguments}}
        is_text = isinstance(value, str) or isinstance(found["arguments"], str)
        yield made | {"id": found["id"]} if found["id"] else made, is_text


def unpad_call(call: Json, tools: list[Json]) -> None:
    """Undo what Arrow did to the arguments, to give them the type of all other calls' arguments."""
    function = call["function"]
    defined = (tool.get("function") for tool in tools)
    own = next((x for x in defined if isinstance(x, dict) and x["name"] == function["name"]), {})
    function["arguments"] = _as_given(function["arguments"], own.get("parameters"))


def _as_given(value: Any, schema: Any) -> Any:
    """Without the nulls that `schema` does not allow, and with its integers whole again."""
    schema = schema if isinstance(schema, dict) else {}
    if isinstance(value, list):
        return [_as_given(item, schema.get("items")) for item in value]
    if not isinstance(value, dict):
        is_whole = isinstance(value, float) and value.is_integer()
        return int(value) if is_whole and schema.get("type") == "integer" else value
    fields = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    return {
        key: _as_given(inner, fields.get(key))
        for key, inner in value.items()
        if inner is not None or _allows_null(fields.get(key))
    }


def _allows_null(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    kinds, forms = schema.get("type"), schema.get("anyOf") or schema.get("oneOf")
    has_null = kinds == "null" or (isinstance(kinds, list) and "null" in kinds)
    has_null |= isinstance(forms, list) and any(map(_allows_null, forms))
    return has_null or schema.get("nullable") is True


def _listed_tools(value: Any) -> Iterator[Json]:
    for tool in map(decoded, listed(value)):
        if is_blank(tool):
            continue
        if not isinstance(tool, dict):
            raise ValueError("a tool is not an object")
        groups = [tool[key] for key in tool if plain(key) in _GROUPS and tool[key]]
        yield from _listed_tools(groups[0]) if groups and not tool.get("name") else [tool]


def _has_null(schema: Any, is_names: bool = False) -> bool:
    """`is_names`: its keys are arguments' names, and no keywords."""
    if isinstance(schema, list):
        return any(map(_has_null, schema))
    return isinstance(schema, dict) and any(
        inner is None or _has_null(inner, key == "properties" and not is_names)
        for key, inner in schema.items()
        if is_names or key not in ("default", "const")
        if is_names or key not in _VALUES or inner is None
    )


def unpadded(schema: Any) -> Any:
    """A tool or a part of one without its nulls, but for a default that may be null."""
    if isinstance(schema, list):
        return list(map(unpadded, schema))
    if not isinstance(schema, dict):
        return schema
    return {
        key: unpadded(inner)
        for key, inner in schema.items()
        if inner is not None or (key == "default" and _allows_null(schema))
    }


def _tool(tool: Json) -> Json:
    if "name" in tool:
        return {"type": "function", "function": _function(tool, "type")}
    if isinstance(function := decoded(tool.get("function")), dict):
        if "name" not in function:
            raise ValueError("a tool has no name")
        return tool | {"function": _function(function)}
    return tool  # one that the server carries out, such as a web search


def _function(given: Json, *dropped: str) -> Json:
    function = {key: value for key, value in given.items() if key not in dropped}
    if isinstance(function.get("parameters"), str):
        function["parameters"] = decoded(function["parameters"] or {})
    if own := function.get("parameters"):
        is_gemini = isinstance(own, dict) and own.get("type") == "OBJECT"
        return function | {"parameters": _typed(own)} if is_gemini else function
    for key, value in function.items():
        has_fields = isinstance(value, dict) and "properties" in value
        is_named = _SCHEMA_KEY.fullmatch(plain(key)) and isinstance(value, dict | list | str)
        if value and (has_fields or is_named) and not _RESULT_KEY.search(key.lower()):
            del function[key]
            return function | {"parameters": _schema(decoded(value), key)}
    return function


def by_name(value: Any) -> Any:
    """A list of named arguments as a mapping. Anything else passes through."""
    if isinstance(value, list) and all(isinstance(x, dict) and "name" in x for x in value):
        return {str(x["name"]): {k: v for k, v in x.items() if k != "name"} for x in value}
    return value


def _schema(value: Any, key: str) -> Json:
    """A JSON Schema, or one made of a description for each argument, as Cohere has them."""
    value = by_name(value)
    if isinstance(value, dict) and value.keys() == {"json"}:  # Bedrock
        value = decoded(value["json"])
    if isinstance(value, dict) and ("properties" in value or isinstance(value.get("type"), str)):
        return dict(_typed(value))
    if not (isinstance(value, dict) and all(isinstance(x, dict) for x in value.values())):
        raise ValueError(f"a tool's '{key}' is no JSON Schema; write one as 'parameters'")
    required = [name for name, field in value.items() if field.get("required") is True]
    fields = {
        name: {k: v for k, v in field.items() if k != "required" or isinstance(v, list)}
        for name, field in value.items()
    }
    return {"type": "object", "properties": _typed(fields), "required": required}


def _typed(schema: Any) -> Any:
    """With JSON Schema's names for Python's and Gemini's types."""
    if isinstance(schema, list):
        return list(map(_typed, schema))
    if not isinstance(schema, dict):
        return schema
    typed = {
        key: x if key in _VALUES and "type" in schema else _typed(x) for key, x in schema.items()
    }
    if isinstance(kind := schema.get("type"), str):
        typed["type"] = TYPES.get(kind.lower().partition("[")[0], kind)
    return typed
