"""A row's Python tests, rewritten so that the sandbox can tell which assertions ran."""

import ast
import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Tests(NamedTuple):
    source: str  # reports each assertion's line to `__asserted__` or `__ran__`
    entry_point: str
    required: list[list[int]]  # of each list of lines, at least one must run
    helpers: list[str]  # named like tests, but given their arguments by the tests themselves


def prepare(source: str, entry_point: str = "") -> Tests:
    """Raises `ValueError`, with the reason, if every answer would pass or none could."""
    try:
        return _prepared(ast.parse(source), entry_point)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"its tests are not Python ({error})") from None


def _prepared(module: ast.Module, entry_point: str) -> Tests:
    module.body = [x for x in _unguarded(module.body) if not _starts_a_runner(x)]
    if not any(_is_check(x) or _is_alarm(x) for x in ast.walk(module)):
        raise ValueError("it has no 'tests' column with assertions")
    if constant := next(filter(_always_holds, ast.walk(module)), None):
        raise ValueError(f"its test can never fail: {ast.unparse(constant)[:100]}")
    if missing := _imported(module) - {*sys.stdlib_module_names, "answer"}:
        raise ValueError(f"its tests import {min(missing)}, which is not in the standard library")
    used = {x.id for x in ast.walk(module) if isinstance(x, ast.Name)}
    used |= {x.attr for x in ast.walk(module) if isinstance(x, ast.Attribute)}
    loose = [x for x in module.body if not isinstance(x, _Function | ast.ClassDef)]
    required, helpers = _required(loose, is_test=True), []
    starts = any(isinstance(x, ast.Call | ast.Assert | ast.Raise) for x in _walk(loose))
    for function, owner in _functions(module, used):
        name, marks = function.name, function.decorator_list + getattr(owner, "decorator_list", [])
        if any(_name(mark) in ("skip", "expectedFailure") for mark in marks):
            raise ValueError(f"its test {name} is marked to be skipped or to fail")
        takes = len(function.args.args) - len(function.args.defaults) - bool(owner)
        is_test = name.startswith("test") and (takes <= 0 or bool(marks))
        is_test |= name == "runTest" or (name == "check" and bool(entry_point) and not owner)
        lines = _required(function.body, is_test)
        is_hook = owner and name.startswith(("__", "setUp", "tearDown", "async", "setup_"))
        if not (is_test or is_hook or name in used) and (lines or name.startswith("test")):
            raise ValueError(f"its test {name} is defined and never run")
        if not is_test and name.startswith("test"):
            helpers.append(name)
        required += lines
        starts |= is_test
    if not starts:
        raise ValueError("its tests are defined and never run")
    return Tests(ast.unparse(_Reporting().visit(module)), entry_point, required, helpers)


def _unguarded(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            yield from (x for x in node.body if "pytest" not in ast.unparse(x))
        else:
            yield node


def _starts_a_runner(node: ast.stmt) -> bool:
    """The sandbox runs the cases itself."""
    return isinstance(node, ast.Expr) and "unittest.main(" in ast.unparse(node)[:40]


def _imported(module: ast.Module) -> set[str]:
    names = [x.name for node in module.body if isinstance(node, ast.Import) for x in node.names]
    names += [node.module or "." for node in module.body if isinstance(node, ast.ImportFrom)]
    return {name.partition(".")[0] or "." for name in names}


def _functions(
    owner: ast.Module | ast.ClassDef, used: set[str]
) -> Iterator[tuple[_Function, ast.ClassDef | None]]:
    """Each with its class. A test that a later one of the same name would hide is renamed."""
    later = Counter(getattr(node, "name", "") for node in owner.body)
    for node in owner.body:
        if isinstance(node, _Function | ast.ClassDef):
            later[node.name] -= 1
            if later[node.name] and node.name.lower().startswith("test") and node.name not in used:
                node.name += f"_{node.lineno}"
        if isinstance(node, ast.ClassDef):
            yield from _functions(node, used)
        elif isinstance(node, _Function):
            yield node, owner if isinstance(owner, ast.ClassDef) else None


def _required(body: list[ast.stmt], is_test: bool) -> list[list[int]]:
    """One check at least, and in a test each that stands in no branch or loop."""
    lines = [x.lineno for x in _walk(body) if isinstance(x, ast.stmt | ast.expr) and _is_check(x)]
    direct = [x.value if isinstance(x, ast.Expr) else x for x in body] if is_test else []
    return [[x.lineno] for x in direct if _is_check(x)] + ([lines] if lines else [])


def _walk(body: list[ast.stmt]) -> Iterator[ast.AST]:
    return (inner for node in body for inner in ast.walk(node))


def _name(node: ast.AST) -> str:
    called = node.func if isinstance(node, ast.Call) else node
    return str(getattr(called, "attr", getattr(called, "id", "")))


def _is_check(node: ast.AST) -> bool:
    """An assertion that a right answer reaches."""
    if isinstance(node, ast.Assert):
        return not _is_alarm(node)
    return isinstance(node, ast.Call) and _name(node).startswith("assert")


def _always_holds(node: ast.AST) -> bool:
    """As `assert (x == 1, "why")` does, which tests a tuple."""
    kinds = (ast.Tuple, ast.Lambda, ast.JoinedStr)
    return isinstance(node, ast.Assert) and isinstance(node.test, kinds)


def _is_alarm(node: ast.AST) -> bool:
    """A statement that only a wrong answer reaches."""
    if isinstance(node, ast.Assert):
        return isinstance(node.test, ast.Constant) and not node.test.value
    return isinstance(node, ast.Raise) or (isinstance(node, ast.Call) and _name(node) == "fail")


class _Reporting(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        self.generic_visit(node)
        node.test = _report("__asserted__", node.lineno, node.test)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        return _report("__ran__", node.lineno, node) if _is_check(node) else node


def _report(function: str, line: int, value: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function, ast.Load()), [ast.Constant(line), value], [])
