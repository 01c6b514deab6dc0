"""The scorers that `eval --metric` and `--verify` name.

A scorer takes what a row expects, and gives the test for answers to it. It raises `Reject` for a
row that lacks what it needs.
"""

import asyncio
import copy
import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from synth.checks.scorers import json_answers, matching
from synth.checks.scorers.expected import Expected
from synth.checks.scorers.json_answers import json_value
from synth.checks.scorers.kinds import Kind, Rules, code_blocks, is_looping
from synth.checks.scorers.marking import judge_verdict
from synth.checks.scorers.mathematics import Mathematics
from synth.checks.scorers.numbers import wanted_amounts
from synth.checks.scorers.python_tests import prepare
from synth.checks.scorers.queries import Queries
from synth.checks.scorers.reading import without_thinking
from synth.checks.scorers.sandbox import require_sandbox, run_tests
from synth.checks.scorers.verdict import CUT_OFF, Verdict, unless
from synth.core.errors import SynthError, require, unknown
from synth.core.options import Free, Location, Options, Source, spelled
from synth.core.plugins import call_function, load_function
from synth.core.records import Message, Reject
from synth.io.runs.flat_rows import flat_row
from synth.io.sources.json_values import json_file
from synth.io.tables.table_reader import cell_text
from synth.llm.runner.calls import JUDGE
from synth.llm.runner.work import Work, unless_dry_run
from synth.text.allowance import OverLimit
from synth.text.shapes import shape_of

# `reference` suits any kind of question. These are the same scorer, for one kind alone.
OF_ONE_KIND = {
    "label": Kind.LABEL,
    "choice": Kind.CHOICE,
    "tool-call": Kind.CALL,
    "declines": Kind.UNANSWERABLE,
}
# These need no model, database or code, so they can follow a reference that a person corrects.
BY_RULE = ("reference", *OF_ONE_KIND, "fields", "contains", "exact", "json")
NAMES = (*BY_RULE, "schema", "constraints", "sql", "code", "judge")
_TEST_COLUMNS = ("tests", "test", "testlist", "testcases", "unittests")
_NO_ANSWER = "it has no answer; name one with --columns reference=NAME"


class ScorerOptions(Options):
    schema_file: Free[Location | None] = None
    """for the scorer 'schema': a JSON Schema for rows that have no column 'schema'"""
    database: Free[Source | None] = None
    """for the scorer 'sql': an SQLite file, or tables"""
    verify_seconds: Free[int] = Field(10, ge=1, le=600)
    """the time limit of one query, or of one answer's tests"""


class Said(NamedTuple):
    """An answer to be scored."""

    turn: Message
    is_cut_off: bool = False

    @property
    def text(self) -> str:
        return without_thinking(self.turn.content)

    def settled(self, verdict: Verdict) -> Verdict:
        """The verdict, unless it is a failure that more tokens might have mended."""
        is_unfinished = self.is_cut_off and verdict.score == 0 and not is_looping(self.text)
        return CUT_OFF if is_unfinished else verdict


Test = Callable[[Said, Work], Awaitable[Verdict]]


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
    """For one run, which uses the scorers `names`. Close it at the end.

    If it `may_ask`, a judge that the user has named is asked about what a rule leaves open.
    """

    def __init__(self, names: list[str], options: ScorerOptions, may_ask: bool = True) -> None:
        self._names, self._options, self._may_ask = names, options, may_ask
        self._functions = {name: load_function(name) for name in names if ".py" in name}
        self.rules = Rules()
        for option, users in (("schema_file", ["schema"]), ("database", ["sql", "reference"])):
            if getattr(options, option) and set(users).isdisjoint(names):
                raise SynthError(f"{spelled(option)} is for the scorer '{users[0]}'. Add that.")
        if "code" in names:
            require_sandbox()

    def use_labels(self, labels: Sequence[str]) -> None:
        """Those of the test set. Call it before any test is made."""
        self.rules = Rules(labels)

    def close(self) -> None:
        self.rules.close()

    def test(self, name: str, expected: Expected) -> Test:
        if name in self._functions:
            return _unless_cut_off(self._function(self._functions[name], expected))
        if (
            name == "reference"
            and self._options.database
            and self.rules.kind_of(expected) == Kind.SQL
        ):
            name = "sql"
        if name not in BY_RULE:
            return _unless_cut_off(getattr(self, f"_{name}")(expected))
        rule = self.rule(name, expected)
        may_wait = self.rules.kind_of(expected) == Kind.NUMBER  # for SymPy

        async def test(answer: Said, work: Work) -> Verdict:
            verdict = await asyncio.to_thread(rule, answer) if may_wait else rule(answer)
            if verdict.is_open and self._may_ask and work.setting.has_model(JUDGE):
                return await judge_verdict(expected, answer.turn, work, verdict)
            return verdict

        return test

    def rule(self, name: str, expected: Expected) -> Callable[[Said], Verdict]:
        """One of `BY_RULE`, with no judge."""
        kind, accepted = self.rules.kind_of(expected), expected.accepted
        if name in ("contains", "exact"):
            _require(accepted, _NO_ANSWER)
            compare = matching.holds if name == "contains" else matching.exact
            lack = f"the reference ends: {accepted[0][-60:]}"
            return lambda x: unless("" if any(compare(x.text, y) for y in accepted) else lack)
        if name == "json":
            _require(not (expected.calls or expected.choices), "it asks for a call or a choice")
            return lambda x: x.settled(
                unless("it is not JSON" if json_value(x.text) is None else "")
            )
        if name == "fields":
            _require(kind == Kind.JSON, "its answer is not JSON")
            return partial(_fields_verdict, json_value(expected.references[0]))
        if name == "reference":
            _require(kind, _NO_ANSWER)
        else:
            _require(
                kind == OF_ONE_KIND[name], f"it is no question of the kind '{OF_ONE_KIND[name]}'"
            )
        return lambda answer: self.rules.verdict(expected, *answer)

    def require_rule(self, expected: Expected) -> None:
        """Raise `Reject` for a row whose every answer `reference` would leave undecided."""
        kind = self.rules.kind_of(expected)
        remedies = {
            Kind.LONG: "its answer is prose, which only a --judge-model can compare",
            Kind.CODE: "its answer is code; use --verify code, or a --judge-model",
            Kind.SQL: "" if self._options.database else "its answer is a query; add --database",
        }
        if lack := kind and remedies.get(kind):
            raise Reject("no_reference", lack)
        amounts = wanted_amounts(expected.references[0]) if kind == Kind.NUMBER else ()
        if any(x.value is None for x in amounts) and not Mathematics.is_installed():
            require("math_verify", "verify")

    async def agree(self, expected: Expected, first: Message, second: Message) -> bool:
        """Whether two answers come to the same result."""
        if first.tool_calls or second.tool_calls:
            calls = ([call["function"] for call in x.tool_calls] for x in (first, second))
            return json_answers.same_calls(next(calls), next(calls), expected.defaults)
        if "sql" in self._names:
            return not await asyncio.to_thread(self._queries.fault, first.content, second.content)
        return await asyncio.to_thread(self.rules.agree, expected, first.content, second.content)

    def _schema(self, expected: Expected) -> Test:
        own = expected.column("schema", "jsonschema")
        declared = own or self._shared_schema
        declared = json_value(declared) if isinstance(declared, str) else declared
        if not isinstance(declared, dict):
            raise Reject("no_reference", "it has no 'schema' column, and there is no --schema-file")
        try:
            shape = shape_of(declared)
        except SynthError as error:
            if not own:
                raise SynthError(f"{self._options.schema_file}: {error}") from None
            raise Reject("no_reference", str(error)) from None

        async def test(answer: Said, work: Work) -> Verdict:
            try:
                shape.read(answer.text)
            except ValueError as error:
                return unless(str(error))
            except OverLimit as error:
                if own:  # other rows have other schemas
                    raise Reject("over_limit", str(error)) from None
                raise
            return unless("")

        return test

    def _constraints(self, expected: Expected) -> Test:
        _require(expected.constraints, "it has no 'instruction_id_list' column")

        async def test(answer: Said, work: Work) -> Verdict:
            broken = ", ".join(x.type for x in expected.constraints if not x.holds(answer.text))
            return unless(broken and f"it breaks {broken}")

        return test

    def _sql(self, expected: Expected) -> Test:
        query = expected.column("sql") or expected.reference
        _require(query, "it has no query to compare with")
        try:
            self._queries.rows(query)
        except Reject as drop:
            raise Reject("no_reference", f"its own query is {drop.reason} {drop.detail}") from None

        async def test(answer: Said, work: Work) -> Verdict:
            return unless(await asyncio.to_thread(self._queries.fault, query, answer.text))

        return test

    def _code(self, expected: Expected) -> Test:
        parts = (expected.column("testsetupcode", "testimports"), expected.column(*_TEST_COLUMNS))
        source = "\n".join(cell_text(line) for part in parts for line in _lines(part))
        try:
            tests = prepare(source, cell_text(expected.column("entrypoint")))
        except ValueError as error:
            raise Reject("no_reference", str(error)) from None

        async def test(answer: Said, work: Work) -> Verdict:
            code = "\n".join(code_blocks(answer.text, "python", "py", "python3"))
            seconds = self._options.verify_seconds
            run = partial(run_tests, code, tests, seconds)
            return unless(await work.once([code, *tests, seconds], run))

        return test

    def _judge(self, expected: Expected) -> Test:
        _require(expected.reference and not expected.choices, _NO_ANSWER)
        return lambda answer, work: judge_verdict(expected, answer.turn, work)

    def _function(self, function: Callable[..., Any], expected: Expected) -> Test:
        """A user's own: it takes the answer's text and the row, and gives a score or a bool."""
        reference = next(iter(expected.accepted), expected.reference)
        row = flat_row(expected.example) | {"prompt": expected.text, "reference": reference}

        async def test(answer: Said, work: Work) -> Verdict:
            call = partial(call_function, function, answer.turn.content, copy.deepcopy(row))
            try:
                score = unless_dry_run(call, 1)
            except Reject as drop:
                return unless(drop.detail or drop.reason)
            if not (hasattr(score, "__float__") and math.isfinite(score)):
                raise SynthError(
                    f"{function.__name__} returned {score!r:.60}. Return True, False or a score."
                )
            fault = "" if score > 0 else f"{function.__name__} returned {score}"
            return Verdict(float(score), fault)

        return test

    @cached_property
    def _queries(self) -> Queries:
        if not self._options.database:
            raise SynthError("The scorer 'sql' needs --database, an SQLite file or tables.")
        return Queries(self._options.database, self._options.verify_seconds)

    @cached_property
    def _shared_schema(self) -> Any:
        return self._options.schema_file and json_file(Path(self._options.schema_file))


def _require(given: object, lack: str) -> None:
    if not given:
        raise Reject("no_reference", lack)


def _fields_verdict(wanted: Any, answer: Said) -> Verdict:
    said = json_answers.fields_in(answer.text, wanted)
    score = json_answers.fields_f1(said, json_answers.fields_of(wanted))
    verdict = Verdict(score, "" if score == 1 else f"the F1 of its fields is {score:.2f}")
    return answer.settled(verdict) if said is None else verdict


def _unless_cut_off(test: Test) -> Test:
    async def settled(answer: Said, work: Work) -> Verdict:
        return answer.settled(await test(answer, work))

    return settled


def _lines(value: Any) -> list[Any]:
    listed = json_value(value) if isinstance(value, str) else value
    return listed if isinstance(listed, list) else [value] if value else []
