"""Regular expressions that a user wrote, held to a size and a time."""

import warnings
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from typing import Any

import regex

from synth.core.errors import SynthError
from synth.text.allowance import SECONDS, OverLimit, Overruns

_regex_core = import_module("regex._regex_core")  # its parser, which has no stubs

MOST_PARTS = 200_000
_CHARS_A_SECOND = 1_000_000  # a long text has more time


class UserPattern:
    """`search` and `sub` raise `Reject` on a text that takes too long, as `Overruns` says."""

    def __init__(self, source: str, flags: int = 0) -> None:
        self._compiled, self._overruns = compile_pattern(source, flags), Overruns()

    def search(self, text: str) -> regex.Match[str] | None:
        with self._overruns.counted():
            return search_in_time(self._compiled, text)

    def sub(self, replacement: str, text: str) -> str:
        with self._overruns.counted():
            return str(_in_time(self._compiled, self._compiled.sub, replacement, text))


@lru_cache(256)
def user_pattern(source: str, flags: int = 0) -> UserPattern:
    """The same object for the same source, so that its overruns are counted together."""
    return UserPattern(source, flags)


@lru_cache(32)
def compile_pattern(source: str, flags: int = 0) -> regex.Pattern[str]:
    """Raises `SynthError` if it is not a regular expression, and `OverLimit` if it is too large."""
    try:
        if len(source) > MOST_PARTS or _parts(_parsed(source, flags)) > MOST_PARTS:
            raise OverLimit(
                f"The pattern {source:.80} has over {MOST_PARTS:,} parts once its repeats are "
                "written out. Use smaller counts."
            )
        return regex.compile(source, flags, cache_pattern=False)
    except RecursionError:
        raise OverLimit(f"The pattern {source:.80} is nested too deeply. Simplify it.") from None
    except (regex.error, ValueError, KeyError, OverflowError) as error:
        raise SynthError(f"{source:.80} is not a regular expression ({error}).") from None


def search_in_time(pattern: regex.Pattern[str], text: str) -> regex.Match[str] | None:
    """Raises `OverLimit` if it takes too long."""
    found: regex.Match[str] | None = _in_time(pattern, pattern.search, text)
    return found


def _in_time(pattern: regex.Pattern[str], method: Callable[..., Any], *texts: str) -> Any:
    seconds = SECONDS * (1 + len(texts[-1]) // _CHARS_A_SECOND)
    try:
        return method(*texts, timeout=seconds)
    except (TimeoutError, MemoryError):
        raise OverLimit(
            f"The pattern {pattern.pattern:.80} takes too long (over {seconds} s on a text of "
            f"{len(texts[-1]):,} characters). Simplify it."
        ) from None


def _parsed(source: str, flags: int) -> Any:
    """The library's own syntax tree. Compiling would write each repeat out, at any cost."""
    while True:
        text = _regex_core.Source(source)
        info = _regex_core.Info(flags, text.char_type, {})
        info.guess_encoding, text.ignore_space = regex.UNICODE, bool(flags & regex.VERBOSE)
        try:
            with warnings.catch_warnings(action="ignore"):
                return _regex_core._parse_pattern(text, info)
        except _regex_core._UnscopedFlagSet:  # it holds from the start, so start again
            flags = info.global_flags


def _parts(node: Any) -> int:
    if isinstance(node, list | tuple):
        return sum(map(_parts, node))
    if not isinstance(node, _regex_core.RegexBase):
        return 0
    inner = sum(_parts(value) for name, value in vars(node).items() if name != "_key")
    return 1 + inner * (1 + int(getattr(node, "min_count", 0)))
