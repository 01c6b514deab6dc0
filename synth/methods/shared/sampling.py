"""Strategies that answer given prompts several times, and may verify each answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from synth.checks.judge import without_scores
from synth.checks.scorers.verifiers import Verifiers
from synth.core.errors import SynthError
from synth.core.options import Location, Source, spelled
from synth.core.records import DESIRABLE, RANKED, Example, Message, Reject, Rejection
from synth.io.runs.manifest import Manifest
from synth.llm.model import Model
from synth.llm.runner.calls import MAIN
from synth.llm.runner.work import Work, whole
from synth.methods.shared.seeds import SeededStrategy

_OF_THE_OLD_ANSWER = (
    *("support", "principles", "brief_answer", "brief_model", "verbose_failed", "chat_ended"),
    *(RANKED, DESIRABLE, "passed", "votes", "samples", "score_chosen", "score_rejected"),
)
_ROWS_TRIED = 1000


@dataclass
class Sample:
    turn: Message
    model: str
    score: float = 0
    fault: str = ""  # why it failed its verifier


class SamplingStrategy(SeededStrategy):
    threshold_options: ClassVar[tuple[str, ...]] = (
        *("keep_reasoning", "samples", "verify", "schema_file", "database", "verify_seconds"),
    )

    seeds: Source
    """the instructions: files, folders, a run folder or a Hugging Face dataset"""
    samples: int = Field(1, ge=1, le=256)
    """answers to draw for each prompt"""
    verify: list[str] = Field(default_factory=list)
    """reference, schema, constraints, sql, code (run in a sandbox) or FILE.py:FUNCTION"""
    schema_file: Location | None = None
    """for --verify schema: a JSON Schema for rows that have no column 'schema'"""
    database: Source | None = None
    """for --verify sql: an SQLite file, or tables"""
    verify_seconds: int = Field(10, ge=1, le=600)
    """the time limit of one query, or of one answer's tests"""
    keep_reasoning: bool = False
    """store the model's reasoning in reasoning_content; implied by --samples and --verify"""

    def items(self) -> Iterator[Example]:
        self._check_verifiable()
        return self.read_seeds()

    def total(self) -> int:
        return self.seed_languages.total()

    def question_of(self, item: Example, work: Work) -> Example:
        """The row up to its answer, as the child of `item`."""
        work.lang = self.lang or self._language_of(item.prompt)
        if item.media:
            raise Reject("has_media", "the model is sent text only")
        turns = list(item.messages)
        while turns and turns[-1].role == "assistant":
            turns.pop()
        if all(turn.role == "system" for turn in turns):
            raise Reject("no_instruction")
        extra = without_scores(item.meta.extra, *_OF_THE_OLD_ANSWER)
        lang = work.lang if self._continues_first_release else self._language_of(item.prompt)
        meta = item.meta.model_copy(update={"parent": item.id, "lang": lang, "extra": extra})
        return item.model_copy(update={"id": "", "messages": turns, "rejected": [], "meta": meta})

    async def answer(self, question: Example, work: Work, role: str = MAIN) -> Sample:
        history = [turn for turn in question.messages if turn.role != "system"]
        system = self.system or "\n\n".join(question.said_by("system"))
        asked = work.reply("answer", history, system_prompt=system, tools=question.tools, role=role)
        reply = whole(await asked)
        keeps = self.keep_reasoning or self.samples > 1 or self.verify
        turn = Message(role="assistant", content=reply.text, tool_calls=list(reply.tool_calls))
        turn.reasoning_content = reply.reasoning if keeps else ""
        return Sample(turn, work.setting.model_names.get(role) or work.setting.model_name)

    async def draw(
        self, item: Example, question: Example, roles: list[str], work: Work
    ) -> list[Sample]:
        """One verified answer from each of `roles`. One that is cut off or empty is noted."""
        test, drawn = self.verifiers.test_for(item), dict[int, Sample]()

        async def draw_one(number: int, work: Work) -> None:
            sample = await self.answer(question, work, roles[number])
            sample.score, sample.fault = await test(sample.turn.content, work)
            drawn[number] = sample

        await work.each(draw_one, range(len(roles)))
        return [drawn[number] for number in sorted(drawn)]

    def _check_models(self, model: Model) -> None:
        if self.samples > 1 and model.temperature == 0:
            raise SynthError("At --temperature 0, all --samples would be the same. Leave it out.")

    def _check_verifiable(self) -> None:
        """Refuse now an input whose every row would be rejected for the same lack."""
        first = None
        for row in islice(self.read_seeds(), _ROWS_TRIED * bool(self.verify)):
            try:
                self.verifiers.test_for(row)
                return
            except Reject as drop:
                first = first or drop.located("", row)
        if isinstance(first, Rejection):
            raise SynthError(f"No row has what --verify needs. At {first.detail}.")

    def add_to_manifest(self, manifest: Manifest) -> None:
        self.verifiers.close()

    def _linked_files(self) -> tuple[list[Path], list[Path]]:
        code = [Path(name.rpartition(":")[0]) for name in self.verify if ".py:" in name]
        return [], [file for file in code if file.is_file()]

    @cached_property
    def verifiers(self) -> Verifiers:
        names = [name if ".py" in name else name.lower() for name in self.verify]
        for option, name in (("schema_file", "schema"), ("database", "sql")):
            if getattr(self, option) and name not in names:
                raise SynthError(f"{spelled(option)} is for --verify {name}. Add that.")
        return Verifiers(names, self.schema_file, self.database, self.verify_seconds)


def answered(question: Example, sample: Sample, **extra: Any) -> Example:
    meta = {"model": sample.model, "extra": question.meta.extra | extra}
    update = {"messages": [*question.messages, sample.turn]}
    return question.model_copy(update=update | {"meta": question.meta.model_copy(update=meta)})
