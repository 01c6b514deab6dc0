"""Self-QA's --as-test: questions written apart from any training rows, and some with no answer."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from synth.checks.rules.answering import misses_question, repeats_question
from synth.core.errors import StoppedEarly
from synth.core.records import Document, Example, Message
from synth.io.runs.folder import RunWriter
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work
from synth.methods.self_qa.options import SelfQAVisits
from synth.methods.self_qa.unanswerable import Unanswerable
from synth.methods.self_qa.visit import Visit, agree, read_answers
from synth.methods.shared.grounded import answer_from_passage, check_supported
from synth.methods.shared.questions import ask_questions, question_row
from synth.methods.shared.visits import Visits
from synth.text.phrases import contains

_UNANSWERABLE = 2  # that are asked for on a passage


class Exam(SelfQAVisits):
    """Each question is answered twice, in a sentence and in a few words. The two must agree."""

    def set_up_job(self, job: Job) -> None:
        """Unlike the others, it visits no passage twice: that would ask the same again."""
        job.expected_yield = 0.6 * (self.questions + _UNANSWERABLE)
        job.around = partial(_with_a_question, job.around)

    async def visit(self, passage: Document, visits: Visits, work: Work) -> None:
        visit, rows = Visit(self, passage, visits), []
        styles = self.styles_for(passage, work)
        for question in await ask_questions(passage, self.questions, work, styles):
            with work.attempt(row := question_row(question, None, passage, kind="fact")):
                visit.check_question(question, work.lang)
                visit.check_new(question, "asked")
                rows.append(row)
        if rows:
            said = await read_answers(visit.title, passage.text, [x.prompt for x in rows], work)
            for row, short in zip(rows, said, strict=True):
                row.meta.extra["short_answer"] = short
            await work.each(partial(self._keep_if_sure, visit), rows)
        if any(isinstance(result, Example) for result in work.results):
            await work.each(Unanswerable(visit).write, [_UNANSWERABLE])

    async def _keep_if_sure(self, visit: Visit, row: Example, work: Work) -> None:
        short, lang, text = row.meta.extra["short_answer"], work.lang, visit.passage.text
        self.check("unsupported", not short and "the passage gives no answer")
        if lang == visit.passage.meta.lang:
            self.check("unsupported_words", not contains(text, short) and f"not in it: {short}")
            self.check("misses_question", misses_question(row.prompt, short, text, lang))
        self.check("repeats_question", repeats_question(row.prompt, short, lang))
        answer = await answer_from_passage(row, work)
        row.messages.append(Message(role="assistant", content=answer))
        self.check("other_answer", not agree(answer, short) and f"it says: {short}")
        await check_supported(self, row, work)
        work.keep(row)


@contextmanager
def _with_a_question(
    inner: Callable[[RunWriter], AbstractContextManager[object]], run: RunWriter
) -> Iterator[None]:
    """An empty test stops a recipe before it buys its rows."""
    with inner(run):
        yield
    if not run.manifest.counts.kept:
        raise StoppedEarly(
            "No test question passed its checks. Read rejected.jsonl, then use a stronger --model, "
            "or questions of your own."
        )
