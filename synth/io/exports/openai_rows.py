"""Examples as rows of OpenAI's fine-tuning files, in the types of its Chat Completions API."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from synth.core.records import Example, Message, Reject
from synth.io.exports.export_formats import ExportRow, Format, json_text, thinking
from synth.io.media.image_files import read_image
from synth.io.media.media_types import find_media
from synth.io.tables.table_reader import cell_text

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_FUNCTION_TYPES = {"name": str, "description": str, "parameters": dict, "strict": bool}
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/webp", "image/gif")
_IMAGE = "<image>"


def _row(example: Example, changes: set[str]) -> ExportRow:
    if not example.messages or example.messages[-1].role != "assistant":
        raise Reject("no_answer", "the chat does not end on an answer")
    if not any(turn.weight for turn in example.messages if turn.role == "assistant"):
        raise Reject("marked_bad", "every answer is marked as bad")
    if example.videos or example.audios:
        raise Reject("cannot_hold", "OpenAI's format has no place for a video or a sound")
    messages = list(_one_result_a_turn(example.messages, changes))
    turns = [_turn(message, changes) for message in messages]
    _link_results(messages, turns, changes)
    if example.images:
        _place_images(example, turns, changes)
    tools = [_tool(tool, changes) for tool in example.tools]
    return {"messages": turns, "tools": tools} if tools else {"messages": turns}


def _one_result_a_turn(messages: list[Message], changes: set[str]) -> Iterator[Message]:
    """ShareGPT gives the results of parallel calls as one turn: a JSON list, or one a line."""
    yield messages[0]
    for before, message, after in zip(messages, messages[1:], messages[2:], strict=False):
        calls = len(before.tool_calls)
        is_lone = message.role == "tool" != after.role and not message.tool_call_id
        if calls > 1 and is_lone and len(results := _json_items(message.content)) == calls:
            changes.add("The joined results of parallel tool calls were parted")
            yield from (Message(role="tool", content=cell_text(one)) for one in results)
        else:
            yield message
    yield from messages[1:][-1:]


def _json_items(text: str) -> list[Any]:
    for candidate in (text, f"[{','.join(text.splitlines())}]"):
        with suppress(ValueError):
            if isinstance(items := orjson.loads(candidate), list):
                return items
    return []


def _turn(message: Message, changes: set[str]) -> ExportRow:
    turn: ExportRow = {"role": message.role, "content": message.content}
    if message.role == "tool":
        return turn
    if _NAME.fullmatch(message.name):
        turn["name"] = message.name
    elif message.name:
        changes.add("A speaker's name that OpenAI does not take was left out")
    if message.role != "assistant":
        if message.tool_calls:
            raise Reject("cannot_hold", f"a {message.role} turn makes a tool call")
        return turn
    turn["content"] = thinking(message, changes) + message.content
    if message.tool_calls:
        turn["content"] = turn["content"] or None
        turn["tool_calls"] = list(map(_call, message.tool_calls))
    return turn if message.weight else turn | {"weight": 0}


def _call(call: dict[str, Any]) -> ExportRow:
    name, arguments = call["function"]["name"], call["function"]["arguments"]
    function = {"name": _checked_name(name), "arguments": json_text(arguments)}
    return {"id": str(call.get("id") or ""), "type": "function", "function": function}


def _link_results(messages: list[Message], turns: list[ExportRow], changes: set[str]) -> None:
    """Give each call an id of its own, and each result that of its call.

    A result finds its call by id, or else by the tool's name, or else by order.
    """
    given = {call["id"] for turn in turns for call in turn.get("tool_calls", ())}
    used, waiting = {""}, list[tuple[str, ExportRow]]()
    for number, (message, turn) in enumerate(zip(messages, turns, strict=True), 1):
        if message.role == "tool":
            if not waiting:
                raise Reject("cannot_hold", f"message {number} is the result of no call")
            by_id = [one for one in waiting if one[0] and one[0] == message.tool_call_id]
            by_name = [one for one in waiting if one[1]["function"]["name"] == message.name]
            found = (by_id or by_name or waiting)[0]
            if not by_id and found[0] and message.tool_call_id:
                raise Reject("cannot_hold", f"message {number} names a call that was not made")
            waiting.remove(found)
            turn["tool_call_id"] = found[1]["id"]
            continue
        if waiting:
            raise Reject("cannot_hold", f"a tool call has no result before message {number}")
        for at, call in enumerate(turn.get("tool_calls", ()), 1):
            waiting.append((call["id"], call))
            if call["id"] in used:
                changes.add("Tool calls were given ids")
                call["id"] = f"call_{number}_{at}"
                while call["id"] in given:
                    call["id"] += "x"
            used.add(call["id"])


def _tool(tool: dict[str, Any], changes: set[str]) -> ExportRow:
    if not isinstance(function := tool.get("function"), dict):
        raise Reject("cannot_hold", "a tool is not a function")
    name = _checked_name(function.get("name"))
    kept = {k: v for k, v in function.items() if k in _FUNCTION_TYPES and v is not None}
    for key, value in kept.items():
        if not isinstance(value, _FUNCTION_TYPES[key]):
            raise Reject("cannot_hold", f"the tool {name} has '{key}' of the wrong type")
    if any(value for key, value in function.items() if key not in kept):
        changes.add("Keys of a tool that OpenAI does not know were left out")
    return {"type": "function", "function": kept}


def _checked_name(name: object) -> str:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        detail = f"OpenAI takes up to 64 of A-Z, a-z, 0-9, _ and - as a tool's name, not {name!r}"
        raise Reject("cannot_hold", detail)
    return name


def _place_images(example: Example, turns: list[ExportRow], changes: set[str]) -> None:
    """Put each image in place of its mark. Unmarked ones follow the last, or open the chat."""
    marked = [turn for turn in turns if _IMAGE in (turn["content"] or "")]
    asked = [turn for turn in turns if turn["role"] == "user"]
    unmarked = len(example.images) - sum(turn["content"].count(_IMAGE) for turn in marked)
    if unmarked < 0:
        raise Reject("cannot_hold", f"it has more {_IMAGE} marks than files")
    if not asked or any(turn["role"] != "user" for turn in marked):
        raise Reject("cannot_hold", "OpenAI takes images from the user alone")
    if unmarked:
        turn = (marked or asked[:1])[-1]
        before, mark, after = turn["content"].rpartition(_IMAGE)
        turn["content"] = before + mark + _IMAGE * unmarked + after
    urls = iter([_url(name, example, changes) for name in example.images])
    for turn in marked or asked[:1]:
        parts: list[ExportRow] = []
        for at, text in enumerate(turn["content"].split(_IMAGE)):
            if at:
                parts.append({"type": "image_url", "image_url": {"url": next(urls)}})
            if text.strip():
                parts.append({"type": "text", "text": text})
        turn["content"] = parts


def _url(name: str, example: Example, changes: set[str]) -> str:
    if name.lower().startswith(("http://", "https://", "data:image/")):
        return name
    found = find_media(name, [Path(), Path(example.meta.source).parent])
    image = read_image(found[0] if found else name)
    if image.media_type not in _IMAGE_TYPES:
        raise Reject("cannot_hold", f"OpenAI does not take {image.media_type}")
    changes.add("An image file was put into the row")
    return f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}"


OPENAI = Format(_row, "", {}, {})
