"""Other formats' turns, tool calls and media, in the shape of `Message`.

What cannot be converted raises ValueError, with the cause.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from synth.files.examples.columns import fields_of
from synth.files.examples.values import (
    CONTENT_KEYS,
    SPEAKER_KEYS,
    is_messages,
    is_text_part,
    restored,
    text_of,
    weight_of,
)
from synth.files.tables.table_reader import cell_text
from synth.records import MEDIA, Message, Role

_SPEAKERS: dict[Role, str] = {
    "system": "system developer 系统",
    "user": "user human prompter 用户",
    "assistant": "assistant gpt chatgpt bot model ai bard bing function_call tool_call 助手",
    "tool": "tool observation function function_response tool_response ipython",
}
_ROLES = {name: role for role, names in _SPEAKERS.items() for name in names.split()}
_NO_BREAK = (
    *(f"<{kind}>" for kind in MEDIA),
    " ",
    "\n",
)  # after these, the next part needs no line break
_ARGUMENT_KEYS = ("arguments", "args", "parameters", "params", "input")
_CALL_KEYS = ("name", "id", "type", "index")
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_THINKING = re.compile(r"\s*<think>(.*?)</think>", re.DOTALL)


@dataclass
class ChatBuilder:
    """Builds a conversation's messages and media paths from the values of a row."""

    messages: list[Message] = field(default_factory=list)
    media: dict[str, list[str]] = field(default_factory=lambda: {kind: [] for kind in MEDIA})
    shown: set[str] = field(default_factory=set)  # media with a part, whose file a column may name

    def add_value(self, role: Role, value: Any, name: str, reasoning: str = "") -> None:
        """Add the column `name`: a text, or turns as in TRL's prompt and completion."""
        if is_messages(value := restored(value)):
            before = len(self.messages)
            self.extend(value)
            earlier, added = self.messages[:before], self.messages[before:]
            # A preference set's chosen side repeats the prompt, or only its last user turn is it.
            if earlier and (added[:before] == earlier or (before == 1 and earlier[0] in added)):
                self.messages = added
        elif (text := text_of(value, name)).strip():
            self.messages.append(Message(role=role, content=text, reasoning_content=reasoning))

    def extend(self, turns: Any) -> None:
        """Add turns that name their role, [question, answer] pairs or alternating texts."""
        for at, turn in enumerate(listed(turns)):
            if isinstance(turn, str) and turn.startswith('{"'):  # how `datasets` stores JSON
                turn = decoded(turn)
            if isinstance(turn, dict):
                self._add({key.lower(): value for key, value in turn.items() if value is not None})
            elif isinstance(turn, list) and len(turn) == 2:
                self.add_value("user", turn[0], f"turn {at + 1}")
                self.add_value("assistant", turn[1], f"turn {at + 1}")
            elif isinstance(turn, str):
                self.add_value("assistant" if at % 2 else "user", turn, f"turn {at + 1}")
            else:
                raise ValueError(f"turn {at + 1} is neither a message nor a pair")

    def _add(self, turn: dict[str, Any]) -> None:
        speaker = str(_first(turn, *SPEAKER_KEYS)).strip().lower()
        if not speaker:
            return self._add_exchange(turn)
        # ShareGPT sets often give the assistant its own name.
        answers = "from" in turn and self.messages and self.messages[-1].role == "user"
        role = _ROLES.get(speaker, "assistant" if answers else None)
        if role is None:
            raise ValueError(f"the role '{speaker}' is none of {', '.join(_SPEAKERS)}")
        calls = _first(turn, "tool_calls", "function_call")
        content = _first(turn, *CONTENT_KEYS)
        if not calls and turn.keys().isdisjoint(CONTENT_KEYS):
            raise ValueError(f"a turn of '{speaker}' has no content")
        message = Message(
            role=role,
            content="",
            reasoning_content=text_of(_first(turn, *_REASONING_KEYS), "reasoning"),
            tool_calls=_calls(calls),
            tool_call_id=cell_text(turn.get("tool_call_id")),
            name=text_of(turn.get("name"), "name"),
            weight=weight_of(turn) if role == "assistant" else 1,
        )
        if speaker.endswith("_call"):
            if isinstance(content, str) and (thought := _THINKING.match(content)):
                message.reasoning_content, content = thought[1].strip(), content[thought.end() :]
            message.tool_calls += _calls(content)
            last = self.messages[-1] if self.messages else message
            # ms-swift writes one turn's text and each of its calls as turns of their own.
            is_same_turn = last is not message and (last.role, last.weight) == (
                role,
                message.weight,
            )
            if is_same_turn and not message.reasoning_content:
                return last.tool_calls.extend(message.tool_calls)
        elif isinstance(content, list) and (role != "tool" or all(map(is_text_part, content))):
            before = len(self.messages)
            for part in content:
                self._add_part(message, part)
            if len(self.messages) > before and not message.content:
                return None  # the turn only carried tool results
        else:  # a tool's result is data, which every template shows as JSON
            message.content = cell_text(content) if role == "tool" else text_of(content, speaker)
        return self.messages.append(message)

    def _add_exchange(self, turn: dict[str, Any]) -> None:
        """Add a turn that holds both sides, such as {"human": ..., "assistant": ...}."""
        value = {name: turn[key] for name, key in fields_of(tuple(turn)).items()}
        if value.keys().isdisjoint(("instruction", "input", "output")):
            raise ValueError("a turn has no role")
        asked = (text_of(value.get(name), name) for name in ("instruction", "input"))
        self.add_value("system", value.get("system"), "system")
        self.add_value("user", user_turn(*asked), "instruction")
        before = len(self.messages)
        self.add_value("assistant", value.get("output"), "output")
        for answer in self.messages[before:]:
            answer.weight = min(answer.weight, weight_of(turn))

    def _add_part(self, message: Message, part: Any) -> None:
        if not isinstance(part, dict):
            part = {"text": part}
        kind = str(part.get("type", "text"))
        value = _first(part, "text", "value", kind, "content", "url", "path")
        if kind.endswith("text"):
            if part.keys().isdisjoint((*CONTENT_KEYS, kind)):
                raise ValueError(f"a message has a part without text (it has: {', '.join(part)})")
            joint = "\n" if message.content and not message.content.endswith(_NO_BREAK) else ""
            message.content += joint + text_of(value, "text")
        elif kind in ("reasoning", "thinking"):
            message.reasoning_content += text_of(value, kind)
        elif kind in ("tool_call", "tool_use"):
            message.tool_calls += _calls(value or part)
        elif kind == "tool_result":
            self._add({"role": "tool", "content": value, "tool_call_id": part.get("tool_use_id")})
        elif (medium := kind.removesuffix("_url")) in self.media:
            message.content += f"<{medium}>"
            self.media[medium] += paths(value)
            self.shown.add(medium)
        else:
            raise ValueError(f"a message has a part of type '{kind}', which Synth cannot hold")


def user_turn(*parts: str) -> str:
    return "\n\n".join(filter(str.strip, parts))


def decoded(value: Any) -> Any:
    """Parse a string as JSON, the form in which tables store nested values. Others pass through."""
    if not isinstance(value, str):
        return value
    try:
        return from_json(value)
    except ValueError as error:
        raise ValueError(f"{value[:60]!r} should be JSON ({error})") from None


def listed(value: Any) -> list[Any]:
    value = decoded(value) if value else []
    return value if isinstance(value, list) else [value] if value else []


def tools_of(value: Any) -> list[dict[str, Any]]:
    """Tool definitions in OpenAI's form, which chat templates take."""
    tools = [decoded(tool) for tool in listed(value)]
    if not all(isinstance(tool, dict) for tool in tools):
        raise ValueError("a tool is not an object")
    return [
        {"type": "function", "function": {k: v for k, v in tool.items() if k != "type"}}
        if "name" in tool
        else tool
        for tool in tools
    ]


def paths(value: Any) -> list[str]:
    """Media paths or URLs, as written."""
    bare = isinstance(value, str) and value and not value.startswith(("[", "{"))
    items = [value] if bare else listed(value)
    found = [_first(item, "path", "url") if isinstance(item, dict) else item for item in items]
    if not all(path and isinstance(path, str) for path in found):
        raise ValueError(
            "an image, video or sound has no path; save it as a file and give its path"
        )
    return found


def _calls(value: Any) -> list[dict[str, Any]]:
    calls = []
    for call in map(decoded, listed(value)):
        function = (call.get("function") or call) if isinstance(call, dict) else None
        if not isinstance(function, dict) or not function.get("name"):
            raise ValueError("a tool call has no name")
        arguments = decoded(_first(function, *_ARGUMENT_KEYS) or {})
        others = [key for key in function if function[key] and key not in _CALL_KEYS]
        if others and function.keys().isdisjoint(_ARGUMENT_KEYS):
            raise ValueError(f"a tool call has '{others[0]}' and no 'arguments'")
        if not isinstance(arguments, dict):
            raise ValueError("a tool call's arguments are not an object")
        made = {"type": "function", "function": {"name": function["name"], "arguments": arguments}}
        calls.append(made | {"id": call["id"]} if call.get("id") else made)
    return calls


def _first(mapping: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if (value := mapping.get(key)) is not None:
            return value
    return ""
