"""Multiple-choice rows, as MMLU, MMLU-Pro, C-Eval, CMMLU and ARC store them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

from synth.evaluation.matching import json_value
from synth.files.examples.columns import plain
from synth.files.tables.table_reader import cell_text
from synth.records import Example

_LISTS = ("choices", "options", "选项")
_KEYS = ("answerkey", "label", "answerindex")  # where the key is, if not in an answer column


@dataclass(frozen=True)
class ChoiceRow:
    stem: str
    labels: list[str]  # as the file has them
    texts: list[str]
    key: str  # names the right choice, in one of the ways of `_READINGS`

    @property
    def lettered(self) -> dict[str, str]:
        return dict(zip(ascii_uppercase, self.texts, strict=False))

    def right_letter(self, reading: str) -> str | None:
        names = _READINGS[reading](self)
        is_usable = self.key in names and 2 <= len(names) <= len(ascii_uppercase)
        return ascii_uppercase[names.index(self.key)] if is_usable else None


_READINGS: dict[str, Callable[[ChoiceRow], list[str]]] = {
    "label": lambda row: row.labels,
    "position from 0": lambda row: [str(n) for n in range(len(row.texts))],
    "text": lambda row: row.texts,
    "position from 1": lambda row: [str(n + 1) for n in range(len(row.texts))],
}


def best_reading(rows: Sequence[ChoiceRow]) -> str:
    """How one file's keys name their choices. A lone "2" cannot tell, so all rows vote."""
    return max(_READINGS, key=lambda way: sum(bool(row.right_letter(way)) for row in rows))


def choice_row(example: Example) -> ChoiceRow | None:
    """None unless the example has choices beside its question."""
    extra = example.meta.extra
    columns = {plain(name): value for name, value in extra.items()}
    stem, key = example.said_by("user")[-1], "".join(example.said_by("assistant")[-1:])
    listed = next((columns[name] for name in _LISTS if name in columns), None)
    nested = json_value(stem)
    if isinstance(nested, dict) and nested.keys() >= {"stem", "choices"}:  # ARC's own files
        stem, listed = cell_text(nested["stem"]), nested["choices"]
    lettered = {x: columns[x.lower()] for x in ascii_uppercase[:10] if x.lower() in columns}
    # Two small letters are more often a sum's operands.
    if listed is None and len(lettered) > (1 if "B" in extra else 2):
        # With no answer column, the reader takes column A for the answer.
        listed, key = (lettered, key) if "A" in lettered else ({"A": key} | lettered, "")
    pairs = _labelled(json_value(listed) if isinstance(listed, str) else listed)
    if not pairs:
        return None
    key = key or next((cell_text(columns[name]) for name in _KEYS if name in columns), "")
    labels, texts = ([cell_text(x).strip() for x in part] for part in zip(*pairs, strict=True))
    return ChoiceRow(stem, labels, texts, key.strip())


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
