"""A task's examples, test rows and real inputs, each read as one input and at most one answer."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from synth.checks.tasks.forms import Form
from synth.core.errors import SynthError
from synth.core.input_log import input_notes, logging_inputs, note_input
from synth.core.options import Source
from synth.core.records import Example, Message, Reject, Rejection, digest
from synth.io.examples.columns import fields_of, plain
from synth.io.examples.example_reader import read_tests
from synth.io.examples.logs import log_columns
from synth.io.sources.paths import expand
from synth.io.sources.rows import Row, read_rows
from synth.io.tables.table_reader import cell_text

Rows = list[Example | Rejection]
_TEXT_COLUMNS = ("text", "message", "sentence", "utterance", "content", "文本", "内容")
_COLUMNS_FLAG = re.compile(r"--columns (?:instruction|input)=NAME(, or output=NAME)?")
_COLUMNS_KEY = "'columns: {input: NAME, output: NAME}' in the task"


def read_pairs(source: Source, form: Form, columns: Mapping[str, str] | None) -> Rows:
    """The rows without their system prompts, and without the worked examples that they share."""
    rows: Rows = []
    with _naming_the_tasks_key():
        for own, items in groupby(expand(source), lambda x: _columns(x, form, columns or {})):
            rows += read_tests(list(items), own)
    chats = [row for row in rows if isinstance(row, Example)]
    for chat in chats if form.fields else ():
        if not chat.answer and (answer := form.from_columns(chat.meta.extra)):
            chat.messages.append(Message(role="assistant", content=answer))
    histories = Counter(map(_history, chats))
    return [_exchange(x, histories) if isinstance(x, Example) else x for x in rows]


@contextmanager
def _naming_the_tasks_key() -> Iterator[None]:
    """The reader's errors and notes advise --columns, which a task has as a key."""
    with logging_inputs():
        try:
            yield
        except SynthError as error:
            raise SynthError(_COLUMNS_FLAG.sub(_COLUMNS_KEY, str(error))) from None
        notes = input_notes()
    for note in notes:
        note_input(_COLUMNS_FLAG.sub(_COLUMNS_KEY, note), [""])


def _history(chat: Example) -> str:
    """A hash of the turns before the last user turn, or nothing if there are none."""
    earlier = [x.to_row() for x in chat.messages[: _last_request(chat)] if x.role != "system"]
    return digest(earlier) if earlier else ""


def _last_request(chat: Example) -> int:
    return max(at for at, turn in enumerate(chat.messages) if turn.role == "user")


def _exchange(chat: Example, histories: Counter[str]) -> Example | Rejection:
    asked, *after = chat.messages[_last_request(chat) :]
    if chat.media:
        return Reject("has_media", "a task's input is text").located("read", chat)
    has_own_history = (history := _history(chat)) and histories[history] == 1
    if has_own_history or any(turn.tool_calls for turn in after):
        return Reject("several_turns", "a task has one input and one answer").located("read", chat)
    answers = [Message(role="assistant", content=x.content) for x in after[-1:] if x.weight]
    turns = [Message(role="user", content=asked.content), *answers]
    return Example(id=chat.id, messages=turns, meta=chat.meta)


def _columns(item: Path | str, form: Form, named: Mapping[str, str]) -> dict[str, str]:
    """Those of `named` that a file has. Its text and its labels are found under any name."""
    first: dict[str, Any] = next(_first_rows(item), {})
    has = set(map(plain, first))
    if found := {field: name for field, name in named.items() if plain(name) in has}:
        return found
    fields = fields_of(tuple(first))
    if "messages" in fields or log_columns(first):
        return {}
    taken = {"id", *map(plain, form.fields)}
    free = [name for name in first if name not in fields.values() and plain(name) not in taken]
    labelled = [name for name in free if _is_label(first[name], form)]
    if len(labelled) == 1 and fields.keys().isdisjoint(("output", "label")):
        found["output"] = free.pop(free.index(labelled[0]))
    elif "label" in fields and "output" not in fields:
        found["output"] = fields["label"]
    texts = [name for name in free if plain(name) in _TEXT_COLUMNS] or free
    if len(texts) == 1 and fields.keys().isdisjoint(("instruction", "input")):
        found["instruction"] = texts[0]
    return found


def _first_rows(item: Path | str) -> Iterator[dict[str, Any]]:
    with suppress(SynthError):  # the reader of examples says what is wrong with the file
        for row in islice(read_rows(item), 20):
            if isinstance(row, Row) and isinstance(row.data, dict):
                yield row.data


def _is_label(cell: Any, form: Form) -> bool:
    with suppress(ValueError):
        return form.read(cell_text(cell)) in form.labels
    return False
