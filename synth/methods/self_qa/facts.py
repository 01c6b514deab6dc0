"""A passage as facts: short sentences that stand alone, and that together leave nothing out."""

from collections.abc import Iterable
from typing import NamedTuple

from synth.checks.rules.grounding import (
    changed_code,
    unsupported_name,
    unsupported_number,
    word_support,
)
from synth.core.records import Document
from synth.llm.runner.work import Work
from synth.methods.shared.coverage import statements
from synth.methods.shared.grounded import check_statement
from synth.methods.shared.passages import topic_of
from synth.methods.strategy import Strategy
from synth.text.blocks import between, blocks, outside_code
from synth.text.language_detection import is_in
from synth.text.languages import profile
from synth.text.shapes import TEXT
from synth.text.words import tokens

_COVERED = 0.8  # of a sentence's content words
_LEAST_WORD_SUPPORT = 0.7  # facts are to keep the passage's own words
_ASKINGS = 2


class Fact(NamedTuple):
    text: str
    evidence: str  # the sentence of the passage that it comes from
    kind: str = "fact"  # of the rows that ask for it


async def facts_of(strategy: Strategy, passage: Document, work: Work) -> list[Fact]:
    """Ask for the facts, and again for those left out. A sentence still left is its own fact.

    The requests are not sampled, so a second call costs nothing.
    """
    lang = passage.meta.lang
    solid = [(x.start, x.end) for x in blocks(passage.text) if x.kind in ("code", "table")]
    parts = (passage.text[a:b].strip() for a, b in between(solid, len(passage.text)))
    prose = "\n\n".join(filter(None, parts))
    sentences = [x for x in statements(passage) if x in prose]
    found: dict[str, Fact | None] = {}  # None for one that was rejected
    missed: list[str] = []
    ends = tuple(profile(lang).sentence_ends + profile(work.lang).sentence_ends + "\"'”’)]）」")

    async def check(text: str, work: Work) -> None:
        is_fragment = not text.endswith(ends) and any(other.endswith(ends) for other in found)
        strategy.check("unfinished", is_fragment and f"the fact ends with: ...{text[-60:]}")
        strategy.check("changed_code", changed_code(text, passage.text, inline=True))
        await check_statement(strategy, text, passage, work, _LEAST_WORD_SUPPORT)
        found[text] = Fact(text, max(sentences, key=lambda one: word_support(text, one, lang)))

    for _ in range(_ASKINGS if sentences else 0):
        size = len(tokens(" ".join(missed) or prose))
        with work.attempt():
            written = await work.ask_list(
                "facts",
                "facts",
                TEXT,
                4 + size // 5,
                title=topic_of(passage),
                passage=without_double_quotes(prose),
                missed=list(map(without_double_quotes, missed)),
                max_tokens=150 + 5 * size,
                temperature=0,
            )
            new = [x for x in dict.fromkeys(written) if x and x not in found]
            found |= dict.fromkeys(new)
            await work.each(check, new)
        facts = list(filter(None, found.values()))
        # A translation's words say nothing of what it covers.
        missed = left_out(sentences, facts, lang) if work.lang == lang else []
        if not missed:
            return facts
    own = [x for x in missed if x.endswith(ends) and is_in(x, lang) and x not in found]
    return [*filter(None, found.values()), *(Fact(text, text) for text in own)]


def without_double_quotes(text: str) -> str:
    """A small model copies one unescaped, which ends its text in JSON. Code keeps its own."""
    return outside_code(lambda prose: prose.replace('"', "'"), text, inline=True)


def left_out(sentences: Iterable[str], facts: list[Fact], lang: str) -> list[str]:
    def is_covered(sentence: str) -> bool:
        own = " ".join(fact.text for fact in facts if fact.evidence == sentence)
        lost = unsupported_number(sentence, own) or unsupported_name(sentence, own)
        return not lost and word_support(sentence, own, lang) >= _COVERED

    return [sentence for sentence in sentences if not is_covered(sentence)]
