"""A dry run: the job's first items, with stand-ins for the replies."""

import asyncio
import itertools
import math
from dataclasses import dataclass, field
from pathlib import Path

from synth.llm.model import Model
from synth.llm.request import Reply
from synth.options import Location
from synth.records import Rejection
from synth.runner.execute import block_on
from synth.runner.job import Job, ModelChoice, settled_before
from synth.runner.work import Call, Setting, Work
from synth.runs.manifest import Manifest
from synth.runs.run import Run

_ITEMS = 40
_STAND_IN = "(the text that the model writes at the step before this one)"


class Preview(Run):
    """A run that was not made. It prints as the first prompt of each step."""

    def __init__(self, path: Location, command: str) -> None:
        self.path = Path(path)
        self.manifest = Manifest(command=command)
        self.prompts: dict[str, list[dict[str, str]]] = {}

    def __str__(self) -> str:
        parts = []
        for step, messages in self.prompts.items():
            parts.append(f"===== {step} =====")
            parts += [f"[{message['role']}]\n{message['content']}\n" for message in messages]
        closing = "Nothing was sent. Later steps are shown with stand-ins for earlier replies."
        return "\n".join([*parts, closing, *self.manifest.notes])


@dataclass
class _DryItem:
    preview: Preview
    index: int
    settled: int = 0
    asked: bool = False
    next_round: asyncio.Event = field(default_factory=asyncio.Event)

    async def call(self, call: Call) -> Reply:
        self.preview.prompts.setdefault(call.step, call.messages)
        self.asked = True
        await self.next_round.wait()
        if call.verdict:  # both ways in turn, to reach the steps behind either
            return Reply("No 1" if self.index % 2 else "Yes 5")
        # A demonstration has the form that the step's parser expects.
        shown = [m["content"] for m in call.messages if m["role"] == "assistant"]
        return Reply(shown[self.index % len(shown)] if shown else _STAND_IN)

    async def wait_for_turn(self) -> None:
        pass

    def end_turn(self) -> None:
        pass


def preview_job(job: Job, out: Location, model: ModelChoice = None) -> Preview:
    preview = Preview(out, job.name)
    setting = Setting(job.name, job.prompts, job.variables, job.seed, "", dry_run=True)

    async def steps_in_a_row(index: int, subject: object) -> int:
        item = _DryItem(preview, index)
        work = Work(setting, item, job.lang, subject)

        async def process() -> None:
            with work.attempt():
                await job.process(subject, work)

        task = asyncio.create_task(process())
        rounds = 0
        while not task.done():
            for _ in range(50):  # until every branch waits for a reply
                await asyncio.sleep(0)
            rounds, item.asked = rounds + item.asked, False
            item.next_round.set()
            item.next_round.clear()
        await task
        return rounds

    async def walk() -> int:
        subjects = (subject for subject in job.items if not isinstance(subject, Rejection))
        first = enumerate(itertools.islice(subjects, _ITEMS))
        return max([await steps_in_a_row(*numbered) for numbered in first], default=0)

    depth = block_on(walk())
    if Model.of(model).batch:
        preview.manifest.notes.append(
            f"With --batch, expect about {_batch_rounds(job, depth)} rounds of up to 24 hours "
            "each, and a few more if the yield is lower than expected."
        )
    return preview


def _batch_rounds(job: Job, depth: int) -> int:
    wanted = math.ceil(job.n / job.expected_yield) if job.n else math.inf
    items = min(wanted, job.total or math.inf)
    if not job.feedback or items == math.inf:
        return depth
    # Each round releases the items whose demonstrations the rounds before have settled.
    rounds, settled = depth, 0
    for index in range(int(items)):
        if settled_before(index) > settled:
            rounds, settled = rounds + 1, index
    return rounds
