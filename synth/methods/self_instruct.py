"""Self-Instruct (arXiv 2212.10560)."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from synth.checks.rules.wording import apology, asks_for_input, missing_input, refusal
from synth.core.records import Example, Reject, digest
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work
from synth.methods.shared.seeds import join_input
from synth.methods.shared.task_pool import PoolStrategy
from synth.methods.shared.trees import Tree
from synth.text.language_detection import language_of
from synth.text.replies import says_nothing
from synth.text.shapes import object_shape

FROM_CONTEXT = "context"
_INPUT_FIRST = "input_first", object_shape("input", "output")
_OUTPUT_FIRST = "output_first", object_shape("label", "input")


class Instance(NamedTuple):
    instruction: str
    input: str
    output: str

    @classmethod
    def written(cls, instruction: str, input: str, output: str = "", label: str = "") -> Self:
        """From a reply's fields. "None" may be a true answer, but only to an input."""
        input, output = "" if says_nothing(input) else input, output or label
        return cls(instruction, input, "" if says_nothing(output) and not input else output)

    def example(self, **extra: object) -> Example:
        parts = {"instruction": self.instruction, "input": self.input} if self.input else {}
        example = Example.of(
            join_input(self.instruction, self.input), self.output, **parts, **extra
        )
        example.meta.parent = digest(self.instruction)  # keeps siblings on one side of a split
        return example


class SelfInstruct(PoolStrategy):
    """You have a few seed tasks: grow many more like them, with answers."""

    name = "self-instruct"
    example = "--seeds tasks.jsonl --n 1000"
    borrows = ("topics",)
    rules = (
        *PoolStrategy.rules,
        *("output_equals_input", "ends_in_colon", "repeated_instance", "conflicting_outputs"),
        *("missing_input", "apology"),
    )

    variant: Literal["paper", "alpaca"] = "paper"
    """alpaca asks for whole tasks in one call: cheaper, but it needs a strong model"""
    max_instances: int = Field(5, ge=1)
    """most examples of one instruction"""
    tasks_per_call: int = Field(10, ge=1, le=20)
    """for the alpaca variant"""
    personas: str | None = None
    """who asks, in one line, or 'context': the model imagines such people, and each sets tasks"""
    topics: str | None = None
    """a subject, or 'context': the model grows a tree of topics from it, and tasks follow them"""

    def items(self) -> Iterator[int]:
        return itertools.count()

    def set_up_job(self, job: Job) -> None:
        super().set_up_job(job)
        job.expected_yield = 4

    # The paper's steps. `PoolStrategy` has the first, which writes new instructions.

    async def make(self, item: int, work: Work) -> None:
        steering = await self.steering(work)
        await self.write_tasks(work, steering)
        for result in work.results:
            if isinstance(result, Example):
                result.meta.extra |= steering

    async def write_tasks(self, work: Work, steering: dict[str, str]) -> None:
        await work.each(self.instantiate, await self.new_instructions(work, steering))

    async def instantiate(self, instruction: str, work: Work) -> None:
        # The prompt asks whether the task is open-ended.
        is_classification = await work.confirm("classify", task=instruction) < 0.5
        # Naming the label first counters the bias towards inputs of one label.
        step, fields = _OUTPUT_FIRST if is_classification else _INPUT_FIRST
        asked: dict[str, Any] = {"task": instruction, "max_instances": self.max_instances}
        written = await work.ask_list(step, "examples", fields, self.max_instances + 2, **asked)
        instances = [Instance.written(instruction, **one) for one in written]
        if len(set(instances)) > 1 and not any(x.input for x in instances):
            # A small model spreads one long answer over the list, so ask for it as plain text.
            turns = Example.of(instruction).messages
            instances = [Instance(instruction, "", await work.ask("answer", turns))]
        self.keep_sound(instances, work, is_classification)

    def keep_sound(
        self, instances: list[Instance], work: Work, is_classification: bool | None = None
    ) -> None:
        extra = {} if is_classification is None else {"is_classification": is_classification}
        # Unlike the paper, an empty input counts too: its outputs are often parts of one answer.
        answered = {(i.input, i.output) for i in instances if i.output}
        conflict = len(answered) > len(dict(answered))
        kept: list[str] = []
        for instance in instances:
            example = instance.example(**extra)
            with work.attempt(example):
                self.filter_instance(instance)
                self.screen_instance(instance, work.lang)
                self.check("conflicting_outputs", conflict and "one input has two outputs")
                self.check("repeated_instance", instance.input in kept)
                if len(kept) == self.max_instances:
                    raise Reject("too_many_instances", f"more than {self.max_instances}")
                kept.append(instance.input)
                work.keep(example)

    def filter_instance(self, instance: Instance) -> None:
        instruction, given, output = instance
        if not output:
            raise Reject("empty_output")
        self.check("output_equals_input", output in (given, instruction))
        self.check("ends_in_colon", any(text.endswith((":", "：")) for text in (given, output)))

    # Steering, after Tülu 3's personas (arXiv 2411.15124).

    async def steering(self, work: Work) -> dict[str, str]:
        found = {}
        for tree in (Tree("personas", self.personas or ""), Tree("topics", self.topics or "")):
            if tree.root:
                work.draw = str(work.index)
                tree = tree._replace(root="" if tree.root == FROM_CONTEXT else tree.root, depth=3)
                found[tree.kind.removesuffix("s")] = await tree.leaf(work, work.index)
        return found

    @model_validator(mode="after")
    def _has_context(self) -> Self:
        if FROM_CONTEXT in (self.personas, self.topics) and not self.context:
            raise ValueError("To grow personas or topics from the context, give --context")
        return self

    # Synth's own checks, which the paper does not have.

    def screen_instance(self, instance: Instance, lang: str) -> None:
        if not instance.input:
            self.check("missing_input", missing_input(instance.instruction, lang))
            self.check("missing_input", asks_for_input(instance.output, lang))
        fault = refusal if self._seeds_apologise else apology
        self.check("apology", fault(instance.output, lang))

    @cached_property
    def _seeds_apologise(self) -> bool:
        """Whether many of the seeds' answers apologise, as a support desk's do."""
        return self.is_habit(apology(x.answer, language_of(x)) for x in self.seed_tasks)
