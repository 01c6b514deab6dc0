"""`synth generate`: a strategy on the runner, into a run folder."""

from collections.abc import Mapping
from typing import Annotated, Any

from synth.errors import unknown
from synth.llm.model import Model
from synth.options import Out, about, command, flags, nest
from synth.runner.budget import Budget
from synth.runner.job import DryRun, ModelChoice, PromptFolder, Update
from synth.runner.preview import preview_job
from synth.runner.run import run_job
from synth.runs.folder import open_run
from synth.runs.run import Run
from synth.strategies.base import Strategy
from synth.strategies.catalog import find_strategy
from synth.strategies.generation import generation_job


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
    model: ModelChoice = None,
    judge_model: ModelChoice = None,
    budget: Budget | None = None,
    **options: Any,
) -> Run:
    """Have a model write instruction data.

    Run the same command again to resume, or with a larger --n to extend.
    No reply is paid for twice.
    """
    method = build_strategy(strategy, options)
    job = generation_job(method, n, prompts)
    if dry_run:
        return preview_job(job, out, model)
    settings = {"strategy": job.name, "n": job.n, "prompts": prompts, **dict(method)}
    settings |= {"model": Model.of(model), "judge_model": judge_model, "budget": budget}
    with open_run(out, "generate", settings, kind="example", inputs=method.inputs()) as run:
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
