"""`synth filter`: rules, decontamination, semantic deduplication and a judge, cheapest first."""

from collections.abc import Callable, Sequence
from typing import Annotated

from synth.checks.rules import RULES, Rules
from synth.errors import SynthError
from synth.files.examples import read_examples
from synth.files.sources import expand, fingerprint
from synth.filtering.judging import Judging, Rows, read_rubric
from synth.llm.model import Model
from synth.options import Columns, Input, Location, Out, Source, about, command
from synth.records import Example, Rejection
from synth.runner.budget import Budget
from synth.runner.job import DryRun, ModelChoice, PromptFolder, Update
from synth.runner.preview import Preview, preview_job
from synth.runner.run import run_job
from synth.runs.folder import open_run
from synth.runs.run import Run


@command
def filter(
    source: Input,
    *,
    out: Out,
    n: Annotated[
        int | None, about("keep the first N rows that pass, and leave the rest unused", ge=1)
    ] = None,
    skip: Annotated[Sequence[str], about(f"rules to turn off: {', '.join(RULES)}")] = (),
    lang: Annotated[
        str | None, about("en or zh: the language of every answer (default: that of its question)")
    ] = None,
    allow_pii: Annotated[
        Sequence[str], about("values, @domains or kinds (such as phone) that the pii rule lets by")
    ] = (),
    decontaminate: Annotated[
        Source | None, about("drop rows that overlap with these evaluation sets")
    ] = None,
    judge: Annotated[bool, about("have the model score each instruction and answer")] = False,
    min_score: Annotated[float, about("the judge's lowest passing score", ge=1, le=5)] = 3,
    rubric: Annotated[
        Location | None, about("a text file that tells the judge what earns 1 to 5")
    ] = None,
    model: ModelChoice = None,
    budget: Budget | None = None,
    prompts: PromptFolder = None,
    dry_run: DryRun = False,
    update: Update = False,
    columns: Columns = None,
) -> Run:
    """Drop bad examples by rules and, with --judge, by a model's scores.

    Rows are never edited. Nothing is paid for a row that a rule drops,
    and another --min-score reuses the scores in the folder.
    """
    settings = dict(locals())
    for name in ("out", "dry_run", "update", *(() if judge else ("model", "budget"))):
        del settings[name]
    if rubric and not judge:
        raise SynthError("--rubric is for the judge. Add --judge.")
    rows = _checked(read_examples(source, columns), Rules(skip, lang, allow_pii).fault)
    source_hash = fingerprint(source)
    judging = Judging(rows, min_score, read_rubric(rubric) if rubric else "")
    job = judging.job(n, prompts, source_hash) if judge else None
    if dry_run:
        return preview_job(job, out, model) if job else Preview(out, "filter")
    if judge:
        settings["model"] = Model.of(model)
    with open_run(out, "filter", settings, kind="example", inputs=expand(source)) as run:
        counts = judging.counts = run.manifest.counts
        run.manifest.hashes["source"] = source_hash
        if job:
            run_job(job, run, model=model, budget=budget, update=update)
        for row in judging.rest() if job else rows:
            if isinstance(row, Rejection):
                run.reject(row)
            elif n and counts.kept >= n:
                run.leave_unused(row)
            else:
                run.keep(row)
        if n and counts.kept < n:
            run.manifest.notes.append(f"The input ran out before --n {n:,}.")
    return Run(out)


def _checked(rows: Rows, fault: Callable[[Example], tuple[str, str] | None]) -> Rows:
    for row in rows:
        if isinstance(row, Example) and (found := fault(row)):
            yield Rejection(stage="filter", reason=found[0], detail=found[1], record=row)
        else:
            yield row
