"""Pairs and labels as DPO and KTO rows, for TRL and for LLaMA-Factory."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

from synth.core.extra import RANKED
from synth.core.records import (
    Example,
    Message,
    Reject,
    has_equal_sides,
    preference_of,
    sides_of,
    split_at_answer,
)
from synth.io.exports.export_formats import FORMATS, ExportRow

_SHAREGPT = FORMATS["sharegpt"]


def every_pair(example: Example) -> Iterator[Example]:
    """Each answer of a ranked row over each that scored lower. Any other row stays as it is."""
    try:
        ranked = [(answer["score"], _turn(answer)) for answer in example.meta.extra[RANKED]]
        pairs = [(a, b) for (high, a), (low, b) in combinations(ranked, 2) if high > low]
    except (KeyError, TypeError, ValueError):
        pairs = []
    if not pairs:
        yield example
    for better, worse in pairs:
        asked = sides_of(example)[0] if example.rejected else example.messages[:-1]
        ending = [*split_at_answer(asked)[1], worse]
        yield example.model_copy(update={"messages": [*asked, better], "rejected": ending})


def _turn(answer: dict[str, Any]) -> Message:
    more = {key: answer[key] for key in ("reasoning_content", "tool_calls") if key in answer}
    return Message(role="assistant", content=answer["text"], **more)


def _checked_sides(pair: Example) -> tuple[list[Message], list[Message], list[Message]]:
    if not pair.rejected:
        raise Reject("no_pair", "see --format kto" if preference_of(pair) else "")
    if has_equal_sides(pair):
        raise Reject("same_answers")
    sides = sides_of(pair)
    if not all(turn.weight for turn in sides[1]):
        raise Reject("marked_bad", "the chosen answer is marked as bad")
    return sides


def _dpo(pair: Example, changes: set[str]) -> ExportRow:
    sides = map(_rows, _checked_sides(pair))
    return dict(zip(("prompt", "chosen", "rejected"), sides, strict=True)) | _beside(pair)


def _dpo_for_factory(pair: Example, changes: set[str]) -> ExportRow:
    asked, chosen, rejected = _checked_sides(pair)
    if chosen[1:] or rejected[1:]:
        raise Reject("cannot_hold", "LLaMA-Factory compares single turns")
    row, other = (_as_sharegpt(pair, asked + side, changes) for side in (chosen, rejected))
    return {**row, "chosen": row["conversations"].pop(), "rejected": other["conversations"][-1]}


def _labelled(example: Example, changes: set[str]) -> list[tuple[list[Message], int, bool]]:
    """Each chat, where its completion starts, and its label."""
    if example.rejected:
        changes.add("A pair became a good and a bad row")
        asked, chosen, rejected = _checked_sides(example)
        return [(asked + chosen, len(asked), True), (asked + rejected, len(asked), False)]
    chat = example.messages
    if chat[-1].role != "assistant":
        raise Reject("no_answer", "the chat does not end on an answer")
    if chat[-1].weight and not preference_of(example):
        raise Reject("cannot_hold", "it has no true or false in a column named 'label'")
    return [(chat, len(chat) - 1, bool(chat[-1].weight))]


def _kto(example: Example, changes: set[str]) -> list[ExportRow]:
    return [
        {"prompt": _rows(chat[:at]), "completion": _rows(chat[at:]), "label": label}
        | _beside(example)
        for chat, at, label in _labelled(example, changes)
    ]


def _kto_for_factory(example: Example, changes: set[str]) -> list[ExportRow]:
    labelled = _labelled(example, changes)
    return [_as_sharegpt(example, chat, changes) | {"label": label} for chat, _, label in labelled]


def _unmarked(turns: list[Message]) -> list[Message]:
    """These trainers score only the completion, and its side or label says how good it is."""
    return [turn.model_copy(update={"weight": 1}) for turn in turns]


def _rows(turns: list[Message]) -> list[ExportRow]:
    return [turn.to_row() for turn in _unmarked(turns)]


def _beside(example: Example) -> ExportRow:
    return {k: v for k, v in example.content().items() if k not in ("messages", "rejected")}


def _as_sharegpt(example: Example, chat: list[Message], changes: set[str]) -> Any:
    plain = example.model_copy(update={"messages": _unmarked(chat), "rejected": []})
    return _SHAREGPT.convert(plain, changes)


PREFERENCE_FORMATS = {
    "dpo": FORMATS["messages"]._replace(convert=_dpo),
    "kto": FORMATS["messages"]._replace(convert=_kto),
}
# LLaMA-Factory cannot read TRL's files, so it gets these beside them.
_DPO_COLUMNS = _SHAREGPT.columns | {"chosen": "chosen", "rejected": "rejected"}
_KTO_COLUMNS = _SHAREGPT.columns | {"kto_tag": "label"}
FOR_FACTORY = {
    "dpo": _SHAREGPT._replace(convert=_dpo_for_factory, columns=_DPO_COLUMNS, ranking=True),
    "kto": _SHAREGPT._replace(convert=_kto_for_factory, columns=_KTO_COLUMNS),
}
