"""`synth eval`: score a model, or two side by side, on questions with reference answers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import orjson

from synth.core.errors import StoppedEarly, SynthError, unknown
from synth.core.input_log import input_notes
from synth.core.options import Columns, Input, Out, about, as_list, command
from synth.core.records import Rejection
from synth.io.examples.example_reader import read_tests
from synth.io.runs.folder import RunWriter
from synth.io.runs.run import Run
from synth.io.runs.run_records import DATA
from synth.io.sources.paths import expand, fingerprint
from synth.llm.model import Model
from synth.llm.prompts import Prompts
from synth.llm.runner.budget import Budget
from synth.llm.runner.calls import JUDGE, MAIN
from synth.llm.runner.execute import execute
from synth.llm.runner.job import DryRun, Job, ModelChoice, PromptFolder, Update
from synth.llm.runner.work import Work, all_of
from synth.training.evaluation import summary
from synth.training.evaluation.figures import Scored, figures
from synth.training.evaluation.questions import METRICS, Question, QuestionReader
from synth.training.evaluation.scoring import Answer, answer, shown, with_choices

AGAINST = "against"


@command
def evaluate(
    source: Input,
    *,
    out: Out,
    metric: Annotated[
        str | Sequence[str],
        about(f"{', '.join(METRICS)}; the first gives the result (default: what suits the rows)"),
    ] = (),
    n: Annotated[int | None, about("score only the first N questions", ge=1)] = None,
    closed_book: Annotated[
        bool, about("ask the bare question, without the row's context or input column")
    ] = False,
    template: Annotated[
        str, about("word each question from its columns, as in '{{ title }}: {{ question }}'")
    ] = "",
    system: Annotated[str, about("a system prompt, in place of the rows' own")] = "",
    model: ModelChoice = None,
    against: ModelChoice = None,
    judge_model: ModelChoice = None,
    budget: Budget | None = None,
    prompts: PromptFolder = None,
    dry_run: DryRun = False,
    update: Update = False,
    columns: Columns = None,
) -> Run:
    """Score a model, or two side by side, on examples with reference answers.

    Answers are greedy, and one that is empty, refused or failed counts as wrong.
    Another --metric reuses the answers in the folder.
    """
    settings = {k: v for k, v in locals().items() if k not in ("out", "dry_run", "update")}
    asked = _metrics(as_list(metric), bool(judge_model))
    main = Model.of(model)
    others = {AGAINST: against, JUDGE: judge_model}
    roles = {role: Model.of(other).near(main) for role, other in others.items() if other}
    tested = {MAIN: main} | {role: x for role, x in roles.items() if role == AGAINST}
    # Most servers cannot score a given text.
    served = ["likelihood"] * any(x.kind == "openai" for x in tested.values())
    added = ["judge"] * bool(judge_model)
    reader = QuestionReader(asked, added, served, closed_book, template, system)
    rows = reader.read(read_tests(source, columns))
    evaluation = _Evaluation(tested, asked)
    items = evaluation.take(rows, n)
    notes = list(summary.reading_notes(evaluation.questions))
    if any(x.temperature or x.top_p for x in tested.values()):
        notes.append("Answers are greedy, so --temperature and --top-p have no effect.")
    job = Job(
        name="eval",
        prompts=Prompts("eval", prompts),
        items=items,
        process=evaluation.process,
        commit=evaluation.keep,
        total=len(items),
        roles=roles,
        scored_roles=[role for role, x in tested.items() if x.name],
        most_yield=1,
        may_stall=False,
        inputs=expand(source),
        settings=settings,
        notes=notes,
        around=evaluation.around,
        missed=partial(_missed, Path(out)),
        hashes={"source": fingerprint(source)},
        options={k: settings[k] for k in ("closed_book", "template", "system", "columns")},
    )
    return execute(job, out, main, budget, dry_run, update)


def _metrics(names: list[str], has_judge: bool) -> list[str]:
    found = [name.lower().replace("_", "-") for name in names]
    for name in found:
        if name not in METRICS:
            raise unknown("metric", name, METRICS)
    if "judge" in found and not has_judge:
        raise SynthError("The judge metric needs a model to judge. Name one with --judge-model.")
    return list(dict.fromkeys(found))


def _missed(out: Path) -> set[str]:
    """The questions that a model got wrong in the folder's last run, if its rows are there."""
    missed = set()
    with suppress(OSError, ValueError, LookupError, TypeError), (out / DATA).open("rb") as rows:
        for row in rows:
            scored = orjson.loads(orjson.loads(row)["meta"]["extra"])["eval"]
            if not all(
                any(y == 1 for y in x["scores"].values()) for x in scored["answers"].values()
            ):
                missed.add(scored["question"])
    return missed


@dataclass
class _Evaluation:
    """One run's state."""

    models: dict[str, Model]  # those under test, by role
    asked: list[str]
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
        """As the user typed them, or else as the server or the default has them."""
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
        work.lang = question.lang
        question = with_choices(question, work)
        limit = self.models[MAIN].max_tokens  # one for both, since length helps "contains"
        answers = await all_of(answer(question, role, limit, work) for role in self.models)
        work.keep(Scored(question, answers))

    def keep(self, row: Scored, run: RunWriter) -> None:
        self._scored.append(row)
        question, answers = row.question, zip(self._names(run), row.answers, strict=True)
        references = question.accepted or [shown(question.reference, question.calls or [])]
        question.example.meta.extra["eval"] = {
            "question": question.text,
            "references": list(filter(None, references)),
            "answers": {name: _stored(answer) for name, answer in answers},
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
        for metric in ("likelihood", "judge"):
            for at, name in enumerate(names):
                answers = [row.answers[at] for row in self._scored]
                tried = [x for x in answers if metric in x.scores and "answer" not in x.failures]
                if tried and all(metric in x.failures for x in tried):
                    raise SynthError(
                        f"The metric '{metric}' failed on every question for {name} "
                        f"({tried[0].failures[metric]}: {tried[0].detail}). "
                        "Use another model for it, or leave it out."
                    )


def _stored(answer: Answer) -> dict[str, Any]:
    fields = {"text": answer.text, "scores": answer.scores, "loss": answer.loss}
    optional: dict[str, Any] = {
        "cut_off": answer.cut_off,
        "failures": answer.failures,
        "detail": answer.detail,
    }
    optional["constraints_met"] = answer.met
    return {k: v for k, v in fields.items() if v is not None} | {
        k: v for k, v in optional.items() if v
    }
