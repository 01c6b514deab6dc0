"""What the training loops are made of: steps that generate, and rounds that tune a model."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field, field_serializer

from synth.errors import StoppedEarly
from synth.files.run_records import UNUSED
from synth.llm.model import DEFAULT_MODEL, Model, public_url
from synth.options import Location
from synth.records import Example, Ids, Meta
from synth.runner.budget import Budget
from synth.runner.run import run_job
from synth.runs.folder import RunWriter, open_run
from synth.runs.run import Run
from synth.strategies.base import Strategy
from synth.strategies.generation import generation_job
from synth.training.settings import Tuning

_SERVED = re.compile(r"(.*?)@(https?://.+)")


class Rounds(Tuning):
    """The fine-tuning rounds of a method."""

    iterations: int = Field(2, ge=1, le=10)
    """backtranslation: how often to curate and then train"""
    elsewhere: bool = False
    """train nothing here: write each round's training set, and stop until --tuned names a model"""
    tuned: dict[str, str] = Field(default_factory=dict)
    """a model tuned elsewhere, as ROUND=MODEL, or ROUND=MODEL@URL if on another server"""

    @classmethod
    def flag_name(cls, parameter: str, field: str) -> str:
        return field if field == "tuned" else f"train_{field}"

    @field_serializer("tuned")
    def _without_credentials(self, tuned: dict[str, str]) -> dict[str, str]:
        return {name: public_url(model) for name, model in tuned.items()}


def variant(method: Strategy, **changes: Any) -> Any:
    """A fresh strategy: a copy would share the pools that the first has filled."""
    given = {name: getattr(method, name) for name in method.model_fields_set}
    return type(method)(**given | changes)


@dataclass
class Loop:
    """Steps nest under `run`, so they share its journal and budget, and a rerun replays them."""

    run: RunWriter
    rounds: Rounds
    base: Model
    judge: Model | None
    n: int | None
    prompts: Location | None
    budget: Budget | None
    update: bool
    seed: int
    latest: Path | None = None  # the step whose examples are the result so far
    done: list[dict[str, Any]] = field(default_factory=list)
    _sets: dict[str, Path] = field(default_factory=dict)

    def step(self, name: str) -> Path:
        return self.run.path / "steps" / name

    def generate(
        self, name: str, method: Strategy, n: int | None, model: Model, judge: Model | None
    ) -> Run:
        job, self.latest = generation_job(method, n, self.prompts), self.step(name)
        settings = {"strategy": job.name, "n": job.n, **dict(method)}
        settings |= {"model": model, "judge_model": judge}
        with open_run(self.latest, "generate", settings, kind="example") as step:
            run_job(
                job, step, model=model, judge_model=judge, budget=self.budget, update=self.update
            )
        made = Run(self.latest)
        models = {role: made.manifest.hashes.get(role) for role in ("model", "judge model")}
        self.done.append({"step": name, "kept": made.kept, **models})
        return made

    def training_set(self, round: str, examples: Iterable[Example]) -> None:
        """Only the chats go in: a path in `meta` would make a moved run train again."""
        ids, self._sets[round] = Ids(), self.step(f"{round}-data")
        with open_run(self._sets[round], "generate", {"round": round}, kind="example") as step:
            for example in examples:
                chat = example.model_copy(update={"id": "", "meta": Meta(parent=example.id)})
                step.keep(ids.stamp(chat))

    def model(self, round: str) -> Model:
        """The base model tuned on the round's training set."""
        if named := self.rounds.tuned.get(round):
            self.done.append({"round": round, "model": public_url(named), "elsewhere": True})
            if served := _SERVED.fullmatch(named):
                return self._like_base(name=served[1] or None, base_url=served[2], backend=None)
            return self._like_base(name=named)
        if self.rounds.elsewhere:
            raise StoppedEarly(self._request())
        from synth.workflows.train import train  # every `generate` would load the encoder

        folder = self.step(f"{round}-model")
        trained = train(
            self._sets[round],
            model=self.base.name or DEFAULT_MODEL,
            out=folder,
            seed=self.seed,
            update=self.update,
            tuning=self.rounds,
        )
        counts = {"examples": trained.kept, "dropped": trained.rejected}
        self.done.append({"round": round, "model": f"steps/{folder.name}", **counts})
        dropped = f"; {trained.rejected:,} could not be encoded" if trained.rejected else ""
        self.run.manifest.notes.append(f"Trained {folder} on {trained.kept:,} examples{dropped}.")
        return self._like_base(name=str(folder))

    def _like_base(self, **changes: Any) -> Model:
        return Model(**dict(self.base) | changes)

    def _request(self) -> str:
        waiting = {name: path for name, path in self._sets.items() if name not in self.rounds.tuned}
        exports = [
            f"  synth export {path} --format messages --out {name}.jsonl"
            for name, path in waiting.items()
        ]
        named = " ".join(f"{name}=MODEL" for name in waiting)
        closing = f"Then run the same command again, adding: --tuned {named}"
        return "\n".join(["Tune the base model on each of these sets:", *exports, closing])

    def publish(self) -> None:
        """The latest step's outcome becomes the run's."""
        self.run.manifest.stats["rounds"] = self.done
        if not self.latest:
            return
        last = Run(self.latest)
        self.run.manifest.hashes = last.manifest.hashes
        self.run.manifest.stats |= last.manifest.stats | {"data_from": f"steps/{last.path.name}"}
        for example in last.records():
            self.run.keep(example)
        self.carry_over(last)

    def carry_over(self, step: Run) -> None:
        """Account for the candidates that a step did not keep."""
        for rejection in step.rejections():
            self.run.reject(rejection)
        if UNUSED in step.manifest.outputs:
            with (step.path / UNUSED).open("rb") as lines:
                for line in lines:
                    self.run.leave_unused(Example.model_validate_json(line))
