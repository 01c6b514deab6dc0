"""A request's JSON Schema, as servers and constrained decoders need it."""

import copy
from collections.abc import Iterator
from typing import Any

_STRICT_KEYWORDS = {
    *("type", "title", "description", "enum", "const", "anyOf", "$ref", "$defs", "pattern"),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_LLGUIDANCE_OPTIONS = {
    # Given free whitespace, a weak model writes it until the reply limit.
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    # What llguidance cannot enforce, such as uniqueItems, is left to the reply's validation.
    "lenient": True,
    "coerce_one_of": True,
}


def is_strict(schema: dict[str, Any]) -> bool:
    """Whether OpenAI's strict mode takes the schema. It refuses a request that wrongly asks."""
    return schema.get("type") == "object" and all(map(_is_strict_part, _parts(schema)))


def _is_strict_part(part: Any) -> bool:
    if not isinstance(part, dict) or part.keys() - _STRICT_KEYWORDS:
        return False
    if "$ref" in part:
        return len(part) == 1
    types = part.get("type", [])
    if "object" in types:
        all_required = set(part.get("required", ())) == set(part.get("properties", ()))
        return all_required and part.get("additionalProperties") is False
    return "items" in part if "array" in types else bool(types or "anyOf" in part)


def for_llguidance(schema: dict[str, Any]) -> dict[str, Any]:
    """A copy that fixes the spacing, and keeps a model from inventing properties without end."""
    closed = copy.deepcopy(schema)
    for part in _parts(closed):
        if isinstance(part, dict) and part.get("properties"):
            part.setdefault("additionalProperties", False)
    return {"x-guidance": _LLGUIDANCE_OPTIONS} | closed


def _parts(schema: Any) -> Iterator[Any]:
    """A schema, and those of the values inside it."""
    yield schema
    if isinstance(schema, dict):
        inner = [schema["items"]] if "items" in schema else []
        for keyword in ("properties", "$defs", "definitions"):
            inner += schema.get(keyword, {}).values()
        for keyword in ("anyOf", "oneOf", "prefixItems"):
            inner += schema.get(keyword, [])
        for part in inner:
            yield from _parts(part)
