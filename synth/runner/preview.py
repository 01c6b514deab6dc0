"""A dry run: the job's first items, with stand-ins for the replies."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from synth.llm.backend import Reply
from synth.options import Location
from synth.records import Rejection
from synth.runner.job import Job
from synth.runner.run import block_on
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

    async def call(self, call: Call) -> Reply:
        self.preview.prompts.setdefault(call.step, call.messages)
        if call.verdict:  # both ways in turn, to reach the steps behind either
            return Reply("No 1" if self.index % 2 else "Yes 5")
        # A demonstration has the form that the step's parser expects.
        shown = [m["content"] for m in call.messages if m["role"] == "assistant"]
        return Reply(shown[self.index % len(shown)] if shown else _STAND_IN)

    async def wait_for_turn(self) -> None:
        pass

    def end_turn(self) -> None:
        pass


def preview_job(job: Job, out: Location) -> Preview:
    preview = Preview(out, job.name)
    setting = Setting(job.name, job.prompts, job.variables, job.seed, "", dry_run=True)

    async def walk() -> None:
        subjects = (subject for subject in job.items if not isinstance(subject, Rejection))
        for index, subject in enumerate(itertools.islice(subjects, _ITEMS)):
            work = Work(setting, _DryItem(preview, index), job.lang, subject)
            with work.attempt():
                await job.process(subject, work)

    block_on(walk())
    return preview
