"""A passage as facts: sentences that each answer some questions, and that leave nothing out."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from synth.checks.rules.grounding import (
    changed_code,
    unsupported_name,
    unsupported_number,
    word_support,
    wording,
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
from synth.text.segments import LIST_ITEM
from synth.text.shapes import TEXT
from synth.text.words import tokens

_COVERED = 0.8  # of a sentence's content words
_MOST_BEFORE = 2  # sentences that show what a pronoun stands for


class Fact(NamedTuple):
    text: str
    evidence: str  # the sentence of the passage that it comes from
    kind: str = "fact"  # of the rows that ask for it
    before: str = ""  # the sentences that it leans on
    cells: tuple[str, ...] = ()  # of a table's row: the details to ask for

    @property
    def in_context(self) -> str:
        return f"{self.before} {self.text}".strip()


async def facts_of(strategy: Strategy, passage: Document, work: Work) -> list[Fact]:
    """The passage's own sentences, or in another language the teacher's.

    Rewritten by a small model, sentences lose details or turn false, and a student learns less.
    """
    solid = [(x.start, x.end) for x in blocks(passage.text) if x.kind in ("code", "table")]
    parts = (passage.text[a:b].strip() for a, b in between(solid, len(passage.text)))
    prose = "\n\n".join(filter(None, parts))
    sentences = [x for x in statements(passage) if x in prose]
    if sentences and work.lang != passage.meta.lang:
        return await _translated(strategy, passage, prose, sentences, work)
    return list(_own_facts(sentences, work.lang))


def _own_facts(sentences: list[str], lang: str) -> Iterator[Fact]:
    """Whole sentences and list items. One that announces a list or code is part of that piece."""
    earlier: list[str] = []
    ends = set(profile(lang).sentence_ends)
    for sentence in sentences:
        mark = LIST_ITEM.match(sentence)
        text = sentence[mark.end() :].lstrip() if mark else sentence
        earlier = earlier[-_MOST_BEFORE:] if wording(lang).leaning.search(text) else []
        is_whole = (mark or ends & set(text)) and not text.endswith((":", "："))
        if is_whole and not text.startswith("#") and is_in(text, lang):
            yield Fact(text, sentence, before=" ".join(earlier))
        earlier.append(text)


async def _translated(
    strategy: Strategy, passage: Document, prose: str, sentences: list[str], work: Work
) -> list[Fact]:
    """The request is not sampled, so a second call costs nothing."""
    size, lang, found = len(tokens(prose)), passage.meta.lang, {}
    ends = tuple(profile(work.lang).sentence_ends + "\"'”’)]）」")
    written = await work.ask_list(
        "facts",
        "facts",
        TEXT,
        4 + size // 5,
        title=topic_of(passage),
        passage=without_double_quotes(prose),
        max_tokens=150 + 5 * size,
        temperature=0,
    )

    async def check(text: str, work: Work) -> None:
        is_fragment = not text.endswith(ends) and any(other.endswith(ends) for other in written)
        strategy.check("unfinished", is_fragment and f"the fact ends with: ...{text[-60:]}")
        strategy.check("changed_code", changed_code(text, passage.text, inline=True))
        await check_statement(strategy, text, passage, work)
        found[text] = Fact(text, max(sentences, key=lambda one: word_support(text, one, lang)))

    await work.each(check, written := list(dict.fromkeys(filter(None, written))))
    return [found[text] for text in written if text in found]


def without_double_quotes(text: str) -> str:
    """A small model copies one unescaped, which ends its text in JSON. Code keeps its own."""
    return outside_code(lambda prose: prose.replace('"', "'"), text, inline=True)


def left_out(sentences: Iterable[str], said: str, lang: str) -> list[str]:
    """Those with a number or a name, or many words, that `said` lacks."""

    def is_covered(sentence: str) -> bool:
        lost = unsupported_number(sentence, said) or unsupported_name(sentence, said)
        return not lost and word_support(sentence, said, lang) >= _COVERED

    return [sentence for sentence in sentences if not is_covered(sentence)]
