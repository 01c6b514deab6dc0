"""How much of each document the kept rows ask about, and where passages disagree."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from synth.checks.rules.grounding import content_words, has_number, identifiers
from synth.core.records import Document, Example, Record, digest, document_of
from synth.io.runs.manifest import Manifest
from synth.text.chunks import sentences
from synth.text.languages import profile
from synth.text.phrases import contains
from synth.text.words import tokens

_MOST_LISTED = 2000  # in the manifest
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
            manifest.stats |= {"coverage": rows[:_MOST_LISTED], "coverage_total": total}
            manifest.notes.append(
                f"The rows {verb} {total['asked']:,} of {total['facts']:,} sentences "
                f"({total['asked'] / total['facts']:.0%}), in {total['passages']:,} passages."
            )


class _Claim(NamedTuple):
    passage: str
    question: str
    answer: str
    document: str
    place: str


class Conflicts:
    """Finds rows from two passages that ask the same, and have different short answers.

    They ask the same if their questions have the same words, or if their facts differ only in a
    figure. Passages on different models or versions of a product do not disagree.
    """

    def __init__(self) -> None:
        self._claims: dict[str, _Claim] = {}
        self._found: dict[frozenset[tuple[str, str]], tuple[_Claim, _Claim]] = {}

    def flag(self, row: Example, question: str) -> None:
        """Set `extra["conflict"]` if an earlier row disagrees. `question` is without a title."""
        extra, meta = row.meta.extra, row.meta
        answer, place = extra["short_answer"], ", ".join(filter(None, [meta.source, meta.place]))
        new = _Claim(meta.parent, question, answer, document_of(row), place)
        # A question that needed its title in front says too little to be compared without it.
        topics = [sorted(tokens(row.prompt))]
        if has_number(answer, meta.lang):
            rest = content_words(row.answer, meta.lang) - content_words(answer, meta.lang)
            topics += [sorted(rest)] * (len(rest) > 1)
        for topic in topics:
            old = self._claims.setdefault(digest([topic, sorted(identifiers(extra["title"]))]), new)
            agree = contains(old.answer, answer) or contains(extra["passage"], old.answer)
            if old.passage != new.passage and not agree:
                extra["conflict"] = f"{old.place} says: {old.answer}"
                pair = frozenset((claim.passage, claim.answer) for claim in (old, new))
                self._found.setdefault(pair, (old, new))

    def add_to(self, manifest: Manifest) -> None:
        if not self._found:
            return
        listed: list[dict[str, Any]] = []
        for claims in list(self._found.values())[:_MOST_LISTED]:
            sides = [{"answer": c.answer, "document": c.document, "place": c.place} for c in claims]
            listed.append({"question": claims[1].question, "answers": sides})
        manifest.stats["conflicts"] = listed
        old, new = next(iter(self._found.values()))
        manifest.notes.append(
            f"Passages may disagree on {len(self._found):,} facts, and their rows are kept. First: "
            f"'{old.answer}' ({old.place}) or '{new.answer}' ({new.place}). See synth report."
        )
