"""What `task-to-model` takes from its task: the rows that it names, and which steps can run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from synth.checks.scorers.kinds import SHORT_REFERENCE, word_count
from synth.checks.tasks.task_file import Task, under, wording
from synth.core.errors import SynthError
from synth.core.in_memory import InMemory
from synth.core.objects import GivenObject
from synth.core.options import Location
from synth.core.records import Example, digest

RECIPE = "task-to-model"
MINOR_STEPS = ("hold-out", "baseline", "probe", "first", "mix")
FEWEST_HELD_OUT, _USUAL_HELD_OUT, _MOST_HELD_OUT = 20, 50, 500
_BASELINE_ROWS = 300  # that a student on the examples alone sees at least, over all its epochs
# At its usual rate, three times this, the default student learns values by heart in place of
# copying them, and its score swings with the training's seed.
_GENTLE_RATE = 1e-4
_BEAR_ON_THE_RATE = ("train.model", "train.full", "train.learning_rate", "train.learning-rate")
Origin = Literal["test", "examples", "inputs", "generated"]


@dataclass
class TaskPlan:
    task: Task
    given: Location  # what the steps get as --task
    test_origin: Origin

    @classmethod
    def of(cls, source: list[Location]) -> "TaskPlan":
        """Without a test, it holds out examples, or else logged answers, if there are enough."""
        if len(source) != 1:
            raise SynthError(f"{RECIPE} takes one task file as its --input. See docs/tasks.md.")
        if (task := Task(source[0])).test:
            return cls(task, source[0], "test")
        if test := _held_out(task.examples, task):
            held = {wording(row.prompt) for row in test}
            rest = [row for row in task.examples if wording(row.prompt) not in held]
            given = GivenObject.of(task.with_rows(test=test, examples=rest), "task")
            return cls(Task(given), given, "examples")
        if test := _held_out(task.logged(), task):
            given = GivenObject.of(task.with_rows(test=test), "task")
            return cls(Task(given), given, "inputs")
        return cls(task, source[0], "generated")

    def named_rows(self, changes: Mapping[str, Any]) -> dict[str, list[Any]]:
        """What steps can give as their `source`, beside earlier steps."""
        task, system = self.task, changes.get("generate.system") or ""
        rows = {
            "task/examples": under(system, task.examples),
            "task/test": under(system, task.test),
        }
        return {name: [InMemory(f"<{name}>", own)] if own else [] for name, own in rows.items()}

    def settings(self, changes: dict[str, Any]) -> dict[str, Any]:
        """In the form of --set, with the user's own `changes` on top."""
        task = self.task
        found: dict[str, Any] = {"teacher.task": self.given, "eval.task": self.given}
        if self.test_origin == "generated":
            found |= {"teacher.enabled": False, "hold-out.enabled": True}
            found["eval.source"] = "hold-out/test"
        if not (task.examples and changes.get("baseline.enabled", True)):
            found |= {"baseline.enabled": False, "eval.against": "train/base"}
        elif (epochs := math.ceil(_BASELINE_ROWS / max(len(task.examples), 10))) > 3:
            found |= {} if "baseline.tokens" in changes else {"baseline.epochs": epochs}
        if changes.keys().isdisjoint(_BEAR_ON_THE_RATE):
            found |= {"train.learning_rate": _GENTLE_RATE, "baseline.learning_rate": None}
        if not task.form.metrics:  # the recipe's model decides what no rule can
            found |= {f"{step}.metric": ["reference", "judge"] for step in ("teacher", "eval")}
            if any(word_count(row.answer) > SHORT_REFERENCE for row in task.test):
                found["teacher.at_least"] = None  # good prose need not match the reference
        return found | changes


def _held_out(rows: list[Example], task: Task) -> list[Example]:
    """A fifth of the different rows, or up to half of few. Each label keeps one to learn from."""
    rows = sorted({wording(x.prompt): x for x in rows}.values(), key=lambda x: digest(x.prompt))
    size = min(len(rows) // 2, max(len(rows) // 5, _USUAL_HELD_OUT), _MOST_HELD_OUT)
    last_of_label = {row.answer: row for row in rows} if task.form.labels else {}
    test = [row for row in rows if row is not last_of_label.get(row.answer)][:size]
    return test if len(test) >= FEWEST_HELD_OUT else []
