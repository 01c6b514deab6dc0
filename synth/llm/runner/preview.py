"""A dry run: the job's first items, with stand-ins for the replies."""

import asyncio
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from synth.core.errors import SynthError
from synth.core.input_log import input_notes
from synth.core.options import Location
from synth.io.runs.journal_file import journal_folder
from synth.io.runs.manifest import Manifest
from synth.io.runs.run import Run
from synth.llm.journal import Journal
from synth.llm.model import Model
from synth.llm.request import Reply
from synth.llm.runner.calls import MAIN, Call, Setting
from synth.llm.runner.estimate import Walk, estimate
from synth.llm.runner.event_loop import WatchedLoop, block_on
from synth.llm.runner.job import Job, settled_before
from synth.llm.runner.survey import Replay, Survey, survey
from synth.llm.runner.work import ON_STAND_INS, Item, Work, count_records
from synth.text.shapes import sample_value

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
class _DryItem(Item):
    preview: Preview
    step: str = ""  # the latest that it asked for
    waiting: bool = False
    rounds: int = 0  # of requests that must follow one another
    stopped_by: str = ""  # why it ended with no record
    calls: list[tuple[int, Call]] = field(default_factory=list)
    rows: int = 0
    next_round: asyncio.Event = field(default_factory=asyncio.Event)

    async def call(self, call: Call) -> Reply:
        request = call.request
        attached = [{"role": name, "content": str(x)} for name, x in request.extras().items()]
        shown = request.messages + [part for part in attached if part["role"] != "schema"]
        self.preview.prompts.setdefault(call.step, shown)
        self.step, self.waiting = call.step, True
        repeats = sum(call == earlier for _, earlier in self.calls)
        self.calls.append((self.rounds, call))
        await self.next_round.wait()
        if request.scored:
            return Reply(token_logprobs=[-1.0])
        if not call.writes:  # yes and no by turns, to reach the steps behind either
            tokens = ("No", "1", "B") if self.index % 2 else ("Yes", "5", "A")
            return Reply("-", first_token=dict.fromkeys(tokens, 1))
        if request.schema is not None:
            return Reply(orjson.dumps(sample_value(request.schema, _STAND_IN)).decode())
        if request.tools and request.messages[-1]["role"] != "tool":
            tool = request.tools[self.index % len(request.tools)]["function"]
            arguments = sample_value({"type": "object"} | tool.get("parameters", {}), _STAND_IN)
            function = {"name": tool["name"], "arguments": arguments}
            return Reply(tool_calls=[{"id": "call_0", "type": "function", "function": function}])
        # A demonstration has the form that the step's parser expects.
        answers = [m["content"] for m in request.messages if m["role"] == "assistant"]
        text = (answers and answers[self.index % len(answers)]) or _STAND_IN
        return Reply(f"{text} (sample {repeats + 1})" if repeats else text)

    async def once(self, key: str, compute: Callable[[], str]) -> str:
        return ""

    async def walk(self, job: Job, setting: Setting, subject: object) -> "_DryItem":
        work = Work(setting, self, job.lang, subject)

        async def process() -> None:
            ON_STAND_INS.set(True)
            with work.attempt():
                await job.process(subject, work)

        task = asyncio.create_task(process())
        while not task.done():
            await WatchedLoop.running().quiet()
            self.rounds, self.waiting = self.rounds + self.waiting, False
            self.next_round.set()
            self.next_round.clear()
        if (error := task.exception()) and (isinstance(error, SynthError) or not self.step):
            raise error
        self.rows = count_records(work.results)
        if error:  # a method's own parser need not understand a stand-in
            self.stopped_by = f"{type(error).__name__}: {error}"
        elif work.results and not self.rows:
            self.stopped_by = f"rejected as {work.results[-1].reason}"
        return self


def preview_job(job: Job, setting: Setting, out: Location, models: Mapping[str, Model]) -> Preview:
    preview = Preview(out, job.name)

    async def walk(replay: Replay | None) -> tuple[Survey, list[_DryItem], list[Walk]]:
        found = await survey(job, setting, replay)
        first = [
            await _DryItem(preview, index=n).walk(job, setting, x)
            for n, x in enumerate(found.first)
        ]
        walked, walks = dict(zip(map(id, found.first), first, strict=True)), []
        for number, (subject, answered_calls) in enumerate(found.sample):
            item = walked.get(id(subject))
            item = item or await _DryItem(preview, index=number).walk(job, setting, subject)
            walks.append(Walk(item.calls[answered_calls:], item.rows))
        return found, first, walks

    with ExitStack() as stack:
        replay = None
        if Path(out).is_dir() and (outer := journal_folder(Path(out))):
            replay = Replay(stack.enter_context(closing(Journal(outer, Path(out)))), models)
        found, items, walks = block_on(walk(replay))
    notes = preview.manifest.notes
    notes += estimate(job, found, walks, models, has_journal=bool(replay))
    furthest = max(items, key=lambda item: item.rounds, default=None)
    if furthest and all(item.stopped_by for item in items):
        where = f"on the stand-in reply to '{furthest.step}'" if furthest.step else "at once"
        notes.append(
            f"The dry run stopped early, {where} ({furthest.stopped_by}). "
            "Any later steps are not shown."
        )
    if unseen := [step for step in job.prompts.inline if step not in preview.prompts]:
        notes.append(f"Not reached: {', '.join(unseen)}.")
    if models[MAIN].batch:
        notes.append(
            f"With --batch, expect about {_batch_rounds(job, furthest.rounds if furthest else 0)} "
            "rounds of up to 24 hours each, and a few more if the yield is lower than expected."
        )
    notes += [*job.notes, *setting.notes, *input_notes()]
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
