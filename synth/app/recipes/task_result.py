"""How `task-to-model` ends: one table of the teacher and the students, and what it means."""

from pathlib import Path
from typing import Any, NamedTuple

from synth.app.recipes.result import aligned, reviewed_rows, teaching_cost, training_cost
from synth.app.recipes.step import Step
from synth.app.recipes.task_plan import FEWEST_HELD_OUT, TaskPlan
from synth.io.runs.manifest import Manifest
from synth.io.runs.progress import money
from synth.training.evaluation.figures import figures
from synth.training.evaluation.wording import doubt, outcome, percent

_TEACHER, _BASELINE, _TUNED = "teacher", "on the examples alone", "tuned student"
_TESTS = {
    "test": "test rows",
    "examples": "of your examples, held out",
    "inputs": "logged calls, held out",
    "generated": "generated rows, held out",
}
_CAUTIONS = {
    "inputs": "The scores are agreement with the logged answers, which may be wrong themselves. ",
    "generated": (
        "THE SCORES REST ON GENERATED ROWS: they are agreement with the teacher, and say little "
        f"about real inputs. Give the task a 'test', or {2 * FEWEST_HELD_OUT} examples or more. "
    ),
}


class _Line(NamedTuple):
    """One model's row of the table."""

    model: str
    score: float | None
    interval: tuple[float, float] | None
    doubt: str  # the score's range, if answers are undecided
    input_tokens: float | None  # of a call, on average
    output_tokens: float | None
    cost: str

    def cells(self) -> list[str]:
        interval = "{} to {}".format(*map(percent, self.interval)) if self.interval else ""
        tokens = (
            f"{self.input_tokens:,.0f} + {self.output_tokens:,.0f}" if self.input_tokens else ""
        )
        return [
            percent(self.score),
            "; ".join(filter(None, [interval, self.doubt])),
            tokens,
            self.cost,
        ]


def put_task_result(plan: TaskPlan, steps: list[Step], out: Path, manifest: Manifest) -> None:
    """`stats.table` has each row's figures by its title, and `stats.table_rows` the cells."""
    named = {step.name: step for step in steps}
    if not {"eval", "train"} <= named.keys():
        return
    students = Manifest.load(named["eval"].folder).stats
    metric, table = students["metric"], dict[str, _Line]()
    if teacher := named.get("teacher"):
        table[_TEACHER] = _teacher_line(teacher, metric)
    making = [x for x in steps if x.output != "scores" and x.name != "baseline"]
    costs = {_TUNED: ", ".join(filter(None, [teaching_cost(making, out), training_cost(making)]))}
    titles = {named["train"].base: "untuned student"}
    if baseline := named.get("baseline"):
        titles[str(baseline.folder)], costs[_BASELINE] = _BASELINE, training_cost([baseline])
    roles = students["models"]
    for role in sorted(roles, key=lambda role: role == "model"):
        title = _TUNED if role == "model" else titles.get(name := roles[role], name)
        table[title] = _line(students, roles[role], metric, costs.get(title, ""))
    own = table[_TUNED]
    sentence = (
        f"The tuned student scores {percent(own.score) if own.score is not None else own.doubt} "
        f"by '{metric}', on {students['questions'][metric]:,} {_TESTS[plan.test_origin]}"
    )
    if teacher and (test := _against_teacher(named["eval"].folder, teacher.folder, metric)):
        sentence += f", and the teacher {percent(table[_TEACHER].score)}; {outcome(test)}"
        manifest.stats["against_teacher"] = test
    sentence = f"{_CAUTIONS.get(plan.test_origin, '')}{sentence}."
    manifest.stats |= {"table": {x: line._asdict() for x, line in table.items()}}
    rows = [["", metric, "95% interval", "tokens a call", "cost"]]
    rows += [[title, *line.cells()] for title, line in table.items()]
    manifest.stats |= {"table_rows": rows, "test_origin": plan.test_origin, "result": sentence}
    manifest.notes += [
        f"Try it: synth chat --model {out}",
        f"Serve it: synth export {out} --format gguf --out model.gguf",
        "\n".join(["", *aligned(rows), ""]),
        sentence,
    ]


def _line(stats: dict[str, Any], name: str, metric: str, cost: str) -> _Line:
    score, interval = (stats[key][name].get(metric) for key in ("scores", "intervals"))
    read, written = (stats["answers"][name].get(f"mean_{x}_tokens") for x in ("input", "output"))
    return _Line(name, score, interval, doubt(stats, name, metric), read, written, cost)


def _teacher_line(step: Step, metric: str) -> _Line:
    stats = (manifest := Manifest.load(step.folder)).stats
    line = _line(stats, stats["models"]["model"], metric, "")
    model = manifest.settings["model"]
    counts = {"input_price": line.input_tokens, "output_price": line.output_tokens}
    if not all(count and model.get(price) is not None for price, count in counts.items()):
        return line
    cost = sum(count * model[price] for price, count in counts.items()) / 1000  # prices: a million
    return line._replace(cost=f"{money(cost)} for 1,000 calls")


def _against_teacher(students: Path, teacher: Path, metric: str) -> dict[str, Any]:
    """The paired test, on the questions that both evaluations have. Empty if there are none."""
    taught = {row.example.id: next(iter(row.answers.values())) for row in reviewed_rows(teacher)}
    rows = []
    for row in reviewed_rows(students):
        own, theirs = next(iter(row.answers.values())), taught.get(row.example.id)
        if theirs and metric in own.scores and own.scores.keys() == theirs.scores.keys():
            row.answers = {_TUNED: own, _TEACHER: theirs}
            rows.append(row)
    models = {"model": _TUNED, "against": _TEACHER}
    return figures(rows, models, [metric])["comparison"][metric] if rows else {}
