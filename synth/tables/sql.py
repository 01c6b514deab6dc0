"""`synth table sql`: write a question, write its query, and keep the pair if the query works."""

import asyncio
import itertools
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pydantic import Field

from synth.checks.rules.grounding import unsupported_number
from synth.core.command import as_function
from synth.core.errors import unknown
from synth.core.options import Positional, Seed, Source
from synth.core.records import Example, Ids, Message, Meta, Reject
from synth.io.runs.folder import RunWriter
from synth.io.runs.run import Run
from synth.io.sources.paths import expand
from synth.io.tables.database import Database, Relation, brief
from synth.io.tables.sheet import Names, plain
from synth.io.tables.table_text import markdown_table
from synth.llm.prompts import Prompts
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work, unless_dry_run
from synth.tables.task import TableStage, worded
from synth.text.languages import guess_language
from synth.text.replies import one_item, whole_answer
from synth.text.words import tokens

_SHOWN_ROWS = 20
_FENCED = re.compile(r"```[\w-]*[ \t]*\n(.*?)```", re.S)
_SQL = re.compile(r"(?is)\bselect\b.+\bfrom\b.*(;|\bwhere\b.*[=<>]|\bgroup by\b)|```")


class WriteSql(TableStage):
    """Make Text-to-SQL examples: a schema and a question in, a query out.

    Each query is run on a read-only copy, and kept only if it returns something.
    """

    name = "table sql"
    example = "shop.sqlite --n 200 --out runs/sql"
    output = "new rows"

    source: Positional[Source]
    """CSV, spreadsheet or Parquet files, or one SQLite database"""
    n: int = Field(100, ge=1)
    """examples to keep"""
    answer: bool = False
    """go on to an answer in words, from the real result"""
    column: Names = None
    """the columns to ask about (default: all)"""
    sheet: str | None = None
    """one sheet of a workbook (default: all)"""
    max_rows: int = Field(1000, ge=1)
    """the most rows that a query may return"""
    query_seconds: float = Field(10, gt=0, le=3600)
    """the longest a query may run"""
    seed: Seed = 0

    def execute(self) -> Run:
        files = expand(self.source)
        with tempfile.TemporaryDirectory() as scratch:
            database = Database(files, self.sheet, Path(scratch) / "database.sqlite")
            method = _TextToSql(database, files, self)
            job = Job(
                name=self.name,
                prompts=Prompts("table", self.prompts),
                items=itertools.chain(database.set_aside, itertools.count()),
                process=method.make,
                commit=method.commit,
                n=self.n,
                lang=self.lang or guess_language(" ".join(map(_overview, database.tables[:8]))),
                seed=self.seed,
                notes=database.notes,
                around=method.save_database,
                hashes={"--seed": str(self.seed)},
                options={"column": self.column},
            )
            return self.run_on(files, job)


table_sql = as_function(WriteSql, "table_sql")


class _TextToSql:
    """Writes each example, and drops one that repeats an earlier question or query."""

    def __init__(self, database: Database, files: list[Path | str], options: WriteSql) -> None:
        self.database, self.files, self.options = database, files, options
        self.seen, self.ids = set[str](), Ids()
        known = {plain(name): name for table in database.tables for name in table.columns}
        wanted = set(map(plain, options.column or known))
        for name in sorted(wanted - known.keys()):
            raise unknown("column", name, known.values())
        tables = [table for table in database.tables if table.sample]
        self.subjects = [
            (table, name) for table in tables for name in table.columns if plain(name) in wanted
        ] or [(table, table.columns[0]) for table in tables]

    @contextmanager
    def save_database(self, run: RunWriter) -> Iterator[None]:
        if self.database.built:
            shutil.copy(self.database.path, run.stage(self.database.path.name, "database"))
        yield

    async def make(self, _: int, work: Work) -> None:
        # A fresh hint each time: asked the same way, a model repeats a handful of questions.
        rng = work.random(work.index)
        table, subject = rng.choice(self.subjects)
        row = dict(zip(table.columns, rng.choice(table.sample), strict=True))
        others = [name for name in row if name != subject and row[name] is not None] or [subject]
        other = rng.choice(others)
        related = self.database.around(table)
        hint = {
            "table": table.name,
            "column": subject,
            "numeric": isinstance(row[subject], int | float),
            "other": other,
            "value": brief(row[other]),
            "joinable": len(related) > 1,
            "pick": rng.randrange(1 << 30),
        }
        overview = "\n".join(map(_overview, related))
        asked = work.ask("question", overview=overview, hint=hint, max_tokens=160, temperature=0.8)
        work.subject = question = one_item(await asked)
        if not question or _SQL.search(question):
            raise Reject("not_a_question")
        reply = await work.ask(
            "query", overview=overview, question=question, max_tokens=400, temperature=0
        )
        sql = (fenced[1] if (fenced := _FENCED.search(reply)) else reply.strip("`")).strip()
        sql = re.sub(r"(?i)\Asql(ite)?\s*[:：]\s*", "", sql)
        schema = "\n".join(each.definition for each in related)
        prompt = worded(work, "sql_request", schema=schema, question=question)
        work.subject = example = Example.of(prompt, sql)
        query = partial(self.database.run, sql, self.options.max_rows, self.options.query_seconds)
        stand_in = table.columns, table.sample[:1]
        columns, rows = await asyncio.to_thread(unless_dry_run, query, stand_in)
        result = markdown_table([columns, *(list(map(brief, row)) for row in rows[:_SHOWN_ROWS])])
        example.meta = Meta(
            source=", ".join(map(str, self.files)),
            place=table.name,
            lang=work.lang,
            strategy="table-sql",
            model=work.setting.model_name(),
            extra={"question": question, "sql": sql, "rows": len(rows), "result": result},
        )
        if self.options.answer:
            await self._answer(example, work)
        work.keep(example)

    async def _answer(self, example: Example, work: Work) -> None:
        """The result is shown in a turn of its own, so that no model learns to invent one."""
        facts = example.meta.extra | {"shown": _SHOWN_ROWS}
        said = await work.ask("result_answer", max_tokens=400, temperature=0, **facts)
        shown = worded(work, "result", **facts)
        example.messages += [Message(role="user", content=shown)]
        example.messages += [Message(role="assistant", content=whole_answer(said))]
        decimals = map(float, re.findall(r"(?<!\d)\d++\.\d+", shown))
        rounded = " ".join(str(round(x, places)) for x in decimals for places in range(5))
        known = f"{facts['question']}\n{shown}\n{rounded}\n{facts['rows']}"
        if number := unsupported_number(said, known, spelled=True):
            raise Reject("unsupported_number", f"{number} is not in the result")

    def commit(self, example: Example, run: RunWriter) -> None:
        extra = example.meta.extra
        forms = {" ".join(tokens(extra["question"])), re.sub(r'[\s;"`]', "", extra["sql"].lower())}
        if forms & self.seen:
            raise Reject("duplicate", "an earlier example has this question or this query")
        self.seen |= forms
        run.keep(self.ids.stamp(example))


def _overview(table: Relation) -> str:
    rows = (" | ".join(brief(value)[:60] for value in row) for row in table.sample[:2])
    return "\n".join([table.definition, *(f"-- {row}" for row in rows)])
