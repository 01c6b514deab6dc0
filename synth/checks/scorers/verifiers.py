"""The verifiers that --verify names.

Each takes a row and gives the test for its answers, or rejects a row that lacks what it needs.
"""

import asyncio
import copy
import math
import re
import tempfile
import textwrap
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from synth.checks.rules.constraints import constraints_of
from synth.checks.rules.grounding import in_digits
from synth.checks.scorers import matching
from synth.checks.scorers.mathematics import Mathematics, has_mathematics, without_given
from synth.checks.scorers.python_tests import prepare
from synth.checks.scorers.sandbox import require_sandbox, run_tests
from synth.core.errors import SynthError, unknown
from synth.core.options import Location, Source, as_list
from synth.core.plugins import call_function, load_function
from synth.core.records import Example, Reject
from synth.io.examples.choices import choice_row
from synth.io.examples.columns import plain
from synth.io.runs.flat_rows import flat_row
from synth.io.sources.json_values import json_file
from synth.io.sources.paths import expand
from synth.io.tables.database import Database
from synth.io.tables.table_reader import cell_text
from synth.llm.runner.work import Work
from synth.text.allowance import OverLimit
from synth.text.phrases import words
from synth.text.shapes import shape_of

NAMES = ("reference", "schema", "constraints", "sql", "code")
_FENCED = re.compile(r"^[ \t]*```[ \t]*(\w*)[^\n]*\n(.*?)^[ \t]*```", re.S | re.M)
_TEST_COLUMNS = ("tests", "test", "testlist", "testcases", "unittests")
_MOST_ROWS, _SHORT_REFERENCE = 10_000, 12


class Verdict(NamedTuple):
    score: float  # it passes above 0
    fault: str = ""


Test = Callable[[str, Work], Awaitable[Verdict]]


def _unless(fault: str) -> Verdict:
    return Verdict(float(not fault), fault)


def references_of(row: Example) -> list[str]:
    """The right answers: a column for them, or else the answer that the row ends with."""
    given = _column(row, "reference", "shortanswer")
    if given is None and row.messages[-1].role == "assistant" and row.messages[-1].weight:
        given = row.messages[-1].content
    return [text for text in map(cell_text, as_list(given)) if text.strip()]


class Verifiers:
    def __init__(
        self, names: list[str], schema: Location | None, database: Source | None, seconds: int
    ) -> None:
        self._schema_file, self._database_files, self._seconds = schema, database, seconds
        self._mathematics = Mathematics()
        self._makers = [self._maker(name) for name in names]
        self._has_sql = "sql" in names
        if "code" in names:
            require_sandbox()

    def close(self) -> None:
        self._mathematics.close()

    def test_for(self, row: Example) -> Test:
        """An answer must pass every verifier. Its score is the product of theirs."""
        tests = [make(row) for make in self._makers]

        async def test(answer: str, work: Work) -> Verdict:
            score = 1.0
            for one in () if work.setting.dry_run else tests:
                if (verdict := await one(answer, work)).score <= 0:
                    return verdict
                score *= verdict.score
            return Verdict(score)

        return test

    async def agree(self, row: Example, first: str, second: str) -> bool:
        """Whether two answers come to the same result."""
        if self._has_sql:
            return not await asyncio.to_thread(self._query_fault, first, second)
        if choices := choice_row(row):
            letters = {matching.chosen(text, choices.lettered) for text in (first, second)}
            return len(letters) == 1 and None not in letters
        if matching.exact(second, first):
            return True
        if not has_mathematics(first) or matching.json_value(first) is not None:
            return False
        question = in_digits(row.prompt)
        texts = [without_given(in_digits(x), question) for x in (first, second)]
        return await asyncio.to_thread(self._mathematics.same, *texts)

    def _maker(self, name: str) -> Callable[[Example], Test]:
        if ".py" in name:
            return partial(self._function, load_function(name))
        if name not in NAMES:
            raise unknown("verifier", name, [*NAMES, "FILE.py:FUNCTION"])
        maker: Callable[[Example], Test] = getattr(self, f"_{name}")
        return maker

    def _reference(self, row: Example) -> Test:
        if not (references := references_of(row)):
            raise Reject("no_reference", "it has no answer; name one with --columns reference=NAME")
        choices = choice_row(row)
        if any(map(has_mathematics, references)) and not choices:
            Mathematics.require()
        elif not choices and all(map(_is_prose, references)):
            raise Reject("no_reference", "its answer is prose, which no rule can compare")

        async def matches(answer: str, reference: str) -> bool:
            if choices or _is_result(reference) or matching.json_value(reference) is not None:
                return await self.agree(row, reference, answer)
            return matching.holds(answer, reference)

        async def test(answer: str, work: Work) -> Verdict:
            is_right = any([await matches(answer, reference) for reference in references])
            return _unless("" if is_right else f"the reference ends: {references[0][-60:]}")

        return test

    def _schema(self, row: Example) -> Test:
        own = _column(row, "schema", "jsonschema")
        declared = own or self._shared_schema
        declared = matching.json_value(declared) if isinstance(declared, str) else declared
        if not isinstance(declared, dict):
            raise Reject("no_reference", "it has no 'schema' column, and there is no --schema-file")
        try:
            shape = shape_of(declared)
        except SynthError as error:
            if not own:
                raise SynthError(f"{self._schema_file}: {error}") from None
            raise Reject("no_reference", str(error)) from None

        async def test(answer: str, work: Work) -> Verdict:
            try:
                shape.read(answer)
            except ValueError as error:
                return _unless(str(error))
            except OverLimit as error:
                if own:  # other rows have other schemas
                    raise Reject("over_limit", str(error)) from None
                raise
            return _unless("")

        return test

    def _constraints(self, row: Example) -> Test:
        try:
            if not (constraints := constraints_of(row.meta.extra)):
                raise ValueError("it has no 'instruction_id_list' column")
        except ValueError as error:
            raise Reject("no_reference", str(error)) from None

        async def test(answer: str, work: Work) -> Verdict:
            broken = ", ".join(x.type for x in constraints if not x.holds(answer))
            return _unless(broken and f"it breaks {broken}")

        return test

    def _sql(self, row: Example) -> Test:
        if not (references := list(filter(None, [_column(row, "sql")])) or references_of(row)):
            raise Reject("no_reference", "it has no query to compare with")
        try:
            self._rows(references[0])
        except Reject as drop:
            raise Reject("no_reference", f"its own query is {drop.reason} {drop.detail}") from None

        async def test(answer: str, work: Work) -> Verdict:
            return _unless(await asyncio.to_thread(self._query_fault, references[0], answer))

        return test

    def _code(self, row: Example) -> Test:
        parts = (_column(row, "testsetupcode", "testimports"), _column(row, *_TEST_COLUMNS))
        source = "\n".join(cell_text(line) for part in parts for line in _lines(part))
        try:
            tests = prepare(source, cell_text(_column(row, "entrypoint")))
        except ValueError as error:
            raise Reject("no_reference", str(error)) from None

        async def test(answer: str, work: Work) -> Verdict:
            code = "\n".join(_blocks(answer, "python", "py", "python3"))
            run = partial(run_tests, code, tests, self._seconds)
            return _unless(await work._once([code, *tests, self._seconds], run))

        return test

    def _function(self, function: Callable[..., Any], row: Example) -> Test:
        columns = flat_row(row) | {"prompt": row.said_by("user")[-1]}
        columns["reference"] = next(iter(references_of(row)), "")

        async def test(answer: str, work: Work) -> Verdict:
            try:
                score = call_function(function, answer, copy.deepcopy(columns))
            except Reject as drop:
                return _unless(drop.detail or drop.reason)
            if not (hasattr(score, "__float__") and math.isfinite(score)):
                raise SynthError(
                    f"{function.__name__} returned {score!r:.60}. Return True, False or a score."
                )
            return Verdict(float(score), f"{function.__name__} returned {score}" * bool(score <= 0))

        return test

    def _query_fault(self, reference: str, answer: str) -> str:
        try:
            wanted, found = self._rows(reference), self._rows(answer)
        except Reject as drop:
            return f"{drop.reason} {drop.detail}".strip()
        is_ordered = re.search(r"(?i)\border\s+by\b(?![^(]*\))", reference)
        is_same = found == wanted if is_ordered else Counter(found) == Counter(wanted)
        return "" if is_same else "its result differs from the reference's"

    def _rows(self, text: str) -> list[tuple[Any, ...]]:
        query = _blocks(text, "sql", "sqlite")[-1].strip().strip("`").rstrip("；")
        return list(map(tuple, self._database.run(query, _MOST_ROWS, self._seconds)[1]))

    @cached_property
    def _database(self) -> Database:
        if not self._database_files:
            raise SynthError("--verify sql needs --database, an SQLite file or tables.")
        self._scratch = tempfile.TemporaryDirectory()
        return Database(expand(self._database_files), None, Path(self._scratch.name, "copy"))

    @cached_property
    def _shared_schema(self) -> Any:
        return self._schema_file and json_file(Path(self._schema_file))


def _column(row: Example, *names: str) -> Any:
    columns = {plain(name): value for name, value in row.meta.extra.items()}
    return next((columns[name] for name in names if columns.get(name) is not None), None)


def _lines(value: Any) -> list[Any]:
    listed = matching.json_value(value) if isinstance(value, str) else value
    return listed if isinstance(listed, list) else [value] if value else []


def _is_prose(reference: str) -> bool:
    return len(words(reference)) > _SHORT_REFERENCE and matching.json_value(reference) is None


def _is_result(reference: str) -> bool:
    """A number, a formula or a worked solution, and not a name such as "Apollo 11"."""
    is_phrase = re.match(r"[^\W\d]{2}", reference) and len(words(reference)) <= 4
    is_date = re.fullmatch(r"\d{4}[-/年]\d\d?[-/月].*|\d\d? [A-Z][a-z]+ \d{4}", reference)
    return has_mathematics(reference) and not (is_date or (is_phrase and "=" not in reference))


def _blocks(text: str, *languages: str) -> list[str]:
    """Its code blocks in one of these languages, else its unnamed ones, else the whole text."""
    blocks = _FENCED.findall(text)  # one that starts with a prompt only shows a use
    found = [(name.lower(), code) for name, code in blocks if not code.lstrip().startswith(">>>")]
    named = [textwrap.dedent(code) for name, code in found if name in languages]
    return named or [textwrap.dedent(code) for name, code in found if not name] or [text]
