"""Self-QA (arXiv 2305.11952): questions from a passage, answered with the passage at hand."""

from collections.abc import Iterator
from functools import cached_property

from pydantic import Field

from synth.errors import SynthError
from synth.files.examples.example_reader import read_examples
from synth.files.sources.rows import strictly
from synth.methods.shared.grounded import answer_from_passage, check_supported
from synth.methods.shared.passages import CorpusStrategy, grounded_example, topic_of
from synth.options import Source
from synth.records import Document, Example, Message
from synth.rules.grounding import QuestionPool, unnamed_subject
from synth.rules.wording import missing_input, source_reference
from synth.rules.wrong_language import wrong_language
from synth.runner.work import Work
from synth.text.chunks import Chunk, chunks
from synth.text.languages import profile
from synth.text.replies import questions_in

STYLES_SHOWN = 5
FEWEST_QUESTION_WORDS = 3


class SelfQA(CorpusStrategy):
    """You have documents and no seeds: ask questions about them, and answer from the text."""

    name = "self-qa"
    rules = (
        *("too_short", "repeated_passage", "not_a_question", "source_reference", "no_subject"),
        *("duplicate", "unsupported_words", "unsupported_number", "unsupported"),
    )
    input_options = (*CorpusStrategy.input_options, "example_questions")
    prompt_options = ("questions", "max_chars")
    threshold_options = ("min_chars", "threshold")

    questions: int = Field(3, ge=1, le=10)
    """questions to ask of each passage"""
    min_chars: int = Field(100, ge=1)
    """the shortest passage; Chinese limits are 0.35 times these"""
    max_chars: int = Field(1500, ge=100)
    """the longest passage"""
    threshold: float = Field(0.7, gt=0, le=1)
    """a question with a higher ROUGE-L against an earlier one on its subject is a duplicate"""
    example_questions: Source | None = None
    """questions that real users ask, one a line or as examples; they set the style"""

    def expected_yield(self) -> float:
        return self.questions * 0.7

    def cut(self, text: str, lang: str) -> Iterator[Chunk]:
        return chunks(text, round(self.max_chars * profile(lang).length_scale))

    def identity(self, passage: Document) -> str:
        return passage.id + topic_of(passage)  # two products' manuals may share a paragraph

    # The paper's steps.

    async def make(self, item: Document, work: Work) -> None:
        """Knowledge-guided instruction generation, then machine reading comprehension."""
        work.lang = self.lang or item.meta.lang
        candidates = await self.ask_questions(item, work)
        novel = []
        async with work.turn():  # before the answers, so that a duplicate costs nothing more
            for example in (grounded_example(question, None, item) for question in candidates):
                with work.attempt(example):
                    self.screen(example.prompt, item, work)
                    novel.append(example)
        await work.each(self.answer, novel)

    async def ask_questions(self, passage: Document, work: Work) -> list[str]:
        styles = work.random(passage.id).sample(self._styles, min(len(self._styles), STYLES_SHOWN))
        reply = await work.reply(
            "questions",
            title=topic_of(passage),
            passage=passage.text,
            count=self.questions,
            styles=styles,
            max_tokens=40 + 60 * self.questions,
            temperature=0.4,
        )
        questions = questions_in(reply.text)
        if not questions:
            work.reject("unparsed", f"no question in: {reply.text[:300]}")
        elif reply.finish == "length":
            work.reject("cut_off", "at the reply limit (see --max-tokens)", questions.pop())
        for spare in questions[self.questions :]:
            work.reject("too_many_questions", f"more than {self.questions}", spare)
        return questions[: self.questions]

    async def answer(self, example: Example, work: Work) -> None:
        answer = await answer_from_passage(example, work)
        example.messages.append(Message(role="assistant", content=answer))
        await check_supported(self, example, work)
        work.keep(example)

    # Synth's own checks, in place of the paper's few patterns. `check_supported` is ours too.

    def select(self, passage: Document) -> None:
        size, least = len(passage.text), self.min_chars * profile(passage.meta.lang).length_scale
        self.check(
            "too_short", size < least and f"{size} characters < {least:.0f}; see --min-chars"
        )

    def screen(self, question: str, passage: Document, work: Work) -> None:
        lang = work.lang
        fragment = profile(lang).word_count(question) < FEWEST_QUESTION_WORDS
        copied = question in passage.text and not question.endswith(("?", "？"))
        self.check("not_a_question", fragment or copied or question.endswith((":", "：")))
        self.check("wrong_language", wrong_language(question, lang))
        self.check("source_reference", source_reference(question, lang))
        title = passage.meta.extra["title"]
        self.check("no_subject", unnamed_subject(question, title, lang, passage.text))
        self.check(
            "no_subject", not source_reference(question, lang) and missing_input(question, lang)
        )
        if "duplicate" not in self.skip and (old := self._pool.admit(question, topic_of(passage))):
            self.check("duplicate", f"ROUGE-L {old.score:.2f} with: {old.key}")

    # The state of one run.

    @cached_property
    def _pool(self) -> QuestionPool:
        return QuestionPool(self.threshold)

    @cached_property
    def _styles(self) -> list[str]:
        rows = strictly(read_examples(self.example_questions or ()))
        questions = [" ".join(row.prompt.split())[:300] for row in rows]
        if self.example_questions and not questions:
            raise SynthError("There is no question in --example-questions. Check the file.")
        return questions
