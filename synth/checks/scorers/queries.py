"""Compares two SQL queries by what they give on the user's database."""

import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from synth.checks.scorers.kinds import code_blocks
from synth.core.options import Source
from synth.core.records import Reject
from synth.io.sources.paths import expand
from synth.io.tables.database import Database

_MOST_ROWS = 10_000


class Queries:
    def __init__(self, database: Source, seconds: int) -> None:
        self._scratch, self._seconds = tempfile.TemporaryDirectory(), seconds
        self._database = Database(expand(database), None, Path(self._scratch.name, "copy"))

    def rows(self, text: str) -> list[tuple[Any, ...]]:
        """The result of the query in a text. Raises `Reject` if it has none."""
        query = code_blocks(text, "sql", "sqlite")[-1].strip().strip("`").rstrip("；")
        _, rows = self._database.run(query, _MOST_ROWS, self._seconds)
        return list(map(tuple, rows))

    def fault(self, reference: str, answer: str) -> str:
        """Empty if they give the same rows, in order if the reference orders them."""
        try:
            wanted, found = self.rows(reference), self.rows(answer)
        except Reject as drop:
            return f"{drop.reason} {drop.detail}".strip()
        is_ordered = re.search(r"(?i)\border\s+by\b(?![^(]*\))", reference)
        is_same = found == wanted if is_ordered else Counter(found) == Counter(wanted)
        return "" if is_same else "its result differs from the reference's"
