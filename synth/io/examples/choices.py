"""Multiple-choice rows, as MMLU, MMLU-Pro, C-Eval, CMMLU and ARC store them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from string import ascii_uppercase
from typing import Any, TypeGuard, TypeVar

from pydantic_core import from_json

from synth.core.input_log import note_input
from synth.core.records import Example, Message, Reject, Rejection, digest
from synth.io.examples.columns import plain
from synth.io.examples.turns import is_blank
from synth.io.tables.table_reader import cell_text

T = TypeVar("T")
_LISTS = ("choices", "options", "选项")
# Where the key is, if not in an answer column.
_KEYS = (
    *("answerkey", "label", "answerindex", "answeridx", "correct", "gold", "labels", "answerkeys"),
    *("correctoption", "correctoptions", "correctchoice", "correctindex", "correctanswers"),
    *("goldlabel", "正确选项", "标签"),
)
_BETWEEN_KEYS = re.compile(r"\s*(?:[,，、;；/|&和\s]|and)\s*")
_KEY = re.compile(r"\(?(-1|\d+|[A-Za-z])[.)]?")
_PREFIX = re.compile(r"\(?([A-Z])[.):、．：）]\s*(?=\S)")
_LETTERED = re.compile(r"(?:option|choice|选项)?([a-j])")
_NUMBERED = re.compile(r"(?:option|choice|选项)(\d)")
_ROWS_THAT_VOTE = 1000
_FOLDED = "multiple_choice"  # in meta.extra, once the choices are in the turns
_GUESSED = "Answers were read as positions among the choices, with 0 for the first: {}."


@dataclass(frozen=True)
class ChoiceRow:
    stem: str
    labels: list[str]  # as the file has them
    texts: list[str]
    key: str  # names the right choice, in one of the ways of `_READINGS`
    keys: tuple[str, ...] = ()  # its parts, if it names several

    @property
    def lettered(self) -> dict[str, str]:
        return dict(zip(ascii_uppercase, self.texts, strict=False))

    def right_letter(self, reading: str) -> str | None:
        """None unless the key names one choice."""
        letters = self.right_letters(reading)
        return letters if len(letters) == 1 else None

    def right_letters(self, reading: str) -> str:
        """The letter of each choice that the key names. Empty if a part of it names none."""
        names = _READINGS[reading](self)
        keys = self.keys or [self.key]
        if not (2 <= len(names) <= len(ascii_uppercase) and set(keys) <= set(names)):
            return ""
        return "".join(sorted({ascii_uppercase[names.index(key)] for key in keys}))


_READINGS: dict[str, Callable[[ChoiceRow], list[str]]] = {
    "label": lambda row: row.labels,
    "position from 0": lambda row: [str(n) for n in range(len(row.texts))],
    "text": lambda row: row.texts,
    "position from 1": lambda row: [str(n + 1) for n in range(len(row.texts))],
}


def best_reading(rows: Sequence[ChoiceRow]) -> str:
    """How one file's keys name their choices. A lone "2" cannot tell, so all rows vote."""
    return max(_READINGS, key=lambda way: sum(bool(row.right_letters(way)) for row in rows))


def choice_row(example: Example) -> ChoiceRow | None:
    """None unless the example has choices beside its question."""
    extra, asked = example.meta.extra, example.said_by("user")[-1]
    match extra.get(_FOLDED):
        case {"stem": str(stem), "choices": list(texts), "answer": str(key)} if stem in asked:
            return ChoiceRow(stem, list(ascii_uppercase[: len(texts)]), texts, key)
    columns = {plain(name): value for name, value in extra.items()}
    key = "".join(example.said_by("assistant")[-1:])
    listed = next((columns[name] for name in _LISTS if name in columns), None)
    lettered = {x: columns[name] for x, name in _choice_columns(columns, _LETTERED).items()}
    # Two small letters are more often a sum's operands.
    if listed is None and len(lettered) > (1 if "B" in extra or "b" not in columns else 2):
        listed = lettered
    with suppress(ValueError):
        listed = from_json(listed) if isinstance(listed, str) else listed
    if isinstance(listed, str) and all(map(_PREFIX.match, listed.strip().splitlines())):
        listed = listed.strip().splitlines()
    if listed is None and len(numbered := _choice_columns(columns, _NUMBERED)) > 1:
        listed = {number: columns[name] for number, name in numbered.items()}
    pairs = _labelled(listed)
    while pairs and is_blank(pairs[-1][1]):  # padded to the longest list of the file
        pairs.pop()
    if not pairs or any(isinstance(x, dict | list) for pair in pairs for x in pair):
        return None
    given = next((columns[name] for name in _KEYS if not is_blank(columns.get(name))), "")
    if key.startswith("["):
        given, key = key, ""
    elif key and isinstance(several := extra.get("short_answer"), list) and key in several:
        given, key = several, ""  # read from `answers`, as if any one of them were right
    labels, texts = ([cell_text(x).strip() for x in part] for part in zip(*pairs, strict=True))
    prefixes = [found for found in map(_PREFIX.match, texts) if found]
    if [found[1] for found in prefixes] == labels:
        texts = [found.string[found.end() :] for found in prefixes]
    is_list = all(map(_KEY.fullmatch, labels))  # else they are a request's settings, say
    keys = [key.strip()] if key else _keys_in(given, labels, texts)
    keys = [x.upper() if x.upper() in labels and x not in (*labels, *texts) else x for x in keys]
    parts = tuple(keys) if keys[1:] else ()
    return ChoiceRow(asked, labels, texts, ", ".join(keys), parts) if is_list else None


def _keys_in(value: Any, labels: list[str], texts: list[str]) -> list[str]:
    """The keys in a cell: one, a list, "A, C" or "AC", or a yes or no for each choice."""
    if isinstance(value, str) and value.startswith("[") and value not in texts:
        with suppress(ValueError):
            value = from_json(value.replace("'", '"'))
    if not isinstance(value, list):
        text = cell_text(value).strip()
        parts = list(text) if set(text) <= set(labels) and text.isalpha() else []
        parts = parts or list(filter(None, _BETWEEN_KEYS.split(text)))
        is_several = text not in texts and all(map(_KEY.fullmatch, parts))
        return parts if is_several else [text]
    keys = [cell_text(x).strip() for x in value if not is_blank(x)]
    is_flags = set(keys) <= {"true", "false"} or set(keys) <= {"0", "1"}
    if is_flags and len(keys) == len(labels) and not set(keys) <= set(texts):
        marked = [label for label, x in zip(labels, keys, strict=True) if x in ("true", "1")]
        return marked or ["-1"]
    return keys


def _choice_columns(columns: Iterable[str], pattern: re.Pattern[str]) -> dict[str, str]:
    """The columns that each hold one choice, by its letter or number, in order."""
    found = filter(None, map(pattern.fullmatch, columns))
    return dict(sorted((name[1].upper(), name[0]) for name in found))


def is_choice_list(name: str) -> bool:
    return plain(name) in _LISTS


def is_choice_column(name: str) -> bool:
    name = plain(name)
    return name in (*_LISTS, *_KEYS) or bool(_LETTERED.fullmatch(name) or _NUMBERED.fullmatch(name))


def with_choices(records: Iterable[T]) -> Iterator[T | Example | Rejection]:
    """One file's records, with any choices in the question and the chosen one as the answer."""
    records = map(unless_unreadable, records)
    for first in records:
        if not _unfolded(first):
            yield first
            continue
        held = [first, *islice(records, _ROWS_THAT_VOTE)]
        voters = list(filter(None, map(_unfolded, held)))
        reading = best_reading(voters)
        is_open = any(all(x.right_letters(way) for x in voters) for way in list(_READINGS)[2:])
        for record in chain(held, records):
            if isinstance(record, Example) and (row := _unfolded(record)):
                if is_open and reading == "position from 0":
                    note_input(_GUESSED, [record.meta.source])
                yield _folded(record, row, reading)
            else:
                yield record


def unless_unreadable(record: Any) -> Any:
    """The record, or a rejection if its answer is a bare key and its choices cannot be read."""
    if _may_have_choices(record) and _KEY.fullmatch(record.answer):
        for name, value in record.meta.extra.items():
            if plain(name) in _LISTS and isinstance(value, str) and not choice_row(record):
                problem = f"its '{name}' is neither a JSON list nor lines such as 'A. ...'"
                return Reject("malformed_row", problem).located("read", record)
    return record


def _unfolded(record: object) -> ChoiceRow | None:
    return (
        choice_row(record)
        if _may_have_choices(record) and _FOLDED not in record.meta.extra
        else None
    )


def _may_have_choices(record: object) -> TypeGuard[Example]:
    return type(record) is Example and _names_choices(tuple(record.meta.extra))


@lru_cache(maxsize=1024)
def _names_choices(columns: tuple[str, ...]) -> bool:
    return any(map(is_choice_column, columns))


def _folded(example: Example, row: ChoiceRow, reading: str) -> Example | Rejection:
    letters, turns = row.right_letters(reading), example.messages
    is_answered = turns[-1].role == "assistant"
    is_bare = all(_KEY.fullmatch(x) for x in row.keys or [row.key]) and row.key not in row.texts
    if not letters and (is_bare or (row.key and not is_answered)):
        problem = f"its answer '{row.key}' is none of its {len(row.texts)} choices"
        return Reject("malformed_row", problem).located("read", example)
    # An answer in words may speak of the file's own labels.
    shown = row.lettered if letters else dict(zip(row.labels, row.texts, strict=True))
    lines = [f"{label}. {text}" for label, text in shown.items()]
    is_shown = all(re.search(rf"{x}\W{{1,3}}{re.escape(shown[x])}", row.stem) for x in shown)
    is_due = row.key != turns[-1].content.strip().upper() and (reading == "label" or row.keys)
    is_due = is_due or not is_answered or reading.startswith("position")
    if is_shown and not (letters and is_due):
        return example
    has_own_id = example.id != digest(example.content())
    asking = next(turn for turn in reversed(turns) if turn.role == "user")
    asking.content += "" if is_shown else "\n\n" + "\n".join(lines)
    if letters:
        if not is_answered:
            turns.append(Message(role="assistant", content=""))
        turns[-1].content = "\n".join(f"{letter}. {shown[letter]}" for letter in letters)
    if letters[1:]:
        example.meta.extra.pop("short_answer", None)
    key = ", ".join(letters) or cell_text(example.meta.extra.get("short_answer"))
    example.meta.extra[_FOLDED] = {"stem": row.stem, "choices": row.texts, "answer": key}
    example.id = example.id if has_own_id else digest(example.content())
    return example


def _labelled(choices: Any) -> list[tuple[Any, Any]]:
    match choices:
        case {"label": list(labels), "text": list(texts)} if len(labels) == len(texts):
            return list(zip(labels, texts, strict=True))
        case dict():
            return list(choices.items())
        case list():
            return [
                (x["label"], x["text"])
                if isinstance(x, dict) and x.keys() >= {"label", "text"}
                else (chr(ord("A") + n), x)
                for n, x in enumerate(choices)
            ]
    return []
