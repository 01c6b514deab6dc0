"""`generate --train`: steps that generate, and rounds that tune a model, in one run folder."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from pydantic import Field, field_serializer

from synth.core.errors import StoppedEarly, SynthError, unknown
from synth.core.records import Example, Ids, Meta, Record, digest
from synth.io.runs.folder import RunWriter, open_run
from synth.io.runs.guard import changes, refuse_changes
from synth.io.runs.run import Run
from synth.io.runs.run_state import UNUSED, finished_manifest, is_run
from synth.llm.model import Model
from synth.llm.prompts import Prompts
from synth.llm.runner.budget import Budget
from synth.llm.runner.execute import execute
from synth.llm.settings import DEFAULT_MODEL, public_url
from synth.llm.weights import weights_identity
from synth.methods.generation import generation_job
from synth.methods.strategy import Strategy
from synth.training.tuning.launch import require_trainer
from synth.training.tuning.machine import this_machine
from synth.training.tuning.options import Tuning
from synth.training.tuning.sizing import Sizing
from synth.training.tuning.student import read_student
from synth.training.tuning.train import train

SERVED = re.compile(r"(.*?)@(https?://.+)")


class Rounds(Tuning):
    """The fine-tuning rounds of a method."""

    shown_in_help = ()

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


@runtime_checkable
class HasRounds(Protocol):
    """A strategy that takes --train."""

    def plan_rounds(self, rounds: Rounds, judged: bool) -> list[str]:
        """The names of the models that `run_rounds` tunes. It may refuse options."""

    def run_rounds(self, loop: "TrainingLoop") -> None:
        """Generate and tune by turns through `loop`."""


def check_rounds(rounds: Rounds, names: list[str], base: Model, out: Path) -> None:
    """Refuse what cannot work before anything is spent."""
    for name in rounds.tuned.keys() - set(names):
        raise unknown("round in --tuned:", name, names)
    for model in rounds.tuned.values():
        if base.kind != "openai" and not SERVED.fullmatch(model):
            weights_identity(model, {})  # refuses a name that is no model
    if rounds.elsewhere:
        return
    if base.kind == "openai":
        raise SynthError(
            "A model behind a server cannot be trained here. Use --backend local or vllm, or add "
            "--train-elsewhere: the run then writes each round's training set for synth export, "
            f"and goes on when you name the model that you tuned, as in --tuned {names[0]}=MODEL."
        )
    if "revision" in base.engine:
        raise SynthError("--train takes no revision. Download it, and give the folder as --model.")
    require_trainer(rounds.trainer)
    if set(names) - rounds.tuned.keys() and not finished_manifest(out):
        weights_identity(name := base.name or DEFAULT_MODEL, {})
        Sizing(rounds, read_student(name), this_machine()).choose()


@dataclass
class TrainingLoop:
    """What `run_rounds` works with.

    Its steps nest under `run`, so they share its journal and budget, and a rerun replays them.
    """

    run: RunWriter
    prompts: Prompts
    rounds: Rounds
    base: Model
    judge: Model | None
    n: int | None
    budget: Budget | None
    update: bool
    seed: int
    latest: Path | None = None  # the step whose examples are the result so far
    done: list[dict[str, Any]] = field(default_factory=list)
    _sets: dict[str, Path] = field(default_factory=dict)

    def follow(self, method: HasRounds) -> None:
        """Run a method's rounds. The last step's examples are the result, even after a stop."""
        try:
            method.run_rounds(self)
        except (StoppedEarly, KeyboardInterrupt):
            self._publish()
            raise
        self._publish()

    def step(self, name: str) -> Path:
        return self.run.path / "steps" / name

    def note(self, line: str) -> None:
        self.run.manifest.notes.append(line)

    def generate(
        self,
        name: str,
        method: Strategy,
        model: Model | None = None,
        judge: Model | None = None,
        every_item: bool = False,
    ) -> Run:
        """Run `method` afresh as the step `name`, by default on the base model and up to --n."""
        n, self.latest = None if every_item else self.n, self.step(name)
        job = generation_job(method, n, self.prompts.overrides, judge or self.judge)
        job.inputs = ()  # a step may read another step of its own folder
        made = execute(job, self.latest, model or self.base, self.budget, update=self.update)
        models = {role: made.manifest.hashes.get(role) for role in ("model", "judge model")}
        self.done.append({"step": name, "kept": made.kept, **models})
        return made

    def training_set(self, round: str, examples: Iterable[Record]) -> None:
        """Write a round's training set, without paths: a run that is moved must not train again."""
        ids, self._sets[round] = Ids(), self.step(f"{round}-data")
        chats = [
            ids.stamp(example.model_copy(update={"id": "", "meta": Meta(parent=example.id)}))
            for example in examples
        ]
        hashes = {"chats": digest([chat.id for chat in chats])}
        if not self.update:
            self._refuse_new_set(round, hashes)
        with open_run(self._sets[round], "generate", {"round": round}, kind="example") as step:
            step.manifest.hashes = hashes
            for chat in chats:
                step.keep(chat)

    def _refuse_new_set(self, round: str, hashes: dict[str, str]) -> None:
        """Refuse to replace a training set that a model has been tuned on."""
        folder, named = self._sets[round], round in self.rounds.tuned
        has_model = named or self.step(f"{round}-model").exists()
        if has_model and is_run(folder) and changes(Run(folder).manifest.hashes, hashes):
            self.latest = None  # the earlier result stays too
            then = f"leave {round} out of --tuned to export it" if named else "train again"
            what = [f"the training set of {round}"]
            refuse_changes(what, folder, f"replace it and {then}", StoppedEarly)

    def model(self, round: str) -> Model:
        """The base model tuned on the round's training set."""
        if named := self.rounds.tuned.get(round):
            self.done.append({"round": round, "model": public_url(named), "elsewhere": True})
            if served := SERVED.fullmatch(named):
                return self._like_base(name=served[1] or None, base_url=served[2], backend=None)
            return self._like_base(name=named)
        if self.rounds.elsewhere:
            raise StoppedEarly(self._request())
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
        made = {"model": f"steps/{folder.name}", "weights": weights_identity(str(folder), {})}
        self.done.append({"round": round, **made, **counts})
        dropped = f"; {trained.rejected:,} could not be encoded" if trained.rejected else ""
        self.note(f"Trained {folder} on {trained.kept:,} examples{dropped}.")
        return self._like_base(name=str(folder))

    def _like_base(self, **changes: Any) -> Model:
        return Model(**dict(self.base) | changes)

    def export_command(self, round: str) -> str:
        folder = shlex.quote(str(self._sets[round]))
        return f"  synth export {folder} --format messages --out {round}.jsonl"

    def _request(self) -> str:
        tuned = self.rounds.tuned
        exports = [self.export_command(name) for name in self._sets if name not in tuned]
        named = (f"{name}={public_url(tuned.get(name, 'MODEL'))}" for name in self._sets)
        closing = f"Then run the same command again, with: --tuned {shlex.join(named)}"
        return "\n".join(["Tune the base model on each of these sets:", *exports, closing])

    def _publish(self) -> None:
        """Copy the latest step's records, rejections and figures into the run."""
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
