"""The form that a task's answers take: free text, one of some labels, or JSON by a schema."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import regex

from synth.checks.scorers.closed_sets import label_verdict
from synth.checks.scorers.json_answers import json_value
from synth.checks.scorers.kinds import label_key
from synth.core.errors import SynthError
from synth.core.options import as_list
from synth.core.records import Example
from synth.io.examples.columns import plain
from synth.io.tables.table_reader import cell_text
from synth.text.listing import listed
from synth.text.phrases import folded
from synth.text.replies import bare
from synth.text.shapes import (
    TEXT,
    Schema,
    Shape,
    object_shape,
    referred_to,
    shape_of,
    written_shape,
)
from synth.text.words import UNSPACED

MOST_LABELS = 1000
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}]]"
_USUALLY = 0.9  # of a field's values in the examples


class NotInInput(ValueError):
    """An extracted value does not stand in the text that it was to come from."""


class Form:
    """Free text. Its subclasses allow less."""

    metrics: tuple[str, ...] = ()  # for `eval`; with none, it chooses by the rows
    reply_tokens = 1024
    shape: Shape | None = None  # that a second request is held to
    labels: Mapping[str, str] = {}  # each with its meaning, which may be empty
    schema: Schema | None = None
    fields: Mapping[str, Schema] = {}  # of a JSON object
    optional_fields: Sequence[str] = ()

    def read(self, answer: str, given: str = "") -> str:
        """An answer to the input `given`, in the one spelling that a student is to learn.

        Raises `ValueError`, with a sentence, if it does not have this form.
        """
        return answer.strip()

    def learn_from(self, examples: Iterable[Example]) -> None:
        """Note what these right answers show of the form."""

    def from_columns(self, row: Mapping[str, Any]) -> str:
        """The answer in a table that has a column for each field. Empty if no cell is filled."""
        cells, value = {plain(name): cell_text(x).strip() for name, x in row.items()}, {}
        for name, schema in self.fields.items():
            if cell := cells.get(plain(name)):
                is_text = "string" in as_list(schema.get("type", "string"))
                value[name] = cell if is_text else _typed(cell)
        if not value:
            return ""
        nulls = set(self.optional_fields).intersection((self.schema or {}).get("required", ()))
        return json.dumps(dict.fromkeys(nulls) | value)


class Labels(Form):
    metrics = ("label", "macro-f1")
    reply_tokens = 64

    def __init__(self, meanings: Mapping[str, str]) -> None:
        self.labels = {label.strip(): meaning for label, meaning in meanings.items()}
        if not 2 <= len(self.labels) <= MOST_LABELS or "" in self.labels:
            raise SynthError(
                f"Give from 2 to {MOST_LABELS:,} labels, none of them empty. "
                "Separate them with ',' and not '，' or '、'."
            )
        self._by_key: dict[str, str] = {}
        for label in self.labels:
            if (first := self._by_key.setdefault(_key(label), label)) != label:
                raise SynthError(f"The labels '{first}' and '{label}' read alike. Rename one.")
        self.shape = shape_of(object_shape(label=TEXT | {"enum": list(self.labels)}))

    def read(self, answer: str, given: str = "") -> str:
        value = json_value(answer)
        if isinstance(value, dict) and len(value) == 1:
            answer = str(*value.values())
        for spelling in (
            answer.strip(),
            bare(answer),
            bare(answer.strip().rstrip(".。").strip("`'")),
        ):
            if label := self._by_key.get(_key(spelling)):
                return label
        if given and (label := label_verdict(answer, given, self.labels, "").found):
            return label  # a model's reply, read as `eval` reads it
        raise ValueError(f"'{answer:.60}' is none of the labels {listed(list(self.labels), 12)}")


class Json(Form):
    """Keys are put in the schema's order, and those of an object that it leaves open as they come.

    A field is extracted if the examples copy its texts from their inputs. A field that no example
    has is taken to be extracted if all the others are, unless the schema lists its values.
    """

    metrics = ("fields", "reference", "json")
    shape: Shape
    schema: Schema

    def __init__(self, schema: Schema) -> None:
        if not isinstance(schema, dict) or schema.get("type", "object") not in ("object", "array"):
            raise SynthError(
                "Give the JSON Schema of an object or an array, such as {type: object}."
            )
        self.schema, self.shape = schema, written_shape(schema)
        parts = self._merged(schema).get("properties", {})
        self.fields = {name: self._merged(part) for name, part in parts.items()}
        self.optional_fields = [
            x for x in parts if x not in schema.get("required", ()) or _may_be_null(parts[x])
        ]
        self._is_extracted: dict[str, bool] = {}

    def read(self, answer: str, given: str = "") -> str:
        value = self.shape.read(answer.strip())
        if not isinstance(value, dict | list):
            raise ValueError("it is no JSON object or array")

        def as_in_input(field: str, text: str, schema: Schema) -> str:
            if not (given and text.strip() and self.is_extracted(field, schema)):
                return text
            if not (found := place_of(text, given)):
                raise NotInInput(f"'{text:.60}' ({field}) is not in the input word for word")
            return found[0]

        return json.dumps(self.mapped(value, as_in_input), ensure_ascii=False)

    def learn_from(self, examples: Iterable[Example]) -> None:
        copies = defaultdict(list)
        for example in examples:
            for field, text, schema in self.texts(example.answer):
                if not _has_fixed_values(schema):
                    copies[field].append(bool(place_of(text, example.prompt)))
        self._is_extracted = {x: sum(found) >= _USUALLY * len(found) for x, found in copies.items()}

    def is_extracted(self, field: str, schema: Schema) -> bool:
        usually = all(self._is_extracted.values()) and bool(self._is_extracted)
        return not _has_fixed_values(schema) and self._is_extracted.get(field, usually)

    def extracted_fields(self) -> dict[str, bool]:
        """Each field, and whether it is a list. Empty unless all are texts from the input."""
        found = {}
        for name, part in self.fields.items():
            found[name] = "array" in as_list(part.get("type"))
            own = self._merged(part.get("items")) if found[name] else part
            if "string" not in as_list(own.get("type")) or not self.is_extracted(name, own):
                return {}
        return found

    def texts(self, answer: str) -> Iterator[tuple[str, str, Schema]]:
        """Each text in a valid answer, between its field's name and its schema."""
        found: list[tuple[str, str, Schema]] = []
        self.mapped(json.loads(answer), lambda *one: found.append(one))
        return (one for one in found if one[1].strip())

    def mapped(self, value: Any, change: Any, field: str = "", schema: Any = None) -> Any:
        """A copy in the schema's order, with `change(field, text, schema)` for each text."""
        schema = self._merged(self.schema if schema is None else schema)
        if isinstance(value, list):
            return [self.mapped(x, change, field, schema.get("items", {})) for x in value]
        if not isinstance(value, dict):
            return change(field, value, schema) if isinstance(value, str) else value
        parts = schema.get("properties", {})
        return {
            key: self.mapped(value[key], change, f"{field}.{key}".lstrip("."), parts.get(key, {}))
            for key in dict.fromkeys([*parts, *value])
            if key in value
        }

    def _merged(self, schema: Any) -> Schema:
        """A part of the schema, with the keywords of what it refers to and of its alternatives."""
        if not isinstance(schema, dict):
            return {}
        inner = [x for key in ("anyOf", "oneOf", "allOf") for x in schema.get(key, ())]
        if reference := schema.get("$ref"):
            inner.append(referred_to(reference, self.schema))
        parts = (self._merged(part) for part in inner if part != {"type": "null"})
        return {key: value for part in parts for key, value in part.items()} | schema


def place_of(value: str, text: str) -> regex.Match[str] | None:
    """Where a value stands in a text as whole words. If it must, it ignores case and spacing."""
    words = [regex.escape(word) for word in value.split()]
    opening = f"(?<!{_LETTER})" if regex.match(_LETTER, value.strip(), regex.V1) else ""
    closing = f"(?!{_LETTER})" if regex.match(_LETTER, value.strip()[-1:], regex.V1) else ""
    pattern = opening + r"\s*".join(words) + closing
    exact = regex.search(pattern, text, regex.V1)
    return exact or regex.search(pattern, text, regex.V1 | regex.IGNORECASE)


def _typed(cell: str) -> Any:
    """A cell's number, truth value or JSON. Any other text is left for the schema to refuse."""
    try:
        return json.loads(cell.lower() if cell.isalpha() else cell)
    except ValueError:
        return cell


def _key(label: str) -> str:
    return label_key(folded(label).replace("’", "'"))


def _may_be_null(schema: Any) -> bool:
    parts = [schema, *schema.get("anyOf", ())] if isinstance(schema, dict) else []
    return any(isinstance(x, dict) and "null" in as_list(x.get("type")) for x in parts)


def _has_fixed_values(schema: Schema) -> bool:
    return not schema.keys().isdisjoint(("enum", "const", "format"))
