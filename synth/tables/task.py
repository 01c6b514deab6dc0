"""What Jellyfish's four tasks share (arXiv 2312.01678): one instance a prompt, then reasons."""

import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import orjson
from pydantic import Field

from synth.core.errors import StoppedEarly, SynthError
from synth.core.options import Location, Rows
from synth.core.records import Example, Ids, Reject, Rejection
from synth.io.runs.folder import RunWriter
from synth.io.runs.run import Run
from synth.io.runs.run_records import DATA
from synth.io.sources.paths import fingerprint, read_texts
from synth.io.tables.sheet import Sheet
from synth.llm.prompts import Prompts
from synth.llm.runner.job import Job
from synth.llm.runner.model_stage import ModelStage
from synth.llm.runner.work import Work
from synth.tables.evidence import Evidence
from synth.tables.training_rows import training_row
from synth.text.languages import Language, guess_language

Key = tuple[int, int]  # a line and a column, two lines, or two columns
Truth = Mapping[Key, bool | str]
Finding = dict[str, Any]
_MOST_EXAMPLES = 8


class TableStage(ModelStage):
    """What every table command with a model has."""

    context: Location | None = None
    """a text file of what you know about this data"""
    lang: Language | None = None
    """the prompts' language (default: the table's)"""

    def run_on(self, files: Sequence[Location], job: Job) -> Run:
        """Tie a job to the tables and the context, and run it."""
        for file in files:
            if Path(file).resolve().parent == Path(self.out).resolve():
                raise SynthError(f"The input {file} is inside --out. Use another --out.")
        inputs = {"input": files, "--context": self.context}
        hashes = {name: fingerprint(source) for name, source in inputs.items() if source}
        job.hashes = {**job.hashes, **hashes, "language": job.lang}
        job.options = {**job.options, "sheet": self.settings()["sheet"]}
        job.variables = {**job.variables, "context": read_texts(self.context)}
        return self.run_job(job)


class TaskStage(TableStage):
    """One of the four tasks. Its findings are no records, so a recipe goes on without them."""

    output = "asset"

    threshold: float = Field(0.5, ge=0, le=1)
    """the least confidence of a finding"""
    explain: bool = False
    """give each finding a reason, in a second call"""
    ask_all: bool = False
    """ask the model also where the table itself makes the answer clear"""
    sft: bool = False
    """write each question to examples.jsonl, answered with a reason"""
    examples: Rows[Location | None] = None
    """worked examples to show, in the form of --labels"""
    labels: Rows[Location | None] = None
    """a table of true answers, to score the model against"""
    only_labelled: bool = False
    """ask only about what --labels lists, as a cheap trial"""

    @abstractmethod
    def task(self) -> "Task":
        """Read the tables."""

    def check(self) -> None:
        if self.only_labelled and not self.labels:
            raise SynthError("--only-labelled needs --labels.")

    def execute(self) -> Run:
        return _run_task(self.task(), self)


class Task(ABC):
    """A yes-or-no task, unless it overrides `answer` and `score`."""

    step: ClassVar[str]  # its command and its prompt
    kind: ClassVar[str]  # of its findings
    sheets: list[Sheet]

    @abstractmethod
    def questions(self) -> Iterable[Key | Rejection]:
        """What to ask about, in an order that lets prompts share their beginnings."""

    @abstractmethod
    def show(self, key: Key) -> dict[str, Any]:
        """The instance, for the prompt."""

    @abstractmethod
    def describe(self, key: Key) -> Finding: ...

    @abstractmethod
    def truth(self, file: Location) -> Truth: ...

    @abstractmethod
    def save(self, run: RunWriter, found: Mapping[Key, Finding]) -> None:
        """Write the new table."""

    def total(self) -> int:
        return sum(1 for _ in self.questions())

    @abstractmethod
    def evidence(self, key: Key) -> Evidence | None: ...

    def settled(self, evidence: Evidence) -> Finding:
        return {"confidence": evidence.chance}

    async def answer(self, key: Key, case: Finding, known: Evidence | None, work: Work) -> Finding:
        chance = await work.confirm(self.step, case=case)
        return {"confidence": known.with_model(chance) if known else chance}

    def verdict(self, finding: Finding, threshold: float) -> bool | str:
        """In the form of a label."""
        return bool(finding["confidence"] >= threshold)

    def doubt(self, finding: Finding) -> str:
        """The detail of a finding that is below the threshold."""
        return f"confidence {finding['confidence']:.4f}"

    def score(self, found: Mapping[Key, Finding], truth: Truth, asked: set[Key]) -> Finding:
        """Labels without any "no" list every true finding, so all others count as wrong."""
        true = {key for key in truth if truth[key]}
        said = {key for key in found if key in truth or len(true) == len(truth)}
        hits = len(true & said)
        return {
            "precision": hits / max(len(said), 1),
            "recall": hits / max(len(true), 1),
            "f1": 2 * hits / max(len(said) + len(true), 1),
            "labelled": len(truth),
            "true": len(true),
            "true_not_asked": len(true - asked),
        }


@dataclass(slots=True)
class _Answer:
    key: Key
    finding: Finding
    fault: Reject | None = None
    is_settled: bool = False
    example: Example | None = None
    taught: object = None  # the example's answer


def _run_task(task: Task, asking: TaskStage) -> Run:
    threshold = asking.threshold
    truth = task.truth(asking.labels) if asking.labels else {}
    shots = _balanced(task.truth(asking.examples)) if asking.examples else {}
    lang = asking.lang or guess_language(task.sheets[0].head())
    found: dict[Key, Finding] = {}
    asked: set[Key] = set()  # of the labelled ones
    graded: set[bool] = set()
    tally, taught, ids = Counter[str](), Counter[object](), Ids()

    def items() -> Iterator[Key | Rejection]:
        for sheet in {id(sheet): sheet for sheet in task.sheets}.values():
            yield from sheet.set_aside()
        yield from (key for key in task.questions() if not asking.only_labelled or key in truth)

    async def process(key: Key, work: Work) -> None:
        answer = _Answer(key, task.describe(key))
        known = task.evidence(key)
        told = _worded(work, "evidence", known.facts) if known else ""
        answer.is_settled = bool(known and known.is_clear and not asking.ask_all)
        needs_case = asking.sft or not answer.is_settled
        case = (task.show(key) | {"evidence": told}) if needs_case else {}
        try:
            if known and answer.is_settled:
                answer.finding |= task.settled(known) | {"reason": told}
            else:
                weighed = None if asking.ask_all else known
                answer.finding |= await task.answer(key, case, weighed, work)
                is_found = answer.finding["confidence"] >= threshold
                if not answer.finding.setdefault("reason", "") and asking.explain and is_found:
                    shown = {"step": task.step, "case": case, "finding": answer.finding}
                    answer.finding["reason"] = await _reason(shown, work)
        except Reject as fault:
            answer.fault = fault
        own = None if answer.fault else task.verdict(answer.finding, threshold)
        if asking.sft and (right := truth.get(key, own)) not in (None, ""):
            why = answer.finding["reason"] if right == own else ""
            answer.example = await training_row(task.step, case, right, why, work)
            if answer.example:
                answer.taught = right
                answer.example.meta.extra = task.describe(key) | {"labelled": key in truth}
        work.keep(answer)

    def commit(answer: _Answer, run: RunWriter) -> None:
        if answer.key in truth:
            asked.add(answer.key)
        tally["settled" if answer.is_settled else "asked"] += 1
        if answer.example:
            run.rows("examples.jsonl", "example").write(ids.stamp(answer.example).to_row())
            tally["examples"] += 1
            taught[answer.taught] += 1
        if fault := answer.fault:
            raise Reject(fault.reason, fault.detail, orjson.dumps(answer.finding).decode())
        confidence = answer.finding["confidence"]
        if not answer.is_settled and isinstance(task.verdict(answer.finding, 0), bool):
            graded.add(0 < confidence < 1)
        finding = answer.finding | {"confidence": round(confidence, 4)}
        if confidence >= threshold:
            found[answer.key] = finding
            run.rows(DATA, task.kind).write(finding)
            run.manifest.counts.kept += 1
        else:  # a fair answer, so not raised: it must not count towards a stall
            detail, record = task.doubt(finding), orjson.dumps(finding).decode()
            run.reject(
                Rejection(stage=job.name, reason="below_threshold", detail=detail, record=record)
            )

    @contextmanager
    def around(run: RunWriter) -> Iterator[None]:
        try:
            yield
        except (StoppedEarly, KeyboardInterrupt):
            task.save(run, found)
            raise
        task.save(run, found)
        run.manifest.stats["questions"], words, counts = (
            dict(tally),
            asking.row_words,
            run.manifest.counts,
        )
        noes = f"{words.no.lower()} {counts.reasons.get('below_threshold', 0):,}"
        run.manifest.notes.insert(0, f"That is: {words.kept.lower()} {counts.kept:,}, {noes}.")
        if tally["settled"]:
            run.manifest.notes.append(
                f"The table itself settled {tally['settled']:,} questions, and the model was asked "
                f"{tally['asked']:,}. --ask-all asks it every one."
            )
        if asking.sft:
            sides = f" ({taught[True]:,} yes, {taught[False]:,} no)" * bool(
                {True, False} & {*taught}
            )
            run.manifest.notes.append(f"Rows in examples.jsonl: {tally['examples']:,}{sides}.")
        if graded == {False}:
            run.manifest.notes.append("The backend gave no probabilities, but only yes or no.")
        if truth:  # the model was told its examples' answers
            unseen = {key: answer for key, answer in truth.items() if key not in shots}
            fair = {key: finding for key, finding in found.items() if key not in shots}
            _report(task.score(fair, unseen, asked), run)

    total = min(task.total(), len(truth)) if asking.only_labelled else task.total()
    job = Job(
        name=f"table {task.step}",
        prompts=Prompts("table", asking.prompts),
        items=items(),
        process=process,
        commit=commit,
        total=total,
        lang=lang,
        variables={"examples": [task.show(key) | {"answer": x} for key, x in shots.items()]},
        kind=task.kind,
        stats={"threshold": threshold},
        notes=[f"Questions: at most {total:,}."] if asking.dry_run else [],
        around=around,
        hashes={"--examples": fingerprint(asking.examples)} if asking.examples else {},
        free_hashes={"--labels": fingerprint(asking.labels)} if asking.labels else {},
    )
    return asking.run_on([sheet.path for sheet in task.sheets], job)


def _worded(work: Work, step: str, variables: Mapping[str, Any]) -> str:
    return " ".join(work.setting.render(step, work.lang, variables)[-1]["content"].split())


async def _reason(shown: Finding, work: Work) -> str:
    """A finding stands even if its reason is cut off or refused."""
    with suppress(Reject):
        return (await work.reply("explain", max_tokens=160, temperature=0, **shown)).text
    return ""


def _balanced(examples: Truth) -> Truth:
    """Yes and no in turn: a small model copies whichever it has seen more of."""
    sides = [[key for key in examples if bool(examples[key]) == side] for side in (True, False)]
    mixed = filter(None, itertools.chain(*itertools.zip_longest(*sides)))
    return {key: examples[key] for key in itertools.islice(mixed, _MOST_EXAMPLES)}


def _report(scores: Finding, run: RunWriter) -> None:
    run.manifest.stats["scores"] = scores
    figures = [
        f"{name.replace('_', ' ')} {value:{'.3f' if isinstance(value, float) else ','}}"
        for name, value in scores.items()
    ]
    run.manifest.notes.append(f"Against the labels: {', '.join(figures)}.")
