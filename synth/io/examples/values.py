"""What a cell stands for in a turn. A list or an object is understood or refused, never printed.

What cannot be understood raises ValueError, with the cause.
"""

import re
from contextlib import suppress
from typing import Any, Literal

from pydantic_core import from_json

from synth.io.examples.columns import plain
from synth.io.examples.turns import MARKS, speaker_of
from synth.io.tables.table_reader import cell_text

_PART_KEYS = {"type", "text", "cache_control", "annotations", "logprobs"}
_TEXT_TYPES = ("text", "input_text", "output_text")
_SPAN_KEYS = {"text", "answer_start", "answer_end", "id"}  # an answer of SQuAD's
_SEVERAL = ("answers", "targets", "outputs")  # any one of them is right
_STORED = re.compile(r"""\s*"?\[?\s*\{\s*\\?(["'])""")
_SAYS_TEXT = re.compile(r"""["'](?:content|value|text|parts)["']:""")
_SAYS_ROLE = re.compile(
    r"""(["'])(?:(?:role|from)\1: ?\1(?:user|human|assistant|gpt|system)\1|answer_start\1: )"""
)
_YES = ("true", "1", "+1", "yes", "y", "是", "good", "desirable")
_NO = ("false", "0", "-1", "no", "n", "否", "bad", "undesirable")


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


def stored_json(text: str) -> Any:
    """The object, or list of them, that is all of a cell's text, even if encoded twice. Else None.

    Messages that are cut short or printed by Python must not pass for text, so they are refused.
    """
    if not (found := _STORED.match(text)):
        return None
    try:
        parsed = from_json(text)
        return from_json(parsed) if isinstance(parsed, str) else parsed
    except ValueError as error:
        if _SAYS_ROLE.search(text) and _SAYS_TEXT.search(text):
            if found[1] == "'":
                problem = "a cell holds a printed Python object; save it with json.dumps"
                raise ValueError(problem) from None
            if str(error).startswith("EOF"):
                raise ValueError("a cell holds messages as JSON that is cut short") from None
    return None


def restored(value: Any) -> Any:
    """A table stores typed parts and SQuAD's answers as JSON text. Other text stays as it is."""
    parsed = stored_json(value) if isinstance(value, str) else None
    is_parts = isinstance(parsed, list) and all(
        is_text_part(part) and part.get("type") in _TEXT_TYPES for part in parsed
    )
    return parsed if parsed and (is_parts or _spans(parsed) is not None) else value


def is_messages(value: Any) -> bool:
    """Whether it is one message, or a list of them."""
    return speaker_of(value[0] if value and isinstance(value, list) else value) is not None


def text_of(value: Any, name: str) -> str:
    """The text of a scalar, of a list of one, or of text parts. `name` is for the refusal."""
    if isinstance(value, bytes):
        raise ValueError(f"'{name}' holds bytes, not text")
    if not isinstance(value, list | dict):
        return cell_text(value)
    parts = value if isinstance(value, list) else [value]
    if not value or all(map(is_text_part, parts)):
        return "\n".join(part["text"] for part in parts if part)
    if len(parts) == 1 and isinstance(value, list):
        return text_of(parts[0], name)
    kind = "a list" if isinstance(value, list) else "an object"
    raise ValueError(
        f"'{name}' holds {kind} that is neither text nor messages; "
        "save it as the text to train on, or name another column with --columns"
    )


def is_text_part(part: Any) -> bool:
    if not (isinstance(part, dict) and isinstance(part.get("text"), str)):
        return False
    has_more = any(part[key] is not None for key in part.keys() - _PART_KEYS)
    return not has_more and str(part.get("type") or "text").endswith("text")


def alternatives(value: Any, name: str) -> list[str] | None:
    """The answers of which any one is right, or None if `value` is not such a list."""
    listed = _spans(value)
    if listed is None and isinstance(value, list) and not any(map(_is_nested, value)):
        is_one = len(set(map(cell_text, value))) == 1
        listed = value if is_one or plain(name) in _SEVERAL else None
    if listed is None or any(map(_is_nested, listed)):
        return None
    return list(dict.fromkeys(filter(None, (cell_text(x).strip() for x in listed))))


def stored_alternatives(value: Any, name: str) -> Any:
    """A table holds a column of several answers as text."""
    if not (plain(name) in _SEVERAL and isinstance(value, str) and value.endswith("]")):
        return value
    if value.startswith("['"):
        raise ValueError(f"'{name}' holds a printed Python list; save it with json.dumps")
    with suppress(ValueError):
        return from_json(value) if value.startswith('["') else value
    return value


def _spans(value: Any) -> list[Any] | None:
    def is_span(part: Any) -> bool:
        return isinstance(part, dict) and {"text", "answer_start"} <= part.keys() <= _SPAN_KEYS

    if is_span(value):
        return value["text"] if isinstance(value["text"], list) else [value["text"]]
    is_spans = value and isinstance(value, list) and all(map(is_span, value))
    return [part["text"] for part in value] if is_spans else None


def _is_nested(value: Any) -> bool:
    return isinstance(value, list | dict | bytes)


def truth(value: Any) -> bool | None:
    """A yes or no, however a file spells it. None for any other value."""
    text = cell_text(value).strip().lower().removesuffix(".0")
    return True if text in _YES else False if text in _NO else None


def weight_of(turn: dict[str, Any]) -> Literal[0, 1]:
    """0 if one of its marks says that an answer is not to be trained."""
    marks = [truth(turn[key]) for key in MARKS if key in turn]
    for key in ("weight", "loss_mask", "loss_scale", "train_detail"):
        if key in turn and truth(turn[key]) is None:
            raise ValueError(f"an answer has a {key}, and Synth trains a turn wholly or not at all")
    return 0 if False in marks or truth(turn.get("masked")) else 1
