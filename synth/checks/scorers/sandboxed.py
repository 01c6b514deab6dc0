"""What runs inside the sandbox. It sees only Python's standard library."""

import inspect
import json
import os
import resource
import sys
import types
import unittest
from collections.abc import Callable
from typing import Any


class Assertions:
    """The lines of those that ran, and of those that failed, even if the failure was caught."""

    def __init__(self) -> None:
        self.lines: set[int] = set()
        self.failed: list[int] = []

    def ran(self, line: int, value: Any) -> Any:
        if not inspect.iscoroutine(value):
            self.lines.add(line)
        return value

    def asserted(self, line: int, value: Any) -> bool:
        """A coroutine or a generator is true before any of its code has run."""
        holds = bool(value) and not (inspect.iscoroutine(value) or inspect.isgenerator(value))
        if not holds:
            self.failed.append(line)
        return bool(self.ran(line, holds))


def test(code: str, tests: dict[str, Any]) -> None:
    module = sys.modules["answer"] = types.ModuleType("answer")
    names, assertions = vars(module), Assertions()
    exec(code, names)
    names |= {"__asserted__": assertions.asserted, "__ran__": assertions.ran}
    before = dict(names)
    exec(tests["source"], names)
    for name, value in list(names.items()):
        if before.get(name) is value or getattr(value, "__module__", "") != "answer":
            continue
        if name == "check" and tests["entry_point"]:  # HumanEval
            run(value, names[tests["entry_point"]])
        elif isinstance(value, type):
            run_class(value, tests["helpers"])
        elif name.startswith("test") and callable(value) and name not in tests["helpers"]:
            run(value)
    if assertions.failed:
        raise AssertionError(f"line {assertions.failed[0]} of the tests failed")
    for lines in tests["required"]:
        if assertions.lines.isdisjoint(lines):
            raise AssertionError(f"line {lines[0]} of the tests did not run")


def run_class(kind: type, helpers: list[str]) -> None:
    if issubclass(kind, unittest.TestCase):
        is_async = any(map(inspect.iscoroutinefunction, vars(kind).values()))
        if is_async and not issubclass(kind, unittest.IsolatedAsyncioTestCase):
            kind = type(kind.__name__, (kind, unittest.IsolatedAsyncioTestCase), {})
        unittest.defaultTestLoader.loadTestsFromTestCase(kind).run(result := unittest.TestResult())
        for _, trace in result.errors + result.failures:
            raise AssertionError(next(x for x in trace.splitlines()[1:] if not x.startswith(" ")))
        for case, _ in result.skipped:
            raise AssertionError(f"{case} was skipped")
        return
    call_hook(kind, "setup_class", kind)
    for name in dir(kind):
        member = getattr(kind, name, None)
        if name.startswith("Test") and isinstance(member, type):
            run_class(member, helpers)
        elif name.startswith("test") and callable(member) and name not in helpers:
            owner = kind()
            call_hook(owner, "setup_method", member)
            run(getattr(owner, name))


def call_hook(owner: Any, name: str, argument: Any) -> None:
    """Call one of pytest's hooks if `owner` has it, with `argument` if it takes one."""
    if hook := getattr(owner, name, None):
        arguments = [argument] if inspect.signature(hook).parameters else []
        hook(*arguments)


def run(function: Callable[..., Any], *arguments: Any) -> None:
    """To its end, if it is asynchronous or a generator too."""
    result = function(*arguments)
    if inspect.iscoroutine(result) or inspect.isasyncgen(result):
        import asyncio

        result = asyncio.run(awaited(result))
    for step in result if inspect.isgenerator(result) else ():
        if isinstance(step, tuple) and step and callable(step[0]):  # as nose has its cases
            run(*step)
    if result is False:
        raise AssertionError(f"{function.__name__} returned False")


async def awaited(result: Any) -> Any:
    return [x async for x in result] if inspect.isasyncgen(result) else await result


def main(task: dict[str, Any]) -> None:
    os.dup2(1, 2)
    limits = {"CPU": task["seconds"], "AS": task["memory"], "FSIZE": 0, "CORE": 0, "NOFILE": 64}
    for name, limit in limits.items():
        resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))
    try:
        test(task["code"], task["tests"])
        said = task["passed"]
    except BaseException as error:
        said = f"{type(error).__name__}: {error}".removesuffix(": ")
    os.write(task["report"], said[:200].encode(errors="replace"))
    os._exit(0)


if __name__ == "__main__":
    main(json.load(sys.stdin))
