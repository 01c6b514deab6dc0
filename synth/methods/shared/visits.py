"""Strategies that cover every passage, and visit each again while --n asks for more."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from pydantic import Field

from synth.core.options import Free
from synth.core.records import Document, Rejection
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work
from synth.methods.shared.coverage import Coverage
from synth.methods.shared.passage_store import PassageStore
from synth.methods.shared.passages import CorpusStrategy, topic_of
from synth.text.blobs import is_style_sheet, without_blobs
from synth.text.chunks import Chunk, chunks
from synth.text.languages import profile

MOST_VISITS = 100


@dataclass
class Visits:
    """What the visits to one passage hand on to the next."""

    number: int = 0  # of the one under way
    is_spent: bool = False  # a visit gave nothing new
    written: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by topic
    _one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)


class PassageStrategy(CorpusStrategy):
    """Cuts documents at headings and sentence ends."""

    min_chars: Free[int] = Field(100, ge=1)
    """the shortest passage; Chinese limits are 0.35 times these"""
    max_chars: int = Field(1500, ge=100)
    """the longest passage"""

    def cut(self, text: str, lang: str) -> Iterator[Chunk]:
        scale = profile(lang).length_scale
        most, least = round(self.max_chars * scale), round(self.min_chars * scale)
        for chunk in chunks(text, most, least, whole_code=True):
            yield replace(chunk, text=without_blobs(chunk.text) or "…")

    def identity(self, passage: Document) -> str:
        return passage.id + topic_of(passage)  # two products' manuals may share a paragraph

    def select(self, passage: Document) -> None:
        size, least = len(passage.text), self.min_chars * profile(passage.meta.lang).length_scale
        least /= 2 if passage.meta.extra.get("is_joined") else 1  # its headings say much
        self.check("markup", is_style_sheet(passage.text) and "a style sheet")
        self.check(
            "too_short", size < least and f"{size} characters < {least:.0f}; see --min-chars"
        )


class VisitingStrategy(PassageStrategy):
    """Reads every passage first, so that a row may draw on others than its own."""

    def set_up_job(self, job: Job) -> None:
        job.further_items = self._further_visits() if job.n else ()

    def items(self) -> Iterator[Document | Rejection]:
        for item in super().items():
            if isinstance(item, Rejection):
                yield item
            else:
                self.passages.add(item)
                self.coverage.add_passage(item, topic_of(item))
        yield from self.passages

    def _further_visits(self) -> Iterator[Document]:
        for _ in range(MOST_VISITS - 1):
            for passage in self.passages:
                if not self._visits[self.identity(passage)].is_spent:
                    yield passage

    @asynccontextmanager
    async def visit(self, passage: Document, work: Work) -> AsyncIterator[Visits]:
        """Wait for the earlier visits to `passage`, so that prompts never depend on timing."""
        work.lang = self.lang or passage.meta.lang
        visits = self._visits[self.identity(passage)]
        async with visits._one_at_a_time:
            try:
                yield visits
            finally:
                visits.number += 1
                visits.is_spent = all(isinstance(result, Rejection) for result in work.results)

    @cached_property
    def passages(self) -> PassageStore:
        return PassageStore()

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage()

    @cached_property
    def _visits(self) -> dict[str, Visits]:
        return defaultdict(Visits)
