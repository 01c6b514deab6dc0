"""Topics and personas, grown by the model as a tree from one line.

A node is asked at temperature 0, so it is bought once, and only when a row needs it.
"""

import random
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from synth.core.records import Reject
from synth.llm.runner.work import Work
from synth.text.shapes import TEXT


class Tree(NamedTuple):
    kind: Literal["topics", "personas"]
    root: str  # empty for whatever --context describes
    width: int = 8
    depth: int = 2

    async def leaf(self, work: Work, number: int, tries: int = 0) -> str:
        """Consecutive numbers cover the leaves evenly. A further try takes any leaf."""
        place = evenly(self.width**self.depth, number, tries, work, self.kind, self.root)
        path: list[str] = []
        for level in range(1, self.depth + 1):
            children = await self._children(path, level == self.depth, work)
            place, choice = divmod(place, self.width)
            path.append(children[choice % len(children)])
        return path[-1] if self.kind == "personas" else ": ".join(path[-2:])

    async def _children(self, path: list[str], is_last: bool, work: Work) -> list[str]:
        step = "topics" if self.kind == "topics" else "personas" if is_last else "groups"
        asked: dict[str, Any] = {"root": self.root, "path": path, "count": (width := self.width)}
        asked |= {"temperature": 0, "max_tokens": 100 + 60 * width}
        listed = await work.ask_list(
            f"topics/{step}", "items", TEXT, 2 * width, width // 2, **asked
        )
        if not (children := list(dict.fromkeys(filter(None, listed)))):
            raise Reject("unparsed", f"no {step} under '{' > '.join([self.root, *path])}'")
        return children


def evenly(size: int, number: int, tries: int, work: Work, *about: object) -> int:
    """An index below `size`. Each cycle of numbers gets them all; a retry gets any."""
    if tries:
        return work.random(number, tries, *about).randrange(size)
    cycle, place = divmod(number, size)
    return _shuffled(size, repr((work.setting.seed, cycle, *about)))[place]


@lru_cache(64)
def _shuffled(size: int, seed: str) -> list[int]:
    return random.Random(seed).sample(range(size), size)
