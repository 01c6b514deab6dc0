"""`synth filter`: rules, decontamination, semantic deduplication and a judge, cheapest first."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from pydantic import Field

from synth.checks.calibration import better_first, calibration, calibration_lines, labelled_rows
from synth.checks.judge import read_rubric
from synth.checks.rules.catalog import SENTENCES, skipped_rules
from synth.checks.rules.filter_rules import RULES
from synth.checks.rules.habits import Habits
from synth.checks.support import Claim, SupportCheck, SupportOptions
from synth.core.command import Command, as_function
from synth.core.errors import SynthError, require
from synth.core.options import Columns, Input, Location, Source
from synth.core.parallel.mapping import WorkerPool
from synth.core.records import Example, Reject, Rejection, digest, preference_of
from synth.curate.filtering.checks import Checks
from synth.curate.filtering.judging import Judging, Question, Rows
from synth.curate.filtering.semantic import SemanticDedup
from synth.io.examples.columns import plain
from synth.io.examples.example_reader import read_examples, readable_examples
from synth.io.runs.folder import RunWriter
from synth.io.runs.manifest import Manifest
from synth.io.runs.run import Run
from synth.llm.model import Model
from synth.llm.prompts import Prompts
from synth.llm.runner.calls import JUDGE
from synth.llm.runner.job import Job
from synth.llm.runner.model_stage import ModelStage
from synth.llm.runner.preview import Preview
from synth.text.embeddings import DEFAULT_EMBEDDER
from synth.text.meanings import Meanings

_JUDGE_OPTIONS = ("ask", "min_score", "rubric", "model", "prompts")


class FilterRows(SupportOptions, WorkerPool, ModelStage):
    """Drop bad examples by rules and, with --judge, by a model's scores.

    Rows are never edited. Nothing is paid for a row that a rule drops,
    and another --min-score reuses the scores in the folder.
    """

    name = "filter"
    example = "chats.jsonl --decontaminate test.jsonl --judge --out runs/good"

    source: Input
    n: int | None = Field(None, ge=1)
    """keep the first N rows that pass, and leave the rest unused"""
    skip: Sequence[str] = ()
    """rules to turn off; --help-all lists them"""
    lang: str | None = None
    """the language of every answer, such as zh (default: its question's)"""
    allow_pii: Sequence[str] = ()
    """values, @domains or kinds (such as phone) that the pii rule lets by"""
    decontaminate: Source | None = None
    """drop rows that overlap with these evaluation sets"""
    ngram: int = Field(13, ge=5, le=100)
    """words in a row that count as overlap"""
    semantic_dedup: bool = False
    """drop requests that mean the same as an earlier one (downloads a model)"""
    similarity: float | None = Field(None, gt=0, le=1)
    """the cosine at which they do (default: set from the model and the rows)"""
    embedding_model: str = DEFAULT_EMBEDDER
    """a hub name or a folder"""
    judge: bool = False
    """have the model score each instruction and answer"""
    ask: Question = "quality"
    """or ask it whether a row's passage supports its answer, or which of a pair is better"""
    min_score: float = Field(3, ge=1, le=5)
    """the judge's lowest passing score"""
    rubric: Location | None = None
    """a text file that tells the judge what earns 1 to 5"""
    labels: Source | None = None
    """measure the scores against these labelled rows, or a reviewed run"""
    label: str = ""
    """the labels' column, or COLUMN=VALUE for the good rows; alone, it is the input's"""
    precision: float = Field(0.9, gt=0, le=1)
    """the share of good rows that the suggested threshold is to give"""
    columns: Columns = None

    def check(self) -> None:
        ask, judge, by_model = self.ask, self.judge, self._checks_entailment
        if self.rubric and not judge:
            raise SynthError("--rubric is for the judge. Add --judge.")
        if ask != "quality" and not judge:
            raise SynthError("--ask is for the judge. Add --judge.")
        if ask != "quality" and self.rubric:
            raise SynthError(f"--rubric does not go with --ask {ask}.")
        if by_model and ask == "supported":
            raise SynthError("Give --ask supported or --entailment-model, not both.")
        if self.entailment_model == JUDGE and ask != "supported":
            raise SynthError("To have the judge check support, give --judge --ask supported.")
        if (self.labels or self.label) and not (judge or by_model):
            raise SynthError("Labels measure a judge. Add --judge or --entailment-model.")
        if self.labels and ask == "better":
            raise SynthError("With --ask better, the pairs are the labels. Give no others.")
        if self.min_support is not None and not (by_model or ask == "supported"):
            raise SynthError("--min-support is for --ask supported, or for --entailment-model.")
        skipped_rules(self.skip, RULES)

    def spends(self) -> bool:
        return self.judge

    def settings(self) -> dict[str, Any]:
        unused = () if self.judge else _JUDGE_OPTIONS
        return {name: value for name, value in super().settings().items() if name not in unused}

    def inputs(self) -> list[Location]:
        """Less --labels, which may be --out."""
        return Command.inputs(self.model_copy(update={"labels": None}))

    def execute(self) -> Run:
        if self.dry_run and not self.judge:
            preview = Preview(self.out, self.name)
            preview.manifest.notes.append("Without --judge there are no prompts.")
            return preview
        filtering, hashes = _Filtering(self), self.input_hashes()
        if self.judge:
            judging = filtering.judging
            job = Job(
                name="filter",
                prompts=Prompts("filter", self.prompts),
                items=judging.items(),
                process=judging.process,
                commit=judging.keep,
                n=self.n,
                most_yield=1,
                may_stall=False,
                around=filtering.around,
                hashes={"source": hashes.pop("source"), "rubric": digest(judging.rubric)},
                options={"ask": self.ask},
                free_hashes=hashes,
            )
            return self.run_job(job)
        with self.open_run() as run, filtering.around(run):
            run.manifest.hashes = hashes
            if not run.around and Model.of(self.model) != Model():  # a recipe gives each its model
                note = "No model was asked. Add --judge to have it score the rows."
                run.manifest.notes.append(note)
        return Run(self.out)

    @property
    def _checks_entailment(self) -> bool:
        return self.entailment_model not in ("", JUDGE)

    @classmethod
    def rules_with(cls, given: Mapping[str, Any]) -> Mapping[str, str]:
        return {rule: SENTENCES[rule] for rule in RULES}


class _Filtering:
    """One run's checks, chained from the cheapest to the dearest."""

    def __init__(self, options: FilterRows) -> None:
        source, label, columns = options.source, options.label, options.columns
        self._options, self._support = options, SupportCheck(options)
        is_calibrated = (options.labels or label) and options.ask != "better"
        labelled = labelled_rows(options.labels or source, label, columns) if is_calibrated else []
        if not options.labels and plain(label.partition("=")[0]) == "label":
            columns = {"label": ""} | (columns or {})  # a verdict on the row, and not KTO's mark
        self._habits = Habits.of(readable_examples(source, columns))
        rules = options.skip, options.lang, options.allow_pii
        self._checks = Checks(*rules, options.decontaminate, options.ngram, self._habits)
        rows: Rows = read_examples(source, columns)
        rows = better_first(rows, label) if label and options.ask == "better" else rows
        pool = WorkerPool(workers=1) if options.dry_run else options
        rows = self._checked = self._checks.apply(rows, pool)
        self._repeats = None
        if options.semantic_dedup and not options.dry_run:
            require("faiss", "embed")  # a large input needs it only later
            meanings = Meanings(readable_examples(source, columns), options.embedding_model)
            self._repeats = SemanticDedup(meanings, options.similarity)
            rows = self._repeats.apply(rows)
        if options._checks_entailment and not options.dry_run:
            rows = map(self._if_entailed, rows)
        rubric = read_rubric(options.rubric) if options.rubric else ""
        self.judging = Judging(
            rows, options.ask, options.min_score, self._support, rubric, labelled
        )

    @contextmanager
    def around(self, run: RunWriter) -> Iterator[None]:
        """Once any judge has had its rows, write the rest, and the summary."""
        options, manifest = self._options, run.manifest
        self.judging.counts = manifest.counts
        with closing(self._checked):  # which ends the workers
            yield
            _write(self.judging.rest(), run, options.n)
        manifest.notes += [*self._habits.notes(), *self._support.notes()]
        manifest.notes += self._checks.benchmarks.notes() if self._checks.benchmarks else []
        self.judging.add_to(manifest)
        if self._repeats and self._repeats.threshold:
            manifest.stats["similarity"] = self._repeats.threshold
        if self.judging.labelled:
            self._calibrate(manifest)

    def _calibrate(self, manifest: Manifest) -> None:
        """Measure the judge's scores, or else the entailment model's, against the labels."""
        options, labelled, scored = self._options, self.judging.labelled, self.judging.scored
        for row, mark in () if options.judge else labelled:
            with suppress(Reject):
                scored.append((self._support.without_judge(Claim.of(row)).score, mark))
        flag, least = "--min-support", self._support.least()
        if options.judge and options.ask == "quality":
            flag, least = "--min-score", options.min_score
        manifest.stats["calibration"] = found = calibration(scored, least, options.precision)
        manifest.notes += calibration_lines(found, flag, len(labelled))

    def _if_entailed(self, row: Example | Rejection) -> Example | Rejection:
        if isinstance(row, Rejection) or preference_of(row) == "bad":
            return row
        try:
            support = self._support.without_judge(Claim.of(row))
            row.meta.extra["support"] = support.score
            if fault := self._support.fault(support):
                raise Reject("unsupported", fault)
        except Reject as drop:
            return drop.rejection("filter", row)
        return row


filter = as_function(FilterRows, "filter")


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
