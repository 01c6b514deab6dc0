"""The scorers that `eval --metric` and `--verify` name.

A scorer takes what a row expects, and gives the test for answers to it. It raises `Reject` for a
row that lacks what it needs.
"""

import asyncio
import copy
import math
import re
import tempfile
import textwrap
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from synth.checks.rules.grounding import in_digits
from synth.checks.scorers import matching
from synth.checks.scorers.expected import Expected
from synth.checks.scorers.mathematics import Mathematics, has_mathematics, without_given
from synth.checks.scorers.python_tests import prepare
from synth.checks.scorers.sandbox import require_sandbox, run_tests
from synth.core.errors import SynthError, unknown
from synth.core.options import Free, Location, Options, Source, spelled
from synth.core.plugins import call_function, load_function
from synth.core.records import Message, Reject
from synth.io.runs.flat_rows import flat_row
from synth.io.sources.json_values import json_file
from synth.io.sources.paths import expand
from synth.io.tables.database import Database
from synth.io.tables.table_reader import cell_text
from synth.llm.runner.work import Work, unless_dry_run
from synth.text.allowance import OverLimit
from synth.text.phrases import words
from synth.text.shapes import shape_of

NAMES = (
    *("contains", "exact", "reference", "choice", "json", "schema"),
    *("tool-call", "constraints", "sql", "code", "judge"),
)
_FENCED = re.compile(r"^[ \t]*```[ \t]*(\w*)[^\n]*\n(.*?)^[ \t]*```", re.S | re.M)
_TEST_COLUMNS = ("tests", "test", "testlist", "testcases", "unittests")
_MOST_ROWS, _SHORT_REFERENCE = 10_000, 12
_NO_ANSWER = "it has no answer; name one with --columns reference=NAME"


class ScorerOptions(Options):
    schema_file: Free[Location | None] = None
    """for the scorer 'schema': a JSON Schema for rows that have no column 'schema'"""
    database: Free[Source | None] = None
    """for the scorer 'sql': an SQLite file, or tables"""
    verify_seconds: Free[int] = Field(10, ge=1, le=600)
    """the time limit of one query, or of one answer's tests"""


class Verdict(NamedTuple):
    score: float  # it passes above 0
    fault: str = ""


Test = Callable[[Message, Work], Awaitable[Verdict]]  # it raises `Reject` if it cannot tell


def scorer_names(given: Iterable[str], also: Iterable[str] = ()) -> list[str]:
    """Each once, as `NAMES` or `also` spells it, or as FILE.py:FUNCTION. Others are refused."""
    names = [name if ".py" in name else name.lower().replace("_", "-") for name in given]
    for name in names:
        if ".py" in name:
            load_function(name)
        elif name not in (*NAMES, *also):
            raise unknown("scorer", name, [*NAMES, *also, "FILE.py:FUNCTION"])
    return list(dict.fromkeys(names))


def scorer_files(names: Iterable[str]) -> list[Path]:
    """The user's files that these scorers are in."""
    return [Path(name.rpartition(":")[0]) for name in names if ".py:" in name]


class Scorers:
    """For one run, which uses the scorers `names`. Close it at the end."""

    def __init__(self, names: list[str], options: ScorerOptions) -> None:
        self._names, self._options, self._mathematics = names, options, Mathematics()
        self._functions = {name: load_function(name) for name in names if ".py" in name}
        for option, name in (("schema_file", "schema"), ("database", "sql")):
            if getattr(options, option) and name not in names:
                raise SynthError(f"{spelled(option)} is for the scorer '{name}'. Add that.")
        if "code" in names:
            require_sandbox()

    def close(self) -> None:
        self._mathematics.close()

    def test(self, name: str, expected: Expected) -> Test:
        if name in self._functions:
            return self._function(self._functions[name], expected)
        test: Test = getattr(self, f"_{name.replace('-', '_')}")(expected)
        return test

    async def agree(self, expected: Expected, first: str, second: str) -> bool:
        """Whether two answers come to the same result."""
        if "sql" in self._names:
            return not await asyncio.to_thread(self._query_fault, first, second)
        if expected.choices:
            letters = {matching.chosen(text, expected.choices) for text in (first, second)}
            return len(letters) == 1 and None not in letters
        if matching.exact(second, first):
            return True
        if not has_mathematics(first) or matching.json_value(first) is not None:
            return False
        question = in_digits(expected.example.prompt)
        texts = [without_given(in_digits(x), question) for x in (first, second)]
        return await asyncio.to_thread(self._mathematics.same, *texts)

    def _contains(self, expected: Expected, compare: Callable[..., bool] = matching.holds) -> Test:
        _require(accepted := expected.accepted, _NO_ANSWER)
        return _rule(lambda x: any(compare(x.content, y) for y in accepted), _shown(expected))

    def _exact(self, expected: Expected) -> Test:
        return self._contains(expected, matching.exact)

    def _reference(self, expected: Expected) -> Test:
        """As suits the reference: the same choice, number, formula or JSON, or its words."""
        if expected.choices:
            return self._choice(expected)
        _require(references := expected.accepted, _NO_ANSWER)
        if any(map(has_mathematics, references)):
            Mathematics.require()
        elif all(map(_is_prose, references)):
            raise Reject("no_reference", "its answer is prose, which no rule can compare")

        async def matches(answer: str, reference: str) -> bool:
            if _is_result(reference) or matching.json_value(reference) is not None:
                return await self.agree(expected, reference, answer)
            return matching.holds(answer, reference)

        async def test(answer: Message, work: Work) -> Verdict:
            is_right = any([await matches(answer.content, x) for x in references])
            return _verdict("" if is_right else _shown(expected))

        return test

    def _choice(self, expected: Expected) -> Test:
        _require(expected.choices and expected.reference, "it has no choices with one right one")

        def is_right(answer: Message) -> bool:
            if not (letter := matching.chosen(answer.content, expected.choices)):
                raise Reject("unparsed", "it names no one choice")
            return letter == expected.reference

        return _rule(is_right, _shown(expected))

    def _json(self, expected: Expected) -> Test:
        _require(not (expected.calls or expected.choices), "it asks for a call or a choice")
        return _rule(lambda x: matching.json_value(x.content) is not None, "it is not JSON")

    def _tool_call(self, expected: Expected) -> Test:
        _require(expected.calls is not None, "it has no tools or calls")

        def is_right(answer: Message) -> bool:
            made = [call["function"] for call in answer.tool_calls]
            return matching.same_calls(made, expected.calls or [])

        return _rule(is_right, "its calls are not the reference's")

    def _schema(self, expected: Expected) -> Test:
        own = expected.column("schema", "jsonschema")
        declared = own or self._shared_schema
        declared = matching.json_value(declared) if isinstance(declared, str) else declared
        if not isinstance(declared, dict):
            raise Reject("no_reference", "it has no 'schema' column, and there is no --schema-file")
        try:
            shape = shape_of(declared)
        except SynthError as error:
            if not own:
                raise SynthError(f"{self._options.schema_file}: {error}") from None
            raise Reject("no_reference", str(error)) from None

        async def test(answer: Message, work: Work) -> Verdict:
            try:
                shape.read(answer.content)
            except ValueError as error:
                return _verdict(str(error))
            except OverLimit as error:
                if own:  # other rows have other schemas
                    raise Reject("over_limit", str(error)) from None
                raise
            return _verdict("")

        return test

    def _constraints(self, expected: Expected) -> Test:
        _require(expected.constraints, "it has no 'instruction_id_list' column")

        async def test(answer: Message, work: Work) -> Verdict:
            broken = ", ".join(x.type for x in expected.constraints if not x.holds(answer.content))
            return _verdict(broken and f"it breaks {broken}")

        return test

    def _sql(self, expected: Expected) -> Test:
        query = expected.column("sql") or expected.reference
        _require(query, "it has no query to compare with")
        try:
            self._rows(query)
        except Reject as drop:
            raise Reject("no_reference", f"its own query is {drop.reason} {drop.detail}") from None

        async def test(answer: Message, work: Work) -> Verdict:
            return _verdict(await asyncio.to_thread(self._query_fault, query, answer.content))

        return test

    def _code(self, expected: Expected) -> Test:
        parts = (expected.column("testsetupcode", "testimports"), expected.column(*_TEST_COLUMNS))
        source = "\n".join(cell_text(line) for part in parts for line in _lines(part))
        try:
            tests = prepare(source, cell_text(expected.column("entrypoint")))
        except ValueError as error:
            raise Reject("no_reference", str(error)) from None

        async def test(answer: Message, work: Work) -> Verdict:
            code = "\n".join(_blocks(answer.content, "python", "py", "python3"))
            seconds = self._options.verify_seconds
            run = partial(run_tests, code, tests, seconds)
            return _verdict(await work.once([code, *tests, seconds], run))

        return test

    def _judge(self, expected: Expected) -> Test:
        _require(expected.reference and not expected.choices, _NO_ANSWER)

        async def test(answer: Message, work: Work) -> Verdict:
            yes = await work.confirm(
                "eval/judge",
                passage=expected.passage,
                question=expected.text,
                references=list(dict.fromkeys([expected.reference, *expected.accepted])),
                answer=answer.with_calls(),
            )
            return _verdict("" if yes > 0.5 else f"the judge's yes is {yes:.2f}")

        return test

    def _function(self, function: Callable[..., Any], expected: Expected) -> Test:
        """A user's own: it takes the answer's text and the row, and gives a score or a bool."""
        reference = next(iter(expected.accepted), expected.reference)
        row = flat_row(expected.example) | {"prompt": expected.text, "reference": reference}

        async def test(answer: Message, work: Work) -> Verdict:
            call = partial(call_function, function, answer.content, copy.deepcopy(row))
            try:
                score = unless_dry_run(call, 1)
            except Reject as drop:
                return _verdict(drop.detail or drop.reason)
            if not (hasattr(score, "__float__") and math.isfinite(score)):
                raise SynthError(
                    f"{function.__name__} returned {score!r:.60}. Return True, False or a score."
                )
            fault = "" if score > 0 else f"{function.__name__} returned {score}"
            return Verdict(float(score), fault)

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
        _, rows = self._database.run(query, _MOST_ROWS, self._options.verify_seconds)
        return list(map(tuple, rows))

    @cached_property
    def _database(self) -> Database:
        if not self._options.database:
            raise SynthError("The scorer 'sql' needs --database, an SQLite file or tables.")
        self._scratch = tempfile.TemporaryDirectory()
        return Database(expand(self._options.database), None, Path(self._scratch.name, "copy"))

    @cached_property
    def _shared_schema(self) -> Any:
        return self._options.schema_file and json_file(Path(self._options.schema_file))


def _require(given: object, lack: str) -> None:
    if not given:
        raise Reject("no_reference", lack)


def _verdict(fault: str) -> Verdict:
    """A pass if `fault` is empty, or else a score of 0."""
    return Verdict(float(not fault), fault)


def _rule(is_right: Callable[[Message], bool], fault: str) -> Test:
    async def test(answer: Message, work: Work) -> Verdict:
        return _verdict("" if is_right(answer) else fault)

    return test


def _shown(expected: Expected) -> str:
    return f"the reference ends: {next(iter(expected.accepted), expected.reference)[-60:]}"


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
