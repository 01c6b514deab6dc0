"""Self-QA (arXiv 2305.11952): questions from a passage, answered with the passage at hand."""

from functools import cached_property

from synth.core.records import Document, Example, Message
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work
from synth.methods.self_qa.options import SelfQAOptions
from synth.methods.shared.grounded import answer_from_passage, check_supported
from synth.methods.shared.passages import grounded_example
from synth.methods.shared.questions import ask_questions, check_question
from synth.methods.shared.repeats import check_not_repeated
from synth.text.repeats import Chat, Exchange, RepeatPool


class SelfQA(SelfQAOptions):
    """You have documents and no seeds: ask questions about them, and answer from the text.

    To teach a model the documents, give --pairs.
    """

    def set_up_job(self, job: Job) -> None:
        job.most_yield, job.expected_yield = self.questions, 0.7 * self.questions

    # The paper's steps.

    async def make(self, item: Document, work: Work) -> None:
        """Knowledge-guided instruction generation, then machine reading comprehension."""
        work.lang = self.lang or item.meta.lang
        candidates = await ask_questions(item, self.questions, work, self.styles_for(item, work))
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

    def accept(self, example: Example) -> None:
        first = Exchange(example.prompt, example.answer)
        check_not_repeated(self, self._rows, Chat((first,), passage=example.meta.extra["passage"]))

    # The state of one run.

    @cached_property
    def _questions(self) -> RepeatPool:
        return RepeatPool(self.threshold)

    @cached_property
    def _rows(self) -> RepeatPool:
        return RepeatPool(self.threshold)
