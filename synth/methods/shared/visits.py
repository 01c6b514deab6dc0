"""Strategies that cover every passage, and visit each again while --n asks for more."""

import asyncio
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import PrivateAttr

from synth.core.records import Document, Rejection
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work
from synth.methods.shared.passage_store import PassageStore
from synth.methods.shared.passages import CorpusStrategy

MOST_VISITS = 100


@dataclass
class Visits:
    """What the visits to one passage hand on to the next."""

    number: int = 0  # of the one under way
    is_spent: bool = False  # a visit gave nothing new
    written: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by topic
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class VisitingStrategy(CorpusStrategy):
    """Reads every passage first, so that a row may draw on others than its own."""

    @abstractmethod
    async def visit(self, passage: Document, visits: Visits, work: Work) -> None:
        """Write rows on `passage`. Once a visit keeps none, the passage gets no more."""

    def set_up_job(self, job: Job) -> None:
        job.further_items = self._further_visits() if job.n else ()

    def items(self) -> Iterator[Document | Rejection]:
        for item in super().items():
            if isinstance(item, Rejection):
                yield item
            else:
                self.passages.add(item)
        yield from self.passages

    def _further_visits(self) -> Iterator[Document]:
        for _ in range(MOST_VISITS - 1):
            for passage in self.passages:
                if not self._visits[self.identity(passage)].is_spent:
                    yield passage

    def lang_of(self, passage: Document) -> str:
        """The language that its rows are written in."""
        return self.lang or passage.meta.lang

    async def make(self, item: Document, work: Work) -> None:
        """A visit waits for the earlier ones to its passage, so no prompt depends on timing."""
        work.lang = self.lang_of(item)
        visits = self._visits[self.identity(item)]
        async with visits.lock:
            try:
                if not visits.is_spent:
                    await self.visit(item, visits, work)
            finally:
                visits.number += 1
                visits.is_spent = all(isinstance(result, Rejection) for result in work.results)

    # The state of one run.

    _visits: dict[str, Visits] = PrivateAttr(default_factory=lambda: defaultdict(Visits))

    @cached_property
    def passages(self) -> PassageStore:
        return PassageStore()
