"""Self-QA's --pairs: each fact of a passage is asked about, in several ways."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from synth.checks.rules.answering import misses_question, repeats_question
from synth.core.records import Document, Example, Message
from synth.llm.runner.work import Work
from synth.methods.shared.facts import Fact, facts_of, list_shape, object_shape
from synth.methods.shared.passages import topic_of
from synth.methods.shared.questions import bare_question, check_question, question_row
from synth.methods.shared.visits import Visits
from synth.methods.strategy import Strategy
from synth.text.phrases import contains, words
from synth.text.repeats import same_request
from synth.text.rouge_pool import rouge_l

MANNERS = ("direct", "reworded", "reverse")
# With the question first, a small model drifts to what it knows of the subject.
_PAIR = object_shape("answer", "question")
_PAIRS_AT_ONCE = 4
_SPARE_REQUESTS = 1  # for a fact that is still without a question
STUDENT = "student"


@dataclass
class FactQuestions:
    """One visit to one passage."""

    strategy: Strategy
    passage: Document
    visits: Visits
    pairs: int  # to ask for, on each fact
    threshold: float
    styles: Sequence[str]
    has_student: bool

    async def write(self, work: Work) -> None:
        facts = await facts_of(self.strategy, self.passage, work)
        if self.visits.number:
            work.results.clear()  # the first visit has counted the facts that it dropped
        await work.each(self._cover, facts)

    async def _cover(self, fact: Fact, work: Work) -> None:
        """The fact is the answer to each of its questions."""
        requests = -(-self.pairs // _PAIRS_AT_ONCE)
        for turn in count():
            # A student's questions must not be the ones that it was trained on.
            heat = 1.0 if self.has_student else 0.9 if self.visits.number else 0.7
            wanted = -(-self.pairs // requests)
            with work.attempt(fact.text):
                reply = await work.ask(
                    "fact_questions",
                    title=topic_of(self.passage),
                    fact=fact.text,
                    count=wanted,
                    manner=MANNERS[(self.visits.number * requests + turn) % len(MANNERS)],
                    styles=self.styles,
                    shape=list_shape("pairs", _PAIR, wanted + 2),
                    show_schema=False,
                    max_tokens=100 + 80 * wanted,
                    temperature=heat,
                )
                rows = self._sound_rows(fact, reply["pairs"], work)
                await work.each(self._keep, rows)
            has_rows = any(isinstance(result, Example) for result in work.results)
            is_known = self.has_student and not has_rows
            is_bare = not has_rows and not self.visits.number
            if is_known or turn + 1 >= requests + _SPARE_REQUESTS * is_bare:
                return

    def _sound_rows(self, fact: Fact, pairs: list[dict[str, str]], work: Work) -> list[Example]:
        rows, check, lang = [], self.strategy.check, work.lang
        for pair in pairs:
            question, short = pair["question"].strip(), pair["answer"].strip(" .。")
            extra = {"kind": "fact", "short_answer": short, "evidence": fact.evidence}
            row = question_row(question, fact.text, self.passage, lang, **extra)
            with work.attempt(row):
                check("not_a_question", contains(question, fact.text))
                check_question(self.strategy, row.prompt, self.passage, lang)
                check("unsupported_words", not contains(fact.text, short) and f"not in it: {short}")
                check("repeats_question", repeats_question(row.prompt, short, lang))
                check("misses_question", misses_question(question, short, fact.text, lang))
                self._check_new(row)
                rows.append(row)
        return rows

    def _check_new(self, row: Example) -> None:
        """Other wordings of a question are wanted here, so only one with the same gist goes."""
        question = bare_question(row)
        earlier = self.visits.written[f"{row.answer}\n{words(row.meta.extra['short_answer'])}"]
        for old in earlier:
            if same_request(question, old) and (score := rouge_l(question, old)) > self.threshold:
                self.strategy.check("duplicate", f"ROUGE-L {score:.2f} with: {old}")
        earlier.append(question)

    async def _keep(self, row: Example, work: Work) -> None:
        if self.has_student:
            asked = [Message(role="user", content=row.prompt)]
            said = await work.reply("answer", asked, role=STUDENT, max_tokens=64, temperature=0)
            is_right = contains(said.text, row.meta.extra["short_answer"])
            self.strategy.check("already_known", is_right and said.text[:200])
        work.keep(row)
