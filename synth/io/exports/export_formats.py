"""Examples as messages, Alpaca and ShareGPT rows, in the shapes that LLaMA-Factory reads.

A converter raises `Reject` for an example it cannot hold, and adds to `changes` what it altered.
"""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from synth.core.records import MEDIA, Example, Message, Reject
from synth.io.examples.messages import user_turn

ExportRow = dict[str, Any]


def _messages(example: Example, changes: set[str]) -> ExportRow:
    _refuse_marks(example)
    if not _alternates(example):
        changes.add("LLaMA-Factory will skip chats that do not alternate or end on an answer")
    return {name: value for name, value in example.content().items() if name != "rejected"}


def _refuse_marks(example: Example) -> None:
    """TRL and LLaMA-Factory ignore "weight": 0, and would train on that answer."""
    for number, message in enumerate(example.messages, 1):
        if not message.weight:
            detail = f"message {number} is marked as bad; use 'synth encode', or --format openai"
            raise Reject("marked_bad", detail)


def _text(example: Example, changes: set[str]) -> ExportRow:
    raise Reject("no_text", "it is a chat; use --format messages")


def _alternates(example: Example) -> bool:
    try:
        _alternating(example, set())
    except Reject as error:
        return error.reason not in ("roles_not_alternating", "no_answer")
    return True


def needs_sharegpt(example: Example) -> bool:
    """Whether LLaMA-Factory would misread the example as messages.

    Its "openai" formatting reads tool calls, but gives rows without tools a system prompt.
    """
    turns = example.messages
    has_more = any(x.tool_calls or x.reasoning_content for x in turns)
    return has_more or bool(example.tools) or any(_missing_tags(example).values())


def _missing_tags(example: Example) -> dict[str, int]:
    missing: dict[str, int] = {}
    for kind, _ in example.media:
        if (tag := f"<{kind}>") not in missing:
            missing[tag] = -sum(turn.content.count(tag) for turn in example.messages)
        missing[tag] += 1
    return missing


def _sharegpt(example: Example, changes: set[str]) -> ExportRow:
    speakers = {"user": "human", "assistant": "gpt", "tool": "observation"}
    turns = []
    for message in _alternating(example, changes):
        speaker, text = speakers[message.role], message.content
        if message.tool_calls:
            calls = [call["function"] for call in message.tool_calls]
            if text.strip():
                raise Reject("cannot_hold", "ShareGPT has no place for text beside a tool call")
            speaker, text = "function_call", json_text(calls if calls[1:] else calls[0])
        turns.append({"from": speaker, "value": thinking(message, changes) + text})
    return {"conversations": turns, **_other_columns(example)}


def _alpaca(example: Example, changes: set[str]) -> ExportRow:
    if any(message.tool_calls or message.role == "tool" for message in example.messages):
        raise Reject("cannot_hold", "Alpaca has no place for tool calls; use --format sharegpt")
    texts = [thinking(one, changes) + one.content for one in _alternating(example, changes)]
    *history, (prompt, answer) = zip(texts[::2], texts[1::2], strict=True)
    parts = {key: example.meta.extra.get(key, "") for key in ("instruction", "input")}
    if not all(isinstance(part, str) for part in parts.values()) or (
        user_turn(*parts.values()) != prompt  # the turn was edited after it was joined
    ):
        parts = {"instruction": prompt, "input": ""}
    row = {**parts, "output": answer, **_other_columns(example)}
    return row | {"history": history} if history else row


def _alternating(example: Example, changes: set[str]) -> list[Message]:
    """The turns after the system prompt: a question or tool result, an answer, and so on."""
    _refuse_marks(example)
    turns: list[Message] = []
    for i, message in enumerate(example.messages):
        calls = message.tool_calls
        if message.name or message.tool_call_id or (calls and any("id" in x for x in calls)):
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
    for tag, missing in _missing_tags(example).items():
        if missing < 0:
            raise Reject("cannot_hold", f"it has more {tag} marks than files")
        if missing:
            changes.add(f"{tag} was put before the question, to mark where each file goes")
            at = max((i for i, turn in enumerate(turns) if tag in turn.content), default=0)
            before, mark, after = turns[at].content.rpartition(tag)
            text = before + mark + tag * missing + after
            turns[at] = turns[at].model_copy(update={"content": text})
    return turns


def thinking(message: Message, changes: set[str]) -> str:
    """The message's reasoning in <think> tags, to put before its text. Empty if it has none."""
    if not message.reasoning_content:
        return ""
    changes.add("Reasoning was put before the answer, in <think> tags")
    return f"<think>\n{message.reasoning_content.strip()}\n</think>\n\n"


def _other_columns(example: Example) -> ExportRow:
    columns: ExportRow = {}
    if system := "".join(example.said_by("system")):
        columns["system"] = system
    if example.tools:
        columns["tools"] = json_text([tool.get("function", tool) for tool in example.tools])
    return columns | example.files


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


class Format(NamedTuple):
    convert: Callable[[Example, set[str]], ExportRow | list[ExportRow]]
    formatting: str  # this and the rest make an entry of dataset_info.json; if empty, it has none
    columns: dict[str, str]
    tags: dict[str, str]
    no_tools: str = ""  # LLaMA-Factory would give a row with "[]" an empty system turn
    ranking: bool = False  # its rows are pairs

    @property
    def optional_columns(self) -> ExportRow:
        """Every row gets each of these that any row has, as LLaMA-Factory has no default."""
        if not self.formatting:
            return {}
        return {"system": "", "history": [], "tools": self.no_tools, **{f"{x}s": [] for x in MEDIA}}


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
        no_tools="[]",  # TRL parses `tools` whenever it is a string
    ),
    "sharegpt": Format(
        _sharegpt,
        "sharegpt",
        {"messages": "conversations"},
        _tags("from", "value", "human", "gpt", "observation", "function_call", "system"),
    ),
    "text": Format(_text, "alpaca", {"prompt": "text"}, {}),  # documents need no converting
    "alpaca": Format(
        _alpaca, "alpaca", {"prompt": "instruction", "query": "input", "response": "output"}, {}
    ),
}
