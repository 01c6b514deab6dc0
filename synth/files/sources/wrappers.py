"""A JSON file that is one object around its rows: {"data": [...]}, or a frame from pandas."""

from typing import Any

from synth.files.examples.columns import fields_of, plain
from synth.files.examples.shapes import is_known_shape
from synth.input_log import note_input

_TEXTS = {"text", "content"}
_UNREAD = "Lists beside the rows were not read: {}. Save each as a file of its own."


def unwrapped(data: dict[str, Any], given: set[str], source: str) -> list[Any] | None:
    """The rows, or None if `data` is itself one. `given` are columns that the user has named."""
    match data:
        case {"columns": list(names), "data": list(rows)} if all(
            isinstance(row, list) and len(row) == len(names) for row in rows
        ):
            return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    fields = fields_of(tuple(data))
    named = {*_TEXTS, *given, *map(plain, fields.values())}
    if data.keys() and (rows := _from_columns(data, named)):
        return rows
    is_text = any(isinstance(value, str) and plain(key) in named for key, value in data.items())
    if "messages" in fields or is_text or given & set(map(plain, data)) or is_known_shape(data):
        return None
    if not fields and data and all(isinstance(value, dict) for value in data.values()):
        return [{"id": key} | row for key, row in data.items()]
    lists = {key: value for key, value in data.items() if value and isinstance(value, list)}
    if fields.keys() >= {"instruction", "output"} or (
        fields.keys() & {"instruction", "output"} and len(lists) > 1
    ):
        return None  # a prompt and its completion, as lists or objects
    chosen = next(iter(lists)) if len(lists) == 1 else "data" if "data" in lists else "train"
    if chosen in lists:
        note_input(_UNREAD, (f"'{key}' in {source}" for key in lists if key != chosen))
    return lists.get(chosen)


def _from_columns(data: dict[str, Any], named: set[str]) -> list[dict[str, Any]]:
    """Rows from columns that are each a list, or an object by the index's labels."""
    first, *others = data.values()
    if named.isdisjoint(map(plain, data)) or any(type(x) is not type(first) for x in others):
        return []
    if isinstance(first, dict) and all(x.keys() == first.keys() for x in others):
        is_frame = first.keys().isdisjoint({*_TEXTS, "value"})  # else each is a message
        return [{name: data[name][label] for name in data} for label in first] * is_frame
    texts = [value for name, value in data.items() if plain(name) in named]
    is_table = isinstance(first, list) and others and all(len(x) == len(first) for x in others)
    if is_table and all(isinstance(cell, str | None) for cell in texts[0]):
        return [dict(zip(data, row, strict=True)) for row in zip(*data.values(), strict=True)]
    return []
