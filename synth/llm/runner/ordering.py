"""Lets concurrent tasks through one block of code in a fixed order: what `work.turn()` uses."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from synth.core.errors import SynthError


@dataclass(eq=False, slots=True)
class WaitingLine:
    """A job's items form one line. The branches of `work.each` form one inside their `outer`."""

    outer: "Place | None" = None
    on_advance: Callable[[], None] = lambda: None
    places: deque["Place"] = field(default_factory=deque)  # those that have not left
    used: bool = False
    may_end_outer: bool = True

    def join(self, index: int = 0) -> "Place":
        self.places.append(place := Place(self, index))
        return place


@dataclass(eq=False, slots=True)
class Place:
    line: WaitingLine
    index: int
    inside: bool = False
    left: bool = False
    at_front: asyncio.Event | None = None

    async def wait(self) -> None:
        """Until all who are before this place have left, in its line and in the outer ones."""
        if self.left:
            raise SynthError(
                "An item or a branch takes work.turn() once, and a turn in its branches counts. "
                "Join the blocks, or move the later one to accept()."
            )
        self.line.used = True
        if self.line.outer:
            await self.line.outer.wait()
        if self.line.places[0] is not self:
            self.at_front = self.at_front or asyncio.Event()
            await self.at_front.wait()

    def leave(self) -> None:
        self.left, line = True, self.line
        while line.places and line.places[0].left:
            line.places.popleft()
        if line.places and line.places[0].at_front:
            line.places[0].at_front.set()
        is_over = line.used and line.may_end_outer and not line.places
        if is_over and line.outer and not line.outer.inside:
            line.outer.leave()
        line.on_advance()
