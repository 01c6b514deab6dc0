"""A corpus's passages on disk, to go through again, draw at random, or search."""

import random
import sqlite3
import weakref
from collections.abc import Iterator
from itertools import islice

from synth.checks.rules.grounding import content_words
from synth.core.records import Document

_SEARCHED_WORDS = 30  # the longest of a text's, which tend to be its rarest


class PassageStore:
    def __init__(self) -> None:
        # With no name, SQLite makes a temporary file, and deletes it when it is closed.
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute("CREATE TABLE passages (record TEXT)")
        self._is_indexed = False
        self.count = 0

    def add(self, passage: Document) -> None:
        self._database.execute("INSERT INTO passages VALUES (?)", [passage.model_dump_json()])
        self.count += 1

    def __iter__(self) -> Iterator[Document]:
        return map(self._numbered, range(1, self.count + 1))

    def drawn(self, rng: random.Random, most: int) -> Iterator[Document]:
        """Up to `most` different passages, in a random order."""
        return map(self._numbered, rng.sample(range(1, self.count + 1), min(most, self.count)))

    def related(self, text: str, passage: Document, most: int) -> list[Document]:
        """The passages that match `text` best by BM25, other than `passage`."""
        if not self._is_indexed:
            self._index()
        words = sorted(sorted(content_words(text, passage.meta.lang)), key=len, reverse=True)
        query = " OR ".join('"' + word.replace('"', '""') + '"' for word in words[:_SEARCHED_WORDS])
        rows = self._database.execute(
            "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rank, rowid LIMIT ?",
            [query or '""', most + 1],
        )
        found = (self._numbered(number) for (number,) in rows.fetchall())
        return list(islice((other for other in found if other.id != passage.id), most))

    def _index(self) -> None:
        self._database.execute("CREATE VIRTUAL TABLE words USING fts5(text, content='')")
        for number, passage in enumerate(self, 1):
            text = f"{passage.meta.extra.get('title', '')}\n{passage.text}"
            words = " ".join(content_words(text, passage.meta.lang))
            self._database.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", [number, words])
        self._is_indexed = True

    def _numbered(self, number: int) -> Document:
        rows = self._database.execute("SELECT record FROM passages WHERE rowid = ?", [number])
        return Document.model_validate_json(rows.fetchone()[0])
