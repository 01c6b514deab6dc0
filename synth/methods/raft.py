"""RAFT (arXiv 2403.10131): a question among retrieved passages, and an answer that quotes one."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from synth.checks.rules.answering import UNANSWERABLE, repeats_question
from synth.checks.rules.grounding import said, wording
from synth.checks.rules.wrong_language import wrong_language
from synth.checks.support import Claim
from synth.core.errors import SynthError
from synth.core.options import Free
from synth.core.records import Document, Example, Message, Reject, Rejection, digest
from synth.io.any_records import read_records
from synth.io.sources.paths import expand
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work
from synth.methods.shared.grounded import check_claim, check_words
from synth.methods.shared.passages import topic_of, usable
from synth.methods.shared.phrases import phrase_in_language
from synth.methods.shared.questions import ask_questions, check_question, question_row
from synth.methods.shared.shuffling import shuffled
from synth.methods.shared.visits import VisitingStrategy, Visits
from synth.text.language_detection import language_of
from synth.text.phrases import contains
from synth.text.shapes import object_shape

ANSWER = object_shape("quote", "reasoning", "answer")
ROW_PHRASES = ("Question", "Evidence", "Answer", "The documents given do not say.")
_NO_NEW_QUESTION = ("follow-up", "false-premise")  # kinds of Self-QA row
_DRAWS = 10  # for each distractor, before the row is given up


class Raft(VisitingStrategy):
    """Your model will be given retrieved text: teach it to find the evidence, and quote it.

    --corpus takes documents, or a self-qa run, whose questions are then not bought again.
    """

    name = "raft"
    borrows = ("self-qa",)
    rules = (
        *("too_short", "markup", "repeated_passage", "not_a_question", "source_reference"),
        *("no_subject", "duplicate", "misquoted", "repeats_question"),
        *("unsupported_words", "unsupported_number", "unsupported"),
    )
    example = "--corpus manuals/ --n 500"

    questions: int = Field(5, ge=1, le=10)
    """questions to ask of each passage"""
    distractors: Free[int] = Field(3, ge=1, le=50)
    """other passages in each prompt"""
    without_passage: Free[float] = Field(0.2, ge=0, le=1)
    """the share of rows in which one more distractor takes the true passage's place"""
    when_absent: Free[Literal["answer", "decline"]] = "answer"
    """what those rows teach: the answer from memory, as in the paper, or that it is not there"""

    # The paper's steps.

    async def make(self, item: Document | Example, work: Work) -> None:
        if self.passages.count <= self.distractors:
            raise SynthError(
                f"A row needs {self.distractors + 1} passages, and the corpus has "
                f"{self.passages.count}. Give more documents, or lower --distractors."
            )
        if isinstance(item, Example):
            work.lang = self.lang or language_of(item)
            await self.make_row(_passage_of(item), item, work)
        else:
            await super().make(item, work)

    async def visit(self, passage: Document, visits: Visits, work: Work) -> None:
        rows = []
        for question in await ask_questions(passage, self.questions, work):
            row = question_row(question, None, passage)
            with work.attempt(row):
                check_question(self, row.prompt, passage, work.lang, by_title=False)
                self.check("duplicate", row.prompt in visits.written["asked"])
                visits.written["asked"].append(row.prompt)
                rows.append(row)
        await work.each(partial(self.make_row, passage), rows)

    async def make_row(self, passage: Document, pair: Example, work: Work) -> None:
        question, rng = pair.prompt, work.random(passage.id, pair.prompt)
        is_open = pair.meta.extra.get("kind") == UNANSWERABLE
        is_shown = rng.random() >= self.without_passage or is_open
        declines = is_open or (not is_shown and self.when_absent == "decline")
        found = {"quote": "", "reasoning": "", "answer": ""}
        if not is_open:
            found = _known_answer(pair) or await self.reasoned_answer(question, passage, work)
        shown = self.distractors_for(passage, found, self.distractors + (not is_shown), work)
        if is_shown:
            shown.insert(rng.randint(0, len(shown)), passage)
        variables = {
            "question": question,
            "passages": [{"title": topic_of(one), "text": one.text} for one in shown],
            "is_shown": is_shown,
            "declines": declines,
            "words": {x: await phrase_in_language(x, work) for x in ROW_PHRASES},
        }
        turns = work.setting.render("row", work.lang, variables | found)
        dropped = ("short_answer", "evidence", "bare_question", "support")
        extra = {key: value for key, value in pair.meta.extra.items() if key not in dropped}
        extra |= {"question": question, "has_passage": is_shown}
        answered = {"short_answer": found["answer"], "evidence": found["quote"]}
        extra |= {"kind": UNANSWERABLE} if declines else answered
        meta = pair.meta.model_copy(update={"parent": passage.id, "extra": extra})
        work.keep(Example(messages=[Message(**turn) for turn in turns], meta=meta))

    async def reasoned_answer(self, question: str, passage: Document, work: Work) -> dict[str, str]:
        """The teacher sees the true passage alone, so other distractors cost nothing."""
        reply = await work.ask(
            "answer_with_quote",
            title=topic_of(passage),
            passage=passage.text,
            question=question,
            shape=ANSWER,
            show_schema=False,
            max_tokens=600,
            temperature=0,
        )
        found = {part: text.strip() for part, text in reply.items()}
        found["answer"] = found["answer"].rstrip(".。")
        self.check_answer(question, found, passage, work.lang)
        claim = Claim(topic_of(passage), passage.text, found["answer"], question)
        await check_claim(self, claim, work)
        return found

    def distractors_for(
        self, passage: Document, found: dict[str, str], count: int, work: Work
    ) -> list[Document]:
        """Random passages, less those that hold the answer or its evidence."""
        drawn = self.passages.drawn(work.random(passage.id, found), _DRAWS * count)
        hints = [found["answer"], found["quote"]]
        fair = (
            other
            for other in drawn
            if other.text not in passage.text and not any(contains(other.text, x) for x in hints)
        )
        chosen = list(islice(fair, count))
        detail = f"{len(chosen)} of {count} among {self.passages.count:,}; see --distractors"
        self.check("no_distractor", len(chosen) < count and detail)
        return chosen

    # Synth's own checks.

    def check_answer(
        self, question: str, found: dict[str, str], passage: Document, lang: str
    ) -> None:
        quote, answer = " ".join(found["quote"].split()), found["answer"]
        self.check("unsupported", said(wording(lang).unanswered, answer) or not answer)
        is_quoted = quote and quote in " ".join(passage.text.split())  # lines may wrap otherwise
        self.check("misquoted", not is_quoted and f"not in the passage: {quote[:200]}")
        self.check("wrong_language", wrong_language(found["reasoning"], lang))
        self.check("repeats_question", repeats_question(question, answer, lang))
        check_words(self, answer, quote, lang)
        source = f"{topic_of(passage)}\n{passage.text}"
        check_words(self, found["reasoning"], source, lang, question, least=0)

    # The input.

    def items(self) -> Iterator[Any]:
        if not self._holds_questions:
            return super().items()
        return usable(shuffled(self._questions(), self.seed), "question in --corpus")

    def set_up_job(self, job: Job) -> None:
        job.most_yield, job.expected_yield = 1, 0.7
        if not self._holds_questions:
            super().set_up_job(job)
            job.most_yield = None if job.n else self.questions
            job.expected_yield *= self.questions

    def _questions(self) -> Iterator[Example | Rejection]:
        """The input's questions. Their passages go into the store, to serve as distractors."""
        stored = set()
        for row in read_records(self.corpus):
            if isinstance(row, Rejection):
                yield row
            elif isinstance(row, Document) or not row.meta.extra.get("passage"):
                yield Reject("no_passage", "it has no 'passage'").located(self.name, row)
            elif (
                row.meta.extra.get("kind") not in _NO_NEW_QUESTION
                and "question" not in row.meta.extra
            ):
                passage = _passage_of(row)
                if passage.id not in stored and "parents" not in row.meta.extra:
                    stored.add(passage.id)
                    self.passages.add(passage)
                yield row

    @cached_property
    def _holds_questions(self) -> bool:
        first = expand(self.corpus)[:1]
        if isinstance(path := first[0], Path) and not (path.is_dir() or "json" in path.name):
            return False  # to look into a scan would mean reading it twice
        records = (row for row in read_records(first) if not isinstance(row, Rejection))
        return isinstance(next(records, None), Example)


def _passage_of(row: Example) -> Document:
    text, title = (str(row.meta.extra.get(key, "")) for key in ("passage", "title"))
    meta = row.meta.model_copy(update={"extra": {"title": title, "headings": []}})
    return Document(id=digest(text), text=text, meta=meta)


def _known_answer(pair: Example) -> dict[str, str] | None:
    """A row of --pairs has its evidence and its fact already, and needs no request."""
    quote, short = (str(pair.meta.extra.get(key, "")) for key in ("evidence", "short_answer"))
    if not (contains(quote, short) and quote in pair.meta.extra["passage"]):
        return None
    reasoning = "" if pair.answer == quote else pair.answer
    return {"quote": quote, "reasoning": reasoning, "answer": short}
