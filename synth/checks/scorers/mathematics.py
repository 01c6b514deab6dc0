"""Whether two texts end in the same number or formula, by Math-Verify.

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
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

from synth.core.errors import require

_MEMORY_BYTES = 2 << 30
_LAST_CHARS = 4000  # a final answer is near the end
_CALCULATOR = re.compile(r"<<[^<>]*>>")  # GSM8K's notes
_DENIED = re.compile(r"(?:\bnot|n't|不是|而非) ?\$?-?\d[\d,]*(?:\.\d+)?(?=\W*\Z)")
_HEDGED = re.compile(r"\d ?(?:or|或者?) ?\$?\d+\W*\Z")
_IS_MATHS = re.compile(r"\d|\\[a-z]{2}|\$.+\$")
_CIRCUMSTANCE = re.compile(
    r" (?:in|for|after|over|across|during|within|per|from|among)(?: the| all| those)?"
    r" (\d[\d,.]* [a-z]+)[^\d\n]*\Z"
)


def without_given(answer: str, question: str) -> str:
    """Less a closing phrase that repeats the question, as in "84 seedlings in 7 trays"."""
    text = answer[-_LAST_CHARS:].rstrip()
    while (found := _CIRCUMSTANCE.search(text)) and f" {found[1]}" in f" {question}":
        text = text[: found.start()]
        if not any(map(str.isdigit, re.split(r"[.!?] |\n", text)[-1])):
            break  # its sentence has no other number, so this one is the result
        answer = text
    return answer


def has_mathematics(text: str) -> bool:
    return bool(_IS_MATHS.search(text))


class Mathematics:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    @staticmethod
    def require() -> None:
        if not find_spec("math_verify"):  # importing it takes seconds
            require("math_verify", "verify")

    def same(self, reference: str, answer: str) -> bool:
        """False too if either has no result, or the comparison runs past its limits."""
        self.require()
        if _HEDGED.search(answer) and not _HEDGED.search(reference):
            return False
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
                print(json.dumps([reference, answer]), file=process.stdin, flush=True)
            if not (verdict := process.stdout.readline()):
                self.close()
            return verdict.strip() == "True"

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.communicate()


@lru_cache(256)
def _result(text: str) -> Any:
    from math_verify import parse

    text = _DENIED.sub("", _CALCULATOR.sub("", text[-_LAST_CHARS:])).strip()
    text = text.rpartition("####")[2] if re.search(r"####[^\n]*\d[^\n]*\Z", text) else text
    # A bare formula, as reference columns have them, is not parsed without its dollars.
    is_bare = not re.search(r"\$|\\boxed|\\[(\[]|(?<![\\A-Za-z])[^\W\d]{3}|[^\0-\x7f]|\n", text)
    return (is_bare and parse(f"${text}$", fallback_mode="no_fallback")) or parse(_spaced(text))


def _spaced(text: str) -> str:
    """Math-Verify finds a number only between spaces or Western punctuation."""
    text = re.sub(r"(?<=\d)，", " ", text)
    return re.sub(r"[\u3000-\u9fff\uff00-\uffef]+", " ", text)


def _serve() -> None:
    from math_verify import verify

    logging.disable()
    with suppress(ImportError, ValueError):  # Windows and macOS set no such limit
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    for line in sys.stdin:
        print(verify(*map(_result, json.loads(line))), flush=True)


if __name__ == "__main__":
    _serve()
