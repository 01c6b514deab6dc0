"""Tools as the reader leaves them, in the form that a strict server takes.

What cannot be converted raises ValueError, with the cause.
"""

import hashlib
import re
from collections.abc import Callable
from typing import Any

from synth.core.errors import SynthError
from synth.core.records import Message, Reject
from synth.io.examples.tools import TYPES, Json, by_name
from synth.io.examples.values import truth
from synth.text.shapes import shape_of

_TYPES = TYPES | dict.fromkeys(("tuple", "set", "frozenset", "sequence", "iterable"), "array")
_TYPES |= {"mapping": "object", "double": "number", "long": "integer"}
_TYPES |= {"none": "null", "null": "null", "callable": "string"}  # a function comes as its source
_OPTIONAL = re.compile(r"^\s*optional\[|[,(]\s*(?:optional|default)", re.I)
_LONGEST_TYPE = 200
# Keywords that hold schemas: one, a list of them, or one for each name.
_ONE = (
    *("items", "additionalItems", "unevaluatedItems", "contains", "not", "if", "then", "else"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
)
_LISTED = ("anyOf", "oneOf", "allOf", "prefixItems")
_NAMED = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def sendable_name(name: str) -> str:
    """A name that OpenAI takes. One that loses more than its dots ends in a hash of the whole."""
    sent = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if sent == name.replace(".", "_") and 0 < len(sent) <= 64:
        return sent
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return f"{sent.strip('_')[:53] or 'tool'}_{digest[:10]}"


def sendable_tools(tools: list[Json]) -> list[Json]:
    """Each with a name that OpenAI takes, and with the JSON Schema of an object as `parameters`.

    A tool that has both comes back equal, unless it has an array without `items`.
    """
    sendable, names = [], dict[str, str]()
    for tool in tools:
        if isinstance(function := tool.get("function"), dict):
            name = str(function["name"])
            function = function | {"name": sendable_name(name)}
            if (other := names.setdefault(function["name"], name)) != name:
                raise ValueError(f"the tools '{other}' and '{name}' would be sent under one name")
            if "parameters" in function:
                function["parameters"] = _parameters(function["parameters"] or {}, name)
            tool = tool | {"function": function}
        sendable.append(tool)
    return sendable


def tools_to_send(tools: list[Json]) -> list[Json]:
    """As `sendable_tools`, but tools that cannot be converted reject their row."""
    try:
        return sendable_tools(tools)
    except ValueError as error:
        raise Reject("malformed_row", str(error)) from None


def renamed_calls(turn: Message, tools: list[Json], back: bool = False) -> Message:
    """The turn with its calls under the names that `tools` are sent by, or `back` under theirs."""
    own = (
        str(tool["function"]["name"]) for tool in tools if isinstance(tool.get("function"), dict)
    )
    names = {sendable_name(x): x for x in own} if back else {x: sendable_name(x) for x in own}
    calls = [
        call | {"function": function | {"name": names.get(function["name"], function["name"])}}
        for call in turn.tool_calls
        for function in [call["function"]]
    ]
    return turn.model_copy(update={"tool_calls": calls}) if calls else turn


def _parameters(given: Any, name: str) -> Any:
    if not isinstance(given := by_name(given), dict):
        raise ValueError(f"the parameters of '{name}' are no JSON Schema")
    schema = given | {"type": "object"} if _is_schema(given) else _of_arguments(given)
    if schema != given or _fault(schema):
        schema = _repaired(schema)
        if fault := _fault(schema):
            raise ValueError(f"the parameters of '{name}' cannot be sent ({fault.rstrip('.')})")
    return _with_items(schema)


def _fault(schema: Json) -> str:
    try:
        shape_of(schema)
    except SynthError as error:
        return str(error)
    return ""


def _is_schema(given: Json) -> bool:
    """Otherwise its keys name the arguments, and "type" or "properties" may be among them."""
    if "type" in given:
        return not isinstance(given["type"], dict)
    if isinstance(fields := given.get("properties"), dict):
        return all(isinstance(field, dict) for field in fields.values())
    return "$ref" in given or any(isinstance(given.get(key), list) for key in _LISTED)


def _of_arguments(given: Json) -> Json:
    """xLAM marks the arguments that may be left out, and Cohere those that may not."""
    fields = {name: x if isinstance(x, dict) else {"type": x} for name, x in given.items()}
    required = [name for name, field in fields.items() if field.get("required") is True]
    if not required:
        required = [name for name, field in fields.items() if not _is_optional(field)]
    return {"type": "object", "properties": fields, "required": required}


def _is_optional(field: Json) -> bool:
    is_marked = truth(field.get("optional")) or field.get("required") is False
    return is_marked or "default" in field or bool(_OPTIONAL.search(str(field.get("type"))))


def _repaired(schema: Any) -> Any:
    """With JSON Schema's types, and without the keywords whose values it does not allow."""
    if not isinstance(schema, dict):
        return schema if isinstance(schema, bool) else _of_type(schema)
    rest = {key: x for key, x in schema.items() if key not in ("type", "optional", "$schema")}
    if isinstance(rest.get("items"), list):  # an older draft's tuple
        rest["items"] = _either(list(map(_repaired, rest["items"])))
    if isinstance(rest.get("required"), list):
        rest["required"] = list(dict.fromkeys(map(str, rest["required"])))
    kept = {key: x for key, x in rest.items() if _is_allowed(key, x)}
    return _of_type(schema.get("type")) | _changed_inside(kept, _repaired)


def _is_allowed(key: str, value: Any) -> bool:
    if key in ("description", "$ref"):
        return isinstance(value, str)
    return key == "default" or not _fault(_changed_inside({key: value}, lambda _: {}))


def _with_items(schema: Any) -> Any:
    """OpenAI refuses an array that does not say what it holds."""
    if not isinstance(schema, dict):
        return schema
    schema = _changed_inside(schema, _with_items)
    kinds = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    return schema | {"items": {}} if "array" in kinds and "items" not in schema else schema


def _changed_inside(schema: Json, change: Callable[[Any], Any]) -> Json:
    """A copy, with `change` applied to each schema directly inside it."""
    changed = dict(schema)
    for key, value in schema.items():
        if key in _ONE:
            changed[key] = change(value)
        elif key in _LISTED and isinstance(value, list):
            changed[key] = list(map(change, value))
        elif key in _NAMED and isinstance(value, dict):
            changed[key] = {name: change(x) for name, x in value.items()}
    return changed


def _of_type(kind: Any) -> Json:
    """The schema of a type such as "List[int], optional". An unknown one allows any value."""
    if isinstance(kind, list):
        return _either(list(map(_of_type, kind)))
    text = _split(str(kind or "")[:_LONGEST_TYPE].lower(), ",")[0]
    if len(choices := _split(text, "|")) > 1:
        return _of_type(choices)
    name, _, inside = text.removeprefix("typing.").removesuffix("]").partition("[")
    name, parts = re.split(r"[\s(<]", name)[0], _split(inside, ",")
    if name in ("union", "optional"):
        return _of_type(parts if name == "union" else [*parts, "none"])
    schema: Json = {"type": _TYPES[name]} if name in _TYPES else {}
    if schema.get("type") == "array" and inside:
        schema["items"] = _of_type([part for part in parts if part != "..."])
        if name == "tuple" and "..." not in parts:
            schema |= {"minItems": len(parts), "maxItems": len(parts)}
    return schema


def _either(schemas: list[Any]) -> Json:
    forms = [x for n, x in enumerate(schemas) if x not in schemas[:n]]
    if not (forms and all(isinstance(x, dict) and x for x in forms)):
        return {}
    if len(forms) == 1:
        return dict(forms[0])
    if all(x.keys() == {"type"} and isinstance(x["type"], str) for x in forms):
        return {"type": [x["type"] for x in forms]}
    return {"anyOf": forms}


def _split(text: str, mark: str) -> list[str]:
    """At each `mark` outside brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "[") - (character == "]")
        if character == mark and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]
