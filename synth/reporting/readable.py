"""A record as a person reads it: labelled pieces of text."""

from typing import TypedDict

import orjson

from synth.errors import SynthError
from synth.records import Document, Example, Message, Record

_NEEDED = ("text", "user", "assistant")


class Turn(TypedDict):
    role: str  # or "text", "reasoning" or "call"
    text: str


def turns_of(record: Record | str) -> list[Turn]:
    if isinstance(record, str | Document):
        return [Turn(role="text", text=record if isinstance(record, str) else record.text)]
    turns = []
    for message in record.messages:
        if message.reasoning_content:
            turns.append(Turn(role="reasoning", text=message.reasoning_content))
        if message.content or not message.tool_calls:
            turns.append(Turn(role=message.role, text=message.content))
        for call in message.tool_calls:
            turns.append(Turn(role="call", text=orjson.dumps(call.get("function", call)).decode()))
    return turns


def with_texts(record: Record, texts: list[str]) -> Record:
    """A copy with a new text for each of `turns_of`, and one more for an answer that it lacks."""
    turns = turns_of(record)
    if not len(turns) <= len(texts) <= len(turns) + is_unanswered(record):
        raise SynthError("The edit does not fit this record. Reload the page.")
    spoken = [text for text, turn in zip(texts, turns, strict=False) if turn["role"] in _NEEDED]
    if not all(text.strip() for text in spoken):
        raise SynthError("A turn is empty. Write it, or reject the record.")
    if isinstance(record, Document):
        return record.model_copy(update={"text": texts[0]})
    record, new = record.model_copy(deep=True), iter(texts)
    for message in record.messages:
        if message.reasoning_content:
            message.reasoning_content = next(new)
        if message.content or not message.tool_calls:
            message.content = next(new)
        for _ in message.tool_calls:  # they cannot be edited
            next(new)
    record.messages += [Message(role="assistant", content=text) for text in new if text.strip()]
    return record


def is_unanswered(record: Record) -> bool:
    return isinstance(record, Example) and [m.role for m in record.messages[-1:]] == ["user"]


def opening_of(record: Record) -> str:
    return record.text if isinstance(record, Document) else record.prompt


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"


def origin_of(record: Record) -> str:
    return ", ".join(filter(None, (record.meta.source, record.meta.place)))
