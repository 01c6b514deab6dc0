"""The usual way to a task's new rows: the teacher writes inputs, and then answers each."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from synth.checks.tasks.asking import solve
from synth.checks.tasks.task_file import Task
from synth.core.records import Example, Meta
from synth.llm.runner.calls import JUDGE, MAIN
from synth.llm.runner.work import Work
from synth.methods.task.screening import Screen
from synth.text.shapes import TEXT

_MOST_A_REQUEST, _BYTES_A_REQUEST = 4, 3000  # in longer lists, a small model drifts off its label
_USUAL_BYTES = 400  # of an input, if the task has no real one


class Order(NamedTuple):
    """One request to the teacher."""

    name: str  # unlike any other's, and the same in every run
    origin: str = "written"
    label: str = ""
    like: Example | None = None  # a row to take after
    other: Example | None = None  # a row of another label, whose style is to be kept
    fields: Sequence[str] = ()
    style: int | None = None

    def meta(self) -> Meta:
        return Meta(parent=self.like.id if self.like else "", extra={"origin": self.origin})


class InputWriter:
    def __init__(self, task: Task, screen: Screen) -> None:
        self.task, self.screen = task, screen
        sizes = sorted(len(row.prompt.encode()) for row in task.real_rows()) or [_USUAL_BYTES]
        self._bytes = sizes[len(sizes) * 9 // 10]
        self._count = max(1, min(_MOST_A_REQUEST, _BYTES_A_REQUEST // self._bytes))

    @property
    def rows_a_request(self) -> int:
        return self._count

    def preparations(self) -> list[Order]:
        """The orders that must be filled before any other."""
        return []

    async def write(self, order: Order, work: Work) -> None:
        async def check(text: str, work: Work) -> None:
            row = work.subject = Example.of(self.screen.tidied(text), order.label or None)
            row.meta = order.meta()
            self.screen.check_written(row, work.lang)
            async with work.turn():
                self.screen.check_new(row)
            held = await solve(self.task, row.messages[:1], work, JUDGE if order.label else MAIN)
            answer = held.fitting().text
            is_other = order.label and answer != order.label
            self.screen.check("other_label", is_other and f"asked again, the model says {answer}")
            row.messages = Example.of(row.prompt, order.label or answer).messages
            self.screen.check_answer(answer, work.lang)
            work.keep(row)

        shown = {
            name: getattr(order, name) for name in ("label", "like", "other", "fields", "style")
        }
        texts = await self.ask(
            "write",
            "inputs",
            work,
            labels=self.task.form.labels,
            groups=self._worked_inputs,
            **shown,
        )
        await work.each(check, texts)

    async def ask(self, step: str, name: str, work: Work, **variables: Any) -> list[str]:
        """The list `name`, of texts about as long as the real inputs."""
        limit = 40 + self._count * max(60, self._bytes // 2)  # a token has two bytes or more
        variables |= {"description": self.task.description, "count": self._count}
        variables |= {"show_schema": not self.task.shown, "max_tokens": limit, "temperature": 0.9}
        return await work.ask_list(step, name, TEXT, self._count, **variables)

    @cached_property
    def _worked_inputs(self) -> list[tuple[str, list[str]]]:
        """For each worked example in the prompt, its label and its inputs."""
        by_label = defaultdict(list)
        for row in self.task.shown:
            by_label[self.task.label_of(row)].append(row.prompt)
        size = self._count
        return [
            (x, own[at : at + size])
            for x, own in by_label.items()
            for at in range(0, len(own), size)
        ]
