"""`synth filter`: rules, decontamination, semantic deduplication and a judge, cheapest first."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Annotated

from synth.errors import SynthError
from synth.files.examples.example_reader import read_examples
from synth.files.sources.paths import expand, fingerprint
from synth.filtering.judging import Judging, Rows, read_rubric
from synth.filtering.semantic import DEFAULT_EMBEDDER, MAX_ROWS, Embedder, deduplicated
from synth.llm.model import Model
from synth.options import Columns, Input, Location, Out, Source, about, command
from synth.records import Example, Rejection
from synth.rules.contamination import Benchmarks
from synth.rules.filter_rules import RULES, Fault, FilterRules
from synth.runner.budget import Budget
from synth.runner.execute import run_job
from synth.runner.job import DryRun, ModelChoice, PromptFolder, Update
from synth.runner.preview import Preview, preview_job
from synth.runs.folder import RunWriter, open_run
from synth.runs.run import Run

_JUDGE_OPTIONS = ("min_score", "rubric", "model", "budget", "prompts")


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
    ngram: Annotated[int, about("words in a row that count as overlap", ge=5, le=100)] = 13,
    semantic_dedup: Annotated[
        bool, about("drop requests that mean the same as an earlier one (downloads a model)")
    ] = False,
    similarity: Annotated[float, about("the cosine at which they do", gt=0, le=1)] = 0.92,
    embedding_model: Annotated[str, about("a hub name or a folder")] = DEFAULT_EMBEDDER,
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
    settings = {**locals(), "model": Model.of(model)}
    for name in ("out", "dry_run", "update", *(() if judge else _JUDGE_OPTIONS)):
        del settings[name]
    if rubric and not judge:
        raise SynthError("--rubric is for the judge. Add --judge.")
    rows = _checked(read_examples(source, columns), FilterRules(skip, lang, allow_pii).fault)
    hashes = {"source": fingerprint(source)}
    rubric_text = read_rubric(rubric) if rubric else ""
    benchmarks = Benchmarks(decontaminate, ngram) if decontaminate else None
    if benchmarks:
        rows = _checked(rows, benchmarks.fault)
    if semantic_dedup and not dry_run:
        if next(islice(read_examples(source, columns), MAX_ROWS, None), None):
            raise SynthError(f"--semantic-dedup takes up to {MAX_ROWS:,} rows. Split the input.")
        rows = deduplicated(rows, Embedder(embedding_model), similarity)
    judging = Judging(rows, min_score, rubric_text)
    job = judging.job(n, prompts, hashes) if judge else None
    if dry_run:
        return preview_job(job, out, model) if job else _nothing_to_send(out)
    inputs = [*expand(source), *expand(decontaminate or ())]
    with open_run(out, "filter", settings, kind="example", inputs=inputs) as run:
        run.manifest.hashes = hashes
        if job:
            judging.counts = run.manifest.counts
            run_job(job, run, model=model, budget=budget, update=update)
        _write(judging.rest() if job else rows, run, n)
        notes = run.manifest.notes
        if benchmarks and decontaminate:
            run.manifest.hashes["decontaminate"] = fingerprint(decontaminate)
            notes += benchmarks.notes()
        if judging.unseen:
            notes.append(f"Not judged, since they have images or videos: {judging.unseen:,} rows.")
        # A recipe gives its model to every stage.
        if not (judge or run.around) and Model.of(model) != Model():
            notes.append("No model was asked. Add --judge to have it score the rows.")
    return Run(out)


def _checked(rows: Rows, fault: Callable[[Example], Fault | None]) -> Rows:
    for row in rows:
        if isinstance(row, Example) and (found := fault(row)):
            yield Rejection(stage="filter", reason=found[0], detail=found[1], record=row)
        else:
            yield row


def _write(rows: Rows, run: RunWriter, n: int | None) -> None:
    counts, notes = run.manifest.counts, run.manifest.notes
    for row in rows:
        if isinstance(row, Rejection):
            run.reject(row)
        elif n and counts.kept >= n:
            run.leave_unused(row)
        else:
            run.keep(row)
    if n and counts.kept < n:
        notes.append(f"The input ran out before --n {n:,}.")
    for rule in RULES:
        if counts.reasons.get(rule, 0) > (counts.kept + counts.rejected + counts.unused) / 2:
            notes.append(f"Most rows fell to one rule. If they are meant so, add --skip {rule}.")


def _nothing_to_send(out: Location) -> Preview:
    preview = Preview(out, "filter")
    preview.manifest.notes.append("Without --judge there are no prompts.")
    return preview
