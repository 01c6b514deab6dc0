"""Self-QA's --kinds: how-to, multi-passage and unanswerable questions."""

from dataclasses import dataclass
from typing import Any

from synth.checks.rules.answering import UNANSWERABLE, repeats_question
from synth.checks.rules.grounding import content_words, said, word_support, wording
from synth.core.records import Document, Example
from synth.llm.runner.work import Work
from synth.methods.self_qa.options import Kind
from synth.methods.shared.grounded import answer_from_passage, check_supported
from synth.methods.shared.passages import grounded_example, topic_of
from synth.methods.shared.phrases import phrase_in_language
from synth.methods.shared.questions import check_question, question_row
from synth.methods.shared.visits import VisitingStrategy, Visits
from synth.text.shapes import TEXT, object_shape

_PAIR = object_shape("question", "answer")
_MOST = 3  # in one reply; two are asked for
_PASSAGES_CONSULTED = 2  # beside its own, before a question counts as unanswerable


@dataclass
class OtherQuestions:
    """One visit to one passage."""

    strategy: VisitingStrategy
    passage: Document
    visits: Visits

    async def write(self, kind: Kind, work: Work) -> None:
        ways = {"how-to": self._how_to, "multi-passage": self._joint, UNANSWERABLE: self._open}
        await ways[kind](work)

    async def _how_to(self, work: Work) -> None:
        """A passage that describes no procedure gives an empty list."""
        pairs = await work.ask_list("how_to", "pairs", _PAIR, _MOST, least=0, **self._shown)
        await work.each(self._keep_supported, self._rows("how-to", pairs, work))

    async def _joint(self, work: Work) -> None:
        """Each visit pairs the passage with the next most related one."""
        own, number = self.passage, self.visits.number
        for other in self.strategy.passages.related(own.text, own, number + 1)[number:]:
            shown = self._shown | {"other_title": topic_of(other), "other": other.text}
            reply = await work.ask("two_passages", shape=_PAIR, show_schema=False, **shown)
            (row,) = self._rows("multi-passage", [reply], work)
            row.meta.extra["parents"] = [own.id, other.id]
            row.meta.extra["passage"] = f"{own.text}\n\n{topic_of(other)}\n{other.text}".strip()
            with work.attempt(row):
                for one, rest in ((own, other), (other, own)):
                    added = content_words(f"{row.prompt} {row.answer}", work.lang)
                    added &= content_words(one.text, work.lang)
                    added -= content_words(f"{topic_of(rest)} {rest.text}", work.lang)
                    self.strategy.check("one_passage", not added and f"none of {one.meta.place}")
                await self._keep_supported(row, work)

    async def _open(self, work: Work) -> None:
        questions = await work.ask_list("unanswerable", "questions", TEXT, _MOST, **self._shown)
        declines = [await phrase_in_language(x, work) for x in wording(work.lang).not_known]
        pairs = [{"question": x, "answer": work.random(x).choice(declines)} for x in questions]
        await work.each(self._keep_unanswered, self._rows(UNANSWERABLE, pairs, work))

    @property
    def _shown(self) -> dict[str, Any]:
        return {"title": topic_of(self.passage), "passage": self.passage.text, "max_tokens": 600}

    def _rows(self, kind: str, pairs: list[dict[str, str]], work: Work) -> list[Example]:
        texts = ((pair["question"].strip(), pair["answer"].strip()) for pair in pairs)
        return [question_row(*text, self.passage, work.lang, kind=kind) for text in texts]

    async def _keep_supported(self, row: Example, work: Work) -> None:
        check_question(self.strategy, row.prompt, self.passage, work.lang)
        self.strategy.check("repeats_question", repeats_question(row.prompt, row.answer, work.lang))
        await check_supported(self.strategy, row, work)
        self._keep_new(row, work)

    async def _keep_unanswered(self, row: Example, work: Work) -> None:
        """To train "I don't know" on a known fact would undo the other rows, so look for one."""
        check_question(self.strategy, row.prompt, self.passage, work.lang)
        related = self.strategy.passages.related(row.prompt, self.passage, _PASSAGES_CONSULTED)
        consulted = [self.passage, *related] if "answerable" not in self.strategy.skip else []
        for passage in consulted:
            trial = grounded_example(row.prompt, None, passage)
            answer = await answer_from_passage(trial, work)
            new = " ".join(content_words(answer, work.lang) - content_words(row.prompt, work.lang))
            is_found = word_support(new, passage.text, work.lang) >= 0.5  # else it is made up
            declines = said(wording(work.lang).unanswered, answer)
            self.strategy.check("answerable", is_found and not declines and answer[:200])
        self._keep_new(row, work)

    def _keep_new(self, row: Example, work: Work) -> None:
        earlier = self.visits.written[row.meta.extra["kind"]]
        self.strategy.check("duplicate", row.prompt in earlier and "the same words")
        earlier.append(row.prompt)
        work.keep(row)
