"""journal.sqlite as a file: how it is opened, and the facts in it that outlive a kill."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

from synth.core.errors import StoppedEarly, SynthError
from synth.io.runs.migration import upgrade_journal

JOURNAL = "journal.sqlite"


def journal_folder(folder: Path) -> Path | None:
    """The folder that holds a run's journal: its own, or that of the run whose step it is."""
    folder = folder.resolve()
    while not (folder / JOURNAL).is_file():
        if folder.parent.name != "steps":
            return None
        folder = folder.parent.parent
    return folder


class JournalFile:
    """An open journal.sqlite, which one process holds at a time.

    A write-ahead log then needs no shared memory, which network file systems lack. On closing,
    the log is merged, so that the file at rest is a plain database.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._path = folder / JOURNAL
        self._is_logging = False
        with self._explained():
            self._db = sqlite3.connect(self._path, isolation_level=None, timeout=2)
        try:
            self.execute("PRAGMA locking_mode = EXCLUSIVE")
            self.execute("PRAGMA synchronous = NORMAL")
            self.execute("CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT)")
            with self._explained():
                upgrade_journal(self._db)
        except SynthError:
            self._db.close()
            raise

    def place(self, folder: Path) -> str:
        """A step's name in the journal: "steps/grow/", or "" for the outer run."""
        return "".join(f"{part}/" for part in folder.resolve().relative_to(self.folder).parts)

    def recall(self, name: str) -> dict[str, Any]:
        rows = self.execute("SELECT value FROM facts WHERE name = ?", name)
        return dict(orjson.loads(rows[0][0])) if rows else {}

    def remember(self, name: str, value: dict[str, Any]) -> None:
        if self.recall(name) != value:
            self.execute("REPLACE INTO facts VALUES (?, ?)", name, orjson.dumps(value).decode())

    def append(self, statement: str, *values: object) -> None:
        """Execute a frequent write. It outlives a kill, and does not wait for the disk."""
        if not self._is_logging:
            self.execute("PRAGMA journal_mode = WAL")
            self._is_logging = True
        self.execute(statement, *values)

    def execute(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(statement, values).fetchall()
        except sqlite3.DatabaseError:
            with self._explained():
                raise

    def close(self) -> None:
        with suppress(sqlite3.Error):  # on a full disk, the log stays for the next run
            self._db.execute("PRAGMA journal_mode = DELETE")
        self._db.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise SynthError(f"Another process has {self._path} open. Wait for it.") from error
            raise StoppedEarly(
                f"Cannot write {self._path} ({error}). The replies in it are intact: "
                "free some disk space and run the same command again."
            ) from error
        except sqlite3.DatabaseError as error:
            raise SynthError(
                f"{self._path} is damaged ({error}). Restore it, or use another --out."
            ) from error
