"""What runs inside the sandbox. It sees only Python's standard library."""

import json
import os
import resource
import sys
import types
import unittest
from typing import Any


def test(code: str, tests: str, entry_point: str) -> None:
    module = sys.modules["answer"] = types.ModuleType("answer")
    names = vars(module)
    exec(code, names)
    before = dict(names)
    exec(tests, names)
    for name, value in list(names.items()):
        if before.get(name) is value or getattr(value, "__module__", "") != "answer":
            continue
        if name == "check" and entry_point:  # HumanEval
            value(names[entry_point])
        elif isinstance(value, type) and issubclass(value, unittest.TestCase):
            unittest.defaultTestLoader.loadTestsFromTestCase(value).debug()
        elif isinstance(value, type) and name.startswith("Test"):
            for method in dir(value):
                if method.startswith("test"):
                    getattr(value(), method)()
        elif name.startswith("test") and callable(value):
            value()


def main(task: dict[str, Any]) -> None:
    os.dup2(1, 2)
    limits = {"CPU": task["seconds"], "AS": task["memory"], "FSIZE": 0, "CORE": 0, "NOFILE": 64}
    for name, limit in limits.items():
        resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))
    try:
        test(task["code"], task["tests"], task["entry_point"])
        said = task["passed"]
    except BaseException as error:
        said = f"{type(error).__name__}: {error}".removesuffix(": ")
    os.write(task["report"], said[:200].encode(errors="replace"))
    os._exit(0)


if __name__ == "__main__":
    main(json.load(sys.stdin))
