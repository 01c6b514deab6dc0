"""What Jellyfish's four tasks share (arXiv 2312.01678): one instance a prompt, then reasons."""

import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import orjson
from pydantic import Field

from synth.core.errors import StoppedEarly, SynthError
from synth.core.options import Location, OrText, Rows
from synth.core.records import Example, Ids, Message, Meta, Reject, Rejection
from synth.io.runs.folder import RunWriter
from synth.io.runs.manifest import Manifest
from synth.io.runs.run import Run
from synth.io.runs.run_state import DATA
from synth.io.sources.paths import fingerprint, read_texts
from synth.io.tables.sheet import Sheet
from synth.llm.prompts import Prompts
from synth.llm.runner.job import Job
from synth.llm.runner.model_stage import ModelStage
from synth.llm.runner.work import Work
from synth.tables.evidence import Evidence
from synth.text.languages import Language, guess_language

Key = tuple[int, int]  # a line and a column, two lines, or two columns
Truth = Mapping[Key, bool | str]
Finding = dict[str, Any]
_MOST_EXAMPLES = 8


class TableStage(ModelStage):
    """A table command that asks a model."""

    context: OrText[Location | None] = None
    """a text file of what you know about this data"""
    lang: Language | None = None
    """the prompts' language (default: the table's)"""

    def run_on(self, files: Sequence[Location], job: Job) -> Run:
        """Run `job`, with the tables and --context as inputs whose change needs --update."""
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
        """Read the tables, and give the task that these options describe."""

    def check(self) -> None:
        if self.only_labelled and not self.labels:
            raise SynthError("--only-labelled needs --labels.")

    def execute(self) -> Run:
        task = self.task()
        return self.run_on([sheet.path for sheet in task.sheets], _TaskRun(task, self).job())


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
    def describe(self, key: Key) -> Finding:
        """The fields that name the instance in a finding."""

    @abstractmethod
    def truth(self, file: Location) -> Truth:
        """The answers in a file of --labels or --examples."""

    @abstractmethod
    def save(self, run: RunWriter, found: Mapping[Key, Finding]) -> None:
        """Write the new table."""

    def total(self) -> int:
        return sum(1 for _ in self.questions())

    @abstractmethod
    def evidence(self, key: Key) -> Evidence | None:
        """What the table itself says of the instance."""

    def settled(self, evidence: Evidence) -> Finding:
        return {"confidence": evidence.chance}

    async def answer(self, key: Key, case: Finding, known: Evidence | None, work: Work) -> Finding:
        chance = await work.confirm(self.step, case=case)
        return {"confidence": known.with_model(chance) if known else chance}

    def verdict(self, finding: Finding, threshold: float) -> bool | str:
        """The finding as a label would give it."""
        return bool(finding["confidence"] >= threshold)

    def doubt(self, finding: Finding) -> str:
        """The detail of a finding that is below the threshold."""
        return f"confidence {finding['confidence']:.4f}"

    def rest(self, manifest: Manifest) -> str:
        """What the summary sets beside the count of findings, if not the count of noes."""
        return ""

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


class _Answer(NamedTuple):
    key: Key
    finding: Finding
    fault: Reject | None
    is_settled: bool  # by the table, with no model
    example: Example | None  # for --sft
    label: bool | str  # the answer that the example teaches


class _TaskRun:
    """Asks a task's questions, and writes the findings, the new table and the scores."""

    def __init__(self, task: Task, options: TaskStage) -> None:
        self.task, self.options = task, options
        self.truth = task.truth(options.labels) if options.labels else {}
        self.shots = _balanced(task.truth(options.examples)) if options.examples else {}
        self.found: dict[Key, Finding] = {}
        self.asked: set[Key] = set()  # of the labelled ones
        self.graded: set[bool] = set()  # whether each yes or no came with a probability
        self.tally, self.taught, self.ids = Counter[str](), Counter[object](), Ids()

    def job(self) -> Job:
        task, options = self.task, self.options
        total = min(task.total(), len(self.truth)) if options.only_labelled else task.total()
        examples = [task.show(key) | {"answer": answer} for key, answer in self.shots.items()]
        return Job(
            name=options.name,
            prompts=Prompts("table", options.prompts),
            items=self.items(),
            process=self.process,
            commit=self.commit,
            total=total,
            lang=options.lang or guess_language(task.sheets[0].head()),
            variables={"examples": examples},
            kind=task.kind,
            stats={"threshold": options.threshold},
            notes=[f"Questions: at most {total:,}."] if options.dry_run else [],
            around=self.around,
            hashes={"--examples": fingerprint(options.examples)} if options.examples else {},
            free_hashes={"--labels": fingerprint(options.labels)} if options.labels else {},
        )

    def items(self) -> Iterator[Key | Rejection]:
        for sheet in {id(sheet): sheet for sheet in self.task.sheets}.values():
            yield from sheet.set_aside()
        for key in self.task.questions():
            if not self.options.only_labelled or key in self.truth:
                yield key

    async def process(self, key: Key, work: Work) -> None:
        task, options = self.task, self.options
        finding, known = task.describe(key), task.evidence(key)
        told = " ".join(worded(work, "evidence", **known.facts).split()) if known else ""
        known = None if options.ask_all else known
        is_settled = bool(known and known.is_clear)
        case = (task.show(key) | {"evidence": told}) if options.sft or not is_settled else {}
        fault, example = None, None
        try:
            if known and is_settled:
                finding |= task.settled(known) | {"reason": told}
            else:
                finding |= await task.answer(key, case, known, work)
                is_found = finding["confidence"] >= options.threshold
                if not finding.setdefault("reason", "") and options.explain and is_found:
                    finding["reason"] = await _reason(task.step, case, finding, work)
        except Reject as drop:
            fault = drop
        own = "" if fault else task.verdict(finding, options.threshold)
        label = self.truth.get(key, own)
        if options.sft and label != "":
            reason = finding["reason"] if label == own else ""
            if example := await _training_row(task.step, case, label, reason, work):
                example.meta.extra = task.describe(key) | {"labelled": key in self.truth}
        work.keep(_Answer(key, finding, fault, is_settled, example, label))

    def commit(self, answer: _Answer, run: RunWriter) -> None:
        if answer.key in self.truth:
            self.asked.add(answer.key)
        self.tally["settled" if answer.is_settled else "asked"] += 1
        if answer.example:
            run.rows("examples.jsonl", "example").write(self.ids.stamp(answer.example).to_row())
            self.tally["examples"] += 1
            self.taught[answer.label] += 1
        if fault := answer.fault:
            raise Reject(fault.reason, fault.detail, orjson.dumps(answer.finding).decode())
        confidence = answer.finding["confidence"]
        if not answer.is_settled and isinstance(self.task.verdict(answer.finding, 0), bool):
            self.graded.add(0 < confidence < 1)
        finding = answer.finding | {"confidence": round(confidence, 4)}
        if confidence >= self.options.threshold:
            self.found[answer.key] = finding
            run.rows(DATA, self.task.kind).write(finding)
            run.manifest.counts.kept += 1
        else:  # a fair answer, so not raised: it must not count towards a stall
            drop = Reject("below_threshold", self.task.doubt(finding))
            run.reject(drop.rejection(self.options.name, orjson.dumps(finding).decode()))

    @contextmanager
    def around(self, run: RunWriter) -> Iterator[None]:
        try:
            yield
        except (StoppedEarly, KeyboardInterrupt):
            self.task.save(run, self.found)
            raise
        self.task.save(run, self.found)
        self._summarise(run.manifest)

    def _summarise(self, manifest: Manifest) -> None:
        tally, words, notes = self.tally, self.options.row_words, manifest.notes
        manifest.stats["questions"] = dict(tally)
        noes = f"{words.no.lower()} {manifest.counts.reasons.get('below_threshold', 0):,}"
        rest = self.task.rest(manifest) or noes
        notes.insert(0, f"That is: {words.kept.lower()} {manifest.counts.kept:,}, {rest}.")
        if tally["settled"]:
            notes.append(
                f"The table itself settled {tally['settled']:,} questions, and the model was asked "
                f"{tally['asked']:,}. --ask-all asks it every one."
            )
        if self.options.sft:
            yes, no = self.taught[True], self.taught[False]
            sides = f" ({yes:,} yes, {no:,} no)" if yes or no else ""
            notes.append(f"Rows in examples.jsonl: {tally['examples']:,}{sides}.")
        if self.graded == {False}:
            notes.append("The backend gave no probabilities, but only yes or no.")
        if self.truth:  # the model was told its examples' answers, so those are not scored
            truth = {key: x for key, x in self.truth.items() if key not in self.shots}
            found = {key: x for key, x in self.found.items() if key not in self.shots}
            scores = manifest.stats["scores"] = self.task.score(found, truth, self.asked)
            figures = [
                f"{name.replace('_', ' ')} {value:{'.3f' if isinstance(value, float) else ','}}"
                for name, value in scores.items()
            ]
            notes.append(f"Against the labels: {', '.join(figures)}.")


def worded(work: Work, step: str, /, **variables: Any) -> str:
    """The text of a template that is not sent as a prompt. --prompts can change it too."""
    return str(work.setting.render(step, work.lang, variables)[-1]["content"])


async def _reason(step: str, case: dict[str, Any], finding: Finding, work: Work) -> str:
    """Empty if the reason is refused. The finding stands even then."""
    shown: dict[str, Any] = {"step": step, "case": case, "finding": finding}
    with suppress(Reject):
        return (await work.reply("explain", max_tokens=160, temperature=0, **shown)).text
    return ""


async def _training_row(
    step: str, case: dict[str, Any], answer: object, reason: str, work: Work
) -> Example | None:
    """The question with its answer and a reason, as in Jellyfish's data. None with no reason."""
    shown: dict[str, Any] = {"step": step, "case": case, "answer": answer}
    try:
        reason = reason or await work.ask("reason", max_tokens=160, temperature=0, **shown)
    except Reject:
        return None
    system, *_, asked, answered, _ = work.setting.render("reason", work.lang, shown)
    turns = [  # without the worked examples
        Message(role="system", content=f"{system['content']}\n{worded(work, 'with_reason')}"),
        Message(**asked),
        Message(role="assistant", content=f"{answered['content']}\n{reason}"),
    ]
    meta = Meta(lang=work.lang, strategy=f"table-{step}", model=work.setting.model_name())
    return Example(messages=turns, meta=meta)


def _balanced(examples: Truth) -> Truth:
    """Yes and no in turn: a small model copies whichever it has seen more of."""
    sides = [[key for key in examples if bool(examples[key]) == side] for side in (True, False)]
    mixed = filter(None, itertools.chain(*itertools.zip_longest(*sides)))
    return {key: examples[key] for key in itertools.islice(mixed, _MOST_EXAMPLES)}
