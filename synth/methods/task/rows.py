"""A task's rows: its real inputs first, and then written ones for the labels that have fewest.

Requests are varied by drawn attributes, as in AttrPrompt (arXiv 2306.15895).
"""

import heapq
import json
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from itertools import chain, zip_longest
from typing import Any

from pydantic import PrivateAttr

from synth.checks.tasks.asking import solve
from synth.checks.tasks.task_file import under
from synth.core.errors import StoppedEarly
from synth.core.records import Example, Rejection, Surplus, digest
from synth.io.runs.folder import RunWriter
from synth.io.runs.manifest import Manifest
from synth.llm.runner.job import PAUSE, Job
from synth.llm.runner.work import Work
from synth.methods.task.inputs import InputWriter, Order
from synth.methods.task.method import TaskMethod
from synth.text.listing import listed
from synth.text.rouge_pool import rouge_l

EXAMPLES = "examples.jsonl"
_ORIGINS = {
    "logged": "Real inputs with their logged answers",
    "input": "Real inputs that the teacher answered",
    "written": "Rows that the teacher wrote",
}
_USUAL_ROWS, _FEWEST_A_LABEL = 800, 40
_POOREST_YIELD, _FAIR_TRIAL = 0.1, 8  # of a label's inputs; requests before it is given up
# Rewordings carry over what the examples show of a label's borders, which its name does not say.
_KINDS_WITH_LABELS = ("reworded", "like", "border", "reworded", "styled")
_KINDS = ("styled", "like", "styled")
_STYLES = 840  # a multiple of the number of styles that any template is likely to have
_DRAWN_RIVALS = 4  # rows of other labels, of which the most alike gives a case at the border


class TaskRows(TaskMethod):
    """You have one task, with a description and a few examples: get rows for a small model.

    Its real inputs are labelled first. New ones are written for the labels that have fewest, and
    each is checked. See docs/tasks.md.
    """

    example = "--task task.yaml --n 1000"

    def items(self) -> Iterator[Any]:
        if inputs := self.definition.inputs:
            is_sample = self._wanted and self._wanted < len(inputs)  # a log may be sorted
            yield from sorted(inputs, key=_place) if is_sample else inputs
            yield PAUSE
        self._quotas = self._fair_shares()
        yield from self._filling()
        if self._is_far_short() and self.writer.preparations():  # its patterns were of no use
            self.writer = InputWriter(self.definition, self.screen)
            self._asked, self._written = Counter(), Counter()
            yield from self._filling()
        self._has_given_up = bool(self._shortfall())
        if self._is_far_short():
            raise StoppedEarly(
                f"{self._shortfall()} Read rejected.jsonl, then give the task more examples or "
                "clearer meanings, lower --n, or use a stronger model."
            )

    async def take(self, row: Example, work: Work) -> None:
        async with work.turn():
            self.screen.check_real(row)
        if logged := self.definition.as_logged(row):
            answer = logged.answer
        else:
            answer = (await solve(self.definition, row.messages[:1], work)).fitting().text
        made = Example.of(row.prompt, answer)
        made.meta.extra = row.meta.extra | {"origin": "logged" if logged else "input"}
        with work.attempt(made):
            if not logged:
                self.screen.check_answer(answer, work.lang)
            work.keep(made)

    def accept(self, example: Example) -> None:
        label, origin = self.definition.label_of(example), example.meta.extra["origin"]
        if origin == "logged":
            example.meta.model = ""  # the teacher had no part in it
        if is_real := origin != "written":
            self._real[label].append(example)
        elif self._kept[label] >= self._quotas[label]:
            raise Surplus
        self._origins[origin] += 1
        self._written[label] += not is_real
        super().accept(example)

    def _fair_shares(self) -> dict[str, int]:
        """How many rows each label is to have. With --n, each new row goes to the thinnest."""
        labels = list(self.definition.form.labels) or [""]
        if not self._wanted:
            return dict.fromkeys(labels, self._usual_rows // len(labels))
        heap = sorted((self._kept[label], at) for at, label in enumerate(labels))
        for _ in range(self._wanted - self._kept.total()):
            heapq.heapreplace(heap, (heap[0][0] + 1, heap[0][1]))
        return {labels[at]: count for count, at in sorted(heap, key=lambda x: x[1])}

    def _filling(self) -> Iterator[Any]:
        """Rounds of orders, in which the labels take turns."""
        yield from self.prepared() if self._shortfall() else ()
        while any(orders := list(map(self._orders, self._quotas))):
            yield from filter(None, chain.from_iterable(zip_longest(*orders)))
            yield PAUSE

    def _is_far_short(self) -> bool:
        return any(4 * self._kept[label] < quota for label, quota in self._quotas.items())

    def _orders(self, label: str) -> list[Order]:
        """As many as should fill the label at its yield so far. None if it is given up."""
        size, asked, kept = self.writer.rows_a_request, self._asked[label], self._written[label]
        lacking = self._quotas[label] - self._kept[label]
        if lacking <= 0 or (asked >= _FAIR_TRIAL and kept < _POOREST_YIELD * asked * size):
            return []
        expected = max((kept + size) / (asked + 1), size / 3)
        self._asked[label] += math.ceil(lacking / expected)
        return [self._order(label, number) for number in range(asked, self._asked[label])]

    def _order(self, label: str, number: int) -> Order:
        """The kinds take turns. One that lacks the real rows for it is written in a drawn style."""
        order = Order(f"{digest(label)}-{number}", label=label)
        kinds = _KINDS_WITH_LABELS if label else _KINDS
        turn, at = divmod(number, len(kinds))
        kind, rng, real = kinds[at], random.Random(f"{self.seed} {order.name}"), self._real[label]
        earlier = turn * kinds.count(kind) + kinds[:at].count(kind)  # orders of this kind
        if real and kind in ("reworded", "like"):
            lap, place = divmod(earlier, len(real))
            style = lap + place if kind == "reworded" else None
            return order._replace(like=real[place], style=style)
        rivals = [rng.choice(rows) for other, rows in self._real.items() if other != label and rows]
        if rivals and kind == "border":
            own = rng.choice(real).prompt if real else label.replace("_", " ")
            drawn = rng.sample(rivals, min(len(rivals), _DRAWN_RIVALS))
            return order._replace(other=max(drawn, key=lambda row: rouge_l(row.prompt, own)))
        return order._replace(style=rng.randrange(_STYLES), fields=self._fields(rng))

    def _fields(self, rng: random.Random) -> list[str]:
        """For JSON with fields that may be left out: those of an example, and maybe one more."""
        form, examples = self.definition.form, self.definition.examples
        if not form.optional_fields:
            return []
        answer = json.loads(rng.choice(examples).answer) if examples else {}
        fields = [name for name, value in answer.items() if value]
        fields += rng.sample(form.optional_fields, rng.randint(not fields, 1))
        return rng.sample(fields := list(dict.fromkeys(fields)), len(fields))

    def _shortfall(self) -> str:
        short = {x: quota for x, quota in self._quotas.items() if self._kept[x] < quota}
        parts = [f"{x} {self._kept[x]:,} of {quota:,}".strip() for x, quota in short.items()]
        return f"Too few written rows passed: {listed(parts, 8)}." if parts else ""

    def set_up_job(self, job: Job) -> None:
        super().set_up_job(job)
        if self.definition.inputs:
            job.expected_yield = 1
        else:
            job.n = job.n or self._usual_rows
        self._wanted, job.around = job.n, partial(self._around, job.around)

    @contextmanager
    def _around(
        self, inner: Callable[[RunWriter], AbstractContextManager[object]], run: RunWriter
    ) -> Iterator[None]:
        with inner(run):
            for row in under(self.system, self.definition.examples):
                run.rows(EXAMPLES, "the task's examples").write(row.to_row())
            yield

    def add_to_manifest(self, manifest: Manifest) -> None:
        super().add_to_manifest(manifest)
        origins = manifest.stats["origins"] = {x: self._origins[x] for x in _ORIGINS}
        notes = [f"{_ORIGINS[origin]}: {count:,}." for origin, count in origins.items() if count]
        if count := len(self.definition.examples):
            notes.append(f"Your examples are apart, in {EXAMPLES}: {count:,}. Train on them too.")
        if self._has_given_up:
            manifest.stats["shortfall"] = self._shortfall()
        manifest.notes += filter(None, [*notes, manifest.stats.get("shortfall")])

    # The state of one run.

    _wanted: int | None = None
    _has_given_up: bool = False
    _quotas: dict[str, int] = PrivateAttr(default_factory=dict)
    _asked: Counter[str] = PrivateAttr(default_factory=Counter)  # requests to write, by label
    _written: Counter[str] = PrivateAttr(default_factory=Counter)  # rows kept of those
    _origins: Counter[str] = PrivateAttr(default_factory=Counter)

    @property
    def _usual_rows(self) -> int:
        return max(_USUAL_ROWS, _FEWEST_A_LABEL * len(self.definition.form.labels))

    @cached_property
    def _real(self) -> dict[str, list[Example]]:
        """The examples, and the real inputs that were kept, by label."""
        found = defaultdict(list)
        for row in self.definition.examples:
            found[self.definition.label_of(row)].append(row)
        return found


def _place(row: Example | Rejection) -> str:
    return digest(row.prompt) if isinstance(row, Example) else ""
