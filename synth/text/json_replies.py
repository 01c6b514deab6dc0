"""Reads the texts out of a reply that came as JSON although plain text was asked for."""

import json
import re
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from pydantic_core import from_json

from synth.text.reply_markup import NUMERAL, PREAMBLE, any_language, spellings

# Also what is only meant as JSON, with other quotes or none: it must not pass for prose.
_OPENING = re.compile(
    r"""\{\s*+(?:["'“}]|\w++\s*+:|\Z)|\[\s*+(?:[\[\]{"'“]|\d++,|\Z)|"\w++": *+["\[{]"""
)
# The first of these that an object has holds its item.
_ITEM_KEYS = (
    spellings("question"),
    spellings("instruction", "user"),
    any_language(lambda markup: markup.item_key),
)
_LEAD_IN = re.compile(
    rf"(?:{PREAMBLE}|{spellings('question', 'instruction', 'output')}s?[:：])?[ \t`]*+(?:json)?",
    re.I,
)
_BETWEEN = re.compile(r"(?:[\s,]|```(?:json)?)*+")


class JsonReply(NamedTuple):
    before: str
    values: list[Any]  # several for JSON lines; none if the JSON is broken
    after: str

    def texts(self) -> list[str]:
        """Its tasks or questions. Under a key that is not known, there are none."""
        return [text for value in self.values for text in _texts(value)]


def find_json(text: str) -> JsonReply | None:
    """The JSON that starts a line or follows a lead-in. If it is cut off, its whole strings."""
    if not (opening := _OPENING.search(text)):
        return None
    at = opening.start()
    above, _, lead_in = text[:at].rpartition("\n")
    if not _LEAD_IN.fullmatch(lead_in.strip()):
        return None
    values, after = [], ""
    with suppress(ValueError, RecursionError):
        while text.startswith(("{", "["), at):
            try:
                end = json.JSONDecoder().raw_decode(text, at)[1]
            except json.JSONDecodeError as error:
                if error.pos == len(text) or error.msg.startswith("Unterminated"):
                    values.append(from_json(text[at:].encode(), allow_partial=True))
                raise
            values.append(from_json(text[at:end].encode()))  # refuses half a character
            at = gap.end() if (gap := _BETWEEN.match(text, end)) else end
        after = text[at:] if values else ""
    return JsonReply(re.sub(r"```\w*", "", above).strip(), values, after)


def _texts(value: Any) -> list[str]:
    if isinstance(value, str):
        return [] if _OPENING.match(value.strip()) else [value]
    if isinstance(value, list):  # the strings of an inner list may be a question and its answer
        return [text for part in value if not isinstance(part, list) for text in _texts(part)]
    if not isinstance(value, dict) or value.get("role", "user") != "user":
        return []
    parts = next(filter(None, (_under(value, names) for names in _ITEM_KEYS)), _wrapped(value))
    return [text for part in parts for text in _texts(part)]


def json_records(value: Any, *labels: str) -> list[dict[str, str]]:
    """Each object that has a key for one of the labels, as {label: text}."""
    if isinstance(value, list):
        return [record for part in value for record in json_records(part, *labels)]
    if not isinstance(value, dict):
        return []
    record = {}
    for label in labels:
        match _under(value, spellings(label), plural=False):
            case [str(text)]:
                record[label] = text.strip()
            case [data] if data is not None and label not in ("question", "instruction"):
                record[label] = json.dumps(data, ensure_ascii=False)
    return [record] if record else json_records(_wrapped(value), *labels)


def _under(value: dict[str, Any], names: str, plural: bool = True) -> list[Any]:
    return [part for key, part in value.items() if _key(names, plural).fullmatch(key[:50])]


@cache
def _key(names: str, plural: bool) -> re.Pattern[str]:
    """Matches "question", "questions", "new_question" and "question_2"."""
    return re.compile(rf"(?:\w+_)?{names}{'s?' * plural}[ _]?{NUMERAL}?", re.I)


def _wrapped(value: dict[str, Any]) -> list[Any]:
    """What an object such as {"data": [...]} holds, if it holds one list or object."""
    inner = [part for part in value.values() if isinstance(part, list | dict)]
    return inner if len(inner) == 1 and not _under(value, spellings("answer")) else []
