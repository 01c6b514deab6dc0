"""Self-QA's --pairs: each fact of a passage is asked about, in several ways."""

from functools import partial
from itertools import count
from math import ceil

from pydantic import PrivateAttr

from synth.checks.rules.answering import misses_question, repeats_question
from synth.checks.scorers.expected import expected_of
from synth.checks.scorers.scorers import Said, ScorerOptions, Scorers
from synth.core.records import Document, Example, digest
from synth.io.runs.manifest import Manifest
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work
from synth.methods.self_qa.conflicts import Conflicts
from synth.methods.self_qa.facts import Fact, facts_of
from synth.methods.self_qa.options import SelfQAOptions
from synth.methods.self_qa.other_kinds import OtherQuestions
from synth.methods.shared.passages import topic_of
from synth.methods.shared.questions import check_question, question_row
from synth.methods.shared.visits import VisitingStrategy, Visits
from synth.text.phrases import contains, words
from synth.text.repeats import same_request
from synth.text.rouge_pool import rouge_l
from synth.text.shapes import object_shape

MANNERS = ("direct", "reworded", "reverse")
# With the question first, a small model drifts to what it knows of the subject.
_PAIR = object_shape("answer", "question")
_PAIRS_AT_ONCE = 4
_FACTS_IN_A_PASSAGE = 8


class FactQA(SelfQAOptions, VisitingStrategy):
    def set_up_job(self, job: Job) -> None:
        super().set_up_job(job)
        job.expected_yield = 0.7 * self.pairs_per_fact * _FACTS_IN_A_PASSAGE

    async def visit(self, passage: Document, visits: Visits, work: Work) -> None:
        facts = await facts_of(self, passage, work)
        if visits.number:
            work.results.clear()  # the first visit has counted the facts that it dropped
        await work.each(partial(self.cover, passage, visits), facts)
        await work.each(OtherQuestions(self, passage, visits).write, dict.fromkeys(self.kinds))

    async def cover(self, passage: Document, visits: Visits, fact: Fact, work: Work) -> None:
        """Write questions whose answer is `fact`. A first visit that gets none asks once more."""
        requests = ceil(self.pairs_per_fact / _PAIRS_AT_ONCE)
        wanted = ceil(self.pairs_per_fact / requests)
        # A student's questions must not be the ones that it was trained on.
        temperature = 1.0 if self.student_model else 0.9 if visits.number else 0.7
        for turn in count():
            with work.attempt(fact.text):
                pairs = await work.ask_list(
                    "fact_questions",
                    "pairs",
                    _PAIR,
                    wanted + 2,
                    title=topic_of(passage),
                    fact=fact.text,
                    count=wanted,
                    manner=MANNERS[(visits.number * requests + turn) % len(MANNERS)],
                    styles=self.styles_for(passage, work),
                    max_tokens=100 + 80 * wanted,
                    temperature=temperature,
                )
                rows = self.sound_rows(passage, visits, fact, pairs, work)
                await work.each(self.keep_if_unknown, rows)
            has_rows = any(isinstance(result, Example) for result in work.results)
            is_known = self.student_model and not has_rows
            if is_known or turn + 1 >= (requests if has_rows or visits.number else requests + 1):
                return

    def sound_rows(
        self, passage: Document, visits: Visits, fact: Fact, pairs: list[dict[str, str]], work: Work
    ) -> list[Example]:
        rows, check, lang = [], self.check, work.lang
        for pair in pairs:
            question, short = pair["question"], pair["answer"].strip(" .。")
            extra = {"kind": "fact", "short_answer": short, "evidence": fact.evidence}
            row = question_row(question, fact.text, passage, lang, **extra)
            with work.attempt(row):
                check("not_a_question", contains(question, fact.text))
                check_question(self, row.prompt, passage, lang)
                check("unsupported_words", not contains(fact.text, short) and f"not in it: {short}")
                check("repeats_question", repeats_question(row.prompt, short, lang))
                check("misses_question", misses_question(question, short, fact.text, lang))
                self.check_new(question, visits.written[f"{fact.text}\n{words(short)}"])
                rows.append(row)
        return rows

    def check_new(self, question: str, earlier: list[str]) -> None:
        """Other wordings of a question are wanted here, so only one with the same gist goes."""
        for old in earlier:
            if same_request(question, old) and (score := rouge_l(question, old)) > self.threshold:
                self.check("duplicate", f"ROUGE-L {score:.2f} with: {old}")
        earlier.append(question)

    async def keep_if_unknown(self, row: Example, work: Work) -> None:
        """A student knows the answer if `synth eval` would count it as right."""
        if self.student_model:
            expected = expected_of(row)
            asking = work.reply(
                "answer", expected.turns, role="student", max_tokens=64, temperature=0
            )
            reply = await asking
            said = Said(reply.message(), is_cut_off=reply.finish == "length")
            verdict = await self._scorers.test("reference", expected)(said, work)
            self.check("already_known", verdict.score and reply.text[:200])
        work.keep(row)

    def accept(self, example: Example) -> None:
        extra = example.meta.extra
        asked = digest([words(example.prompt), words(extra.get("short_answer", ""))])
        self.check("duplicate", asked in self._asked and "the same question and answer")
        self._asked.add(asked)
        self.coverage.add_row(example, [extra["evidence"]] if "evidence" in extra else [])
        if "short_answer" in extra:
            self._conflicts.flag(example)

    def add_to_manifest(self, manifest: Manifest) -> None:
        self.coverage.add_to(manifest, "ask about")
        self._conflicts.add_to(manifest)
        self._scorers.close()

    # The state of one run.

    _asked: set[str] = PrivateAttr(default_factory=set)
    _scorers: Scorers = PrivateAttr(default_factory=lambda: Scorers([], ScorerOptions()))
    _conflicts: Conflicts = PrivateAttr(default_factory=Conflicts)
