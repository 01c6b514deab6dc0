"""Other formats' turns and media, in the shape of `Message`.

What cannot be converted raises ValueError, with the cause.
"""

from dataclasses import dataclass, field
from typing import Any

from synth.core.records import INLINE_REASONING, MEDIA, Message, Role
from synth.io.examples.columns import fields_of, plain
from synth.io.examples.logs import turns_in
from synth.io.examples.tools import Json, calls_of, has_padding, tools_of, unpad_call, unpadded
from synth.io.examples.turns import (
    CALLERS,
    THINKERS,
    Turn,
    check_unread,
    is_blank,
    role_and_text,
    role_of,
    speaker_of,
    turn_of,
)
from synth.io.examples.values import (
    decoded,
    is_messages,
    is_text_part,
    listed,
    restored,
    stored_json,
    text_of,
    weight_of,
)
from synth.io.tables.table_reader import cell_text

# After these, the next part needs no line break.
_NO_BREAK = (*(f"<{kind}>" for kind in MEDIA), " ", "\n")
_TEXT_KEYS = ("text", "value", "content", "parts")
_RESULTS = ("toolresult", "functionresponse")
_THOUGHT_CHANNELS = (*THINKERS, "commentary", "分析")
_OPEN_CHANNELS = ("", "final", "answer", "email", "chat", "web", "sms", "phone", "回答", "邮件")
_CUT = ("length", "maxtokens", "incomplete", "contentfilter", "safety")
_FUNCTIONS = "functions."  # in OpenAI's Harmony format, a call is a message to functions.NAME


@dataclass
class ChatBuilder:
    """Builds a conversation's messages, tools and media paths from the values of a row."""

    messages: list[Message] = field(default_factory=list)
    tools: list[Json] = field(default_factory=list)
    # The files of each kind that has a part. There may be none, if a column names them.
    media: dict[str, list[str]] = field(default_factory=dict)
    is_padded: bool = False  # Arrow has given each object the keys of all others, as nulls
    _paddable: list[Json] = field(default_factory=list)  # calls whose arguments were objects
    _thoughts: list[str] = field(default_factory=list)  # for the assistant's next turn
    _channels: tuple[str, ...] = _OPEN_CHANNELS  # those that the user sees

    def add_value(self, role: Role, value: Any, name: str, reasoning: str = "") -> None:
        """Add the column `name`: a text, or turns as in TRL's prompt and completion or a log."""
        turns = turns_in(value)
        if turns is None or (role == "assistant" and self._is_written_chat(value, turns)):
            if (text := text_of(restored(value), name)).strip():
                self.messages.append(Message(role=role, content=text, reasoning_content=reasoning))
            return
        before = len(self.messages)
        self.extend(turns)
        earlier, added = self.messages[:before], self.messages[before:]
        spoken = [turn for turn in earlier if turn.role != "system"]
        # A preference set's chosen side repeats the prompt, or only its last user turn is it.
        if earlier and (added[:before] == earlier or (before == 1 and earlier[0] in added)):
            self.messages = added
        elif spoken and added[: len(spoken)] == spoken:
            self.messages = earlier + added[len(spoken) :]
        if reasoning and added and not added[-1].reasoning_content:
            added[-1].reasoning_content = reasoning

    def extend(self, turns: Any) -> None:
        """Add turns that name their role, [question, answer] pairs or alternating texts."""
        if not isinstance(turns, list):
            turns = _by_turn(decoded(turns) if turns else [])
        for at, turn in enumerate(turns):
            if isinstance(turn, str) and turn.startswith('{"'):  # how `datasets` stores JSON
                turn = decoded(turn)
            if isinstance(turn, dict):
                self._add(turn)
            elif isinstance(turn, list) and len(turn) == 2:
                self.add_value("user", turn[0], f"turn {at + 1}")
                self.add_value("assistant", turn[1], f"turn {at + 1}")
            elif isinstance(turn, str):
                self.add_value("assistant" if at % 2 else "user", turn, f"turn {at + 1}")
            elif turn is not None:
                raise ValueError(f"turn {at + 1} is neither a message nor a pair")
        self._refuse_open_thought()

    def add_tools(self, value: Any) -> None:
        self.tools += [tool for tool in tools_of(value) if tool not in self.tools]
        self.is_padded = self.is_padded or has_padding(value)

    def unpad(self) -> None:
        """Once all turns and tools are added, drop any padding from them."""
        if self.is_padded:
            self.tools = unpadded(self.tools)
            for call in self._paddable:
                unpad_call(call, self.tools)

    def _is_written_chat(self, value: Any, turns: list[Any]) -> bool:
        """Whether an answer is the JSON text of another chat, and not this one continued."""
        if not is_wrapped_chat(value) or role_of(speaker_of(turns[0])) == "assistant":
            return False
        other = ChatBuilder()
        other.extend(turns)
        return not any(turn in other.messages for turn in self.messages[-1:])

    def _add(self, raw: Turn) -> None:
        if not self._thoughts and (said := role_and_text(raw)):
            return self.messages.append(Message(role=said[0], content=said[1]))
        turn, others = turn_of(raw)
        if "role" not in turn:
            return None if is_blank(raw) else self._add_exchange(turn, others)
        if (role := role_of(turn["role"])) is None:
            raise ValueError(
                f"the role '{turn['role']}' is none of system, user, assistant, tool; "
                "rename it, or remove its turns"
            )
        speaker, content = plain(turn["role"]), turn.get("content", "")
        check_unread(others, role)
        if turn.keys().isdisjoint(("content", "calls", "tools")):
            raise ValueError(f"a turn of '{speaker}' has no content")
        message = Message(role=role, content="")
        if len(raw) > 2:
            self.is_padded |= role != "assistant" and raw.get("tool_calls", ()) is None
        if turn.keys() != {"role", "content"}:
            self._add_fields(message, turn)
        if callee := _callee(turn, role):
            self._add_calls(message, {"name": callee, "arguments": text_of(content, callee)})
        elif speaker in CALLERS:
            if isinstance(content, str) and (thought := INLINE_REASONING.match(content)):
                message.reasoning_content, content = thought[2].strip(), thought[4]
            self._add_calls(message, content)
            last = self.messages[-1] if self.messages else Message(role="user", content="")
            # ms-swift writes one turn's text and each of its calls as turns of their own.
            is_same_turn = (last.role, last.weight) == (role, message.weight)
            if is_same_turn and not (message.reasoning_content or self._thoughts):
                return last.tool_calls.extend(message.tool_calls)
        elif isinstance(content, list) and (role != "tool" or all(map(_is_result_part, content))):
            before = len(self.messages)
            for part in content:
                self._add_part(message, part)
            if len(self.messages) > before and not message.content:
                return None  # the turn only carried tool results
        else:  # a tool's result is data, which every template shows as JSON
            message.content = cell_text(content) if role == "tool" else text_of(content, speaker)
        if role == "system" and "tools" in turn and not message.content:
            return None
        return self._place(message, speaker, plain(cell_text(turn.get("channel"))))

    def _add_fields(self, message: Message, turn: Turn) -> None:
        if plain(ending := cell_text(turn.get("finish"))) in _CUT:
            raise ValueError(f"an answer was cut short: it ended with '{ending}'")
        if "tools" in turn:
            if message.role not in ("system", "user"):
                raise ValueError("an answer has 'tools'; give calls as 'tool_calls'")
            self.add_tools(turn["tools"])
        if (reasoning := turn.get("reasoning")) is True:  # a mark on the whole turn
            turn["channel"] = "reasoning"
        elif reasoning:
            message.reasoning_content = text_of(reasoning, "reasoning")
        message.tool_call_id = cell_text(turn.get("call_id"))
        message.name = text_of(turn.get("name"), "name").removeprefix(_FUNCTIONS)
        message.weight = weight_of(turn) if message.role == "assistant" else 1
        self._add_calls(message, turn.get("calls"))

    def _add_calls(self, message: Message, value: Any) -> None:
        for call, is_text in calls_of(value):
            message.tool_calls.append(call)
            if not is_text:
                self._paddable.append(call)

    def _place(self, message: Message, speaker: str, channel: str) -> None:
        """Append the message, or hold it as the reasoning of the next one."""
        if message.role != "assistant":
            self._refuse_open_thought()
            if message.role == "user" and channel:
                self._channels += (channel,)
            return self.messages.append(message)
        if speaker in THINKERS or channel in _THOUGHT_CHANNELS:
            self._thoughts += [message.reasoning_content, message.content]
            message.reasoning_content = message.content = ""
            if not message.tool_calls:
                return None
        elif channel not in self._channels:
            raise ValueError(f"an answer's channel '{channel}' is neither 'final' nor 'analysis'")
        if self._thoughts:
            message.reasoning_content = user_turn(*self._thoughts, message.reasoning_content)
            self._thoughts = []
        return self.messages.append(message)

    def _refuse_open_thought(self) -> None:
        if any(self._thoughts):
            raise ValueError("a turn of reasoning ('analysis') has no answer after it")

    def _add_exchange(self, turn: Turn, others: Turn) -> None:
        """Add a turn that holds both sides, such as {"human": ..., "assistant": ...}."""
        names = fields_of(tuple(others))
        sides = ("system", "instruction", "input", "context", "question", "output")
        value = {name: others.pop(key) for name, key in names.items() if name in sides}
        if value.keys().isdisjoint(sides[1:]):
            raise ValueError("a turn has no role")
        check_unread(others | {x: turn[x] for x in ("calls", "content") if x in turn}, "user")
        self.add_tools(turn.get("tools"))
        asked = (text_of(value.get(name), name) for name in sides[1:-1])
        self.add_value("system", value.get("system"), "system")
        self.add_value("user", user_turn(*asked), "instruction")
        before, reasoning = len(self.messages), text_of(turn.get("reasoning"), "reasoning")
        self.add_value("assistant", value.get("output"), "output", reasoning)
        for answer in self.messages[before:]:
            answer.weight = min(answer.weight, weight_of(turn))

    def _add_part(self, message: Message, part: Any) -> None:
        given = part if isinstance(part, dict) else {"text": part}
        self.is_padded |= given.get("input", ()) is None
        part = {key: inner for key, inner in given.items() if inner is not None}
        # Gemini and Bedrock name a part by its key.
        named = next((key for key in part if plain(key) in (*CALLERS, *_RESULTS)), "text")
        kind = str(part.get("type", named))
        value, name = _first(part, "text", "value", kind, "content", "url", "path"), plain(kind)
        is_thought = part.get("thought") is True or part.get("channel") in _THOUGHT_CHANNELS
        if is_thought or name.removesuffix("text") in (*THINKERS, "summary"):
            if message.role == "assistant" and name.endswith("text") and name != "text":
                message.reasoning_content += "\n\n" if message.reasoning_content else ""
            message.reasoning_content += text_of(value, kind)
        elif kind.endswith("text") or kind == "refusal":
            if part and given.keys().isdisjoint((*_TEXT_KEYS, kind)):
                raise ValueError(f"a message has a part without text (it has: {', '.join(part)})")
            check_unread({k: v for k, v in part.items() if v is not value and v}, message.role)
            joint = "\n" if message.content and not message.content.endswith(_NO_BREAK) else ""
            message.content += joint + text_of(value, "text") if part else ""
        elif name in CALLERS:
            self._add_calls(message, part.get(kind) or value or part)
        elif name in _RESULTS:
            self._add_result(part[kind] if isinstance(part.get(kind), dict) else part)
        elif (medium := kind.removeprefix("input_").removesuffix("_url")) in MEDIA:
            message.content += f"<{medium}>"
            self.media.setdefault(medium, []).extend(paths(value or part.get(f"{medium}_url")))
        else:
            raise ValueError(f"a message has a part of type '{kind}', which Synth cannot hold")

    def _add_result(self, part: Turn) -> None:
        turn, others = turn_of(part)
        content = turn.get("content") or _first(others, "result", "output", "response")
        own = {"call_id": turn.get("call_id") or others.get("id"), "name": turn.get("name")}
        self._add({"role": "tool", "content": content} | own)


def is_wrapped_chat(value: Any) -> bool:
    """Whether it is JSON text with a chat inside. A model may have to read or write such a text."""
    parsed = stored_json(value) if isinstance(value, str) else None
    return isinstance(parsed, dict) and not is_messages(parsed)


def user_turn(*parts: str) -> str:
    return "\n\n".join(filter(str.strip, parts))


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


def _by_turn(value: Any) -> list[Any]:
    """The turns of a request, or of an object with a list for each key, as `datasets` has them."""
    if is_messages(value) and isinstance(value, dict) and isinstance(speaker_of(value), list):
        lists = {key: inner for key, inner in value.items() if isinstance(inner, list)}
        if len(set(map(len, lists.values()))) == 1:
            return [dict(zip(lists, x, strict=True)) for x in zip(*lists.values(), strict=True)]
    return value if isinstance(value, list) else turns_in(value) or listed(value)


def _callee(turn: Turn, role: Role) -> str:
    """The function that the assistant's turn is addressed to, if it is not for the user."""
    to = cell_text(turn.get("recipient")) if role == "assistant" else ""
    if to in ("", "all") or role_of(to) == "user":
        return ""
    if not to.startswith(_FUNCTIONS):
        raise ValueError(f"an answer's recipient '{to}' is neither the user nor functions.NAME")
    return to.removeprefix(_FUNCTIONS)


def _is_result_part(part: Any) -> bool:
    names = (*part, str(part.get("type"))) if isinstance(part, dict) else ()
    return is_text_part(part) or any(plain(name) in _RESULTS for name in names)


def _first(mapping: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if (value := mapping.get(key)) is not None:
            return value
    return ""
