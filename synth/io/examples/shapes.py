"""Rows of well-known datasets that nest their examples, or write a chat as one text."""

import re
from collections.abc import Iterator
from typing import Any

from synth.core.input_log import note_input
from synth.io.examples.preferences import may_have_sides, with_sides

Fields = dict[str, Any]
_NESTED = ("paragraphs", "qas")  # SQuAD, and sets in its form such as CMRC and DRCD
_SHAPED = {*_NESTED, "question", "prompt", "data", "chosen"}  # each shape has one of these columns
_CMRC = {"context_text": "context", "query_text": "question"}
_TURN = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")  # hh-rlhf
_TREES = "Only the best-ranked reply at each turn was read from the trees of replies in {}."


def is_known_shape(row: Fields) -> bool:
    """Whether a row's lists belong to it, and are not the rows of a file that it wraps."""
    return bool(_nested_key(row)) or _is_ultrachat(row) or "chosen" in with_sides(row)


def plain_rows(row: Fields, source: str) -> list[Fields]:
    """The row as rows that have columns for their question and answer, or for their messages."""
    may_be_shaped = not _SHAPED.isdisjoint(row) or may_have_sides(tuple(row))
    return list(_unshaped(row, source)) if may_be_shaped else [row]


def _unshaped(row: Fields, source: str) -> Iterator[Fields]:
    if key := _nested_key(row):
        outer = {name: value for name, value in row.items() if name != key}
        for inner in row[key]:
            merged = {_CMRC.get(name, name): value for name, value in (outer | inner).items()}
            if merged.get("is_impossible") is True:  # its `answers` are merely plausible, if any
                merged["answers"] = []
            yield from plain_rows(merged, source)
        return
    row = with_sides(row)
    if isinstance(rejected := row.get("rejected"), str) and _is_transcript(rejected):
        row = row | {"rejected": _transcript(rejected)}
    match row:
        case {"question": {"stem": stem, "choices": choices}}:  # ARC
            yield row | {"question": stem, "choices": choices}
        case {"prompt": {"replies": list()} as root}:  # Open Assistant
            note_input(_TREES, [source])
            yield _without(row, "prompt") | {"messages": list(_best_path(root))}
        case {"data": turns} if _is_ultrachat(row):
            yield _without(row, "data") | {"messages": turns}
        case {"chosen": str(chosen)} if _is_transcript(chosen):
            yield _without(row, "chosen") | {"messages": _transcript(chosen)}
        case {"chosen": str(), "prompt": str(prompt)} if _TURN.match(prompt):
            yield _without(row, "prompt") | {"messages": _transcript(prompt)}
        case {"chosen": chosen} if _is_chat(chosen) and not row.keys() & {"prompt", "messages"}:
            yield _without(row, "chosen") | {"messages": chosen}
        case _:
            yield row


def _nested_key(row: Fields) -> str | None:
    for key in _NESTED:
        inner = row.get(key)
        if inner and isinstance(inner, list) and all(isinstance(x, dict) for x in inner):
            return key if key == "qas" or "qas" in inner[0] else None
    return None


def _is_ultrachat(row: Fields) -> bool:
    turns = row.get("data")
    is_texts = isinstance(turns, list) and all(isinstance(turn, str) for turn in turns)
    return is_texts and row.keys() == {"id", "data"}


def _is_chat(value: Any) -> bool:
    """A list of messages that starts before the answer."""
    first = value[0] if value and isinstance(value, list) else None
    return isinstance(first, dict) and first.get("role") in ("system", "user")


def _best_path(message: Any) -> Iterator[Fields]:
    while isinstance(message, dict):
        yield {"role": message.get("role"), "content": message.get("text")}
        replies = message.get("replies")
        kept = replies if isinstance(replies, list) else []
        kept = [x for x in kept if isinstance(x, dict) and not x.get("deleted")]
        kept = [x for x in kept if x.get("review_result") is not False]
        message = min(kept, key=_rank, default=None)


def _rank(reply: Fields) -> tuple[float, bool]:
    rank = reply.get("rank")
    return rank if isinstance(rank, int | float) else float("inf"), not reply.get("replies")


def _is_transcript(text: str) -> bool:
    return bool(_TURN.match(text)) and "Assistant:" in text


def _transcript(text: str) -> list[Fields]:
    _, *parts = _TURN.split(text)
    pairs = zip(parts[::2], map(str.strip, parts[1::2]), strict=True)
    turns = [{"role": speaker, "content": said} for speaker, said in pairs]
    return turns if turns[-1]["content"] else turns[:-1]


def _without(row: Fields, key: str) -> Fields:
    return {name: value for name, value in row.items() if name != key}
