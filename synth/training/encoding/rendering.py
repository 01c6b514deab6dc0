"""Renders a chat with a template, and finds where each message's text went.

A numbered mark is put after every text. The marks are used only if removing them from the
rendering gives exactly the rendering without marks.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

from synth.core.records import INLINE_REASONING, Reject
from synth.text.user_templates import try_chat_template

Chat = Sequence[dict[str, Any]]
# Printable, so that neither JSON nor repr escapes it, and not space, so that no trim removes it.
MARK = re.compile("\u2e44([0-9]+)\u2e45")


@dataclass(slots=True)
class Piece:
    """A text of one message, and where it ends in the rendering."""

    message: int
    kind: Literal["content", "reasoning", "call"]
    text: str
    mark: str
    end: int = -1


class Layout(NamedTuple):
    text: str
    shown: list[Piece]  # in the order of the text
    dropped: list[Piece]
    marked: Chat

    def start(self, piece: Piece) -> int:
        """The offset at which a piece starts. If the template edited its text, that of its end."""
        is_intact = self.text.endswith(piece.text, 0, piece.end)
        return piece.end - len(piece.text) if is_intact else piece.end

    def after(self, position: int) -> str:
        """The template's own text between one shown piece and the next."""
        following = self.shown[position + 1 : position + 2]
        return self.text[self.shown[position].end : self.start(*following) if following else None]


class Dialect(NamedTuple):
    """The ways in which templates differ over the messages they take."""

    typed_parts: bool = False
    call_ids: bool = False
    json_arguments: bool = False

    def spell(self, chat: Chat) -> Chat:
        if not self.typed_parts and all(len(message) == 2 for message in chat):
            return chat
        spelled, waiting = [], list[str]()
        for i, message in enumerate(map(dict, chat)):
            if "reasoning_content" in message:  # as apply_chat_template does
                message["thinking"] = message["reasoning_content"]
            if calls := [dict(call) for call in message.get("tool_calls", ())]:
                for j, call in enumerate(calls):
                    if self.call_ids:
                        call.setdefault("id", f"call{i:03}{j:02}")
                    if self.json_arguments:
                        text = json.dumps(call["function"]["arguments"], ensure_ascii=False)
                        call["function"] = {**call["function"], "arguments": text}
                message["tool_calls"], waiting = calls, [call.get("id", "") for call in calls]
            elif self.call_ids and waiting and message["role"] == "tool":
                message.setdefault("tool_call_id", waiting.pop(0))
            if self.typed_parts:
                message["content"] = [{"type": "text", "text": message["content"]}]
            spelled.append(message)
        return spelled


class Renderer:
    """A template in transformers' sandbox, compiled once."""

    def __init__(self, source: str, variables: Mapping[str, Any]) -> None:
        from transformers.utils.chat_template_utils import _compile_jinja_template

        try_chat_template(source, _compile_jinja_template("").environment, variables)
        self._template = _compile_jinja_template(source)
        _remember_verdicts(self._template.environment)
        self._variables = {**self._template.globals, "documents": None, **variables}
        self.dialect, self.tools_variable = Dialect(), "tools"

    def render(self, chat: Chat, tools: Any = None, prompt: bool = False) -> str:
        given = {"tools": None, self.tools_variable: tools or None, "add_generation_prompt": prompt}
        try:
            variables = {**self._variables, **given, "messages": self.dialect.spell(chat)}
            # Template.render would copy the globals again for each chat, which doubles the time.
            context = self._template.new_context(variables, shared=True)
            context.globals_keys = set()
            return "".join(self._template.root_render_func(context))
        except Exception as error:  # a template is a program, and can fail in any way
            raise Reject("template_error", f"the template says: {error}") from None

    def layout(self, chat: Chat, tools: Any = None) -> Layout:
        pieces: list[Piece] = []
        marked = [_marked(i, message, pieces) for i, message in enumerate(chat)]
        text, parts = self.render(chat, tools), MARK.split(self.render(marked, tools))
        if "".join(parts[::2]) != text:
            raise Reject("unsure_mask", "the template reacts to how a message's text ends")
        shown, end = [], 0
        for before, number in zip(parts[:-1:2], parts[1::2], strict=True):
            end += len(before)
            piece = pieces[int(number)]
            if piece.end < 0 or piece.kind != "call":  # a result may repeat its call's name
                piece.end = end
                shown.append(Piece(piece.message, piece.kind, piece.text, piece.mark, end))
        return Layout(text, shown, [piece for piece in pieces if piece.end < 0], marked)


def _remember_verdicts(sandbox: Any) -> None:
    """Whether an attribute is safe depends on its name and its owner's type alone."""
    is_safe, verdicts = partial(type(sandbox).is_safe_attribute, sandbox), {}

    def remembered(owner: Any, name: str, value: Any) -> bool:
        if (key := (type(owner), name)) not in verdicts:
            verdicts[key] = is_safe(owner, name, value)
        return bool(verdicts[key])

    sandbox.is_safe_attribute = remembered


def _marked(position: int, message: dict[str, Any], pieces: list[Piece]) -> dict[str, Any]:
    def mark(text: str, kind: Literal["content", "reasoning", "call"]) -> str:
        body = text.rstrip()
        if not body and message["role"] in ("system", "assistant"):
            return text
        pieces.append(Piece(position, kind, body.lstrip(), f"\u2e44{len(pieces)}\u2e45"))
        return body + pieces[-1].mark + text[len(body) :]

    marked, content, lead = dict(message), message["content"], ""
    if message["role"] == "assistant":
        if inline := INLINE_REASONING.match(content):
            lead, content = inline[1] + mark(inline[2], "reasoning") + inline[3], inline[4]
        if "reasoning_content" in message:
            marked["reasoning_content"] = mark(message["reasoning_content"], "reasoning")
    if "tool_calls" in message:
        marked["tool_calls"] = [
            {**call, "function": {**function, "name": mark(function["name"], "call")}}
            for call in message["tool_calls"]
            for function in [call["function"]]
        ]
    marked["content"] = lead + mark(content, "content")
    return marked
