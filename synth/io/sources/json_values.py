"""Streams the values of a JSON file: one a line, in an array, or one after another."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import jiter

from synth.core.errors import SynthError
from synth.io.text import FENCE, open_text, read_text

MAX_VALUE_CHARS = 256_000_000
_BLOCK = 1 << 20
_SPANS_LINES = re.compile(
    r"""\s* (?:```\w*\s*)?
    (?: \[ (?! .*\]\s*\n[\[{"] )         # an array, unless each line is one
      | \{ (?:.*[{,])? [ \t]*\n \s*["}]  # an object whose keys go on below
      | \{ .*[\[{] [ \t]*\n )            # or whose list does""",
    re.VERBOSE,
)
_GAP = re.compile(rf"(?:[\s,]+|{FENCE.pattern})*")

_FAULT = re.compile(r'(?:Detected duplicate key "(.*)"|(.*)) at line (\d+) column \d+', re.S)


def json_file(path: Path) -> Any:
    """The value of a file of settings, such as a schema. See `json_value`."""
    return json_value(read_text(path), path)


def json_value(text: str, path: Path, line: int = 1) -> Any:
    """Parse `text`, which starts on that line. Bad JSON or a key given twice is a `SynthError`."""
    try:
        data = text.encode(errors="surrogatepass")
        return jiter.from_json(data, allow_inf_nan=False, catch_duplicate_keys=True)
    except ValueError as error:
        found = _FAULT.fullmatch(str(error))
    key, cause, below = found.groups() if found else (None, "it cannot be parsed", 1)
    problem = f"'{key}' is given twice. Remove one."
    if "recursion" in str(cause):
        problem = "its values are nested too deeply. Flatten them."
    elif key is None:
        problem = f"this is not JSON ({cause}). Correct it."
    raise SynthError(f"{path}, line {line + int(below) - 1}: {problem}")


def json_texts(path: Path) -> Iterator[tuple[int, str]]:
    """The line number and text of each value. Bad bytes are kept, so they spoil only their row."""
    with open_text(path, "surrogateescape") as file:
        spans_lines = _SPANS_LINES.match(file.read(_BLOCK))
    with open_text(path, "surrogateescape") as file:
        yield from _spanning(file, path) if spans_lines else _lines(file, path)


def _lines(file: TextIO, path: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(partial(file.readline, MAX_VALUE_CHARS), ""), 1):
        if len(line) == MAX_VALUE_CHARS:
            raise _too_long(path, number)
        text = line.strip("\ufeff \t\n,")  # joined files have byte-order marks in the middle
        if text and not (text[0] == "`" and FENCE.fullmatch(text)):
            yield number, text


# Not ijson: it gives no line numbers, and loses all rows after one with a bad byte or a NaN.
def _spanning(file: TextIO, path: Path) -> Iterator[tuple[int, str]]:
    decode = json.JSONDecoder().raw_decode
    buffer, at, line, in_array, ended = "", 0, 1, False, False
    while True:
        gap = _GAP.match(buffer, at)
        start = gap.end() if gap else at
        line += buffer.count("\n", at, start)
        at = start
        if buffer.startswith("]" if in_array else "[", at):
            at, in_array = at + 1, not in_array
            continue
        if ended and at == len(buffer) and not in_array:
            return
        try:
            end = decode(buffer, at)[1]
        except RecursionError:
            raise SynthError(f"{path}, line {line}, is nested too deeply. Flatten it.") from None
        except json.JSONDecodeError as error:
            cut_by_block = error.pos > len(buffer) - 16 or error.msg.startswith("Unterminated")
            if ended or not cut_by_block:
                line += buffer.count("\n", at, error.pos)
                cause = "the file ends too soon" if cut_by_block else error.msg
                raise SynthError(
                    f"{path}, line {line}, is not valid JSON ({cause}). Correct that line."
                ) from None
            end = len(buffer)
        if end < len(buffer) or ended:
            yield line, buffer[at:end]
            line += buffer.count("\n", at, end)
            at = end
        elif (held := end - at) >= MAX_VALUE_CHARS:
            raise _too_long(path, line)
        else:
            more = file.read(min(max(_BLOCK, held), MAX_VALUE_CHARS - held))
            buffer, at, ended = buffer[at:] + more, 0, not more


def _too_long(path: Path, line: int) -> SynthError:
    return SynthError(
        f"{path}, line {line}, starts a JSON value of over {MAX_VALUE_CHARS:,} characters. "
        "Save the rows as JSON Lines or as a plain array."
    )
