"""What one command finds out while it reads: notes for its summary, and each file's state."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from synth.core.errors import InputChanged

_MOST_NAMED = 12


@dataclass
class _Log:
    named: dict[str, dict[str, None]] = field(default_factory=dict)  # by sentence
    states: dict[Path, tuple[int, ...]] = field(default_factory=dict)


_LOG: ContextVar[_Log] = ContextVar("input_log")


@contextmanager
def logging_inputs() -> Iterator[None]:
    outer = _LOG.set(_Log())
    try:
        yield
    finally:
        _LOG.reset(outer)


def note_input(sentence: str, names: Iterable[str]) -> None:
    """Have the summary say `sentence`, once, with all such `names` in place of its `{}`."""
    if log := _LOG.get(None):
        for name in names:
            listed = log.named.setdefault(sentence, {})
            if len(listed) <= _MOST_NAMED:
                listed[name[:200]] = None


def input_notes() -> list[str]:
    notes = []
    for sentence, names in _LOG.get(_Log()).named.items():
        listed = ", ".join(list(names)[:_MOST_NAMED])
        listed += " and more" if len(names) > _MOST_NAMED else ""
        notes.append(sentence.replace("{}", listed))
    return notes


def state_of(descriptor: int) -> tuple[int, ...]:
    status = os.fstat(descriptor)
    return status.st_ino, status.st_size, status.st_mtime_ns


def remember_state(path: Path, descriptor: int) -> None:
    """The file was just hashed, so from now on it must be read as it is."""
    _LOG.get(_Log()).states[path] = state_of(descriptor)


def expected_state(path: Path, descriptor: int) -> tuple[int, ...]:
    return _LOG.get(_Log()).states.setdefault(path, state_of(descriptor))


def check_state(path: Path, descriptor: int, expected: tuple[int, ...]) -> None:
    if state_of(descriptor) != expected:
        raise InputChanged(
            f"{path} changed while it was being read. Any replies so far are saved: "
            "let the file be, and run again (with --update, where a model is asked)."
        )
