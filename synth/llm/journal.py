"""journal.sqlite: every request and its reply, saved the moment the reply arrives."""

from pathlib import Path
from typing import NamedTuple

import orjson

from synth.io.runs.journal_file import JournalFile
from synth.llm.request import Reply, Request

_PLAIN_FIELDS = ("messages", "max_tokens", "temperature", "top_p", "logprobs")
_MOST_RECALLED = 1000
_TABLES = (
    """replies (key TEXT PRIMARY KEY, model TEXT, step TEXT, input_tokens INTEGER,
    output_tokens INTEGER, seconds REAL, reply TEXT, request TEXT, folder TEXT,
    cached_tokens INTEGER)""",
    # What was billed and left no reply: attempts that broke off, test requests, replaced failures.
    """losses (model TEXT, input_tokens INTEGER, output_tokens INTEGER, cached_tokens INTEGER,
    folder TEXT)""",
)
_TOTALS = """
SELECT folder, model, step, count(*), sum(input_tokens), sum(output_tokens), sum(cached_tokens),
    sum(seconds)
FROM replies WHERE substr(folder, 1, length(?1)) = ?1 GROUP BY 1, 2, 3
UNION ALL
SELECT folder, model, '', 0, sum(input_tokens), sum(output_tokens), sum(cached_tokens), 0
FROM losses WHERE substr(folder, 1, length(?1)) = ?1 GROUP BY 1, 2
"""


class Spent(NamedTuple):
    """What was billed for one step of a model. Losses have no step and no requests."""

    model: str
    step: str
    requests: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    seconds: float = 0


class Journal(JournalFile):
    """Nested steps share the outer run's journal; `writer` is the folder that now adds to it."""

    def __init__(self, folder: Path, writer: Path | None = None) -> None:
        super().__init__(folder)
        self.writer = self.place(writer or folder)
        self._limits: dict[str, list[int]] = {}
        for table in _TABLES:
            self.execute(f"CREATE TABLE IF NOT EXISTS {table}")

    def get(self, key: str) -> Reply | None:
        rows = self.execute("SELECT reply FROM replies WHERE key = ?", key)
        return Reply(**orjson.loads(rows[0][0])) if rows else None

    def limits(self, step: str) -> list[int]:
        """The reply limits that a step had been asked with, when this was first called."""
        if step not in self._limits:
            limit = "json_extract(request, '$.max_tokens')"
            query = f"SELECT DISTINCT {limit} FROM replies WHERE step = ?"
            self._limits[step] = sorted(found for (found,) in self.execute(query, step))
        return self._limits[step]

    def put(
        self, key: str, model: str, step: str, request: Request, reply: Reply, seconds: float
    ) -> None:
        """`seconds` is the wall time since the previous reply, so that the column sums up."""
        asked = {name: getattr(request, name) for name in _PLAIN_FIELDS} | request.extras()
        self.append(
            "INSERT INTO replies VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)"
            " ON CONFLICT (key) DO UPDATE SET input_tokens = ?4, output_tokens = ?5,"
            " seconds = seconds + ?6, reply = ?7, cached_tokens = ?10",
            *(key, model, step, reply.input_tokens, reply.output_tokens, seconds),
            *(orjson.dumps(reply).decode(), orjson.dumps(asked).decode(), self.writer),
            reply.cached_tokens,
        )

    def greedy_replies(self, model: str) -> list[tuple[Request, Reply]]:
        """The first texts that `model` wrote for this folder without sampling."""
        query = "SELECT request, reply FROM replies WHERE model = ? AND folder = ? ORDER BY rowid"
        rows = self.execute(f"{query} LIMIT {_MOST_RECALLED}", model, self.writer)
        pairs = ((Request(**orjson.loads(x)), Reply(**orjson.loads(y))) for x, y in rows)
        return [
            (request, reply)
            for request, reply in pairs
            if not (request.temperature or request.images or request.scored or reply.has_failed)
        ]

    def put_loss(self, model: str, billed: Reply) -> None:
        self.append("INSERT INTO losses VALUES (?, ?, ?, ?, ?)", model, *billed.tokens, self.writer)

    def totals(self, folder: Path) -> list[Spent]:
        """What a folder and the steps inside it were billed, by model and step."""
        return [spent for _, spent in self.totals_by_place(folder)]

    def totals_by_place(self, folder: Path) -> list[tuple[str, Spent]]:
        return [(row[0], Spent(*row[1:])) for row in self.execute(_TOTALS, self.place(folder))]
