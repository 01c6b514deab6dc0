"""journal.sqlite: every request and its reply, saved the moment the reply arrives."""

import sqlite3
from pathlib import Path
from typing import Any

import orjson

from synth.errors import StoppedEarly, SynthError
from synth.llm.request import Reply, Request

JOURNAL = "journal.sqlite"
_PLAIN_FIELDS = ("messages", "max_tokens", "temperature", "top_p", "logprobs")
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS replies (
    key TEXT PRIMARY KEY, model TEXT, step TEXT, input_tokens INTEGER, output_tokens INTEGER,
    seconds REAL, reply TEXT, request TEXT, folder TEXT);
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT);
"""


class Journal:
    """Nested steps share the outer run's journal; `writer` is the folder that now adds to it."""

    def __init__(self, folder: Path, writer: Path | None = None) -> None:
        self.folder = folder.resolve()
        self._writer = self.place(writer or folder)
        self._path = folder / JOURNAL
        self._db = sqlite3.connect(self._path, isolation_level=None)
        for statement in _SCHEMA.split(";"):
            self._execute(statement)
        if not self.recall("first release"):  # which wrote no such fact
            ((rows,),) = self._execute("SELECT coalesce(max(rowid), 0) FROM replies")
            self.remember("first release", {"rows": rows})
        self._old_rows: int = self.recall("first release")["rows"]
        self.began_in_first_release = bool(self._old_rows)

    def from_first_release(self, key: str) -> bool:
        """Whether it was the first release that journalled a reply under this key."""
        query = "SELECT 1 FROM replies WHERE key = ? AND rowid <= ?"
        return bool(self._old_rows and self._execute(query, key, self._old_rows))

    def get(self, key: str) -> Reply | None:
        rows = self._execute("SELECT reply FROM replies WHERE key = ?", key)
        return Reply(**orjson.loads(rows[0][0])) if rows else None

    def put(
        self, key: str, model: str, step: str, request: Request, reply: Reply, seconds: float
    ) -> None:
        """`seconds` is the wall time since the previous reply, so that the column sums up."""
        asked = {name: getattr(request, name) for name in _PLAIN_FIELDS} | request.extras()
        self._execute(
            "INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(key, model, step, reply.input_tokens, reply.output_tokens, seconds),
            *(orjson.dumps(reply).decode(), orjson.dumps(asked).decode(), self._writer),
        )

    def place(self, folder: Path) -> str:
        """A step's name in the journal: "steps/grow/", or "" for the outer run."""
        return "".join(f"{part}/" for part in folder.resolve().relative_to(self.folder).parts)

    def totals(self, folder: Path) -> list[tuple[str, int, int, int, float]]:
        """Per model: the requests, input and output tokens, and seconds of a folder and below."""
        return self._execute(
            "SELECT model, count(*), sum(input_tokens), sum(output_tokens), sum(seconds)"
            " FROM replies WHERE substr(folder, 1, length(?1)) = ?1 GROUP BY model",
            self.place(folder),
        )

    def recall(self, name: str) -> dict[str, Any]:
        rows = self._execute("SELECT value FROM facts WHERE name = ?", name)
        return dict(orjson.loads(rows[0][0])) if rows else {}

    def remember(self, name: str, value: dict[str, Any]) -> None:
        """Save something that must outlive a kill, as the replies do."""
        self._execute("REPLACE INTO facts VALUES (?, ?)", name, orjson.dumps(value).decode())

    def close(self) -> None:
        self._db.close()

    def _execute(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            raise StoppedEarly(
                f"Cannot write {self._path} ({error}). The replies in it are intact: "
                "free some disk space and run the same command again."
            ) from error
        except sqlite3.DatabaseError as error:
            raise SynthError(
                f"{self._path} is damaged ({error}). Restore it, or use another --out."
            ) from error
