"""What `select` reads of each row before it chooses: a score, a length and a group."""

import math
from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from synth.errors import SynthError, unknown
from synth.files.examples.columns import plain
from synth.files.tables.table_reader import cell_text
from synth.records import Example
from synth.text.vector_pool import group_of

LENGTH, RANDOM = "length", "random"
NO_VALUE = "(none)"
_OF_META = ("source", "lang", "strategy", "model")
_plain = lru_cache(4096)(plain)


@dataclass
class Measures:
    by: Sequence[str]
    balance: Sequence[str]
    with_numbers: bool
    scores: "array[float]" = field(default_factory=lambda: array("d"))  # NaN where it is missing
    lengths: "array[int]" = field(default_factory=lambda: array("q"))  # of the answers
    groups: "array[int]" = field(default_factory=lambda: array("q"))
    numbers: "array[int]" = field(default_factory=lambda: array("q"))  # see `group_of`
    names: dict[str, int] = field(default_factory=dict)  # of the groups
    _columns: dict[str, str] = field(default_factory=dict)  # all that were seen

    def read(self, examples: Iterable[Example]) -> None:
        by, balance = list(map(plain, self.by)), list(map(plain, self.balance))
        for example in examples:
            length = sum(len(x.content) for x in example.messages if x.role == "assistant")
            row: dict[str, Any] = {name: getattr(example.meta, name) for name in _OF_META}
            row |= {LENGTH: length, RANDOM: 1}
            for name, value in example.meta.extra.items():
                row[key := _plain(name)] = value
                self._columns[key] = name
            factors = [_number(row.get(key)) for key in by]
            if factors[1:] and min(factors) < 0:
                raise SynthError(
                    f"{example.meta.source}, {example.meta.place}, has a score below 0, and --by "
                    "multiplies its columns. Give one column."
                )
            group = " / ".join(cell_text(row.get(key)).strip() or NO_VALUE for key in balance)
            self.scores.append(math.prod(factors))
            self.lengths.append(length)
            self.groups.append(self.names.setdefault(group, len(self.names)))
            if self.with_numbers:
                self.numbers.append(group_of(example))

    def has(self, column: str) -> bool:
        return plain(column) in (*self._columns, *_OF_META, LENGTH, RANDOM)

    def refuse_missing(self, flag: str, columns: Iterable[str], *more: str) -> None:
        for column in columns:
            if not self.has(column):
                raise unknown(f"column in {flag}:", column, [*self._columns.values(), *more])


def _number(value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    return math.nan
