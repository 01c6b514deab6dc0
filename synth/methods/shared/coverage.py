"""How much of each page of a corpus the kept rows are about.

A page is one document: a file, or a row of a file of many. It is known by its path and place.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field

from synth.checks.rules.answering import UNANSWERABLE
from synth.checks.rules.grounding import word_support
from synth.core.records import Document, Meta, Record, Rejection
from synth.io.runs.folder import RunWriter
from synth.text.chunks import sentences
from synth.text.languages import profile
from synth.training.evaluation.wording import percent

COVERAGE = "coverage.jsonl"
_SHORTEST_SENTENCE = 20  # characters
_LEAST_SHARED = 0.6  # of a sentence's content words, in a row that is about it


def statements(passage: Document) -> list[str]:
    """The sentences that coverage is counted in."""
    shortest = _SHORTEST_SENTENCE * profile(passage.meta.lang).length_scale
    return sentences(passage.text, int(shortest))


@dataclass(slots=True)
class Counts:
    """Of a section, a page or a corpus."""

    passages: int = 0
    facts: int = 0  # sentences
    asked: int = 0  # of those, the ones that a row is about
    rows: int = 0

    def add(self, other: "Counts") -> None:
        self.passages += other.passages
        self.facts += other.facts
        self.asked += other.asked
        self.rows += other.rows

    def rank(self) -> tuple[bool, float, int]:
        """Sorts those without a row first, and then the least covered."""
        return self.rows > 0, self.asked / self.facts if self.facts else 1, self.asked - self.facts


@dataclass(slots=True)
class _Passage:
    section: Counts
    lang: str
    length: int
    facts: int
    asked: frozenset[int] = frozenset()  # hashes of sentences


@dataclass
class Coverage:
    """Is told of every page as it is read, of its passages as they are cut, and of kept rows.

    A run that meets its --n early cuts only some pages, so the others' sentences are unknown.
    """

    _pages: dict[str, dict[str, Counts] | None] = field(default_factory=dict)  # None until cut
    _passages: dict[tuple[str, str], _Passage] = field(default_factory=dict)  # by place and id

    def noting_pages(self, read: Iterable[Document | Rejection]) -> Iterator[Document | Rejection]:
        """Yields what is `read`. A page that cannot be read has no passages."""
        for found in read:
            if isinstance(found, Document):
                self._pages.setdefault(_name(found), None)
            elif isinstance(found.record, Document) and found.record.meta.where:
                self._pages.setdefault(_name(found.record), {})
            yield found

    def add_passages(self, page: Document, passages: Iterable[Document]) -> None:
        """All of a page's passages, also those that will be dropped."""
        sections = self._pages[_name(page)] = self._pages[_name(page)] or defaultdict(Counts)
        for passage in passages:
            if (key := (passage.meta.where, passage.id)) not in self._passages:
                section = sections[" > ".join(passage.meta.extra["headings"])]
                facts = len(set(statements(passage)))
                section.add(Counts(passages=1, facts=facts))
                self._passages[key] = _Passage(section, passage.meta.lang, len(passage.text), facts)

    def add_row(self, row: Record) -> None:
        """Count a kept row. One that declines to answer teaches nothing of its page."""
        passage = self._passages.get((row.meta.where, row.meta.parent))
        if not passage or row.meta.extra.get("kind") == UNANSWERABLE:
            return
        before = min(len(passage.asked), passage.facts)
        passage.asked |= set(map(hash, _sentences_in(row, passage)))
        passage.section.add(Counts(asked=min(len(passage.asked), passage.facts) - before, rows=1))

    def write(self, run: RunWriter, verb: str) -> None:
        """Put each page in coverage.jsonl, the least covered first, and totals in the manifest."""
        if not self._pages:
            return
        is_whole = None not in self._pages.values()
        # Which pages were cut ahead of need depends on timing, so only those with a row count.
        counted = {
            name: total
            for name, sections in self._pages.items()
            if sections and ((total := sum_of(sections.values())).rows or is_whole)
        }
        nothing, writer = Counts(), run.rows(COVERAGE, "coverage")
        for name in sorted(self._pages, key=lambda x: (counted.get(x, nothing).rank(), x)):
            sections = (name in counted and self._pages[name]) or {}
            parts = [{"section": heading, **asdict(x)} for heading, x in sections.items()]
            writer.write(
                {"document": name, **asdict(counted.get(name, nothing)), "sections": parts}
            )
        whole, pages = sum_of(counted.values()), len(self._pages)
        uncovered = pages - sum(page.rows > 0 for page in counted.values())
        totals = asdict(whole) if is_whole else {"rows": whole.rows}
        run.manifest.stats["coverage_total"] = totals | {"pages": pages, "uncovered": uncovered}
        if is_whole and whole.facts:
            run.manifest.notes.append(
                f"The rows {verb} {whole.asked:,} of {whole.facts:,} sentences "
                f"({percent(whole.asked / whole.facts)}), in {whole.passages:,} passages."
            )
        if uncovered:
            run.manifest.notes.append(
                f"Pages without a row: {uncovered:,} of {pages:,}. {COVERAGE} lists them first."
            )


def _name(page: Document) -> str:
    return page.meta.where or str(page.meta.extra.get("title") or page.id)


def sum_of(parts: Iterable[Counts]) -> Counts:
    total = Counts()
    for part in parts:
        total.add(part)
    return total


def _sentences_in(row: Record, passage: _Passage) -> list[str]:
    """Those of its passage that a row is about: its evidence, or else those whose words it has."""
    extra = row.meta.extra
    if evidence := extra.get("evidence"):
        return [str(evidence)]
    if isinstance(row, Document):
        said = row.text
    else:  # a prompt may show whole passages before its question
        said = "\n".join([str(extra.get("question") or row.prompt), *row.said_by("assistant")])
    text = str(extra.get("passage", ""))[: passage.length]  # another passage may follow it
    own = statements(Document(text=text, meta=Meta(lang=passage.lang)))
    shares = {sentence: word_support(sentence, said, passage.lang) for sentence in own}
    found = [sentence for sentence, share in shares.items() if share >= _LEAST_SHARED]
    return found or sorted(shares, key=shares.__getitem__)[-1:]
