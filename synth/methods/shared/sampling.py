"""Strategies that answer given prompts several times, and may verify each answer."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, PrivateAttr, field_validator

from synth.checks.judge import without_scores
from synth.checks.scorers.expected import expected_of
from synth.checks.scorers.kinds import labels_of
from synth.checks.scorers.scorers import (
    Said,
    ScorerOptions,
    Scorers,
    Test,
    scorer_files,
    scorer_names,
)
from synth.core.errors import SynthError
from synth.core.extra import DESIRABLE, RANKED
from synth.core.options import Free, Source
from synth.core.records import Example, Message, Reject
from synth.io.examples.sendable import renamed_calls, tools_to_send
from synth.io.runs.manifest import Manifest
from synth.llm.runner.calls import JUDGE, MAIN
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work, whole
from synth.methods.shared.seeds import SeededStrategy
from synth.methods.strategy import split_system
from synth.text.language_detection import language_of

_OF_THE_OLD_ANSWER = (
    *("support", "principles", "brief_answer", "brief_model", "verbose_failed", "chat_ended"),
    *(RANKED, DESIRABLE, "passed", "votes", "samples", "score_chosen", "score_rejected"),
)
_ROWS_TRIED = 1000


@dataclass(eq=False)
class Sample:
    turn: Message
    model: str
    score: float = 1
    fault: str = ""  # why it failed its verifier, or was left undecided
    is_undecided: bool = False


class SamplingStrategy(SeededStrategy, ScorerOptions):
    model_config = ConfigDict(frozen=False)

    seeds: Source
    """the instructions: files, folders, a run folder or a Hugging Face dataset"""
    samples: Free[int] = Field(1, ge=1, le=256)
    """answers to draw for each prompt"""
    verify: Free[list[str]] = Field(default_factory=list)
    """scorers that answers must pass, such as reference, schema, sql, code or FILE.py:FUNCTION"""
    keep_reasoning: Free[bool] = False
    """store the model's reasoning in reasoning_content, as --verify or several --samples do"""

    def items(self) -> Iterator[Example]:
        _ = self.scorers  # bad options show before anything is spent
        return self.read_seeds()

    def set_up_job(self, job: Job) -> None:
        job.total, job.most_yield = self.seed_languages.total(), 1
        job.draws_samples = self.samples > 1
        self._has_judge = bool(job.roles.get(JUDGE))
        self._check_verifiable()

    def question_of(self, item: Example, work: Work) -> Example:
        """The row up to its answer, as the child of `item`."""
        lang = language_of(item)
        work.lang = self.lang or lang
        if item.media:
            raise Reject("has_media", "the model is sent text only")
        turns = list(item.messages)
        while turns and turns[-1].role == "assistant":
            turns.pop()
        if all(turn.role == "system" for turn in turns):
            raise Reject("no_instruction")
        extra = without_scores(item.meta.extra, *_OF_THE_OLD_ANSWER)
        meta = item.meta.model_copy(update={"parent": item.id, "lang": lang, "extra": extra})
        return item.model_copy(update={"id": "", "messages": turns, "rejected": [], "meta": meta})

    async def answer(self, question: Example, work: Work, role: str = MAIN) -> Sample:
        own_system, history = split_system(question)
        system = self.system or own_system
        tools = tools_to_send(question.tools)
        history = [renamed_calls(turn, question.tools) for turn in history]
        reply = whole(
            await work.reply("answer", history, system_prompt=system, tools=tools, role=role)
        )
        keeps = self.keep_reasoning or self.samples > 1 or self.verify
        turn = renamed_calls(reply.message(), question.tools, back=True)
        turn.reasoning_content = reply.reasoning if keeps else ""
        return Sample(turn, work.setting.model_name(role))

    async def draw(
        self, item: Example, question: Example, roles: list[str], work: Work
    ) -> list[Sample]:
        """One scored answer from each of `roles`, less those that are cut off or empty."""
        tests, drawn = self._tests_for(item), dict[int, Sample]()

        async def draw_one(number: int, work: Work) -> None:
            sample = await self.answer(question, work, roles[number])
            for test in tests:  # its score is the product of theirs
                verdict = await test(Said(sample.turn), work)
                if verdict.score is None:
                    sample.fault, sample.is_undecided = verdict.fault, True
                elif not self.passes("failed_check", verdict.fault):
                    sample.score, sample.fault, sample.is_undecided = (
                        verdict.score,
                        verdict.fault,
                        False,
                    )
                    break
                else:
                    sample.score *= verdict.score
            drawn[number] = sample

        await work.each(draw_one, range(len(roles)))
        return [drawn[number] for number in sorted(drawn)]

    def _tests_for(self, row: Example) -> list[Test]:
        if not self.verify:
            return []
        expected = expected_of(row)
        if "reference" in self.verify and not self._has_judge:
            self.scorers.require_rule(expected)
        return [self.scorers.test(name, expected) for name in self.verify]

    def _check_verifiable(self) -> None:
        """Refuse now an input whose every row would be rejected for the same lack."""
        first, rows = None, list(islice(self.read_seeds(), _ROWS_TRIED)) if self.verify else []
        readable = []
        for row in rows:
            with suppress(Reject):
                readable.append(expected_of(row))
        self.scorers.use_labels(labels_of(readable, is_asked="label" in self.verify))
        for row in rows:
            try:
                self._tests_for(row)
                return
            except Reject as drop:
                first = first or drop.located("", row)
        if first:
            raise SynthError(f"No row has what --verify needs. At {first.detail}.")

    def add_to_manifest(self, manifest: Manifest) -> None:
        self.scorers.close()

    def linked_files(self) -> list[Path]:
        return scorer_files(self.verify)

    @field_validator("verify")
    @classmethod
    def _known_scorers(cls, names: list[str]) -> list[str]:
        return scorer_names(names)

    @cached_property
    def scorers(self) -> Scorers:
        return Scorers(self.verify, self)

    _has_judge: bool = PrivateAttr(False)


def distinct(samples: list[Sample]) -> list[Sample]:
    """The first sample of each different answer."""
    return [x for at, x in enumerate(samples) if all(x.turn != y.turn for y in samples[:at])]


def answered(question: Example, sample: Sample, **extra: Any) -> Example:
    """A copy of `question` that ends with the sample, and has `extra` in its metadata."""
    meta = {"model": sample.model, "extra": question.meta.extra | extra}
    update = {"messages": [*question.messages, sample.turn]}
    return question.model_copy(update=update | {"meta": question.meta.model_copy(update=meta)})
