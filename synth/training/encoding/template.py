"""What a chat template does, learned by rendering small probe chats."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

from synth.core.records import Reject
from synth.training.encoding.rendering import Chat, Dialect, Layout, Renderer
from synth.training.encoding.samples import THINKING_SWITCHES
from synth.training.encoding.vocabulary import any_of
from synth.training.encoding.written_calls import TOOL_VARIABLES

_CHAT = [
    {"role": role, "content": f"Probe {i}."} for i, role in enumerate(["user", "assistant"] * 2)
]
_FUNCTION = {"name": "probe_tool", "arguments": {"key": "probe value"}}
_TOOL_CHAT: Chat = [
    _CHAT[0],
    {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"type": "function", "function": _FUNCTION}],
    },
    {"role": "tool", "content": "Probe result."},
    _CHAT[3],
]
_PARAMETERS = {"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}}
_DEFINITION = {"name": "probe_tool", "description": "Probe definition.", "parameters": _PARAMETERS}
_TOOLS = [{"type": "function", "function": _DEFINITION}]


class Template(Renderer):
    """A template with its turn markers and stop tokens. Raises `Reject` if it cannot be masked."""

    header: str  # what opens an assistant turn
    missing_prompt: str  # the header, if the template ignores add_generation_prompt
    stops: list[str]  # what ends an answer; the first is added where a chat is left open
    call_stops: list[str]  # the same for a tool call
    default_system: str
    sample: Layout  # of one question and its answer
    rewrites_history: bool
    thinking_switch: str  # a variable that is on, and makes the header ask for reasoning
    shows_tools = False
    shows_calls = False  # whether it renders a message's `tool_calls`

    def __init__(self, source: str, variables: Mapping[str, Any], controls: Iterable[str]) -> None:
        super().__init__(source, variables)
        self._source = source
        # Tags count as markers even if the tokenizer lacks them. Only template text is searched.
        self._marker = re.compile(any_of(controls) + r"|<[^<>\s]+>")
        self._unit = re.compile(self._marker.pattern + r"|\w+|.", re.DOTALL)
        self._eos = str(variables.get("eos_token") or "")
        short = self._find_dialect(_CHAT[:2], None, [Dialect(), Dialect(typed_parts=True)])
        long = self.sample = short
        with suppress(Reject):  # some templates take one exchange only
            long = self._whole(_CHAT, None)
        self._learn_turns(short, long)
        self.thinking_switch = self._find_thinking_switch(variables)
        self.call_stops = self.stops
        with suppress(Reject):  # rows with tools will be refused one by one
            self._learn_tools()

    def agreed(self, one: str, other: str) -> int:
        """The length of the common start, which never ends inside a marker or a word."""
        length = 0
        for left, right in zip(self._unit.finditer(one), self._unit.finditer(other), strict=False):
            if left[0] != right[0]:
                break
            length = left.end()
        return length

    def _whole(self, chat: Chat, tools: Any) -> Layout:
        layout = self.layout(chat, tools)
        if [piece.message for piece in layout.shown] != list(range(len(chat))):
            raise Reject("template_drops_text", "it does not show each message once, in order")
        return layout

    def _find_dialect(self, chat: Chat, tools: Any, dialects: list[Dialect]) -> Layout:
        failures = []
        for self.dialect in dialects:
            try:
                return self._whole(chat, tools)
            except Reject as error:
                failures.append(error)
        self.dialect = dialects[0]
        raise failures[0]

    def _learn_turns(self, short: Layout, long: Layout) -> None:
        closed, prompted = self.render(_CHAT[:1]), self.render(_CHAT[:1], prompt=True)
        ignores_prompt = closed == prompted
        opening = long.text[: long.start(long.shown[1])]
        end = len(opening) if ignores_prompt else self.agreed(prompted, opening)
        self.header = opening[max(self.agreed(closed, opening), long.shown[0].end) : end].lstrip()
        self.missing_prompt = self.header if ignores_prompt else ""

        last, middle = short.after(1), long.after(1)
        shared = self._marker.findall(last[: self.agreed(last, middle)])
        self._closes_turns = bool(self._marker.search(last))
        if shared:  # a template that always prompts has a header here, after the stop
            self.stops = [self._eos if self._eos in shared else shared[0 if ignores_prompt else -1]]
        else:  # the next role's marker is the stop, or the last turn has one of its own
            ends = [self._marker.match(middle.lstrip()), self._marker.search(last)]
            self.stops = [end[0] for end in ends if end] or list(filter(None, [self._eos]))
        if not self.stops:
            raise Reject("no_stop_token", "it ends no turn, and the tokenizer has no EOS token")

        stop = re.compile(any_of(self.stops)).search(short.text, short.shown[1].end)
        answered = short.text[: stop.end() if stop else short.shown[1].end]
        self.rewrites_history = not long.text.startswith(answered)
        self.default_system = self._added_text(long) if long is not short else ""

    def _find_thinking_switch(self, variables: Mapping[str, Any]) -> str:
        """A template that renders a plain answer alike either way, as Qwen3's does, has none."""
        for name in THINKING_SWITCHES:
            if name in self._source:
                without = Renderer(self._source, {**variables, name: False})
                without.dialect = self.dialect
                with suppress(Reject):
                    if without.render(_CHAT[:2]) != self.render(_CHAT[:2]):
                        return name
        return ""

    def _added_text(self, long: Layout) -> str:
        """The default system prompt: what precedes the first user turn, less any markers."""
        before = self._unit.findall(long.text[: long.start(long.shown[0])])
        header = self._unit.findall(long.after(1))
        while before and header and before[-1] == header.pop():
            before.pop()
        words = "".join(" " if self._marker.fullmatch(unit) else unit for unit in before)
        words = re.sub(r"(?i)^\W*system\b:?", "", words).strip()
        return " ".join(words.split()) if re.search(r"\w\W+\w|[^\W\x00-\x7f]", words) else ""

    def _learn_tools(self) -> None:
        for self.tools_variable in (*TOOL_VARIABLES, "tools"):
            if "Probe definition." in self.render(_CHAT[:2], _TOOLS):
                self.shows_tools = True
                break
        parts = self.dialect.typed_parts
        dialects = [Dialect(parts, *flags) for flags in product((False, True), repeat=2)]
        middle = self._find_dialect(_TOOL_CHAT, _TOOLS, dialects).after(1)
        self.shows_calls = True
        if any(stop in middle for stop in self.stops):
            return
        last = self._whole(_TOOL_CHAT[:2], _TOOLS).after(1)
        agreed = self.agreed(last, middle)
        if self._closes_turns and not last[agreed:].strip():
            self.call_stops = self._marker.findall(last)[-1:] + self.stops
        else:
            self.call_stops = self._marker.findall(middle, agreed)[:1] + self.stops
