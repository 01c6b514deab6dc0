"""Documents restated in many ways, to be trained on as plain text.

The forms are paraphrases (arXiv 2309.14316), implications (2506.10943), Active Reading's ways to
study (2508.09494), and EntiGraph's pairs of entities (2409.07431).
"""

from functools import partial
from itertools import combinations
from typing import Any, Literal, Self, get_args

from pydantic import Field, model_validator

from synth.checks.rules.loops import loop
from synth.core.options import Free
from synth.core.records import Document, Meta, document_of
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work
from synth.methods.shared.grounded import check_statement
from synth.methods.shared.passages import topic_of
from synth.methods.shared.visits import VisitingStrategy, Visits
from synth.text.phrases import contains
from synth.text.replies import without_preamble
from synth.text.rouge_pool import rouge_l
from synth.text.shapes import TEXT
from synth.text.words import tokens

Form = Literal["paraphrase", "implications", "study", "entities"]
MOST_ALIKE = 0.9  # ROUGE-L, with the passage or with another restatement of it
LEAST_WORD_SUPPORT = 0.4  # a restatement is meant to use other words
MOST_ENTITIES = 8  # their pairs grow with the square


class Restate(VisitingStrategy):
    """You have documents to teach: write each passage again in many forms, as documents."""

    name = "restate"
    example = "--corpus manuals/ --per-form 1"
    rules = (
        *("too_short", "markup", "repeated_passage", "copies_passage", "duplicate", "repetitive"),
        *("unsupported_words", "unsupported_number", "unsupported"),
    )

    forms: Free[list[Form]] = Field(default_factory=lambda: list(get_args(Form)), min_length=1)
    """the forms to write"""
    per_form: Free[int] = Field(2, ge=1, le=28)
    """documents of each form, for each passage"""

    def set_up_job(self, job: Job) -> None:
        super().set_up_job(job)
        job.kind, each_visit = "document", len(self.forms) * self.per_form
        job.most_yield, job.expected_yield = None if job.n else each_visit, 0.7 * each_visit

    # The papers' steps.

    async def visit(self, passage: Document, visits: Visits, work: Work) -> None:
        await work.each(partial(self.write_form, passage, visits), dict.fromkeys(self.forms))
        self.drop_duplicates(visits, work)

    async def write_form(self, passage: Document, visits: Visits, form: str, work: Work) -> None:
        """Each of a form's documents has an angle of its own, and later visits take the next."""
        first = visits.number * self.per_form
        numbers = range(first, first + self.per_form)
        angles: list[Any] = list(numbers)  # the template has a manner for each number
        if form == "study":
            ways = await self._listed("ways", passage, 6, work)
            angles = [ways[number % len(ways)] for number in numbers]
        elif form == "entities":
            names = await self._listed("entity_list", passage, MOST_ENTITIES, work)
            names = [x for x in names if contains(f"{topic_of(passage)}\n{passage.text}", x)]
            # Neighbours in the list come first, so that a few pairs take in many entities.
            pairs = sorted(combinations(enumerate(names), 2), key=lambda x: x[1][0] - x[0][0])
            angles = [[name for _, name in pair] for pair in pairs[first : numbers.stop]]
            if not (pairs or visits.number):
                work.reject("unparsed", "fewer than two of the listed entities are in the passage")
        await work.each(partial(self.write, passage, form), angles)

    async def write(self, passage: Document, form: str, angle: Any, work: Work) -> None:
        work.subject = passage
        limit = 200 + 3 * len(tokens(passage.text))
        text = await work.ask(form, angle=angle, max_tokens=limit, **_source(passage))
        text = without_preamble(text).strip()
        extra = {"document": document_of(passage), "form": form, **_source(passage)}
        extra |= {} if isinstance(angle, int) else {"angle": angle}
        titled = f"{extra['title']}\n\n{text}".strip()  # else "it" would have no subject
        document = Document(text=titled, meta=Meta(extra=extra))
        with work.attempt(document):
            await self.check_against_source(text, passage, work)
            work.keep(document)

    async def _listed(self, step: str, passage: Document, most: int, work: Work) -> list[str]:
        asked = {"max_tokens": 400, "temperature": 0, **_source(passage)}
        return list(dict.fromkeys(await work.ask_list(step, "items", TEXT, most, **asked)))

    # Synth's own checks. The papers keep all that the model writes.

    async def check_against_source(self, text: str, passage: Document, work: Work) -> None:
        score = rouge_l(text, passage.text)
        self.check("copies_passage", score > MOST_ALIKE and f"ROUGE-L {score:.2f}")
        self.check("repetitive", loop(text, work.lang))
        await check_statement(self, text, passage, work, LEAST_WORD_SUPPORT)

    def drop_duplicates(self, visits: Visits, work: Work) -> None:
        earlier = visits.written["texts"]
        results, work.results = work.results, []
        for result in results:
            with work.attempt(result):
                if isinstance(result, Document):
                    score = max((rouge_l(result.text, old) for old in earlier), default=0)
                    self.check("duplicate", score > MOST_ALIKE and f"ROUGE-L {score:.2f}")
                    earlier.append(result.text)
                work.keep(result)

    @model_validator(mode="after")
    def _writes_no_chats(self) -> Self:
        if self.turns > 1 or self.system:
            raise ValueError("restate writes documents, so leave out --turns and --system")
        return self


def _source(passage: Document) -> dict[str, Any]:
    return {"title": topic_of(passage), "passage": passage.text}
