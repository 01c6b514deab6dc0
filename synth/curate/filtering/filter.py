"""`synth filter`: rules, decontamination, semantic deduplication and a judge, cheapest first."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Annotated

from synth.checks.calibration import better_first, calibration, calibration_lines, labelled_rows
from synth.checks.entailment import LEAST_ENTAILMENT, Entailment
from synth.checks.judge import read_rubric
from synth.checks.rules.filter_rules import RULES
from synth.checks.rules.habits import Habits
from synth.checks.support import LEAST_SUPPORT
from synth.core.errors import SynthError, require
from synth.core.options import Columns, Input, Location, Out, Source, about, command
from synth.core.parallel.executors import ExecutorName, RayAddress
from synth.core.parallel.mapping import POOL_OPTIONS, WorkerPool, Workers
from synth.core.records import Rejection, digest
from synth.curate.filtering.checks import Checks
from synth.curate.filtering.judging import Judging, Question, Rows
from synth.curate.filtering.semantic import SemanticDedup
from synth.curate.filtering.support import scored_labels, supported
from synth.io.examples.columns import plain
from synth.io.examples.example_reader import read_examples, readable_examples
from synth.io.runs.folder import RunWriter, open_run
from synth.io.runs.run import Run
from synth.io.sources.paths import expand, fingerprint
from synth.llm.model import Model
from synth.llm.prompts import Prompts
from synth.llm.runner.budget import Budget
from synth.llm.runner.execute import execute
from synth.llm.runner.job import DryRun, Job, ModelChoice, PromptFolder, Update
from synth.llm.runner.preview import Preview
from synth.text.embeddings import DEFAULT_EMBEDDER
from synth.text.meanings import Meanings

_JUDGE_OPTIONS = ("ask", "min_score", "rubric", "model", "budget", "prompts")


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
        str | None, about("the language of every answer, such as zh (default: its question's)")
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
    similarity: Annotated[
        float | None,
        about("the cosine at which they do (default: set from the model and the rows)", gt=0, le=1),
    ] = None,
    embedding_model: Annotated[str, about("a hub name or a folder")] = DEFAULT_EMBEDDER,
    judge: Annotated[bool, about("have the model score each instruction and answer")] = False,
    ask: Annotated[
        Question,
        about(
            "or ask it whether a row's passage supports its answer, or which of a pair is better"
        ),
    ] = "quality",
    min_score: Annotated[float, about("the judge's lowest passing score", ge=1, le=5)] = 3,
    rubric: Annotated[
        Location | None, about("a text file that tells the judge what earns 1 to 5")
    ] = None,
    entailment_model: Annotated[
        str, about("an NLI model that checks each answer against its passage, with no judge")
    ] = "",
    min_support: Annotated[
        float | None,
        about(
            f"the lowest passing support (default: {LEAST_SUPPORT} from a judge, "
            f"{LEAST_ENTAILMENT} from an NLI model)",
            ge=0,
            le=1,
        ),
    ] = None,
    labels: Annotated[
        Source | None, about("measure the scores against these labelled rows, or a reviewed run")
    ] = None,
    label: Annotated[
        str,
        about("the labels' column, or COLUMN=VALUE for the good rows; alone, it is the input's"),
    ] = "",
    precision: Annotated[
        float, about("the share of good rows that the suggested threshold is to give", gt=0, le=1)
    ] = 0.9,
    model: ModelChoice = None,
    budget: Budget | None = None,
    prompts: PromptFolder = None,
    dry_run: DryRun = False,
    update: Update = False,
    columns: Columns = None,
    workers: Workers = None,
    executor: ExecutorName = "local",
    ray_address: RayAddress = None,
) -> Run:
    """Drop bad examples by rules and, with --judge, by a model's scores.

    Rows are never edited. Nothing is paid for a row that a rule drops,
    and another --min-score reuses the scores in the folder.
    """
    settings = dict(locals())
    for name in ("out", "dry_run", "update", *POOL_OPTIONS, *(() if judge else _JUDGE_OPTIONS)):
        del settings[name]
    _check_options(judge, ask, bool(rubric), bool(entailment_model), labels, label)
    if min_support is not None and not (entailment_model or ask == "supported"):
        raise SynthError("--min-support is for --ask supported, or for --entailment-model.")
    is_calibrated = (labels or label) and ask != "better"
    labelled = labelled_rows(labels or source, label, columns) if is_calibrated else []
    if not labels and plain(label.partition("=")[0]) == "label":
        columns = {"label": ""} | (columns or {})  # a verdict on the row, and not KTO's mark
    habits = Habits.of(readable_examples(source, columns))
    checks = Checks(skip, lang, allow_pii, decontaminate, ngram, habits)
    pool = WorkerPool(1) if dry_run else WorkerPool(workers, executor, ray_address)
    read: Rows = read_examples(source, columns)
    checked = checks.apply(better_first(read, label) if label and ask == "better" else read, pool)
    rows: Rows = checked
    hashes = {"source": fingerprint(source)}
    rubric_text = read_rubric(rubric) if rubric else ""
    repeats = None
    if semantic_dedup and not dry_run:
        require("faiss", "embed")  # a large input needs it only later
        meanings = Meanings(readable_examples(source, columns), embedding_model)
        repeats = SemanticDedup(meanings, similarity)
        rows = repeats.apply(rows)
    usual = LEAST_ENTAILMENT if entailment_model else LEAST_SUPPORT
    least = usual if min_support is None else min_support
    if entails := Entailment(entailment_model) if entailment_model and not dry_run else None:
        rows = supported(rows, entails, least)
    limit = least if ask == "supported" else min_score
    judging = Judging(rows, ask, limit, rubric_text, labelled if judge else ())
    inputs = [*expand(source), *expand(decontaminate or ())]
    free_hashes = {"decontaminate": fingerprint(decontaminate)} if decontaminate else {}

    @contextmanager
    def around(run: RunWriter) -> Iterator[None]:
        judging.counts, notes = run.manifest.counts, run.manifest.notes
        with closing(checked):  # which ends the workers
            yield
            _write(judging.rest(), run, n)
        notes += habits.notes()
        notes += checks.benchmarks.notes() if checks.benchmarks else []
        judging.add_to(run.manifest, precision)
        if repeats and repeats.threshold:
            run.manifest.stats["similarity"] = repeats.threshold
        if entails and labelled and not judge:
            found = calibration(list(scored_labels(labelled, entails)), least, precision)
            run.manifest.stats["calibration"] = found
            notes += calibration_lines(found, "--min-support", len(labelled))

    if judge:
        job = Job(
            name="filter",
            prompts=Prompts("filter", prompts),
            items=judging.items(),
            process=judging.process,
            commit=judging.keep,
            n=n,
            most_yield=1,
            may_stall=False,
            inputs=inputs,
            settings=settings,
            around=around,
            hashes=hashes | {"rubric": digest(rubric_text)},
            options={"ask": ask} if ask != "quality" else {},
            free_hashes=free_hashes,
        )
        return execute(job, out, model, budget, dry_run, update)
    if dry_run:
        preview = Preview(out, "filter")
        preview.manifest.notes.append("Without --judge there are no prompts.")
        return preview
    with open_run(out, "filter", settings, kind="example", inputs=inputs) as run, around(run):
        run.manifest.hashes = hashes | free_hashes
        if not run.around and Model.of(model) != Model():  # a recipe gives its model to each stage
            run.manifest.notes.append("No model was asked. Add --judge to have it score the rows.")
    return Run(out)


def _check_options(
    judge: bool, ask: Question, rubric: bool, nli: bool, other: Source | None, label: str
) -> None:
    labels = other or label
    faults = {
        "--rubric is for the judge. Add --judge.": rubric and not judge,
        "--ask is for the judge. Add --judge.": ask != "quality" and not judge,
        f"--rubric does not go with --ask {ask}.": rubric and ask != "quality",
        "Give --ask supported or --entailment-model, not both.": nli and ask == "supported",
        "Labels measure a judge. Add --judge or --entailment-model.": labels and not (judge or nli),
        "With --ask better, the pairs are the labels. Give no others.": other and ask == "better",
    }
    for message, is_so in faults.items():
        if is_so:
            raise SynthError(message)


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
