"""The pages of a generation run's corpus, with how much of each its rows are about."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from synth.app.reporting.survey import parsed_lines
from synth.io.runs.manifest import Manifest
from synth.methods.shared.coverage import COVERAGE, Counts, sum_of

MOST_PAGES, MOST_SECTIONS = 2000, 1500  # in one run's report


class Part(NamedTuple):
    """A page with its sections, or a section."""

    name: str
    counts: Counts
    sections: Sequence["Part"] = ()  # the least covered first


@dataclass(frozen=True)
class Coverage:
    """The totals are of the whole corpus, and the lists of its least covered pages."""

    pages: int
    uncovered: int
    sentences: Counts | None  # unknown if the run did not cut every page into passages
    gaps: list[Part]  # pages without a row
    covered: list[Part]
    sections_left_out: int
    is_by_title: bool  # the run stored no paths, and only the sections that had a passage

    @property
    def pages_left_out(self) -> int:
        return self.pages - len(self.gaps) - len(self.covered)


def coverage(folder: Path, manifest: Manifest) -> Coverage | None:
    total = manifest.stats.get("coverage_total", {})
    if COVERAGE in manifest.outputs:
        rows = islice(parsed_lines(folder, COVERAGE, orjson.loads), MOST_PAGES)
        pages = [_page(row["document"], row["sections"]) for _, row in rows]
    else:
        pages = sorted(_by_title(manifest.stats.get("coverage", ())), key=_rank)
    if not pages:
        return None
    gaps = [page for page in pages if not page.counts.rows]
    covered, room = [], MOST_SECTIONS
    for page in pages[len(gaps) :]:
        covered.append(page._replace(sections=page.sections[: max(room, 0)]))
        room -= len(page.sections)
    return Coverage(
        pages=total.get("pages", len(pages)),
        uncovered=total.get("uncovered", len(gaps)),
        sentences=_counts(total) if total.get("facts") else None,
        gaps=gaps,
        covered=covered,
        sections_left_out=max(-room, 0),
        is_by_title=COVERAGE not in manifest.outputs,
    )


def _by_title(sections: Iterable[Mapping[str, Any]]) -> Iterator[Part]:
    """From a manifest that lists the sections itself."""
    documents = defaultdict(list)
    for row in sections:
        documents[row["document"]].append(row)
    return map(_page, documents, documents.values())


def _page(name: str, sections: Iterable[Mapping[str, Any]]) -> Part:
    parts = sorted((Part(row["section"], _counts(row)) for row in sections), key=_rank)
    return Part(name, sum_of(part.counts for part in parts), parts)


def _counts(row: Mapping[str, Any]) -> Counts:
    return Counts(*(row[field.name] for field in fields(Counts)))


def _rank(part: Part) -> tuple[bool, float, int]:
    return part.counts.rank()
