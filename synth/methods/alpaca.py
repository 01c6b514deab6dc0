"""Alpaca's variant of Self-Instruct: whole tasks, with their answers, in one request."""

from functools import cached_property
from typing import Any

from synth.core.errors import SynthError
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work
from synth.methods.self_instruct import Instance, SelfInstruct
from synth.methods.shared.seeds import instruction_and_input
from synth.text.shapes import object_shape

LONGEST_SHOWN_TASK = 1500  # characters
_TASK = object_shape(*Instance._fields)


class Alpaca(SelfInstruct):
    def set_up_job(self, job: Job) -> None:
        super().set_up_job(job)
        job.expected_yield = self.tasks_per_call * 0.8

    async def write_tasks(self, work: Work, steering: dict[str, str]) -> None:
        shown = work.random(work.index).sample(self._whole_seeds, min(3, len(self._whole_seeds)))
        count = self.tasks_per_call
        asked: dict[str, Any] = {"tasks": shown, "count": count, "steering": steering}
        asked["max_tokens"] = 300 * count
        written = await work.ask_list("alpaca", "tasks", _TASK, 2 * count, **asked)
        instances = [Instance.written(**fields) for fields in written]
        for instruction in await self.admit(dict.fromkeys(x.instruction for x in instances), work):
            self.keep_sound([x for x in instances if x.instruction == instruction], work)

    @cached_property
    def _whole_seeds(self) -> list[Instance]:
        tasks = [Instance(*instruction_and_input(seed), seed.answer) for seed in self.seed_tasks]
        answered = sorted((task for task in tasks if task.output), key=lambda t: len("".join(t)))
        if not answered:
            raise SynthError("--variant alpaca needs seeds with answers. Use --variant paper.")
        short = [task for task in answered if len("".join(task)) <= LONGEST_SHOWN_TASK]
        return short or answered[:1]
