"""`synth generate`: a strategy on the runner, into a run folder."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from synth.checks.support import SupportOptions, best_installed_check
from synth.core.command import as_function
from synth.core.errors import SynthError
from synth.core.options import Flag, Mark, Positional, flags
from synth.io.runs.folder import RunWriter
from synth.io.runs.guard import changes, refuse_changes
from synth.io.runs.manifest import Manifest
from synth.io.runs.run import Run
from synth.io.runs.run_state import stored_manifest
from synth.llm.model import Model, ModelChoice
from synth.llm.prompts import Prompts
from synth.llm.runner.calls import JUDGE
from synth.llm.runner.execute import execute
from synth.llm.runner.model_stage import ModelStage
from synth.methods.built_in import build_strategy, describe_strategies, find_strategy
from synth.methods.generation import generation_job, input_flags
from synth.methods.rounds import HasRounds, Rounds, TrainingLoop, check_rounds
from synth.methods.strategy import Strategy

_FORMS = {
    "prompts": "prompts alone, an approximation of the paper; --train is the full one",
    "tuned_elsewhere": "in full, with models tuned elsewhere",
    "trained": "in full, with its training rounds",
}


class Generate(ModelStage):
    """Have a model write instruction data.

    Run the same command again to resume, or with a larger --n to extend.
    No reply is paid for twice.
    """

    model_config = ConfigDict(extra="allow")  # the strategy's options

    example = "self-instruct --n 100 --out runs/grown"
    output = "new rows"
    version = "2"

    strategy: Positional[str | type[Strategy]]
    """a strategy's name, or FILE.py:Class"""
    n: int | None = Field(None, ge=1)
    """examples to keep (default: all that the input gives, or 100 where it has no end)"""
    train: bool = False
    """fine-tune between the steps, as backtranslation and self-align can"""
    judge_model: ModelChoice = None
    """the judge, where a method has one (default: --model)"""
    rounds: Rounds | None = None

    @cached_property
    def method(self) -> Strategy:
        """The strategy. Unless a support check is named, it has the one that made the folder."""
        method = build_strategy(self.strategy, self.model_extra or {})
        earlier = stored_manifest(Path(self.out))
        if earlier and earlier.status == "failed" and not earlier.usage:
            earlier = None  # it bought nothing, and its check may be mistyped
        usual = (earlier and earlier.settings.get("entailment_model")) or best_installed_check()
        method.entailment_model = method.entailment_model or (JUDGE if self.judge_model else usual)
        return method

    def check(self) -> None:
        if self.rounds and not self.train:
            raise SynthError(
                "--tuned and the options that start with --train- need --train. Add it."
            )
        if not isinstance(method := self.method, HasRounds) and self.train:
            raise SynthError(
                f"{method.name or type(method).__name__} has no training rounds. To tune a model "
                "on its output, leave out --train and see synth train."
            )
        if isinstance(method, HasRounds) and self._rounds:
            names = method.plan_rounds(self._rounds, judged=bool(self.judge_model))
            check_rounds(self._rounds, names, Model.of(self.model), Path(self.out))

    def execute(self) -> Run:
        job = generation_job(self.method, self.n, self.prompts, self.judge_model)
        job.around = partial(self._around, job.around)
        if self._rounds:
            job.steps, job.settings = self._steps, {**job.settings, "rounds": self._rounds}
        return self.run_job(job)

    def linked_files(self) -> list[Path]:
        return self.method.linked_files()

    def recipe_notes(self, manifest: Manifest) -> list[str]:
        return manifest.notes

    @property
    def _rounds(self) -> Rounds | None:
        return (self.rounds or Rounds()) if self.train else None

    def _steps(self, run: RunWriter, prompts: Prompts) -> None:
        method, base = self.method, Model.of(self.model)
        assert self._rounds
        # A bad corpus must show before the first training, not after it.
        execute(generation_job(method, 1, self.prompts), self.out, dry_run=True)
        judge = Model.of(self.judge_model).with_connection_of(base) if self.judge_model else None
        spending = self.n, self.budget, self.update
        loop = TrainingLoop(run, prompts, self._rounds, base, judge, *spending, method.seed)
        assert isinstance(method, HasRounds)
        loop.follow(method)

    @contextmanager
    def _around(
        self, inner: Callable[[RunWriter], AbstractContextManager[object]], run: RunWriter
    ) -> Iterator[None]:
        old, new, rounds = run.previous, run.manifest, self._rounds
        # The journal's hashes are per step, so they do not tell a loop from a plain run.
        if old and old.counts.kept and not self.update and (rounds or "rounds" in old.stats):
            before = {"strategy": old.settings.get("strategy"), "--train": "rounds" in old.stats}
            after = {"strategy": new.settings["strategy"], "--train": self.train}
            refuse_changes(changes(before, after)[:1], run.path)
        if isinstance(self.method, HasRounds):
            form = "prompts" if not rounds else "tuned_elsewhere" if rounds.elsewhere else "trained"
            new.stats["form"] = form
            new.notes.append(f"Form of the method: {_FORMS[form]}.")
        with inner(run):
            yield
        if self.n and new.counts.kept < self.n and "shortfall" not in new.stats:
            new.notes.append(f"The input ran out before --n {self.n:,}.")

    @classmethod
    def flags_with(cls, given: Mapping[str, Any]) -> tuple[Flag, ...]:
        if "strategy" not in given:
            return flags(cls)
        kind = find_strategy(given["strategy"])
        listed = [x.name for x in input_flags(kind) if not x.names_files]
        own = (replace(x, is_input=x.name in listed) for x in flags(kind))
        # The strategy's name is the one positional argument.
        found = [*(flag.with_mark(Mark.POSITIONAL, False) for flag in own), *flags(cls)]
        # --help leaves out what has little or no bearing on this strategy.
        minor = set() if "unsupported" in kind.rules else set(SupportOptions.model_fields)
        minor |= set() if issubclass(kind, HasRounds) else {"train"}
        return tuple(x.with_mark(Mark.COMMON) if x.name in minor else x for x in found)

    @classmethod
    def help_with(cls, given: Mapping[str, Any]) -> tuple[str, str]:
        if "strategy" not in given:
            about, example = super().help_with(given)
            listing = f"strategies, each with its own --help:\n{describe_strategies()}"
            return f"{about}\n\n{listing}", example
        kind = find_strategy(given["strategy"])
        example = kind.example and f"{given['strategy']} {kind.example} --out runs/new"
        return inspect.cleandoc(kind.__doc__ or ""), example

    @classmethod
    def rules_with(cls, given: Mapping[str, Any]) -> Mapping[str, str]:
        return find_strategy(given["strategy"]).rule_sentences() if "strategy" in given else {}


generate = as_function(Generate, "generate")
