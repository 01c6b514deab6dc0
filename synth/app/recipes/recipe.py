"""`synth run`: a recipe's steps in turn, under one lock, journal and budget."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field
from pydantic_core import to_jsonable_python

from synth.app.recipes.decisions import hand_down, take_up
from synth.app.recipes.gate import judge_teacher
from synth.app.recipes.outputs import gather
from synth.app.recipes.recipe_file import BUILT_IN, load_recipe
from synth.app.recipes.result import last_scores, result
from synth.app.recipes.set_ups import put_set_ups
from synth.app.recipes.staleness import is_unchanged, signature
from synth.app.recipes.step import Step
from synth.app.recipes.student import refuse_unfit_student
from synth.app.recipes.task_plan import MINOR_STEPS
from synth.app.recipes.task_result import put_task_result
from synth.core.command import Command, as_function
from synth.core.errors import StoppedEarly, SynthError
from synth.core.options import Location, NameOrPath, OrObject, Out, Positional, Source, as_list
from synth.core.records import digest
from synth.io.runs.folder import RunWriter, open_run
from synth.io.runs.migration import RECIPE_STEP
from synth.io.runs.run import Run
from synth.io.runs.run_state import DATA, REJECTED
from synth.llm.model import Model, ModelChoice
from synth.llm.runner.budget import Budget
from synth.llm.runner.preview import Preview

_MOST_GROWTH = 4  # of one top-up, so that a poor first sample cannot set off a huge order


class RunRecipe(Command):
    """Run the stages of a recipe. A rerun redoes only the steps that changed."""

    name = "run"
    example = "documents-to-model --input manuals/ --set train.epochs=2 --out runs/manuals"
    must_keep_rows = True

    recipe: Positional[NameOrPath[Location]] = Field(
        description=f"a YAML file, or one of: {', '.join(BUILT_IN)}"
    )
    out: Out
    input: OrObject[Source] = ()
    """what the first step reads"""
    set: dict[str, Any] | None = None
    """change options, as in: filter.target=500 encode.pack=true"""
    dry_run: bool = False
    """check the recipe, show its steps and run none"""
    update: bool = False
    """redo the steps that an older Synth made otherwise, though that may buy replies"""
    model: ModelChoice = None
    budget: Budget | None = None

    def execute(self) -> Run:
        source, model = as_list(self.input), Model.of(self.model)
        plan = load_recipe(self.recipe, Path(self.out), source, self.set or {}, model, self.budget)
        if plan.task:
            rows = plan.task.task.language_sample()
            refuse_unfit_student(rows, [step for step in plan.steps if step.enabled])
        if self.dry_run:
            return _preview(plan.steps, self.out)
        settings = {
            "recipe": self.recipe,
            "input": self.input,
            "out": self.out,
            "model": plan.model,
            "budget": plan.budget,
        }
        steps = [step for step in plan.steps if step.enabled and step.output != "page"]
        reports = [step for step in plan.steps if step.enabled and step.output == "page"]
        with open_run(self.out, self.name, settings, inputs=self.input, replays=True) as writer:
            if writer.previous and writer.previous.usage:
                writer.manifest.usage = writer.previous.usage.model_copy(update={"sent": 0})
            _resume_top_ups(steps)
            course = _Course(steps, reports, writer, self.update)
            for step in course.with_records:
                take_up(writer.path, step.data_folder, is_last=step is course.with_records[-1])
            for count, step in enumerate(steps, 1):
                _reach_target(steps[:count], course)
                made = step.manifest()
                if made and step.at_least is not None:
                    writer.manifest.notes += judge_teacher(step, made)
                if made and made.outputs.get(DATA) in ("document", "example" if count == 1 else ""):
                    refuse_unfit_student(Run(step.folder).records(), steps)
            gather(steps, course.ran, writer, MINOR_STEPS if plan.task else ())
            due = [report for report in reports if _is_due(report, steps, bool(course.ran), writer)]
            if plan.task:
                put_task_result(plan.task, steps, writer.path, writer.manifest)
            elif sentence := result(steps, writer.path):
                if (last := last_scores(steps)) and last.scored:
                    sentence += put_set_ups(last.folder, writer.manifest)
                writer.manifest.stats["result"] = sentence
                writer.manifest.notes.append(sentence)
        for report in due:  # only now does the folder hold what it is to show
            report.built().run()
        return Run(self.out)


run = as_function(RunRecipe, "run")


@dataclass
class _Course:
    """One run of a recipe."""

    steps: list[Step]
    reports: list[Step]
    writer: RunWriter
    update: bool
    ran: list[str] = field(default_factory=list)

    @property
    def with_records(self) -> list[Step]:
        return [step for step in self.steps if step.output in ("rows", "new rows")]

    def run_step(self, step: Step) -> None:
        """Run it unless it is up to date, and hand it the decisions made on the recipe."""
        if self._must_run(step):
            self._run(step)
        if step in self.with_records:
            hand_down(self.writer.path, step.data_folder, is_last=step is self.with_records[-1])

    def _must_run(self, step: Step) -> bool:
        if not ((made := step.manifest()) and is_unchanged(step)):
            return True
        if made.version != step.stage.version:  # it is redone unasked only if that is free
            rest = self.steps[self.steps.index(step) :]
            if self.update or not any(x.target or x.built().spends() for x in rest):
                return True
        return step.name not in self.ran and step.built().may_change()

    def _run(self, step: Step) -> None:
        self.writer.move_on(steps=[x.name for x in self.steps], reached=self.steps.index(step))
        for path in (Path(report.options["out"]) for report in self.reports):
            if path.suffix == ".html":  # it would go on saying "done"
                path.unlink(missing_ok=True)
        # A changed recipe is leave to replace a step, but not one that another release paid for.
        is_inherited = (earlier := step.manifest()) and earlier.is_of_another_release
        guarded = is_inherited and not self.update and "update" in step.options
        step.folder.mkdir(parents=True, exist_ok=True)
        try:
            step.built(**({"update": False} if guarded else {})).run()
        except SynthError as error:
            where = f" Its {REJECTED} is in {step.folder}." if REJECTED in str(error) else ""
            raise type(error)(f"Step '{step.name}': {error}{where}") from error
        self.ran.append(step.name)
        if made := step.manifest():
            is_left = earlier and made.is_of_another_release
            made.version = made.version if is_left else step.stage.version
            made.hashes[RECIPE_STEP] = signature(step, made.version)
            made.save(step.folder)
            made.back_up(step.folder)


def _is_due(report: Step, steps: list[Step], any_ran: bool, writer: RunWriter) -> bool:
    """Whether a report must be written. An outdated one goes at once, in case the run is killed."""
    path, previous = Path(report.options["out"]), writer.previous
    shown = [to_jsonable_python(report.options), [step.name for step in steps]]
    shown += filter(None, [writer.manifest.stats.get("decisions")])
    now = writer.manifest.hashes[report.name] = digest(shown)
    due = any_ran or not (previous and previous.hashes.get(report.name) == now and path.is_file())
    if due and path.suffix == ".html":
        path.unlink(missing_ok=True)
    writer.manifest.notes.append(f"{report.name}: {path}" + ("" if due else " (unchanged)"))
    return due


def _preview(steps: list[Step], out: Location) -> Preview:
    """Prompts are shown for the steps whose input is there already."""
    preview = Preview(out, "run")
    cleanings = [x for x in steps if x.enabled and x.output == "rows" and x.kind == "document"]
    uncleaned = {
        str(step.folder): step.built().inputs() for step in cleanings if not step.folder.exists()
    }
    _resume_top_ups([step for step in steps if step.enabled])
    for step in steps:
        if not step.enabled:
            preview.manifest.notes.append(f"{step.name}: switched off")
            continue
        model = f" --model {step.options['model']}" if step.options.get("model") else ""
        place = step.options["out"] if step.output == "page" else step.folder
        command = " ".join([step.command, step.options.get("strategy", "")]).strip()
        preview.manifest.notes.append(f"{step.name}: synth {command}{model} -> {place}")
        if step.target:
            preview.manifest.notes.append(
                f"Rows are generated until it keeps {step.target:,}, which may cost far more than "
                f"is shown above. --set {step.name}.target=N changes that."
            )
        if (raw := uncleaned.get(str(step.options.get("corpus")))) is not None:
            step.options["corpus"] = raw
            preview.manifest.notes.append("Its prompts show the documents before cleaning.")
        inputs = [value for key in step.data_options() for value in as_list(step.options[key])]
        missing = any(isinstance(value, Path) and not value.exists() for value in inputs)
        if "dry_run" in step.flags and not missing and all(map(Path.exists, step.uses)):
            shown = step.built(dry_run=True).run()
            preview.prompts |= {f"{step.name}: {k}": v for k, v in shown.prompts.items()}
            preview.manifest.notes += shown.manifest.notes
    return preview


def _resume_top_ups(steps: list[Step]) -> None:
    """Start from the `n` that an earlier top-up reached, so that a rerun changes nothing."""
    for index, step in enumerate(steps):
        target = next((later.target for later in steps[index:] if later.target), None)
        if step.makes_more and target:
            earlier = step.manifest()
            reached = earlier and earlier.settings.get("n")
            ordered = sum(s.options.get("n", 0) for s in steps[:index] if s.makes_more)
            rest = target - ordered if ordered < target else target
            step.options["n"] = max(step.options.get("n", rest), reached or 0)


def _reach_target(steps: list[Step], course: _Course) -> None:
    """Run the last of `steps`. While it keeps less than its target, generate more."""
    last, fruitless, before = steps[-1], 0, -1
    course.run_step(last)
    while last.target and (kept := Run(last.folder).kept) < last.target:
        fruitless, before = (fruitless + 1 if kept <= before else 0), kept
        makers = [step for step in steps if step.makes_more]
        able = [step for step in makers if Run(step.folder).kept >= step.options["n"]]
        if not able:
            return
        if fruitless >= 2 and kept < last.target * 0.9:
            raise StoppedEarly(
                f"More generation adds nothing after '{last.name}', which drops rows for: "
                f"{Run(last.folder).manifest.counts.commonest(3)}. Read its {REJECTED}."
            )
        growth = min(last.target / max(kept, 1) * (1 + fruitless / 10), _MOST_GROWTH)
        able[-1].options["n"] = math.ceil(able[-1].options["n"] * growth)
        for step in steps[steps.index(able[-1]) :]:
            course.run_step(step)
