"""Data-Juicer's steps that look at a row's other columns."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from synth.core.options import as_list
from synth.core.records import Reject
from synth.curate.cleaning.draft import Draft
from synth.curate.cleaning.operators import Filter, Mapper, Measure, Operator
from synth.io.tables.table_reader import cell_text

Texts = Annotated[list[str], BeforeValidator(lambda value: as_list(value or []))]


def _cell(draft: Draft, key: str) -> Any:
    """The reader lifts the keys of a row's `meta` among its columns."""
    first, *path = key.split(".")
    value: Any = draft.meta.extra
    for name in path if first in ("meta", "metadata") and path else [first, *path]:
        if not (isinstance(value, dict) and name in value):
            raise Reject("no_column", f"It has no '{key}'")
        value = value[name]
    return value


class SpecifiedFieldFilter(Filter):
    field_key: str
    target_value: Texts

    def measure(self, draft: Draft) -> Iterator[Measure]:
        values = map(cell_text, as_list(_cell(draft, self.field_key)))
        allowed = {*self.target_value, *{"true", "false"} & set(map(str.lower, self.target_value))}
        others = [
            x for x in values if x not in allowed and x.lower() not in {"true", "false"} & allowed
        ]
        yield Measure("other_value", len(others), max=0, evidence=", ".join(others)[:80])


class SpecifiedNumericFieldFilter(Filter):
    field_key: str
    min_value: float | None = None
    max_value: float | None = None

    def measure(self, draft: Draft) -> Iterator[Measure]:
        value = math.nan
        with suppress(TypeError, ValueError):
            value = float(_cell(draft, self.field_key))
        if math.isnan(value):
            raise Reject("no_column", f"Its '{self.field_key}' is no number")
        yield Measure("column_value", value, self.min_value, self.max_value, self.field_key)


class SuffixFilter(Filter):
    suffixes: Texts = []  # noqa: RUF012

    def measure(self, draft: Draft) -> Iterator[Measure]:
        fits = draft.meta.source.lower().endswith(tuple(map(str.lower, self.suffixes)) or "")
        yield Measure("other_value", int(not fits), max=0, evidence="its file's suffix")


class _OnColumn(Operator):
    """A step with a `text_key` other than the documents' own."""

    text_key: str
    step: SerializeAsAny[Operator]

    def of(self, draft: Draft) -> Draft:
        return Draft(cell_text(_cell(draft, self.text_key)), draft.meta)


class _MapperOnColumn(_OnColumn, Mapper):
    _kind = "mapper"

    def map(self, draft: Draft) -> str:
        assert isinstance(self.step, Mapper)
        if self.text_key in draft.meta.extra:
            draft.meta.extra[self.text_key] = self.step.map(self.of(draft))
        return draft.text


class _FilterOnColumn(_OnColumn, Filter):
    _kind = "filter"

    def measure(self, draft: Draft) -> Iterable[Measure]:
        assert isinstance(self.step, Filter)
        return self.step.measure(self.of(draft))


def on_column(step: Operator, column: str) -> Operator | None:
    """None for a deduplicator, which compares only the text."""
    kinds = {Mapper: _MapperOnColumn, Filter: _FilterOnColumn}
    kind = next((own for base, own in kinds.items() if isinstance(step, base)), None)
    return kind(text_key=column, step=step) if kind else None
