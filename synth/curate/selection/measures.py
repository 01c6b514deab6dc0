"""What `select` reads of each row before it chooses: a score, a length and a group."""

import math
import re
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from synth.core.errors import SynthError, unknown
from synth.core.records import Example
from synth.io.examples.columns import plain
from synth.io.tables.numbers import readings
from synth.io.tables.table_reader import cell_text
from synth.text.meanings import group_of

LENGTH, RANDOM = "length", "random"
NO_VALUE = "(none)"
_OF_META = ("source", "lang", "strategy", "model")
_STARTS_AS_NUMBER = re.compile(r"\W{0,3}\d")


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
    _marks: dict[str, set[str]] = field(default_factory=dict)  # each column's decimal marks
    _unsure: list[tuple[int, str, str, str]] = field(default_factory=list)  # row, key, text, place

    def read(self, examples: Iterable[Example]) -> None:
        by, balance = list(map(plain, self.by)), list(map(plain, self.balance))
        for example in examples:
            length = sum(len(x.content) for x in example.messages if x.role == "assistant")
            row: dict[str, Any] = {name: getattr(example.meta, name) for name in _OF_META}
            row |= {LENGTH: length, RANDOM: 1}
            for name, value in example.meta.extra.items():
                row[key := plain(name)] = value
                self._columns[key] = name
            factors = [self._number(row.get(key), key, example) for key in by]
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
        self._settle()

    def _number(self, value: Any, key: str, example: Example) -> float:
        """A cell's number, or NaN. An ambiguous one (1,234) gives its sign, until `_settle`."""
        found = readings(value)
        if not isinstance(value, str):
            return found.get(".", math.nan)
        place = f"{example.meta.source}, {example.meta.place}"
        if not found and _STARTS_AS_NUMBER.match(value):
            raise SynthError(
                f"{place}, has '{value[:40]}' as its {self._columns.get(key, key)}, which is no "
                "plain number. Write it as in 4.5, or leave it empty."
            )
        if len(set(found.values())) > 1:
            self._unsure.append((len(self.scores), key, value, place))
            return math.copysign(1, found["."])
        if len(found) == 1:
            self._marks.setdefault(key, set()).update(found)
        return next(iter(found.values()), math.nan)

    def _settle(self) -> None:
        """Read each 1,234 and 1.234 with the decimal mark that the rest of its column has."""
        for at, key, text, place in self._unsure:
            marks = self._marks.get(key) or set(text) & {"."}
            if len(marks) != 1:
                raise SynthError(
                    f"{place}, has '{text}' as its {self._columns.get(key, key)}, which may have "
                    "decimals or thousands. Write that column's numbers as in 1234.5."
                )
            self.scores[at] *= abs(readings(text)[min(marks)])

    def has(self, column: str) -> bool:
        return plain(column) in (*self._columns, *_OF_META, LENGTH, RANDOM)

    def refuse_missing(self, flag: str, columns: Iterable[str], *more: str) -> None:
        for column in columns:
            if not self.has(column):
                raise unknown(f"column in {flag}:", column, [*self._columns.values(), *more])
