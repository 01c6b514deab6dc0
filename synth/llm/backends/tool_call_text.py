"""Tool calls as models write them, turned into the shape of `Message.tool_calls`."""

import json
import re
from contextlib import suppress
from typing import Any

import orjson

# Qwen and SmolLM, Granite, Mistral, and Llama. Each is followed by a JSON object or list.
OPENING_MARKERS = ("<tool_call>", "<|tool_call|>", "[TOOL_CALLS]", "<|python_tag|>")
CLOSING_MARKER = "</tool_call>"
_OPENING = re.compile("|".join(map(re.escape, OPENING_MARKERS)))


def tool_call(name: str, arguments: Any, call_id: str | None = None) -> dict[str, Any]:
    """Arguments that are no JSON object stay text, so that the model can be shown its error."""
    if not isinstance(arguments, dict):
        text = arguments if isinstance(arguments, str) else orjson.dumps(arguments).decode()
        parsed = _json(text)
        arguments = parsed if isinstance(parsed, dict) else text
    call = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return {"id": call_id} | call if call_id else call


def split_calls(text: str, tools: list[dict[str, Any]]) -> tuple[str, list[dict[str, Any]]]:
    """A reply's prose, and the calls written in it.

    A reply that is only JSON, with no marker, counts as calls if it names offered tools with
    their arguments: Llama writes them so, and servers drop a marker that is a special token.
    """
    prose, *marked = _OPENING.split(text)
    if not marked:
        offered = {tool["function"]["name"] for tool in tools}
        calls = _calls_in(text)
        is_call = calls and all(call["function"]["name"] in offered for call in calls)
        return ("", calls) if is_call else (text, [])
    calls = []
    for piece in marked:
        written, after = _leading_json(piece.lstrip())
        name = re.search(r'"name"\s*:\s*"([^"]*)"', written)
        calls += _calls_in(written) or [tool_call(name[1] if name else "", written)]
        prose += after.replace(CLOSING_MARKER, "", 1)
    return prose.strip(), calls


def _leading_json(text: str) -> tuple[str, str]:
    """The JSON value that opens a text, and the rest. Broken JSON runs to the closing marker."""
    with suppress(ValueError, RecursionError):
        _, end = json.JSONDecoder().raw_decode(text)
        return text[:end], text[end:]
    written, _, after = text.partition(CLOSING_MARKER)
    return written.strip(), after


def _calls_in(text: str) -> list[dict[str, Any]]:
    """The calls in a JSON object or list; none unless every entry is one."""
    value, calls = _json(text), []
    for entry in value if isinstance(value, list) else [value]:
        if not (isinstance(entry, dict) and isinstance(entry.get("name"), str)):
            return []
        # Arguments that are written beside the name, and not under a key, must not be lost.
        beside = {key: item for key, item in entry.items() if key not in ("name", "type", "id")}
        arguments = entry.get("arguments", entry.get("parameters", beside))
        calls.append(tool_call(entry["name"], arguments))
    return calls


def _json(text: str) -> Any:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    return None
