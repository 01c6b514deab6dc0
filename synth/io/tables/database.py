"""A private SQLite copy of the input, on which a model's queries are tried."""

import itertools
import json
import re
import sqlite3
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from synth.core.errors import SynthError
from synth.core.records import Reject, Rejection
from synth.io.tables import sql_sandbox
from synth.io.tables.sheet import Sheet, no_rows, plain, read_sheets, shown
from synth.io.tables.table_reader import cell_text
from synth.text.replies import says_nothing

# Far fewer than SQLite does in a second, so that steps, which any machine counts alike, end first.
_STEPS_A_SECOND = 3_000_000
_SAMPLE_ROWS = 200
_MOST_TABLES = 8
# No leading zeros, no plus sign, and no more digits than a spreadsheet keeps: those are codes.
_NUMBER = r"-?(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}(\{group}\d{{3}}){{1,4}})(\{point}\d+)?"
_LOOSE_DATE = re.compile(r"\d{1,4}([-/.年]\d\d?[-/.月]| [A-Za-z]{3,9} )\d{1,4}(?!\d)")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_AMOUNT = re.compile(r"[-+−$€£¥￥(\s]*\.?\d[\d,.．\s'’]*(?:[%$€£元)-]|[eE][+-]?\d+)?")


@dataclass
class Relation:
    name: str
    definition: str
    columns: list[str]
    sample: list[list[Any]]  # spread evenly over the table


class Database:
    def __init__(self, files: Sequence[Path | str], sheet: str | None, copy: Path) -> None:
        self.path = copy
        self.notes: list[str] = []
        self.set_aside: list[Rejection] = []
        self.built = len(files) > 1 or isinstance(files[0], str) or not _is_sqlite(files[0])
        with closing(sqlite3.connect(copy)) as database:
            database.text_factory = lambda raw: raw.decode(errors="replace")
            try:
                if self.built:
                    for table in read_sheets(files, sheet):
                        self._load(table, database)
                else:
                    uri = f"{Path(files[0]).resolve().as_uri()}?mode=ro"
                    with closing(sqlite3.connect(uri, uri=True)) as original:
                        original.execute("SELECT 1 FROM sqlite_master")  # a backup waits for ever
                        original.backup(database)
                database.commit()
                self.tables = _describe(database)
            except sqlite3.Error as error:
                raise SynthError(f"{files[0]} cannot be read as a database: {error}.") from None
        if not any(table.sample for table in self.tables):
            raise no_rows(files)

    def _load(self, sheet: Sheet, database: sqlite3.Connection) -> None:
        # A workbook's "Sheet1" says nothing.
        named = sheet.name and not re.fullmatch(r"(?i)(sheet|工作表)\s*\d*", sheet.name)
        stem = Path(sheet.path).name.split(".")[0].strip("<>")
        name = re.sub(r"\W+", "_", sheet.name if named else stem)
        taken = {plain(other) for (other,) in database.execute("SELECT name FROM sqlite_master")}
        choices = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))
        name = _quoted(next(choice for choice in choices if plain(choice) not in taken))
        declared, columns = [], []
        for index, column in enumerate(sheet.columns):
            cells = [row[index] for row in sheet.records.values()]
            kind, values = _typed(cells, sheet.delimiter)
            declared.append(f"{_quoted(column)} {kind}")
            columns.append(values)
            if doubt := _doubt(cells, kind, values):
                self.notes.append(f"In {name}.{column}, {doubt}")
        database.execute(f"CREATE TABLE {name} ({', '.join(declared)})")
        marks = ", ".join("?" * len(columns))
        database.executemany(f"INSERT INTO {name} VALUES ({marks})", zip(*columns, strict=True))
        self.set_aside += sheet.set_aside()

    def around(self, table: Relation) -> list[Relation]:
        """The tables to show with this one: all of them, or those nearest by foreign key."""

        def refers(first: Relation, second: Relation) -> bool:
            target = rf"(?i)references\W+{re.escape(second.name)}\b"
            return bool(re.search(target, first.definition))

        if len(self.tables) <= _MOST_TABLES:
            return self.tables
        linked = [
            x for x in self.tables if x is not table and (refers(table, x) or refers(x, table))
        ]
        return [table, *linked][:_MOST_TABLES]

    def run(self, sql: str, max_rows: int, seconds: float) -> tuple[list[str], list[list[Any]]]:
        """The result's columns and rows. Raises `Reject`."""
        limits = {"max_rows": max_rows, "max_steps": int(seconds * _STEPS_A_SECOND)}
        request = json.dumps({"uri": self.path.resolve().as_uri(), "sql": sql, **limits})
        try:
            ended = subprocess.run(
                [sys.executable, "-I", "-S", sql_sandbox.__file__],
                input=request,
                capture_output=True,
                text=True,
                timeout=seconds + 1,  # one more for starting
            )
        except subprocess.TimeoutExpired:
            raise Reject("too_slow", f"over --query-seconds {seconds:g}") from None
        if ended.returncode:
            raise Reject("invalid_sql", f"SQLite stopped: {ended.stderr.strip()[-200:]}")
        result = json.loads(ended.stdout)
        if "reason" in result:
            raise Reject(result["reason"], result["detail"])
        return result["columns"], result["rows"]


def brief(value: Any) -> str:
    return "(bytes)" if isinstance(value, bytes) else shown(cell_text(value))


def _is_sqlite(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def _typed(cells: list[str], delimiter: str) -> tuple[str, Sequence[Any]]:
    """A column's SQL type and values: numbers, if every cell reads as one in just one way."""
    texts = ["" if says_nothing(cell) else cell.strip() for cell in cells]
    readings = []
    styles = [(".", ","), (",", ".")]
    for point, group in styles if delimiter == ";" or "," in "".join(texts) else styles[:1]:
        number = re.compile(_NUMBER.format(point=point, group=group), re.ASCII)
        if any(texts) and all(map(number.fullmatch, filter(None, texts))):
            readings.append([text.replace(group, "").replace(point, ".") for text in texts])
    if not readings or readings[0] != readings[-1]:
        return "TEXT", [cell if cell.strip() else None for cell in cells]
    whole = not any("." in text for text in readings[0])
    # The column's type converts them.
    return "INTEGER" if whole else "REAL", [text or None for text in readings[0]]


def _doubt(cells: list[str], kind: str, values: Sequence[Any]) -> str:
    """What a user should know of how a column of amounts was read."""
    if kind != "TEXT":
        read = zip(cells, values, strict=True)
        return next((f"'{cell}' is read as {value}." for cell, value in read if "," in cell), "")
    filled = [cell.strip() for cell in cells if not says_nothing(cell)]
    if filled and all(map(_LOOSE_DATE.match, filled)) and not all(map(_ISO_DATE.match, filled)):
        return f"'{filled[0]}' is read as text. Only dates like 2024-01-31 compare rightly."
    odd = [cell for cell in filled if not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", cell)]
    if odd and 2 * sum(bool(_AMOUNT.fullmatch(cell)) for cell in filled) > len(filled):
        return f"'{odd[0]}' makes the column text. If it holds amounts, write them like 1234.5."
    return ""


def _quoted(name: str) -> str:
    """Quoted only where SQLite needs it, since the examples will copy this style."""
    if name.isidentifier():
        with closing(sqlite3.connect(":memory:")) as trial, suppress(sqlite3.Error):
            if trial.execute(f"SELECT {name} FROM (SELECT 7 AS {name})").fetchone() == (7,):
                return name
    return '"' + name.replace('"', '""') + '"'


def _describe(database: sqlite3.Connection) -> list[Relation]:
    """Plain tables only: reading a view or a virtual table could take for ever."""
    listed = database.execute(
        "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND rootpage > 0 "
        r"AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY rowid"
    )
    tables = []
    for name, definition in listed.fetchall():
        (count,) = database.execute(f"SELECT count(*) FROM {_quoted(name)}").fetchone()
        rows = database.execute(f"SELECT * FROM {_quoted(name)}")
        sample = list(map(list, itertools.islice(rows, 0, None, count // _SAMPLE_ROWS + 1)))
        columns = [column[0] for column in rows.description]
        tables.append(Relation(name, f"{definition};", columns, sample))
    return tables
