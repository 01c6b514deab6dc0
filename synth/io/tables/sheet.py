"""One table in memory, as the table commands read it."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from synth.core.errors import SynthError, unknown
from synth.core.in_memory import InMemory
from synth.core.options import Location, Positional, Rows, Source, about
from synth.core.records import Rejection
from synth.io.sources.paths import expand
from synth.io.tables.table_reader import TABLE_FORMATS, Table, read_tables, table_of
from synth.io.text import format_of
from synth.text.languages import LANGUAGES, profile

Names = Annotated[
    Sequence[str] | None,
    BeforeValidator(lambda x: [x] if isinstance(x, str) else x),
]
TableFile = Annotated[Positional[Rows[Location]], about("a CSV, TSV, spreadsheet or Parquet file")]
SheetName = Annotated[str | None, about("the sheet, in a workbook that has several")]
SheetNames = Annotated[Names, about("the sheet of both workbooks, or of each", max_length=2)]
_SHOWN_CHARS = 600
_has_digit = re.compile(r"\d").search


@dataclass
class Sheet:
    path: Path | InMemory
    name: str  # in its workbook
    header: list[str]  # as written
    rows: dict[int, list[str]]  # by line
    delimiter: str = ""

    @cached_property
    def columns(self) -> list[str]:
        """The header, with every name filled and distinct."""
        names: list[str] = []
        for number, name in enumerate(map(shown, self.header), 1):
            while not name or plain(name) in map(plain, names):
                name = f"{name or 'column'} {number}"
            names.append(name)
        return names

    @cached_property
    def records(self) -> dict[int, list[str]]:
        return {line: row for line, row in self.rows.items() if not self._oddity(line, row)}

    def set_aside(self) -> Iterator[Rejection]:
        """The rows that are not records. They are copied, and never asked about."""
        for line, row in self.rows.items():
            if line not in self.records:
                yield self.rejection(line, row)

    def rejection(self, line: int, row: list[str]) -> Rejection:
        return Rejection(
            stage="read",
            reason="malformed_row" if len(row) > len(self.header) else "not_a_record",
            detail=f"{self.path}, line {line}, {self._oddity(line, row)}",
            record=(self.delimiter or ",").join(row),
        )

    def _oddity(self, line: int, row: list[str]) -> str:
        if len(row) > len(self.header):
            return f"has {len(row)} cells and the header {len(self.header)}"
        if row == self.header:
            return "repeats the header"
        label, *rest = [cell.strip() for cell in row if cell.strip()] or [""]
        closes = line == next(reversed(self.rows)) or not all(row)
        if closes and rest and phrase("total").fullmatch(label) and all(map(_has_digit, rest)):
            return "is a total"
        if line == next(iter(self.rows)) and not row[0] and not any(map(_has_digit, row)):
            below = list(itertools.islice(self.rows.values(), 1, 20))
            under = [other[n] for other in below for n, cell in enumerate(row) if cell and other[n]]
            if under and all(map(_has_digit, under)):
                return "holds units"
        return ""

    @cached_property
    def values(self) -> list[Counter[str]]:
        """How often each column holds each value."""
        rows = self.records.values()
        return [
            Counter(text for row in rows if (text := shown(row[index])))
            for index in range(len(self.header))
        ]

    def find(self, *names: str) -> int | None:
        known = list(map(plain, self.columns))
        return next((known.index(name) for name in map(plain, names) if name in known), None)

    def index(self, name: str) -> int:
        if (found := self.find(name)) is None:
            raise unknown(f"column of {self.path}:", name, self.columns)
        return found

    def indices(self, names: Sequence[str] | None) -> list[int]:
        return sorted(set(map(self.index, names))) if names else list(range(len(self.header)))

    def record(self, line: int, columns: Iterable[int]) -> list[tuple[str, str]]:
        """A row as a prompt shows it. An empty cell is no evidence, and is left out."""
        row = self.rows[line]
        return [(self.columns[index], text) for index in columns if (text := shown(row[index]))]

    def head(self) -> str:
        return " ".join(itertools.chain(self.header, *itertools.islice(self.rows.values(), 20)))


class _Phrases(BaseModel):
    no_value: str
    is_: str
    total: str


@cache
def phrase(name: str) -> re.Pattern[str]:
    """The pattern of a phrase such as "total", in every language, since tables mix them."""
    each = (getattr(profile(code).topic("tables", _Phrases), name) for code in LANGUAGES)
    return re.compile("|".join(each), re.I)


def plain(text: str) -> str:
    return " ".join(text.split()).casefold()


def shown(cell: str) -> str:
    """A cell for a prompt: cut short, and on one line, so that it cannot pose as another."""
    text = " ".join(cell.split())
    return text if len(text) <= _SHOWN_CHARS else text[:_SHOWN_CHARS] + "…"


def tables_in(
    source: Source, sheet: str | None = None, columns: Sequence[str] | None = None
) -> Iterator[tuple[Path | InMemory, Table]]:
    """Every table of the files, or those of the sheets named `sheet`."""
    wanted = set(map(plain, columns or ()))
    for item in expand(source):
        if isinstance(item, InMemory):
            yield item, table_of(item.rows(), list({x: None for row in item.rows() for x in row}))
            continue
        path = Path(item)
        if format_of(path) not in TABLE_FORMATS or path.is_dir():
            raise SynthError(f"{path} is not a table. Give one of: {', '.join(TABLE_FORMATS)}.")
        names = []
        for table in read_tables(path, lambda name: plain(name) in wanted):
            names.append(table.name)
            if not (sheet and table.name) or plain(table.name) == plain(sheet):
                yield path, _under_groups(table)
        if sheet and any(names) and plain(sheet) not in map(plain, names):
            raise unknown(f"sheet of {path}:", sheet, names)


def _under_groups(table: Table) -> Table:
    """A header of two rows has a few names of groups above a full row of names."""
    if table.header.count("") >= max(2, len(table.header) / 3):
        first = list(itertools.islice(table.rows, 1))
        names = [cell.strip() for _, row in first for cell in row]
        if len(names) == len(table.header) and not any(name[:1].isdigit() for name in names):
            groups = [next(filter(None, table.header[at::-1]), "") for at in range(len(names))]
            table.header = [
                name if name and names.count(name) == 1 else f"{group} {name}".strip()
                for group, name in zip(groups, names, strict=True)
            ]
        else:
            table.rows = itertools.chain(first, table.rows)
    return table


def read_sheets(
    source: Source, sheet: str | None = None, columns: Sequence[str] | None = None
) -> list[Sheet]:
    sheets = [
        Sheet(path, table.name, table.header, rows, table.delimiter)
        for path, table in tables_in(source, sheet, columns)
        if (rows := dict(table.rows))
    ]
    if not sheets:
        raise no_rows(source)
    return sheets


def read_sheet(
    source: Location, sheet: str | None = None, columns: Sequence[str] | None = None
) -> Sheet:
    first, *others = read_sheets(source, sheet, columns)
    if any(other.path != first.path for other in others):
        raise SynthError(f"{source} holds several files. Name one.")
    if others:
        names = ", ".join(each.name for each in (first, *others))
        raise SynthError(f"{source} has several sheets ({names}). Name one with --sheet.")
    return first


def read_two(left: Location, right: Location, sheets: Sequence[str] | None) -> list[Sheet]:
    """The left and the right table. One that is given twice is one object."""
    names = sheets or [""]
    first, second = read_sheet(left, names[0]), read_sheet(right, names[-1])
    one, other = first.path, second.path
    if isinstance(one, InMemory) or isinstance(other, InMemory):
        same = getattr(one, "table", one) is getattr(other, "table", other)
    else:
        same = one.samefile(other) and first.name == second.name
    return [first, first if same else second]


def no_rows(source: Source) -> SynthError:
    name = ", ".join(map(str, expand(source)))
    return SynthError(f"{name} has no rows under a header. Check the file.")
