"""The options of `generate self-qa`, which choose between its algorithms."""

from functools import cached_property
from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from synth.checks.rules.grounding import identifiers
from synth.core.errors import SynthError
from synth.core.options import Free, Source
from synth.core.records import Document, Example
from synth.io.examples.example_reader import read_examples
from synth.io.sources.rows import strictly
from synth.llm.model import Model
from synth.llm.runner.work import Work
from synth.methods.shared.passages import CorpusStrategy
from synth.methods.shared.visits import VisitingStrategy

Kind = Literal[
    "fact",
    "how-to",
    "troubleshooting",
    "comparison",
    "table",
    "yes-no",
    "follow-up",
    "false-premise",
    "unanswerable",
    "retrieved",
    "multi-passage",
]
STYLES_SHOWN, USUAL_PAIRS = 5, 4


class SelfQAOptions(CorpusStrategy):
    name = "self-qa"
    example = "--corpus manuals/ --pairs 4"
    rules = (
        *("too_short", "markup", "repeated_passage", "not_a_question", "source_reference"),
        *("no_subject", "duplicate", "unfinished"),
        *("unsupported_words", "unsupported_number", "unsupported"),
        *("repeats_question", "misses_question", "false_premise", "other_answer", "changed_code"),
        *("one_passage", "answerable", "already_known"),
    )

    questions: int = Field(3, ge=1, le=10)
    """questions to ask of each passage"""
    pairs: int | None = Field(None, ge=1, le=48)
    """in place of --questions: write an assistant's rows, with about this many on each sentence"""
    kinds: Free[list[Kind]] = Field(default_factory=list)
    """beside facts, only these kinds of row (default: all but multi-passage); implies --pairs 4"""
    as_test: bool = False
    """write a test: questions with short answers, and some that the documents do not answer"""
    student_model: Model | None = None
    """keep only what this model answers wrongly, and ask more on those facts; implies --pairs 4"""
    threshold: Free[float] = Field(0.7, gt=0, le=1)
    """a reworded question is a duplicate only if its ROUGE-L with the first is above this"""
    example_questions: Source | None = None
    """questions that real users ask, one a line or as examples; they set the style"""

    @property
    def pairs_per_fact(self) -> int:
        """0 for the paper's algorithm."""
        return self.pairs or (USUAL_PAIRS if self.kinds or self.student_model else 0)

    @property
    def wanted_kinds(self) -> set[str]:
        usual = [] if self.student_model else set(get_args(Kind)) - {"multi-passage"}
        return {"fact", *(self.kinds or usual)}

    def styles_for(self, passage: Document, work: Work) -> list[str]:
        return work.random(passage.id).sample(self._styles, min(len(self._styles), STYLES_SHOWN))

    @cached_property
    def _styles(self) -> list[str]:
        rows = strictly(read_examples(self.example_questions or ()))
        questions = [" ".join(row.prompt.split())[:300] for row in rows]
        if self.example_questions and not questions:
            raise SynthError("There is no question in --example-questions. Check the file.")
        return questions

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.pairs_per_fact and "questions" in self.model_fields_set:
            raise ValueError("--questions does not go with --pairs, --kinds or --student-model")
        if self.pairs_per_fact and self.as_test:
            raise ValueError("--as-test does not go with --pairs, --kinds or --student-model")
        return self


class SelfQAVisits(SelfQAOptions, VisitingStrategy):
    """The algorithms that read all passages first."""

    @cached_property
    def has_versions(self) -> bool:
        """Whether titles name several versions of one thing, so that a question must say which.

        K1 and K2 are such. EC2 and S3 are not.
        """
        named = {one for x in self.passages for one in identifiers(x.meta.extra["title"])}
        return len({"".join(filter(str.isalpha, one)) for one in named}) < len(named)

    async def check_unknown(self, row: Example, work: Work) -> None:
        """Reject a row that there is no need to teach."""
