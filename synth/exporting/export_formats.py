"""Examples as messages, Alpaca and ShareGPT rows, in the shapes that LLaMA-Factory reads.

A converter raises `Reject` for an example it cannot hold, and adds to `changes` what it altered.
"""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from synth.files.examples.messages import user_turn
from synth.records import Example, Message, Reject

ExportRow = dict[str, Any]


def _messages(example: Example, changes: set[str]) -> ExportRow:
    if any(message.tool_calls or message.reasoning_content for message in example.messages):
        changes.add("LLaMA-Factory reads tool calls and reasoning only from --format sharegpt")
    try:
        _alternating(example, set())
    except Reject:
        changes.add("LLaMA-Factory will skip chats that do not alternate or end on an answer")
    return example.content()


def _sharegpt(example: Example, changes: set[str]) -> ExportRow:
    speakers = {"user": "human", "assistant": "gpt", "tool": "observation"}
    turns = []
    for message in _alternating(example, changes):
        speaker, text = speakers[message.role], message.content
        if calls := [call["function"] for call in message.tool_calls]:
            if text.strip():
                raise Reject("cannot_hold", "ShareGPT has no place for text beside a tool call")
            speaker, text = "function_call", _json(calls if calls[1:] else calls[0])
        turns.append({"from": speaker, "value": _reasoning(message, changes) + text})
    return {"conversations": turns, **_other_columns(example)}


def _alpaca(example: Example, changes: set[str]) -> ExportRow:
    if any(message.tool_calls or message.role == "tool" for message in example.messages):
        raise Reject("cannot_hold", "Alpaca has no place for tool calls; use --format sharegpt")
    texts = [_reasoning(one, changes) + one.content for one in _alternating(example, changes)]
    *history, (prompt, answer) = zip(texts[::2], texts[1::2], strict=True)
    parts = {key: example.meta.extra.get(key, "") for key in ("instruction", "input")}
    if not all(isinstance(part, str) for part in parts.values()) or (
        user_turn(*parts.values()) != prompt  # the turn was edited after it was joined
    ):
        parts = {"instruction": prompt, "input": ""}
    return {**parts, "output": answer, **_other_columns(example, history=history)}


def _alternating(example: Example, changes: set[str]) -> list[Message]:
    """The turns after the system prompt: a question or tool result, an answer, and so on."""
    turns: list[Message] = []
    for i, message in enumerate(example.messages):
        if message.name or message.tool_call_id or any("id" in c for c in message.tool_calls):
            changes.add("Speakers' names and tool call ids were left out")
        if turns and message.role == turns[-1].role == "tool":
            changes.add("The results of parallel tool calls were joined, one a line")
            turns[-1] = Message(role="tool", content=f"{turns[-1].content}\n{message.content}")
        elif message.role in (("user", "tool"), ("assistant",))[len(turns) % 2]:
            turns.append(message)
        elif i or message.role != "system":
            raise Reject("roles_not_alternating", f"message {i + 1} is the {message.role}'s")
    if not turns or turns[-1].role != "assistant":
        raise Reject("no_answer", "the chat does not end on an answer")
    for tag, paths in (("<image>", example.images), ("<video>", example.videos)):
        if paths and not any(tag in turn.content for turn in turns):
            changes.add(f"{tag} was put before the question, to mark where each file goes")
            turns[0] = Message(role=turns[0].role, content=tag * len(paths) + turns[0].content)
    return turns


def _reasoning(message: Message, changes: set[str]) -> str:
    if not message.reasoning_content:
        return ""
    changes.add("Reasoning was put before the answer, in <think> tags")
    return f"<think>\n{message.reasoning_content.strip()}\n</think>\n\n"


def _other_columns(example: Example, **more: Any) -> ExportRow:
    tools = [tool.get("function", tool) for tool in example.tools]
    columns = {
        "system": "".join(example.said_by("system")),
        "tools": _json(tools) if tools else "",
        "images": example.images,
        "videos": example.videos,
    }
    return {name: value for name, value in (columns | more).items() if value}


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


class Format(NamedTuple):
    convert: Callable[[Example, set[str]], ExportRow]
    formatting: str  # this and the rest make an entry of dataset_info.json
    columns: dict[str, str]
    tags: dict[str, str]


def _tags(*names: str) -> dict[str, str]:
    # Once there are tags, LLaMA-Factory has no default for any of them.
    parts = ("role", "content", "user", "assistant", "observation", "function", "system")
    return {f"{part}_tag": name for part, name in zip(parts, names, strict=True)}


FORMATS = {
    "messages": Format(
        _messages,
        "sharegpt",
        {"messages": "messages"},
        _tags("role", "content", "user", "assistant", "tool", "function_call", "system"),
    ),
    "sharegpt": Format(
        _sharegpt,
        "sharegpt",
        {"messages": "conversations"},
        _tags("from", "value", "human", "gpt", "observation", "function_call", "system"),
    ),
    "alpaca": Format(
        _alpaca, "alpaca", {"prompt": "instruction", "query": "input", "response": "output"}, {}
    ),
}
# Every row gets each of these that any row has: LLaMA-Factory looks them up without a default.
# TRL parses `tools` whenever it is a string, so an empty one must still be JSON.
OPTIONAL_COLUMNS = {"system": "", "history": [], "tools": "[]", "images": [], "videos": []}
