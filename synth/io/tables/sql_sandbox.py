"""Runs one untrusted query, as a process of its own: SQLite's memory limit is per process.

It reads a JSON request and writes a JSON result, and imports nothing of Synth's, to start fast.
"""

import json
import re
import sqlite3
import sys
from typing import Any

MEMORY_BYTES = 256 << 20
VALUE_BYTES = 1 << 20
_STEPS_A_CHECK = 10_000
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE)
# These reach outside the data, or give another result each time.
_FUNCTIONS = re.compile(
    r"random|current_|sqlite_|fts|(total_)?changes|last_insert_rowid|load_extension|\w+file$"
)
_CLOCK = re.compile(
    r"'(now|localtime|utc)'|\b(date|time|datetime|julianday|unixepoch)\s*\(\s*\)"
    r"|\bstrftime\s*\(\s*'[^']*'\s*\)",
    re.I,
)
_QUOTED = re.compile(r"""'[^']*'|--[^\n]*|/\*.*?\*/|`[^`]*`|\[[^]]*]?|"((?:[^"]|"")*)\"""", re.S)


def query(uri: str, sql: str, max_rows: int, max_steps: int) -> dict[str, Any]:
    """The columns and rows, or the reason and detail of a rejection."""
    database = sqlite3.connect(f"{uri}?mode=ro&immutable=1", uri=True)
    database.text_factory = lambda raw: raw.decode(errors="replace")
    database.executescript(f"PRAGMA temp_store=MEMORY; PRAGMA hard_heap_limit={MEMORY_BYTES}")
    tables = {name.lower() for (name,) in database.execute("SELECT name FROM sqlite_master")}
    database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, VALUE_BYTES)
    database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    checks = iter(range(max_steps // _STEPS_A_CHECK))
    database.set_progress_handler(lambda: next(checks, None) is None, _STEPS_A_CHECK)
    denied, read = [], set()

    def authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_READ:
            read.add(str(first).lower())
        function = action == sqlite3.SQLITE_FUNCTION
        if action in _READING or (function and not _FUNCTIONS.match(str(second).lower())):
            return sqlite3.SQLITE_OK
        denied.append(f"it calls {second}()" if function else "it does more than read tables")
        return sqlite3.SQLITE_DENY

    database.set_authorizer(authorize)
    if clock := _CLOCK.search(sql):
        return _fault("forbidden_sql", f"it depends on the clock: {clock[0]}")
    try:
        # SQLite takes a misspelt "name" for a string, but not a misspelt `name`.
        database.execute(f"EXPLAIN {_QUOTED.sub(_backticked, sql)}").close()
        cursor, rows, size = database.execute(sql), [], 0
        for row in cursor:
            rows.append([None if value is None else _plain(value) for value in row])
            size += len(str(rows[-1]))
            if len(rows) > max_rows or size > VALUE_BYTES:
                return _fault("result_too_large", f"over --max-rows {max_rows}, or over 1 MB")
    except (MemoryError, sqlite3.DataError):
        return _fault("result_too_large", "it needs over 256 MB, or a value of over 1 MB")
    except (sqlite3.Error, ValueError) as error:
        if str(error) == "interrupted":
            return _fault("too_slow", f"over {max_steps:,} steps (see --query-seconds)")
        if denied or "one statement" in str(error):
            return _fault("forbidden_sql", denied[0] if denied else "text follows the statement")
        return _fault("invalid_sql", str(error))
    if not read & tables:
        return _fault("reads_no_table", "")
    # A count or a sum over no rows still gives one.
    if not any(value is not None for row in rows for value in row) or (
        len(rows) == 1 and not any(rows[0])
    ):
        return _fault("empty_result", "")
    return {"columns": [column[0] for column in cursor.description], "rows": rows}


def _backticked(found: re.Match[str]) -> str:
    if found[1] is None:
        return found[0]
    return "`" + found[1].replace('""', '"').replace("`", "``") + "`"


def _plain(value: object) -> object:
    if isinstance(value, float):  # the last digits of a sum differ between SQLite's versions
        return float(f"{value:.13g}")
    return f"({len(value)} bytes)" if isinstance(value, bytes) else value


def _fault(reason: str, detail: str) -> dict[str, Any]:
    return {"reason": reason, "detail": detail}


if __name__ == "__main__":
    json.dump(query(**json.load(sys.stdin)), sys.stdout)
