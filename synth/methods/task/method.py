"""What `generate task` has in common with and without a student: options, a writer, checks."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr, model_validator

from synth.checks.tasks.task_file import Task
from synth.core.options import Location, OrObject, Source
from synth.core.records import Example
from synth.io.runs.manifest import Manifest
from synth.llm.model import Model
from synth.llm.runner.job import PAUSE, Job
from synth.llm.runner.work import Work
from synth.methods.strategy import Strategy
from synth.methods.task.extraction import VALUES, PatternWriter
from synth.methods.task.inputs import InputWriter, Order
from synth.methods.task.patterns import Patterns
from synth.methods.task.screening import Screen
from synth.text.listing import listed


class TaskMethod(Strategy):
    name = "task"
    rules = (
        *("duplicate", "contaminated", "placeholder", "scaffolding", "too_long"),
        *("wrong_language", "other_label", "no_gap", "refusal"),
    )

    task: OrObject[Location]
    """a YAML file with the task's description, its labels or schema, and examples"""
    student_model: Model | None = None
    """write rows like those of --unseen that this model gets wrong"""
    unseen: Source | None = None
    """rows with answers, which --student-model was not trained on"""

    @abstractmethod
    async def take(self, row: Example, work: Work) -> None:
        """Work on an item that is a row, and no order."""

    async def make(self, item: Example | Order, work: Work) -> None:
        if isinstance(item, Order):
            work.draw = item.name
            await self.writer.write(item, work)
        else:
            await self.take(item, work)

    def prepared(self) -> Iterator[Any]:
        """The items that come before the first order for rows."""
        if orders := self.writer.preparations():
            yield from orders
            yield PAUSE

    def accept(self, example: Example) -> None:
        self._kept[self.definition.label_of(example)] += 1

    def language(self) -> str:
        return self.lang or self.definition.language

    def linked_files(self) -> list[Path]:
        return self.definition.files

    def set_up_job(self, job: Job) -> None:
        job.hashes = {**job.hashes, **self.definition.hashes("examples", "inputs")}
        job.expected_yield = self.writer.rows_a_request
        job.is_preparation = lambda item: isinstance(item, Order) and item.origin == VALUES

    def add_to_manifest(self, manifest: Manifest) -> None:
        if labels := {label: self._kept[label] for label in self.definition.form.labels}:
            manifest.stats["labels"] = labels
            ranked = [f"{x} {labels[x]:,}" for x in sorted(labels, key=labels.__getitem__)]
            manifest.notes.append(f"Kept by label, the fewest first: {listed(ranked, 12)}.")

    @model_validator(mode="after")
    def _goes_together(self) -> Self:
        if bool(self.student_model) != bool(self.unseen):
            raise ValueError("Give --student-model and --unseen together, or neither")
        if self.turns > 1:
            raise ValueError("A task has one input and one answer. Leave out --turns")
        return self

    # The state of one run.

    _kept: Counter[str] = PrivateAttr(default_factory=Counter)  # by label

    @cached_property
    def definition(self) -> Task:
        return Task(self.task)

    @cached_property
    def screen(self) -> Screen:
        return Screen(self.definition, self.check)

    @cached_property
    def writer(self) -> InputWriter:
        task, screen = self.definition, self.screen
        patterns = Patterns.of(task.form, task.examples)
        return PatternWriter(task, screen, patterns) if patterns else InputWriter(task, screen)
