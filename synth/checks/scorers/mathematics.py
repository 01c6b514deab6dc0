"""Compares two formulas, by Math-Verify's parser and SymPy.

SymPy can take any time and memory on a model's text, and Math-Verify's time limits need a main
thread. So it runs in a process of its own, which is this file.
"""

import json
import logging
import re
import subprocess
import sys
import threading
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

_MEMORY_BYTES = 2 << 30
_LONGEST = 2000  # characters of a formula
_SECONDS = 5
_DIGITS = 30
_AS_LATEX = {
    r"(?:√|(?<!\\)sqrt) ?(?:\(([^()]*)\)|([\d.]+|\w))": r"\\sqrt{\1\2}",
    r"π|(?<![\\a-z])pi\b": r"\\pi ",
    r"(?<![\\a-z])(sin|cos|tan|ln|log)\b": r"\\\1",
    r"(?:\^|\*\*)(?:\(([^()]*)\)|(-?\d+))": r"^{\1\2}",
    r"[×·]|(?<=\d) x (?=\d)": r"\\times ",
    "÷": "/",
    "≤": r"\\le ",
    "≥": r"\\ge ",
    "∞": r"\\infty ",
}


class Mathematics:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    @staticmethod
    def is_installed() -> bool:
        return bool(find_spec("math_verify"))  # importing it takes seconds

    def compare(self, said: str, wanted: str) -> tuple[Fraction, Fraction] | bool | None:
        """The values of two formulas if both are real numbers, or else whether they are equal.

        None if either cannot be read, the comparison runs past its limits, or the `verify` extra is
        missing.
        """
        if max(len(said), len(wanted)) > _LONGEST or not (self._process or self.is_installed()):
            return None
        with self._lock:
            process = self._process = self._process or subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
            )
            assert process.stdin and process.stdout
            with suppress(BrokenPipeError):
                print(json.dumps([said, wanted]), file=process.stdin, flush=True)
            if not (line := process.stdout.readline()):
                self.close()
        found: list[str] | bool | None = json.loads(line or "null")
        return (Fraction(found[0]), Fraction(found[1])) if isinstance(found, list) else found

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.communicate()


@lru_cache(256)
def _parsed(formula: str) -> Any:
    from latex2sympy2_extended import NormalizationConfig, latex2sympy

    for pattern, latex in _AS_LATEX.items():
        formula = re.sub(pattern, latex, formula)
    # With `units`, it would drop a closing m or s.
    return latex2sympy(formula, normalization_config=NormalizationConfig(units=False))


def _compare(said: str, wanted: str) -> list[str] | bool:
    import sympy
    from math_verify import verify

    both = _parsed(said), _parsed(wanted)
    if all(isinstance(x, sympy.Expr) and not x.is_Matrix and x.is_number for x in both):
        values = [x.doit().evalf(_DIGITS) for x in both]
        if all(x.is_real and x.is_finite for x in values):
            # Past this, a value would take long to write out.
            is_huge = any(x and abs(sympy.log(abs(x), 10)) > 1000 for x in values)
            return values[0] == values[1] if is_huge else list(map(str, values))
    limits = {"float_rounding": _DIGITS, "numeric_precision": _DIGITS, "timeout_seconds": None}
    return bool(verify(both[1], both[0], raise_on_error=True, **limits))


def _serve() -> None:
    from math_verify.errors import TimeoutException
    from math_verify.utils import timeout

    logging.disable()
    with suppress(ImportError, ValueError):  # Windows and macOS set no such limit
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    for line in sys.stdin:
        try:
            result = timeout(_SECONDS)(_compare)(*json.loads(line))
        except (Exception, TimeoutException):  # the parser raises a bare Exception
            result = None
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    _serve()
