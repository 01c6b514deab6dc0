"""`synth generate`: a strategy on the runner, into a run folder."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from synth.core.errors import SynthError, unknown
from synth.core.options import Out, about, command, flags, nest
from synth.io.runs.folder import RunWriter
from synth.io.runs.guard import changes, refuse_changes
from synth.io.runs.run import Run
from synth.llm.model import Model
from synth.llm.prompts import Prompts
from synth.llm.runner.budget import Budget
from synth.llm.runner.execute import execute
from synth.llm.runner.job import DryRun, ModelChoice, PromptFolder, Update
from synth.methods.built_in import find_strategy
from synth.methods.generation import generation_job
from synth.methods.rounds import Rounds, TrainingLoop, check_rounds
from synth.methods.strategy import Strategy

_FORMS = {
    "prompts": "prompts alone, an approximation of the paper; --train is the full one",
    "tuned_elsewhere": "in full, with models tuned elsewhere",
    "trained": "in full, with its training rounds",
}


@command
def generate(
    strategy: Annotated[str | type[Strategy], about("one of the strategies listed below")],
    *,
    out: Out,
    n: Annotated[
        int | None, about("examples to keep (default: all that the input gives, or 100)", ge=1)
    ] = None,
    prompts: PromptFolder = None,
    dry_run: DryRun = False,
    update: Update = False,
    train: Annotated[
        bool,
        about("fine-tune between the steps, as the papers of backtranslation and self-align do"),
    ] = False,
    model: ModelChoice = None,
    judge_model: ModelChoice = None,
    budget: Budget | None = None,
    rounds: Rounds | None = None,
    **options: Any,
) -> Run:
    """Have a model write instruction data.

    Run the same command again to resume, or with a larger --n to extend.
    No reply is paid for twice.
    """
    method, base = build_strategy(strategy, options), Model.of(model)
    method._check_models(base)
    if rounds and not train:
        raise SynthError("--tuned and the options that start with --train- need --train. Add it.")
    if train:
        rounds = rounds or Rounds()
        names = method.plan_rounds(rounds, judged=bool(judge_model))
        check_rounds(rounds, names, base, Path(out))
    job = generation_job(method, n, prompts, judge_model)
    job.around = partial(_around, job.around, method, rounds, n, update)

    def steps(run: RunWriter, kept: Prompts) -> None:
        assert rounds
        # A bad corpus must show before the first training, not after it.
        execute(generation_job(method, 1, prompts), out, dry_run=True)
        judge = Model.of(judge_model).beside(base) if judge_model else None
        TrainingLoop(run, kept, rounds, base, judge, n, budget, update, job.seed).follow(method)

    if rounds:
        job = replace(job, steps=steps, settings={**job.settings, "rounds": rounds})
    return execute(job, out, base, budget, dry_run, update)


@contextmanager
def _around(
    inner: Callable[[RunWriter], AbstractContextManager[object]],
    method: Strategy,
    rounds: Rounds | None,
    n: int | None,
    update: bool,
    run: RunWriter,
) -> Iterator[None]:
    old, new = run.previous, run.manifest
    # The journal's hashes are per step, so they do not tell a loop from a plain run.
    if old and old.counts.kept and not update and (rounds or "rounds" in old.stats):
        before = {"strategy": old.settings.get("strategy"), "--train": "rounds" in old.stats}
        after = {"strategy": new.settings["strategy"], "--train": bool(rounds)}
        refuse_changes(changes(before, after)[:1], run.path)
    if type(method).run_rounds is not Strategy.run_rounds:
        form = "tuned_elsewhere" if rounds and rounds.elsewhere else "trained"
        new.stats["form"] = form = form if rounds else "prompts"
        new.notes.append(f"Form of the method: {_FORMS[form]}.")
    with inner(run):
        yield
    if n and new.counts.kept < n:
        new.notes.append(f"The input ran out before --n {n:,}.")


def build_strategy(strategy: str | type[Strategy], options: Mapping[str, Any]) -> Strategy:
    kind = find_strategy(strategy)
    known = {*kind.model_fields, *(flag.name for flag in flags(kind))}
    for name in options.keys() - known:
        raise unknown(f"option of {kind.name or kind.__name__}:", name, known)
    return kind(**nest(kind, options))
