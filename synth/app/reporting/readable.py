"""A record as a person reads it: labelled pieces of text."""

from collections.abc import Iterator
from typing import NotRequired, TypedDict

import orjson

from synth.core.errors import SynthError
from synth.core.records import Document, Example, Message, Record, split_at_answer


class Turn(TypedDict):
    role: str  # or "text", "reasoning" or "call"
    text: str
    side: NotRequired[str]  # in a pair's two endings: "chosen" or "rejected"


def turns_of(record: Record | str) -> list[Turn]:
    if isinstance(record, str | Document):
        return [Turn(role="text", text=record if isinstance(record, str) else record.text)]
    if not record.rejected:
        return list(_pieces(record.messages))
    asked, chosen = split_at_answer(record.messages)
    sides = {"chosen": chosen, "rejected": record.rejected}
    endings = [Turn(**turn, side=side) for side in sides for turn in _pieces(sides[side])]
    return [*_pieces(asked), *endings]


def _pieces(messages: list[Message]) -> Iterator[Turn]:
    for message in messages:
        if message.reasoning_content:
            yield Turn(role="reasoning", text=message.reasoning_content)
        if message.content or not message.tool_calls:
            yield Turn(role=message.role, text=message.content)
        for call in message.tool_calls:
            yield Turn(role="call", text=orjson.dumps(call.get("function", call)).decode())


def with_texts(record: Record, texts: list[str]) -> Record:
    """A copy with a new text for each of `turns_of`, and one more for an answer that it lacks."""
    turns = turns_of(record)
    if not len(turns) <= len(texts) <= len(turns) + is_unanswered(record):
        raise SynthError("The edit does not fit this record. Reload the page.")
    if isinstance(record, Document):
        return record.model_copy(update={"text": _filled(texts[0])})
    record, new = record.model_copy(deep=True), iter(texts)
    for message in record.messages + record.rejected:
        if message.reasoning_content:
            message.reasoning_content = next(new)
        if message.content or not message.tool_calls:
            is_needed = message.role in ("user", "assistant") and not message.tool_calls
            message.content = _filled(next(new)) if is_needed else next(new)
        for _ in message.tool_calls:  # they cannot be edited
            next(new)
    record.messages += [Message(role="assistant", content=text) for text in new if text.strip()]
    return record


def _filled(text: str) -> str:
    if not text.strip():
        raise SynthError("A turn is empty. Write it, or reject the record.")
    return text


def is_unanswered(record: Record) -> bool:
    return isinstance(record, Example) and [m.role for m in record.messages[-1:]] == ["user"]


def opening_of(record: Record) -> str:
    return record.text if isinstance(record, Document) else record.prompt


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"
