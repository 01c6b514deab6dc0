"""Indents JSON by its tokens. Parsing would change `12.50` to `12.5`, and drop a repeated key."""

import json
import re

_TOKEN = re.compile(r'"(?:[^"\\]+|\\.)*+"|\[\s*\]|\{\s*\}|[\[\]{},:]|[^\s\[\]{},:"]+')
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff]")
_INDENT = "  "


def is_json(text: str) -> bool:
    """Whether it is a JSON object or list."""
    return text.lstrip().startswith(("{", "[")) and _parses(text)


def indented(text: str, unescape: bool = False, depth: int = 0) -> str:
    """Valid JSON with a line for each value. `unescape` shows strings as a tool would read them."""
    pieces = []
    for token in _TOKEN.findall(text):
        if token in ("{", "[", ","):
            depth += token != ","
            token += "\n" + _INDENT * depth
        elif token in ("}", "]"):
            depth -= 1
            token = "\n" + _INDENT * depth + token
        elif token == ":":
            token = ": "
        elif unescape and token.startswith('"'):
            token = f'"{_unescaped(json.loads(token), depth)}"'
        pieces.append(token)
    return "".join(pieces)


def tool_text(text: str) -> str:
    """A tool's arguments or result, laid out if it is JSON or JSON Lines."""
    values = [text] if _parses(text) else text.strip().split("\n")
    if not all(map(_parses, values)):
        return text
    return "\n".join(indented(value, unescape=True) for value in values)


def _unescaped(string: str, depth: int) -> str:
    if is_json(string):
        return indented(string, unescape=True, depth=depth)
    visible = _INVISIBLE.sub(lambda found: json.dumps(found[0])[1:-1], string)
    return visible.replace("\n", "\n" + _INDENT * (depth + 1))


def _parses(text: str) -> bool:
    try:
        json.loads(text, parse_int=str)  # Python refuses an integer of thousands of digits
    except (ValueError, RecursionError):
        return False
    return True
