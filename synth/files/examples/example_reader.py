"""The one reader of examples: Self-Instruct, Alpaca, ShareGPT, messages and plain rows."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
from pydantic import ValidationError

from synth.errors import SynthError
from synth.files.examples.columns import Renames, fields_of, plain, renames_of
from synth.files.examples.messages import ChatBuilder, decoded, listed, paths, tools_of, user_turn
from synth.files.sources.paths import expand
from synth.files.sources.rows import ROW_FORMATS, Row, read_rows
from synth.files.tables.table_reader import cell_text
from synth.files.text import format_of
from synth.options import Source
from synth.records import Example, Ids, Meta, R, Rejection, digest
from synth.runs.run_records import read_run, refuse_mixed, run_kind

_UNREADABLE = ("unknown_columns", "invalid_json")
_ROWS_SEARCHED = 1000  # rows at a file's start that are searched for something readable
_PROMPTS = {"messages", "instruction", "input"}
_META_KEYS = Meta.model_fields.keys()
_YES = ("true", "1", "yes", "y", "是")


def read_examples(
    source: Source, columns: Mapping[str, str] | None = None, *, must_have_columns: bool = True
) -> Iterator[Example | Rejection]:
    """Every example in order, with its id and origin; a row that is not one is a rejection."""
    ids, items = Ids(), expand(source)
    if must_have_columns:  # not of a second input that shares the first one's --columns
        check_columns(items, columns)
    for item in items:
        if len(items) > 1 and (why := _skipped(item)):
            yield Rejection(stage="read", reason=why[0], detail=why[1])
            continue
        for record in read_example_file(item, columns):
            yield ids.stamp(record) if isinstance(record, Example) else record


def read_example_file(
    item: Path | str, columns: Mapping[str, str] | None = None
) -> Iterator[Example | Rejection]:
    """The examples in one item of `expand`. Equal examples have equal ids."""
    refuse_mixed(item, "examples")
    if isinstance(item, Path) and item.is_dir():
        if run_kind(item) == "document":
            raise SynthError(
                f"The run {item} holds documents, not examples. "
                "Make examples from it with 'synth generate self-qa --corpus'."
            )
        return (record for record in read_run(item) if isinstance(record, Example))
    renames = renames_of(columns)
    rows = read_rows(item, (name for _, name in renames))
    records = (
        record
        for row in rows
        for record in (examples_of(row, renames) if isinstance(row, Row) else [row])
    )
    return refuse_if_unreadable(records, item)


def check_columns(items: list[Path | str], columns: Mapping[str, str] | None) -> None:
    """Refuse a column that no input has in its first rows: a typo would lose every answer."""
    missing = {plain(name): name for _, name in renames_of(columns)}
    seen: set[str] = set()
    for item in items:
        if missing and not _skipped(item):
            for row in islice(read_rows(item, missing.values()), _ROWS_SEARCHED):
                seen.update(row.data if isinstance(row, Row) and isinstance(row.data, dict) else ())
            missing = {key: missing[key] for key in missing.keys() - set(map(plain, seen))}
    if missing and seen:
        raise SynthError(
            f"--columns names '{min(missing.values())}', which the input lacks. "
            f"Choose from: {', '.join(sorted(seen))}."
        )


def examples_of(row: Row, renames: Renames = ()) -> list[Example | Rejection]:
    """A row's examples: one for each Self-Instruct instance, and otherwise one."""
    data = {"instruction": row.data} if isinstance(row.data, str) else row.data
    # A table that mixes formats has every format's columns, most of them empty.
    extra = {key: value for key, value in data.items() if value is not None and value != ""}
    value = {name: extra.pop(key) for name, key in fields_of(tuple(extra), renames).items()}
    if _PROMPTS.isdisjoint(value) and _PROMPTS.isdisjoint(fields_of(tuple(data), renames)):
        problem = (
            f"no column holds an instruction or messages (there are: {', '.join(data)[:200]}); "
            "name one with --columns instruction=NAME"
        )
        if "text" in extra:
            problem = f"it is a document, and only examples are taken here: {problem}"
        return [row.rejected("unknown_columns", problem)]
    try:
        found: list[Example | Rejection] = []
        for instance in map(decoded, listed(value.get("instances"))):
            if not isinstance(instance, dict):
                raise ValueError("an instance is not an object with an input and an output")
            fields = fields_of(tuple(instance))
            parts = {name: instance[key] for name, key in fields.items()}
            rest = {key: part for key, part in instance.items() if key not in fields.values()}
            found.append(_example(value | parts, extra | rest, row))
        return found or [_example(value, extra, row)]
    except ValidationError as error:
        first = error.errors()[0]
        return [row.rejected("malformed_row", f"{first['loc'][0]}: {first['msg']}")]
    except (ValueError, orjson.JSONEncodeError) as error:
        return [row.rejected("malformed_row", str(error))]


def _example(value: dict[str, Any], extra: dict[str, Any], row: Row) -> Example:
    chat = ChatBuilder()
    if value.get("messages"):
        chat.extend(value["messages"])
        beside = {name: value[name] for name in ("instruction", "input", "output") if name in value}
        if "output" in beside and chat.messages and chat.messages[-1].role == "user":
            chat.add_value("assistant", beside.pop("output"))
        # Not "instruction" and "input": there they would pass for the user turn's two halves.
        extra |= {f"row_{name}": text for name, text in beside.items()}
    else:
        if "history" in value:
            chat.extend(value["history"])
        instruction, given = value.get("instruction"), value.get("input")
        if not (text := cell_text(given).strip()) or text.lower() == "<noinput>":
            chat.add_value("user", instruction)
        elif instruction is None:
            chat.add_value("user", given)
        else:
            chat.add_value("user", user_turn(instruction, given))
            extra |= {"instruction": cell_text(instruction), "input": cell_text(given)}
        chat.add_value("assistant", value.get("output"), value.get("reasoning"))
    if not any(message.role == "user" for message in chat.messages):
        raise ValueError("it has no instruction or user turn")
    if "system" in value and chat.messages[0].role != "system":
        turns, chat.messages = chat.messages, []
        chat.add_value("system", value["system"])
        chat.messages += turns
    if "is_classification" in value:
        extra["is_classification"] = cell_text(value["is_classification"]).strip().lower() in _YES
    own_id, meta = _origin(extra, row)
    example = Example(
        messages=chat.messages,
        tools=tools_of(value["tools"]) if "tools" in value else [],
        images=chat.media["image"] + (paths(value["images"]) if "images" in value else []),
        videos=chat.media["video"] + (paths(value["videos"]) if "videos" in value else []),
        meta=meta,
    )
    example.id = own_id or digest(example.content())
    return example


def _origin(extra: dict[str, Any], row: Row) -> tuple[str, Meta]:
    """The example's id and meta. Synth's rows keep theirs; other columns go to `meta.extra`."""
    if extra:  # refuse now what could not be written later
        orjson.dumps(extra, default=str)
    stored = extra.get("meta")
    if not (isinstance(stored, dict) and "extra" in stored and stored.keys() <= _META_KEYS):
        return "", Meta(source=row.source, place=row.place, extra=extra)
    meta = Meta.model_validate(stored)
    meta.extra |= {key: value for key, value in extra.items() if key not in ("id", "meta")}
    return cell_text(extra.get("id")), meta


def _skipped(item: Path | str) -> tuple[str, str] | None:
    """The reason and detail for skipping one of several files, such as a folder's README."""
    if isinstance(item, str) or item.is_dir():
        return None
    if format_of(item) not in ROW_FORMATS:
        return "unsupported_format", f"{item}: examples are read from {', '.join(ROW_FORMATS)}"
    return None if item.stat().st_size else ("empty_file", f"{item} is empty")


def refuse_if_unreadable(
    records: Iterable[R | Rejection], item: Path | str
) -> Iterator[R | Rejection]:
    """Refuse a file in which nothing can be read, rather than reject it row by row."""
    records, held = iter(records), list[Rejection]()
    for record in records:
        if not isinstance(record, Rejection) or record.reason not in _UNREADABLE:
            yield from held
            yield record
            yield from records
            return
        held.append(record)
        if len(held) == _ROWS_SEARCHED:
            break
    raise SynthError(f"{held[0].detail}." if held else f"{item} holds no rows. Check the file.")
