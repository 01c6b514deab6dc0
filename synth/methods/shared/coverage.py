"""How much of each document the kept rows ask about."""

from collections import defaultdict
from dataclasses import asdict, dataclass

from synth.core.records import Document, Record, digest, document_of
from synth.io.runs.manifest import Manifest
from synth.text.chunks import sentences
from synth.text.languages import profile

MOST_LISTED = 2000  # in the manifest
_SHORTEST_SENTENCE = 20  # characters


def statements(passage: Document) -> list[str]:
    """The sentences that coverage is counted in."""
    shortest = _SHORTEST_SENTENCE * profile(passage.meta.lang).length_scale
    return sentences(passage.text, int(shortest))


@dataclass
class _Section:
    passages: int = 0
    facts: int = 0
    asked: int = 0
    rows: int = 0


class Coverage:
    def __init__(self) -> None:
        self._sections: dict[tuple[str, str], _Section] = defaultdict(_Section)
        self._section_of: dict[str, _Section] = {}
        self._asked: set[str] = set()

    def add_passage(self, passage: Document, title: str) -> None:
        section = self._sections[document_of(passage), " > ".join(passage.meta.extra["headings"])]
        section.passages += 1
        section.facts += len(set(statements(passage)))
        self._section_of[passage.id + title] = section

    def add_row(self, row: Record, covered: list[str]) -> None:
        """Count a kept row, which asks about the sentences `covered` of its passage."""
        passage = row.meta.parent + row.meta.extra["title"]
        section = self._section_of[passage]
        new = {digest([passage, sentence]) for sentence in covered} - self._asked
        self._asked |= new
        section.asked += len(new)
        section.rows += 1

    def add_to(self, manifest: Manifest, verb: str) -> None:
        listed = sorted(self._sections.items(), key=lambda x: x[1].asked / max(x[1].facts, 1))
        rows = [{"document": name, "section": part, **asdict(x)} for (name, part), x in listed]
        total = {key: sum(row[key] for row in rows) for key in asdict(_Section())}
        if total["facts"]:
            manifest.stats |= {"coverage": rows[:MOST_LISTED], "coverage_total": total}
            manifest.notes.append(
                f"The rows {verb} {total['asked']:,} of {total['facts']:,} sentences "
                f"({total['asked'] / total['facts']:.0%}), in {total['passages']:,} passages."
            )
