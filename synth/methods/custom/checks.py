"""A spec's checks. Each gives the evidence against a row, or nothing if the row passes."""

import copy
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from synth.core.errors import SynthError
from synth.core.plugins import call_function, load_function
from synth.llm.runner.work import Work, unless_dry_run
from synth.methods.custom.spec import Check
from synth.methods.custom.templates import Template
from synth.text.shapes import shape_of
from synth.text.user_patterns import UserPattern

Row = dict[str, Any]
Test = Callable[[Row, Work], Awaitable[str | None]]


class Rule(NamedTuple):
    name: str
    sentence: str
    test: Test
    reads: set[str]  # it runs as soon as these are known
    is_paid: bool = False


def rule_of(
    check: Check, template: Callable[[str, str], Template], names: set[str], folder: Path
) -> Rule:
    """`template` compiles the source that stands under one of the check's keys."""
    if check.python:
        name = check.name or check.python.rpartition(":")[2]
        test = _computed(_python(folder / check.python))
        return Rule(name, f"{check.python} turned it down.", test, names)
    if check.that:
        holds = template(f"{{{{ true if ({_bare(check.that)}) else false }}}}", "that")
        untrue = f"it is not true that {check.that}"
        test = _computed(lambda row: None if holds.render(row) == "true" else untrue)
        return Rule(check.name or "not_true", f"It fails: {check.that}", test, holds.reads)
    if check.judge:
        question = template(check.judge, "judge")
        if not question.reads:
            raise SynthError("The judge sees only its question. Put {{ STEP }} in it.")

        async def is_confirmed(row: Row, work: Work) -> str | None:
            yes = await work.confirm("spec/judge", question=question.render(row))
            return f"the judge's yes is {yes:.2f}" if yes < check.min else None

        sentence = "The judge did not say yes to the spec's question."
        return Rule(check.name or "judge_said_no", sentence, is_confirmed, question.reads, True)
    text = template(check.of if "{{" in check.of else f"{{{{ {check.of} }}}}", "of")
    fault = _text_test(check)
    test = _computed(lambda row: fault(text.render(row)))
    kinds = {
        "pattern": ("no_match", f"{check.of} does not match {check.pattern}"),
        "without": ("forbidden_match", f"{check.of} matches {check.without}"),
        "schema_": ("schema_mismatch", f"{check.of} does not fit the check's schema."),
    }
    name, sentence = kinds[check.kind]
    return Rule(check.name or name, sentence, test, text.reads)


def _computed(fault: Callable[[Row], str | None]) -> Test:
    """A test that asks no model. The user's code is not given a dry run's stand-ins."""

    async def test(row: Row, work: Work) -> str | None:
        return unless_dry_run(partial(fault, row), None)

    return test


def _bare(expression: str) -> str:
    return expression.strip().removeprefix("{{").removesuffix("}}")


def _text_test(check: Check) -> Callable[[str], str | None]:
    if check.schema_ is not None:
        shape = shape_of(check.schema_)

        def misfit(text: str) -> str | None:
            try:
                shape.validate(text)
            except ValueError as error:
                return str(error)
            return None

        return misfit
    pattern = UserPattern(source := check.pattern or check.without or "")

    def mismatch(text: str) -> str | None:
        found = pattern.search(text)
        if check.kind == "without":
            return f"it has '{found[0][:100]}'" if found else None
        return None if found else f"no match for {source}"

    return mismatch


def _python(name: Path) -> Callable[[Row], str | None]:
    function = load_function(str(name))

    def fault(row: Row) -> str | None:
        verdict = call_function(function, copy.deepcopy(row))
        if verdict is None or isinstance(verdict, str) or not hasattr(verdict, "__bool__"):
            raise SynthError(f"{name} returned {verdict!r:.60}. Return True or False.")
        return None if verdict else f"{function.__name__} returned False"

    return fault
