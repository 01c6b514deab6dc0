"""`synth eval`: score a model, or two side by side, on questions with reference answers."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import orjson
from pydantic import Field

from synth.checks.scorers.scorers import ScorerOptions, Scorers, scorer_files, scorer_names
from synth.core.command import as_function
from synth.core.errors import StoppedEarly, SynthError
from synth.core.input_log import input_notes
from synth.core.options import Columns, Input, as_list
from synth.core.records import Message, Rejection
from synth.io.examples.example_reader import read_tests
from synth.io.runs.folder import RunWriter
from synth.io.runs.manifest import Manifest
from synth.io.runs.run import Run
from synth.io.runs.run_state import DATA
from synth.io.sources.paths import fingerprint
from synth.llm.model import Model, ModelChoice
from synth.llm.prompts import Prompts
from synth.llm.runner.calls import JUDGE, MAIN
from synth.llm.runner.job import Job
from synth.llm.runner.model_stage import ModelStage
from synth.llm.runner.work import Work, all_of
from synth.text.language_detection import language_of
from synth.training.evaluation import summary
from synth.training.evaluation.figures import Scored, figures
from synth.training.evaluation.questions import (
    LIKELIHOOD,
    Question,
    QuestionReader,
    question_template,
)
from synth.training.evaluation.scoring import answer, with_choices

AGAINST = "against"


class Evaluate(ScorerOptions, ModelStage):
    """Score a model, or two side by side, on examples with reference answers.

    Answers are greedy, and one that is empty, refused or failed counts as wrong.
    Another --metric reuses the answers in the folder.
    """

    name = "eval"
    example = "test.jsonl --model runs/student --against Qwen/Qwen2.5-0.5B-Instruct --out runs/eval"
    output = "scores"
    report_section = "scores"

    source: Input
    metric: str | Sequence[str] = ()
    """scorers, such as contains, exact, choice, judge, likelihood or FILE.py:FUNCTION; the first
    gives the result (default: what suits the rows)"""
    n: int | None = Field(None, ge=1)
    """score only the first N questions"""
    closed_book: bool = False
    """ask the bare question, without the row's context or input column"""
    template: str = ""
    """word each question from its columns, as in '{{ title }}: {{ question }}'"""
    system: str = ""
    """a system prompt, in place of the rows' own"""
    against: ModelChoice = None
    """a model to compare with"""
    judge_model: ModelChoice = None
    """a model that marks the answers, as the metric 'judge'"""
    columns: Columns = None

    @cached_property
    def metrics(self) -> list[str]:
        return scorer_names(as_list(self.metric), also=[LIKELIHOOD])

    def check(self) -> None:
        if "judge" in self.metrics and not self.judge_model:
            raise SynthError(
                "The judge metric needs a model to judge. Name one with --judge-model."
            )
        question_template(self.template)

    def may_change(self) -> bool:
        """Only a run can tell whether a served model's weights are still the same."""
        return super().may_change() or any(x.kind == "openai" for x in self._tested().values())

    def linked_files(self) -> list[Path]:
        return scorer_files(self.metrics)

    def recipe_notes(self, manifest: Manifest) -> list[str]:
        return [note for note in manifest.notes if note != manifest.stats.get("result")]

    def execute(self) -> Run:
        tested, scorers = self._tested(), Scorers(self.metrics, self)
        # Most servers cannot score a given text.
        served = [LIKELIHOOD] if any(x.kind == "openai" for x in tested.values()) else []
        added = ["judge"] if self.judge_model else []
        wording = {name: getattr(self, name) for name in ("closed_book", "template", "system")}
        reader = QuestionReader(scorers, self.metrics, added, served, **wording)
        evaluation = _Evaluation(tested, self.metrics, scorers)
        items = evaluation.take(reader.read(read_tests(self.source, self.columns)), self.n)
        notes = list(summary.reading_notes(evaluation.questions))
        if any(x.temperature or x.top_p for x in tested.values()):
            notes.append("Answers are greedy, so --temperature and --top-p have no effect.")
        judge = self.judge_model and Model.of(self.judge_model).as_peer_of(tested[MAIN])
        job = Job(
            name=self.name,
            prompts=Prompts("eval", self.prompts),
            items=items,
            process=evaluation.process,
            commit=evaluation.keep,
            total=len(items),
            roles={AGAINST: tested.get(AGAINST), JUDGE: judge},
            scored_roles=[role for role, x in tested.items() if x.name],
            most_yield=1,
            may_stall=False,
            notes=notes,
            around=evaluation.around,
            missed=partial(_missed, Path(self.out)),
            hashes={"source": fingerprint(self.source)},
            free_hashes={file.name: fingerprint(file) for file in self.linked_files()},
            options=wording | {"columns": self.columns},
        )
        with closing(scorers):
            return self.run_job(job)

    def _tested(self) -> dict[str, Model]:
        """The models under test, by role."""
        models = {MAIN: Model.of(self.model)}
        if self.against:
            models[AGAINST] = Model.of(self.against).as_peer_of(models[MAIN])
        return models


evaluate = as_function(Evaluate, "evaluate")


def _missed(out: Path) -> set[str]:
    """The questions that a model got wrong in the folder's last run, if its rows are there."""
    missed = set()
    with suppress(OSError, ValueError, LookupError, TypeError), (out / DATA).open("rb") as rows:
        for row in rows:
            scored = orjson.loads(orjson.loads(row)["meta"]["extra"])["eval"]
            if any(1 not in answer["scores"].values() for answer in scored["answers"].values()):
                missed.add(scored["question"])
    return missed


@dataclass
class _Evaluation:
    """Has the models answer each question, and adds the scores to the manifest at the end."""

    models: dict[str, Model]  # those under test, by role
    asked: list[str]
    scorers: Scorers
    questions: list[Question] = field(default_factory=list)
    _spare: list[Question] = field(default_factory=list)
    _scored: list[Scored] = field(default_factory=list)
    _run: RunWriter | None = None  # a dry run has none

    def take(self, rows: list[Question | Rejection], n: int | None) -> list[Question | Rejection]:
        """The job's items: every rejection, and the first `n` questions."""
        questions = [row for row in rows if isinstance(row, Question)]
        self.questions, self._spare = questions[:n], questions[n or len(questions) :]
        if not questions:
            first = next((f" ({x.detail})" for x in rows if isinstance(x, Rejection)), "")
            raise SynthError(
                f"No row can be scored{first}. "
                "Name the answers' column with --columns output=NAME, or choose another --metric."
                + "".join(f" {note}" for note in input_notes())
            )
        for name in self.asked:
            if not any(name in question.metrics for question in self.questions):
                raise SynthError(f"No row has what the metric '{name}' needs. Leave it out.")
        spare = set(map(id, self._spare))
        return [row for row in rows if id(row) not in spare]

    def _names(self, run: RunWriter) -> list[str]:
        """The tested models' names: as typed, or else as the server or the default has them."""
        hashes = run.manifest.hashes
        known = [hashes[role if role == MAIN else f"{role} model"] for role in self.models]
        models = list(self.models.values())
        names = [x.name or name.partition("@")[0] for x, name in zip(models, known, strict=True)]
        if len(models) == 2 and known[0] == known[1] and models[0].base_url != models[1].base_url:
            raise SynthError(
                f"Both servers call their model '{known[0]}', so the journal would take one's "
                "answers for the other's. Serve them under different names."
            )
        return [names[0], *(f"{x} (against)" if x == names[0] else x for x in names[1:])]

    async def process(self, question: Question, work: Work) -> None:
        if self._run:
            self._names(self._run)  # refuses before anything is sent
        work.lang = language_of(question.example)
        question = with_choices(question, work)
        limit = self.models[MAIN].max_tokens  # one for both, since length helps "contains"
        answers = await all_of(
            answer(question, self.scorers, role, limit, work) for role in self.models
        )
        work.keep(Scored(question, answers))

    def keep(self, row: Scored, run: RunWriter) -> None:
        self._scored.append(row)
        question, answers = row.question, zip(self._names(run), row.answers, strict=True)
        calls = [{"function": call} for call in question.calls or ()]
        right = Message(role="assistant", content=question.reference, tool_calls=calls)
        references = question.accepted or [right.with_calls()]
        question.example.meta.extra["eval"] = {
            "question": question.text,
            "references": list(filter(None, references)),
            "answers": {name: answer.to_row() for name, answer in answers},
        }
        run.keep(question.example)

    @contextmanager
    def around(self, run: RunWriter) -> Iterator[None]:
        self._run, notes = run, run.manifest.notes
        for question in self._spare:
            run.leave_unused(question.example)
        try:
            yield
        except StoppedEarly:
            done = f"{len(self._scored):,} of {len(self.questions):,}"
            notes.append(f"There are no scores yet: {done} questions are answered.")
            raise
        names = self._names(run)
        self._refuse_unmeasured(names)
        stats = figures(self._scored, names, self.asked)
        notes += summary.cautions(self._scored, stats)
        stats |= {"cautions": list(notes), "result": summary.result(stats)}
        notes += [*summary.score_lines(stats), stats["result"]]
        run.manifest.stats |= stats

    def _refuse_unmeasured(self, names: list[str]) -> None:
        """A score of 0 would hide that a metric never worked."""
        for metric in (LIKELIHOOD, "judge"):
            for at, name in enumerate(names):
                answers = [row.answers[at] for row in self._scored]
                tried = [x for x in answers if metric in x.scores and "answer" not in x.failures]
                if tried and all(metric in x.failures for x in tried):
                    raise SynthError(
                        f"The metric '{metric}' failed on every question for {name} "
                        f"({tried[0].failures[metric]}: {tried[0].detail}). "
                        "Use another model for it, or leave it out."
                    )
