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
    """The value under a dotted key, or `Reject`. The keys of a row's `meta` are columns here."""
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
        truths = {"true", "false"} & set(map(str.lower, self.target_value))  # these in any case
        others = [x for x in values if x not in self.target_value and x.lower() not in truths]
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


class _MapperOnColumn(Mapper):
    text_key: str
    step: SerializeAsAny[Mapper]

    def map(self, draft: Draft) -> str:
        if self.text_key in draft.meta.extra:
            draft.meta.extra[self.text_key] = self.step.map(_column(draft, self.text_key))
        return draft.text


class _FilterOnColumn(Filter):
    text_key: str
    step: SerializeAsAny[Filter]

    def measure(self, draft: Draft) -> Iterable[Measure]:
        return self.step.measure(_column(draft, self.text_key))


def _column(draft: Draft, key: str) -> Draft:
    return Draft(cell_text(_cell(draft, key)), draft.meta)


def on_column(step: Operator, column: str) -> Operator | None:
    """The step, working on `column` instead of the text. None for a deduplicator, which cannot."""
    if isinstance(step, Mapper):
        return _MapperOnColumn(text_key=column, step=step)
    return _FilterOnColumn(text_key=column, step=step) if isinstance(step, Filter) else None
