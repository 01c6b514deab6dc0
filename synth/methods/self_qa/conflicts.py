"""Where a corpus's passages disagree on a fact."""

from typing import NamedTuple

from synth.checks.rules.grounding import content_words, has_number, identifiers
from synth.core.records import Example, digest, document_of
from synth.io.runs.manifest import Manifest
from synth.text.phrases import contains
from synth.text.words import tokens

_MOST_LISTED = 2000  # in the manifest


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

    def flag(self, row: Example) -> None:
        """Set `extra["conflict"]` if an earlier row disagrees."""
        extra, meta = row.meta.extra, row.meta
        answer, place = extra["short_answer"], meta.where
        new = _Claim(meta.parent, row.prompt, answer, document_of(row), place)
        topics = [sorted(tokens(row.prompt))]
        if has_number(answer, meta.lang):
            rest = content_words(row.answer, meta.lang) - content_words(answer, meta.lang)
            if len(rest) > 1:
                topics.append(sorted(rest))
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
        listed = []
        for claims in list(self._found.values())[:_MOST_LISTED]:
            sides = [{"answer": c.answer, "document": c.document, "place": c.place} for c in claims]
            listed.append({"question": claims[1].question, "answers": sides})
        manifest.stats["conflicts"] = listed
        old, new = next(iter(self._found.values()))
        manifest.notes.append(
            f"Passages may disagree on {len(self._found):,} facts, and their rows are kept. First: "
            f"'{old.answer}' ({old.place}) or '{new.answer}' ({new.place}). See synth report."
        )
