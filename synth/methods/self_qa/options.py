"""The options of `generate self-qa`, which choose between its two algorithms."""

from functools import cached_property
from typing import Literal, Self

from pydantic import Field, model_validator

from synth.core.errors import SynthError
from synth.core.options import Free, Source
from synth.core.records import Document
from synth.io.examples.example_reader import read_examples
from synth.io.sources.rows import strictly
from synth.llm.model import Model
from synth.llm.runner.work import Work
from synth.methods.shared.passages import CorpusStrategy

Kind = Literal["how-to", "multi-passage", "unanswerable"]
STYLES_SHOWN, USUAL_PAIRS = 5, 4


class SelfQAOptions(CorpusStrategy):
    name = "self-qa"
    example = "--corpus manuals/ --pairs 4"
    rules = (
        *("too_short", "markup", "repeated_passage", "not_a_question", "source_reference"),
        *("no_subject", "duplicate", "unfinished"),
        *("unsupported_words", "unsupported_number", "unsupported"),
        *("repeats_question", "misses_question", "one_passage", "answerable", "already_known"),
    )

    questions: int = Field(3, ge=1, le=10)
    """questions to ask of each passage"""
    pairs: int | None = Field(None, ge=1, le=48)
    """in place of --questions: list each passage's facts, and ask this many questions on each"""
    kinds: Free[list[Kind]] = Field(default_factory=list)
    """further kinds of question; implies --pairs 4"""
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
        return self
