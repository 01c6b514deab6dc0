"""Tool calls for templates that ignore `tool_calls`, and expect the call as an answer's text."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

Calls = list[dict[str, Any]]  # each has a name and arguments


class CallSyntax(NamedTuple):
    markers: tuple[str, ...]  # the first opens a call
    write: Callable[[Calls], str]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


_SYNTAXES = (
    CallSyntax(  # Hermes's, which SmolLM3 follows
        ("<tool_call>", "</tool_call>"),
        lambda calls: "\n".join(f"<tool_call>\n{_json(call)}\n</tool_call>" for call in calls),
    ),
    CallSyntax(("<|tool_call|>",), lambda calls: f"<|tool_call|>{_json(calls)}"),  # Granite's
)
# The names under which templates take the definitions.
TOOL_VARIABLES = ("tools", "xml_tools", "available_tools")


def call_syntax(template: str) -> CallSyntax | None:
    """How the template's own text says that a call is written."""
    return next((syntax for syntax in _SYNTAXES if syntax.markers[0] in template), None)


def with_calls_as_text(message: dict[str, Any], syntax: CallSyntax) -> dict[str, Any]:
    if "tool_calls" not in message:
        return message
    functions = (call["function"] for call in message["tool_calls"])
    written = syntax.write([{"name": x["name"], "arguments": x["arguments"]} for x in functions])
    rest = {key: value for key, value in message.items() if key != "tool_calls"}
    return rest | {"content": "\n".join(filter(None, [message["content"].strip(), written]))}


def marker_spans(answer: str, syntax: CallSyntax) -> Iterator[tuple[int, int]]:
    """Where an answer that is already written as a call has the markers."""
    opening, *closing = map(re.escape, syntax.markers)
    # Qwen3-Coder and GLM follow the marker with a tag or a name, and others with JSON.
    pattern = re.compile(rf"({opening})\s*(?:(?=[\[{{])|<function=|[\w.-]+\s*(?=<arg_key>))")
    position = 0
    while found := pattern.search(answer, position):
        yield found.span(1)
        try:  # so that a marker inside an argument stays text
            position = json.JSONDecoder().raw_decode(answer, found.end())[1]
        except (ValueError, RecursionError):
            position = found.end()
        if closing and (end := re.compile(closing[0]).search(answer, position)):
            yield end.span()
            position = end.end()
