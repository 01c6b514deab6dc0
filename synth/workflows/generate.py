"""`synth generate`: a strategy on the runner, into a run folder."""

from collections.abc import Mapping
from typing import Annotated, Any

from synth.errors import SynthError, unknown
from synth.llm.model import Model
from synth.methods.built_in import find_strategy
from synth.methods.generation import generation_job
from synth.methods.strategy import Strategy
from synth.options import Out, about, command, flags, nest
from synth.runner.budget import Budget
from synth.runner.execute import run_job
from synth.runner.job import DryRun, ModelChoice, PromptFolder, Update
from synth.runner.preview import preview_job
from synth.runs.folder import open_run
from synth.runs.run import Run
from synth.workflows.rounds import Loop, Rounds
from synth.workflows.rounds_methods import note_form, prepare, run_loop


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
        bool, about("backtranslation and self-align: fine-tune between the steps, as the papers do")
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
    method = build_strategy(strategy, options)
    if rounds and not train:
        raise SynthError("--tuned and the options that start with --train- need --train. Add it.")
    if train:
        rounds = rounds or Rounds()
        method = prepare(method, rounds, Model.of(model), judged=bool(judge_model))
    job = generation_job(method, n, prompts)
    if dry_run:
        return preview_job(job, out, model)
    settings = {"strategy": job.name, "n": job.n, "prompts": prompts, **dict(method)}
    settings |= {"model": Model.of(model), "judge_model": judge_model, "budget": budget}
    settings |= {"rounds": rounds} if rounds else {}
    with open_run(out, "generate", settings, kind="example", inputs=method.inputs()) as run:
        note_form(method, run, rounds, update)
        if rounds:
            base = Model.of(model)
            judge = Model.of(judge_model).beside(base) if judge_model else None
            run_loop(method, Loop(run, rounds, base, judge, n, prompts, budget, update, job.seed))
        else:
            run_job(job, run, model=model, judge_model=judge_model, budget=budget, update=update)
        if n and run.manifest.counts.kept < n:
            run.manifest.notes.append(f"The input ran out before --n {n:,}.")
    return Run(out)


def build_strategy(strategy: str | type[Strategy], options: Mapping[str, Any]) -> Strategy:
    kind = find_strategy(strategy)
    known = {*kind.model_fields, *(flag.name for flag in flags(kind))}
    for name in options.keys() - known:
        raise unknown(f"option of {kind.name or kind.__name__}:", name, known)
    return kind(**nest(kind, options))
