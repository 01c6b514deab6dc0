"""What a user's pattern, schema or template may cost, and what happens when it costs more."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from synth.core.errors import SynthError
from synth.core.records import Reject

SECONDS = 1  # of the processor, so that a busy machine gives the same result
_OVERRUNS_THAT_STOP = 3


class OverLimit(SynthError):
    """A pattern, schema or template is past a stated limit of size or time."""


class Clock:
    """Times a piece of work that reports each of its steps. The first `free_steps` are untimed."""

    def __init__(self, what: str, free_steps: int = 200) -> None:
        self._what, self._free_steps = what, free_steps
        self._deadline: float | None = None

    def step(self, weight: int = 1) -> None:
        self._free_steps -= weight
        if self._free_steps >= 0:
            return
        self._deadline = self._deadline or time.thread_time() + SECONDS
        if time.thread_time() > self._deadline:
            raise OverLimit(f"{self._what} takes too long (over {SECONDS} s). Simplify it.")


class Overruns:
    """For something that all rows share: one overrun costs its row, and three in a row the run."""

    def __init__(self) -> None:
        self._in_a_row = 0

    @contextmanager
    def counted(self) -> Iterator[None]:
        before, self._in_a_row = self._in_a_row, 0
        try:
            yield
        except OverLimit as error:
            self._in_a_row = before + 1
            if self._in_a_row >= _OVERRUNS_THAT_STOP:
                raise
            raise Reject("over_limit", str(error)) from None
