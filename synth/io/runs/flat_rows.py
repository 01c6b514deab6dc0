"""Records as rows of a table, with the user's columns as columns."""

from collections.abc import Collection, Iterable
from typing import Any

import orjson

from synth.core.records import Record


def flat_row(record: Record) -> dict[str, Any]:
    """Its id, content, own columns and `meta`. Every reader takes such a row back as it was."""
    row = {"id": record.id, **record.content()}
    for name, value in record.meta.extra.items():
        row[f"row_{name}" if name in row or name == "meta" else name] = value
    return row | {"meta": record.meta.model_dump() | {"extra": "{}"}}


def arrow_table(
    rows: Iterable[dict[str, Any]], chats: Collection[str] = ("messages", "rejected")
) -> Any:
    """A column that Arrow would refuse or alter becomes JSON text. `chats` hold turns."""
    import pyarrow

    rows = list(rows)
    columns = {}
    for name in {name: None for row in rows for name in row}:
        values = [row.get(name) for row in rows]
        if name in chats:
            values = [list(map(_storable, x)) if isinstance(x, list) else x for x in values]
        try:
            array = pyarrow.array(values)
            is_faithful = name in chats or array.to_pylist() == values
            is_faithful &= "struct<>" not in str(array.type)  # which Parquet cannot hold
        except (pyarrow.ArrowException, OverflowError):
            is_faithful = False
        columns[name] = array if is_faithful else pyarrow.array(map(_as_text, values), "string")
    return pyarrow.table(columns)


def _storable(turn: dict[str, Any]) -> dict[str, Any]:
    """Arrow would give each call the arguments of every other, as nulls."""
    calls = [
        call
        | {"function": call["function"] | {"arguments": _as_text(call["function"]["arguments"])}}
        for call in turn.get("tool_calls", ())
    ]
    return turn | {"tool_calls": calls} if calls else turn


def _as_text(value: Any) -> str | None:
    is_text = value is None or isinstance(value, str)
    return value if is_text else orjson.dumps(value, default=str).decode()
