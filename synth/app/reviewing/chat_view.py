"""A record's turns for the review page, with their marks and the call that each result answers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from synth.app.reporting.readable import turns_of
from synth.core.records import Example, Message, Record, preference_of, split_at_answer


class _Call(NamedTuple):
    id: str
    name: str
    title: str


def marked_turns(record: Record) -> list[dict[str, Any]]:
    """`turns_of`, with more keys where they apply.

    `title` names a call or a result, and a call has its `arguments`. The assistant's turns have a
    `weight`, the number of their `message`, and `is_label` if the weight is KTO's good or bad.
    """
    turns = [dict(turn) for turn in turns_of(record)]
    if not isinstance(record, Example):
        return turns
    titles = list(_titles(record.messages))
    if record.rejected:
        asked = split_at_answer(record.messages)[0]
        titles += list(_titles(asked + record.rejected))[len(asked) :]
    labelled = len(record.messages) - 1 if preference_of(record) in ("good", "bad") else None
    remaining = iter(turns)
    for number, message in enumerate(record.messages + record.rejected):
        own = [next(remaining) for _ in turns_of(Example(messages=[message]))]
        titled = [turn for turn in own if turn["role"] in ("tool", "call")]
        for turn, title in zip(titled, titles[number], strict=False):
            turn["title"] = title
        for turn, call in zip(reversed(own), reversed(message.tool_calls), strict=False):
            turn["arguments"] = _arguments(call)
        for turn in own if message.role == "assistant" else ():
            turn |= {"message": number, "weight": message.weight, "is_label": number == labelled}
    return turns


def _arguments(call: dict[str, Any]) -> str:
    given = call.get("function", call).get("arguments", {})
    return given if isinstance(given, str) else orjson.dumps(given).decode()


def _titles(chat: list[Message]) -> Iterator[list[str]]:
    """For each message, the titles of its calls, or that of its result."""
    count, waiting = 0, list[_Call]()
    roles = ["", *(message.role for message in chat), ""]
    for before, message, after in zip(roles, chat, roles[2:], strict=False):
        if message.role == "tool":
            answered = _answered(message, waiting, is_alone="tool" not in (before, after))
            waiting = [call for call in waiting if call not in answered]
            yield [f"result of {', '.join(call.title for call in answered) or 'no call'}"]
            continue
        if before == "tool" or message.role == "user":  # only its id finds an overdue call
            waiting = [call for call in waiting if any(_has_id(x, call) for x in chat)]
        calls = []
        for call in message.tool_calls:
            name, count = str(call.get("function", call).get("name", "")), count + 1
            calls.append(_Call(call.get("id") or "", name, f"call {count}: {name}"))
        waiting += calls
        yield [call.title for call in calls]


def _answered(result: Message, waiting: list[_Call], is_alone: bool) -> list[_Call]:
    """A result finds its call by id, or else by the tool's name, or else by order.

    ShareGPT gives the results of parallel calls as one turn, which answers them all.
    """
    if by_id := [call for call in waiting if _has_id(result, call)]:
        return by_id[:1]
    possible = [call for call in waiting if not (call.id and result.tool_call_id)]
    if by_name := [call for call in possible if call.name == result.name]:
        return by_name[:1]
    return possible if is_alone and not result.tool_call_id else possible[:1]


def _has_id(result: Message, call: _Call) -> bool:
    return bool(call.id) and result.tool_call_id == call.id
