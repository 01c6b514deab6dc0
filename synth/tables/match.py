"""`synth table match`: two records; are they the same entity?"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from pydantic import Field
from rapidfuzz import fuzz

from synth.core.command import as_function
from synth.core.errors import SynthError
from synth.core.options import Location, Rows
from synth.core.records import Rejection
from synth.io.runs.folder import RunWriter
from synth.io.runs.stage import RowWords
from synth.io.tables.sheet import Names, Sheet, SheetNames, TableFile, plain, read_two
from synth.tables import task
from synth.tables.blocking import Rarity, RowIndex
from synth.tables.evidence import Evidence
from synth.tables.labels import listed_pairs
from synth.tables.new_table import save_rows
from synth.tables.task import Finding, Key
from synth.text.languages import guess_language
from synth.text.replies import says_nothing
from synth.text.words import tokens

# Of the share of words that two rows have in common.
_CLEARLY_OTHER, _EVEN_ODDS, _SPREAD = 0.77, 0.82, 0.04
# The same where rare words count most.
_RARE_CLEARLY_OTHER, _RARE_EVEN_ODDS, _RARE_SPREAD = 0.45, 0.62, 0.08
_RARITY_ROWS = 2000  # of each table: enough to tell what is common


class MatchRows(task.TaskStage):
    """Find the rows of two tables that are the same entity.

    Give one table twice to find its duplicates. --pairs and --labels are tables
    of left and right, which name rows by --key, and optionally label (1 or 0).
    """

    name = "table match"
    example = "ours.csv theirs.csv --column name address --out runs/matches"
    row_words = RowWords("Pairs compared", "Matches", "No match")

    left: TableFile
    right: TableFile
    column: Names = None
    """the columns to compare, of either table (default: all)"""
    key: Names = Field(None, max_length=2)
    """the column that names a row, or one a table (default: id, else the line)"""
    candidates: int = Field(5, ge=1, le=100)
    """right rows to ask about for each left row"""
    pairs: Rows[Location | None] = None
    """judge these pairs, and seek no others"""
    sheet: SheetNames = None

    def task(self) -> "EntityMatching":
        return EntityMatching(self)


table_match = as_function(MatchRows, "table_match")


class EntityMatching(task.Task):
    step, kind = "match", "row_match"

    def __init__(self, options: MatchRows) -> None:
        sheets = self.sheets = read_two(options.left, options.right, options.sheet)
        self.candidates, self.alone = options.candidates, sheets[0] is sheets[1]
        self._likeliest: set[Key] = set()  # each left row with its first candidate
        keys, compared = options.key or [""], _compared(sheets, options.column)
        self.left = _Side(sheets[0], keys[0], compared[0])
        self.right = _Side(sheets[1], keys[-1], compared[1])
        self.pairs = list(self.truth(options.pairs)) if options.pairs else None

    def questions(self) -> Iterator[Key | Rejection]:
        if self.pairs is not None:
            yield from self.pairs
            return
        lines = list(self.right.sheet.records)
        index, seen = RowIndex(map(self.right.cells, lines)), set()
        for line in self.left.sheet.records:
            nearest = index.nearest(self.left.cells(line), self.candidates + int(self.alone))
            others = [lines[at] for at in nearest if not (self.alone and lines[at] == line)]
            if not others:
                yield Rejection(
                    stage="blocking",
                    reason="no_candidate",
                    detail=f"{self.left.sheet.path}, line {line}: no other row shares any text",
                    record=", ".join(self.left.sheet.rows[line]),
                )
            self._likeliest.update(self._ordered(line, other) for other in others[:1])
            for other in others[: self.candidates]:
                if (pair := self._ordered(line, other)) not in seen:
                    yield pair
                if self.alone:
                    seen.add(pair)

    def _ordered(self, line: int, other: int) -> Key:
        return (other, line) if self.alone and other < line else (line, other)

    def total(self) -> int:
        return len(self.pairs) if self.pairs else len(self.left.sheet.records) * self.candidates

    def evidence(self, key: Key) -> Evidence | None:
        left, right = self.left.words(key[0]), self.right.words(key[1])
        if guess_language(left) != guess_language(right):
            return None  # one may be the other's translation
        share = fuzz.token_set_ratio(left, right) / 100
        facts = {"kind": "overlap", "percent": round(100 * share)}
        if left and self._same_cells(key):
            return Evidence(0.99, facts, True)
        rare = self._rarity.overlap(self.left.cells(key[0]), self.right.cells(key[1]))
        log_odds = (share - _EVEN_ODDS) / _SPREAD + (rare - _RARE_EVEN_ODDS) / _RARE_SPREAD
        chance = 1 / (1 + math.exp(-log_odds / 2))
        if key in self._likeliest:  # two sources may word one thing very differently
            return Evidence(min(max(chance, 0.2), 0.95), facts)
        is_clear = share < _CLEARLY_OTHER and rare < _RARE_CLEARLY_OTHER
        return Evidence(min(chance, 0.95), facts, is_clear)

    @cached_property
    def _rarity(self) -> Rarity:
        rows: list[list[str]] = []
        for side in [self.left] if self.alone else [self.left, self.right]:
            lines = list(side.sheet.records)
            rows += map(side.cells, lines[:: len(lines) // _RARITY_ROWS + 1])
        return Rarity(rows)

    def _same_cells(self, key: Key) -> bool:
        """Whether both rows are full, and equal but for case, spacing and the columns' order."""
        sides = zip((self.left, self.right), key, strict=True)
        left, right = (sorted(map(plain, x.cells(line))) for x, line in sides)
        return left == right and all(cell and not says_nothing(cell) for cell in left)

    def show(self, key: Key) -> dict[str, Any]:
        return {"left": self.left.record(key[0]), "right": self.right.record(key[1])}

    def describe(self, key: Key) -> Finding:
        names = {"left": self.left.name(key[0]), "right": self.right.name(key[1])}
        return names | {"left_line": key[0], "right_line": key[1]}

    def truth(self, file: Location) -> dict[Key, bool]:
        listed = listed_pairs(file, [self.left.lines, self.right.lines], self.sheets)
        return {self._ordered(*pair): label for pair, label in listed.items()}

    def save(self, run: RunWriter, found: Mapping[Key, Finding]) -> None:
        left, right = self.sheets

        def rows() -> Iterator[list[str]]:
            names = [f"left_{x}" for x in left.columns] + [f"right_{x}" for x in right.columns]
            yield [*names, "confidence"]
            for (line, other), finding in found.items():
                yield [*left.rows[line], *right.rows[other], str(finding["confidence"])]

        save_rows(run, self.sheets, rows)


class _Side:
    """One of the two tables, with the column that names a row and those that are compared."""

    def __init__(self, sheet: Sheet, key: str, columns: list[int]) -> None:
        self.sheet = sheet
        self.key = sheet.index(key) if key else sheet.find("id")
        # Two tables number their rows apart, so a key misleads unless it is asked for.
        self.columns = columns or [n for n in sheet.indices(None) if n != self.key]
        self.lines: dict[str, int] = {}  # by a row's name
        for line in sheet.records:
            if (first := self.lines.setdefault(plain(self.name(line)), line)) != line:
                raise SynthError(
                    f"{sheet.path}, lines {first} and {line}, have the same key "
                    f"'{self.name(line)}'. Name a column of distinct values with --key."
                )

    def cells(self, line: int) -> list[str]:
        return [self.sheet.rows[line][index] for index in self.columns]

    def words(self, line: int) -> str:
        return " ".join(tokens(" ".join(self.cells(line))))

    def record(self, line: int) -> list[tuple[str, str]]:
        return self.sheet.record(line, self.columns)

    def name(self, line: int) -> str:
        return str(line) if self.key is None else self.sheet.rows[line][self.key]


def _compared(sheets: list[Sheet], names: Sequence[str] | None) -> list[list[int]]:
    """Each table's share of the named columns."""
    if not names:
        return [[], []]
    for name in names:
        if sheets[1].find(name) is None:
            sheets[0].index(name)
    found = [[at for name in names if (at := sheet.find(name)) is not None] for sheet in sheets]
    for sheet, columns in zip(sheets, found, strict=True):
        if not columns:
            raise SynthError(f"--column names no column of {sheet.path}. Add that table's too.")
    return found
