"""Answers that a program will read: tool calls, and JSON."""

import json
import re
from typing import Any

from synth.checks.rules.exchange import Exchange
from synth.core.errors import SynthError
from synth.core.records import Example, Reject
from synth.llm.backends.tool_call_text import OPENING_MARKERS, split_calls
from synth.text.allowance import OverLimit
from synth.text.shapes import Toolbox

_FENCED = re.compile(r"```(?:json)?[ \t]*\n(.*?)\s*```", re.S | re.I)
_OPENS_JSON = re.compile(r'\{\s*"|\[\s*(?:\{\s*)?"|\[\s*[\d.,\s-]+$')
_LITERALS = ("true", "false", "null")


def bad_tool_call(example: Example) -> str | None:
    """The chat calls a tool that it does not define, or gives arguments that do not fit."""
    tools = [x for x in example.tools if isinstance(x.get("function"), dict)]
    functions = {x["function"].get("name"): x["function"] for x in tools}
    for at, turn in enumerate(example.messages if functions else ()):
        if turn.role != "assistant" or not turn.weight:
            continue
        is_written = turn.content.lstrip().startswith(OPENING_MARKERS)
        for call in turn.tool_calls or (split_calls(turn.content, tools)[1] if is_written else ()):
            if (name := call["function"]["name"]) not in functions:
                return f"turn {at + 1}: there is no tool '{name}'"
            if extra := _undeclared(call["function"]["arguments"], functions[name]):
                return f"turn {at + 1}: {name} has no argument '{extra}'"
            try:
                Toolbox([closed_parameters(functions[name])]).check([call])
            except (ValueError, OverLimit) as error:
                return f"turn {at + 1}: {error}"
            except Reject as drop:
                return f"turn {at + 1}: {drop.detail}"
            except SynthError:  # parameters that are no JSON Schema, such as xLAM's and BFCL's
                continue
    return None


def _undeclared(arguments: Any, function: dict[str, Any]) -> str | None:
    """An argument that is not among the parameters, where those are no JSON Schema."""
    given = function.get("parameters")
    if not (given and isinstance(given, dict) and isinstance(arguments, dict)):
        return None
    if given.get("type") == "dict":  # BFCL's
        given = given.get("properties") or arguments
    elif not all(isinstance(x, dict) and isinstance(x.get("type"), str) for x in given.values()):
        return None  # unlike xLAM's, which describe each argument under its name
    return next((name for name in arguments if name not in given), None)


def closed_parameters(function: dict[str, Any]) -> dict[str, Any]:
    """The function, with its schema refusing undeclared arguments unless it allows them."""
    schema = function.get("parameters")
    if not (isinstance(schema, dict) and schema.get("properties")):
        return function
    return function | {"parameters": {"additionalProperties": False} | schema}


def broken_json(exchange: Exchange) -> str | None:
    """JSON was asked for, and the answer looks like it but does not parse."""
    text = _bare(exchange.answer)
    is_meant = text.startswith(("{", "[")) and text.endswith(("}", "]"))
    error = _error(text) if is_meant and "json" in exchange.given.lower() else None
    return f"{error.msg}, at: {text[error.pos :][:40]}" if error else None


def is_cut_json(answer: str) -> bool:
    """Whether the answer is JSON up to its end, and stops before that is whole."""
    text = _bare(answer)
    if not (error := _error(text) if _OPENS_JSON.match(text) else None):
        return False
    rest = text[error.pos :].strip()
    is_in_word = len(rest) < 6 and (rest.startswith(tuple("\\u.-eE")) or not rest)
    is_in_literal = any(literal.startswith(rest) for literal in _LITERALS)
    return error.msg.startswith("Unterminated") or is_in_word or is_in_literal


def _bare(answer: str) -> str:
    return fenced[1] if (fenced := _FENCED.fullmatch(answer)) else answer


def _error(text: str) -> json.JSONDecodeError | None:
    """The first fault in the first value. What follows a whole value is no concern here."""
    try:
        json.JSONDecoder(strict=False).raw_decode(text)
    except json.JSONDecodeError as error:
        return error
    except (RecursionError, ValueError):  # nested too deeply, or a huge number: not for us to judge
        return None
    return None
