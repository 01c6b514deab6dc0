"""Self-QA (arXiv 2305.11952): questions from a passage, answered with the passage at hand."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

from pydantic import Field, model_validator

from synth.checks.support import SupportCheck
from synth.core.errors import SynthError
from synth.core.options import Source
from synth.core.records import Document, Example, Message, Rejection, digest
from synth.io.examples.example_reader import read_examples
from synth.io.runs.manifest import Manifest
from synth.io.sources.rows import strictly
from synth.llm.model import Model
from synth.llm.runner.work import Work
from synth.methods.fact_questions import FactQuestions
from synth.methods.question_kinds import Kind, OtherQuestions
from synth.methods.shared.coverage import Conflicts
from synth.methods.shared.grounded import answer_from_passage, check_supported
from synth.methods.shared.passages import CorpusStrategy, grounded_example
from synth.methods.shared.questions import ask_questions, bare_question, check_question
from synth.methods.shared.repeats import check_not_repeated
from synth.methods.shared.visits import VisitingStrategy
from synth.text.phrases import words
from synth.text.repeats import Chat, Exchange, RepeatPool

STYLES_SHOWN = 5
USUAL_PAIRS = 4
FACTS_IN_A_PASSAGE = 8


class SelfQA(VisitingStrategy):
    """You have documents and no seeds: ask questions about them, and answer from the text.

    To teach a model the documents, give --pairs.
    """

    name = "self-qa"
    rules = (
        *("too_short", "markup", "repeated_passage", "not_a_question", "source_reference"),
        *("no_subject", "duplicate", "unfinished"),
        *("unsupported_words", "unsupported_number", "unsupported"),
        *("repeats_question", "misses_question", "one_passage", "answerable", "already_known"),
    )
    input_options = (*CorpusStrategy.input_options, "example_questions")
    prompt_options = ("questions", "max_chars")
    threshold_options = ("threshold", "kinds", "min_support")

    questions: int = Field(3, ge=1, le=10)
    """questions to ask of each passage"""
    pairs: int | None = Field(None, ge=1, le=48)
    """in place of --questions: list each passage's facts, and ask this many questions on each"""
    kinds: list[Kind] = Field(default_factory=list)
    """further kinds of question; implies --pairs 4"""
    student_model: Model | None = None
    """keep only what this model answers wrongly, and ask more on those facts; implies --pairs 4"""
    threshold: float = Field(0.7, gt=0, le=1)
    """a reworded question is a duplicate only if its ROUGE-L with the first is above this"""
    example_questions: Source | None = None
    """questions that real users ask, one a line or as examples; they set the style"""
    entailment_model: str = ""
    """an NLI model that checks answers against their passage, in place of the judge"""
    min_support: float | None = Field(None, ge=0, le=1)
    """the lowest passing support (default: 0.7 from the judge, 0.9 from an NLI model)"""

    # The paper's steps.

    async def make(self, item: Document, work: Work) -> None:
        await (self.cover if self._pairs else self.ask_and_answer)(item, work)

    async def ask_and_answer(self, item: Document, work: Work) -> None:
        """Knowledge-guided instruction generation, then machine reading comprehension."""
        work.lang = self.lang or item.meta.lang
        candidates = await ask_questions(
            "questions", item, self.questions, work, self._styles_for(item, work)
        )
        novel = []
        async with work.turn():  # before the answers, so that a duplicate costs nothing more
            for example in (grounded_example(question, None, item) for question in candidates):
                with work.attempt(example):
                    self.screen(example.prompt, item, work)
                    novel.append(example)
        await work.each(self.answer, novel)

    async def answer(self, example: Example, work: Work) -> None:
        answer = await answer_from_passage(example, work)
        example.messages.append(Message(role="assistant", content=answer))
        await check_supported(self, example, work)
        work.keep(example)

    # Synth's own checks, in place of the paper's few patterns. `check_supported` is ours too.

    def screen(self, question: str, passage: Document, work: Work) -> None:
        check_question(self, question, passage, work.lang)
        # Another document may have another answer, so `accept` decides on that.
        document = passage.meta.source, passage.meta.place.rpartition("chars")[0]
        check_not_repeated(self, self._questions, Chat((Exchange(question),), document))

    # Synth's own way, with --pairs: every fact is asked about.

    async def cover(self, passage: Document, work: Work) -> None:
        async with self.visit(passage, work) as visits:
            if visits.is_spent:
                return
            styles, has_student = self._styles_for(passage, work), bool(self.student_model)
            facts = FactQuestions(
                self, passage, visits, self._pairs, self.threshold, styles, has_student
            )
            await facts.write(work)
            await work.each(OtherQuestions(self, passage, visits).write, dict.fromkeys(self.kinds))

    def accept(self, example: Example) -> None:
        if not self._pairs:
            first = Exchange(example.prompt, example.answer)
            chat = Chat((first,), passage=example.meta.extra["passage"])
            check_not_repeated(self, self._rows, chat)
            return
        extra = example.meta.extra
        asked = digest([words(example.prompt), words(extra.get("short_answer", ""))])
        self.check("duplicate", asked in self._asked and "the same question and answer")
        self._asked.add(asked)
        self.coverage.add_row(example, [extra["evidence"]] if "evidence" in extra else [])
        if "short_answer" in extra:
            self._conflicts.flag(example, bare_question(example))

    def add_to_manifest(self, manifest: Manifest) -> None:
        self.coverage.add_to(manifest, "ask about")
        self._conflicts.add_to(manifest)

    def items(self) -> Iterator[Document | Rejection]:
        return super().items() if self._pairs else CorpusStrategy.items(self)

    def _most_yield(self, with_n: bool) -> int | None:
        return None if self._pairs else self.questions

    def expected_yield(self) -> float:
        return 0.7 * (self._pairs * FACTS_IN_A_PASSAGE or self.questions)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self._pairs and "questions" in self.model_fields_set:
            raise ValueError("--questions does not go with --pairs, --kinds or --student-model")
        return self

    @property
    def _pairs(self) -> int:
        return self.pairs or USUAL_PAIRS * bool(self.kinds or self.student_model)

    def _styles_for(self, passage: Document, work: Work) -> list[str]:
        return work.random(passage.id).sample(self._styles, min(len(self._styles), STYLES_SHOWN))

    # The state of one run.

    @cached_property
    def _asked(self) -> set[str]:
        return set()

    @cached_property
    def _conflicts(self) -> Conflicts:
        return Conflicts()

    @cached_property
    def _questions(self) -> RepeatPool:
        return RepeatPool(self.threshold)

    @cached_property
    def _rows(self) -> RepeatPool:
        return RepeatPool(self.threshold)

    @cached_property
    def _styles(self) -> list[str]:
        rows = strictly(read_examples(self.example_questions or ()))
        questions = [" ".join(row.prompt.split())[:300] for row in rows]
        if self.example_questions and not questions:
            raise SynthError("There is no question in --example-questions. Check the file.")
        return questions

    @cached_property
    def _support_check(self) -> SupportCheck:
        return SupportCheck(self.entailment_model, self.min_support)
