"""`synth run`: a recipe's steps in turn, under one lock, journal and budget."""

import math
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic_core import to_jsonable_python

from synth.app.commands import COMMANDS
from synth.app.recipes.decisions import hand_down, restored_in
from synth.app.recipes.inputs import NO_DATA, data_folder
from synth.app.recipes.recipe_file import BUILT_IN, load_recipe
from synth.app.recipes.result import result
from synth.app.recipes.step import Step
from synth.app.recipes.student import refuse_unfit_student
from synth.core.errors import StoppedEarly, SynthError
from synth.core.in_memory import InMemory
from synth.core.options import Location, Out, Source, about, as_list, command
from synth.core.records import digest
from synth.io.runs.decisions import read_decisions
from synth.io.runs.folder import RunWriter, open_run
from synth.io.runs.manifest import RECIPE_STEP, Manifest
from synth.io.runs.run import Run
from synth.io.runs.run_records import (
    DATA,
    RECORD_KINDS,
    REJECTED,
    UNUSED,
    decisions_hash,
    is_run,
    read_run,
    records_held,
)
from synth.io.sources.paths import fingerprint
from synth.llm.model import Model
from synth.llm.runner.budget import Budget
from synth.llm.runner.job import ModelChoice
from synth.llm.runner.preview import Preview
from synth.training.encoding.summary import shown_samples

_MOST_GROWTH = 4  # of one top-up, so that a poor first sample cannot set off a huge order


@command
def run(
    recipe: Annotated[Location, about(f"a YAML file, or one of: {', '.join(BUILT_IN)}")],
    *,
    out: Out,
    input: Annotated[Source, about("what the first step reads")] = (),
    set: Annotated[
        dict[str, Any] | None, about("change options, as in: filter.target=500 encode.pack=true")
    ] = None,
    dry_run: Annotated[bool, about("check the recipe, show its steps and run none")] = False,
    model: ModelChoice = None,
    budget: Budget | None = None,
) -> Run:
    """Run the stages of a recipe. A rerun redoes only the steps that changed."""
    plan = load_recipe(recipe, Path(out), as_list(input), set or {}, Model.of(model), budget)
    if dry_run:
        return _preview(plan.steps, out)
    settings = {"recipe": recipe, "input": input, "model": plan.model, "budget": plan.budget}
    steps = [step for step in plan.steps if step.enabled and step.command != "report"]
    reports = [step for step in plan.steps if step.enabled and step.command == "report"]
    with open_run(out, "run", settings, inputs=input, replays=True) as writer:
        if writer.previous and writer.previous.usage:
            writer.manifest.usage = writer.previous.usage.model_copy(update={"sent": 0})
        _resume_top_ups(steps)
        course = _Course(steps, reports, writer)
        for count, step in enumerate(steps, 1):
            _reach_target(steps[:count], course)
            if step.command == "clean":
                refuse_unfit_student(Run(step.folder), steps)
        ran = course.ran
        _gather(steps, ran, writer)
        due = [report for report in reports if _is_due(report, steps, bool(ran), writer)]
        if sentence := result(steps, writer.path):
            writer.manifest.stats["result"] = sentence
            writer.manifest.notes.append(sentence)
    for report in due:  # only now does the folder hold what it is to show
        COMMANDS[report.command].load()(**report.arguments())
    return Run(out)


@dataclass
class _Course:
    """One run of a recipe."""

    steps: list[Step]
    reports: list[Step]
    writer: RunWriter
    ran: list[str] = field(default_factory=list)

    def begin(self, step: Step) -> None:
        self.writer.move_on(steps=[x.name for x in self.steps], reached=self.steps.index(step))
        for path in (Path(report.options["out"]) for report in self.reports):
            if path.suffix == ".html":  # it would go on saying "done"
                path.unlink(missing_ok=True)

    def hand_down_decisions(self, step: Step) -> None:
        with_records = [x for x in self.steps if x.command not in (*NO_DATA, "encode")]
        if step in with_records:
            hand_down(self.writer.path, data_folder(step), is_last=step is with_records[-1])


def _is_due(report: Step, steps: list[Step], any_ran: bool, writer: RunWriter) -> bool:
    """Whether a report must be written. An outdated one goes at once, in case the run is killed."""
    path, previous = Path(report.options["out"]), writer.previous
    shown = [to_jsonable_python(report.options), [step.name for step in steps]]
    shown += filter(None, [writer.manifest.stats.get("decisions")])
    signature = writer.manifest.hashes[report.name] = digest(shown)
    due = any_ran or not (
        previous and previous.hashes.get(report.name) == signature and path.is_file()
    )
    if due and path.suffix == ".html":
        path.unlink(missing_ok=True)
    writer.manifest.notes.append(f"{report.name}: {path}" + " (unchanged)" * (not due))
    return due


def _preview(steps: list[Step], out: Location) -> Preview:
    """Prompts are shown for the steps whose input is there already."""
    preview = Preview(out, "run")
    cleanings = [x for x in steps if x.enabled and x.command == "clean" and not x.folder.exists()]
    uncleaned = {str(step.folder): step.options["source"] for step in cleanings}
    for step in steps:
        if not step.enabled:
            preview.manifest.notes.append(f"{step.name}: switched off")
            continue
        model = f" --model {step.options['model']}" if step.options.get("model") else ""
        place = step.options["out"] if step.command == "report" else step.folder
        preview.manifest.notes.append(f"{step.name}: synth {step.command}{model} -> {place}")
        if (raw := uncleaned.get(str(step.options.get("corpus")))) is not None:
            step.options["corpus"] = raw
            preview.manifest.notes.append("Its prompts show the documents before cleaning.")
        inputs = [value for key in step.data_options() for value in as_list(step.options[key])]
        missing = any(isinstance(value, Path) and not value.exists() for value in inputs)
        if step.takes("dry_run") and not missing:
            shown = COMMANDS[step.command].load()(**step.arguments(), dry_run=True)
            preview.prompts |= {f"{step.name}: {k}": v for k, v in shown.prompts.items()}
            preview.manifest.notes += shown.manifest.notes
    return preview


def _resume_top_ups(steps: list[Step]) -> None:
    """Start from the `n` that an earlier top-up reached, so that a rerun changes nothing."""
    for index, step in enumerate(steps):
        target = next((later.target for later in steps[index:] if later.target), None)
        if step.command == "generate" and target:
            earlier = _manifest(step)
            reached = earlier and earlier.settings.get("n")
            ordered = sum(s.options.get("n", 0) for s in steps[:index] if s.command == "generate")
            rest = target - ordered if ordered < target else target
            step.options["n"] = max(step.options.get("n", rest), reached or 0)


def _reach_target(steps: list[Step], course: _Course) -> None:
    """Run the last of `steps`. While it keeps less than its target, generate more."""
    last, fruitless, before = steps[-1], 0, -1
    _run_step(last, course)
    while last.target and (kept := Run(last.folder).kept) < last.target:
        fruitless, before = (fruitless + 1 if kept <= before else 0), kept
        makers = [step for step in steps if step.command == "generate"]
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
            _run_step(step, course)


def _run_step(step: Step, course: _Course) -> None:
    signature, earlier = _signature(step), _manifest(step)
    if earlier and earlier.status == "done" and earlier.hashes.get(RECIPE_STEP) == signature:
        may_ask = step.options.get("retry_failed") or step.scores_served_model()
        asks_again = step.name not in course.ran and may_ask
        if not asks_again and _has_all_records(step.folder):
            return course.hand_down_decisions(step)
    course.begin(step)
    step.folder.mkdir(parents=True, exist_ok=True)
    try:
        COMMANDS[step.command].load()(**step.arguments())
    except SynthError as error:
        raise type(error)(f"Step '{step.name}': {error}") from error
    course.ran.append(step.name)
    if manifest := _manifest(step):
        manifest.hashes[RECIPE_STEP] = signature
        manifest.save(step.folder)
        manifest.back_up(step.folder)
    return course.hand_down_decisions(step)


def _has_all_records(folder: Path) -> bool:
    """Of a finished run, and of the runs inside it, such as the sides of a split."""
    runs = map(Run, filter(is_run, [folder, *folder.glob("steps/*")]))
    return all(records_held(x.path, x.manifest) == x.manifest.counts.kept for x in runs)


def _manifest(step: Step) -> Manifest | None:
    with suppress(SynthError):
        return Manifest.load(step.folder)
    return None


def _signature(step: Step) -> str:
    """Of a step's options, its input's content, and the other files that its options name."""
    files = {str(file): fingerprint(file) for file in step.linked_files}
    for option, values in step.options.items():
        for value in as_list(values):
            name = str(value).rpartition(":")[0] if option in ("strategy", "source") else ""
            name = name if os.path.exists(name) else str(value)  # noqa: PTH110 (takes any text)
            if option in step.data_options():
                files[name] = fingerprint(value if isinstance(value, InMemory) else name)
            elif os.path.exists(name) and option != "out":  # noqa: PTH110
                paths = sorted([Path(name), *Path(name).rglob("*")])
                files[name] = digest([path.stat().st_mtime_ns for path in paths if path.is_file()])
    options = to_jsonable_python(step.options, fallback=os.fspath)
    # Signatures are stored, and the first release put its version in them.
    return digest(["0.1.0", step.command, options, files])


def _details(step: Step, manifest: Manifest) -> list[str]:
    """What the summary repeats of a step's own, since it was asked for or bears on the score."""
    if step.command == "train":
        return [
            f"The student is {step.options['model']}; --set {step.name}.model=NAME changes it.",
            f"Use the tuned model with --model {step.folder}",
        ]
    if step.command == "encode":
        return shown_samples(manifest)
    if step.command not in ("split", "mix", "eval"):
        return []
    return [note for note in manifest.notes if note != manifest.stats.get("result")]


def _gather(steps: list[Step], ran: list[str], writer: RunWriter) -> None:
    """The run's own outputs: the last data that a step made, and every step's rejections."""
    results = [Run(step.folder) for step in steps if _manifest(step)]
    writer.manifest.stats["steps"] = [step.name for step in steps]
    writer.manifest.stats.pop("reached", None)
    if decided := decisions_hash(writer.path):
        writer.manifest.stats["decisions"] = decided
    for step in steps:
        line = f"{step.name}: {step.options.get('out')}"
        if manifest := _manifest(step):
            line = (
                f"{step.name}: kept {manifest.counts.kept:,}, rejected {manifest.counts.rejected:,}"
            )
            if reviewed := len(read_decisions(step.folder)):
                line += f", before {reviewed:,} of your review decisions"
            if step.target and manifest.counts.kept < step.target:
                line += f"; the input ran out before the target of {step.target:,}"
        writer.manifest.notes.append(line + ("" if step.name in ran else " (unchanged)"))
        if manifest:
            writer.manifest.notes += [f"  {line}" for line in _details(step, manifest)]
    for each in results:
        for rejection in each.rejections():
            writer.reject(rejection)
    made = [Run(data_folder(step)) for step in steps if step.command not in NO_DATA]
    if not made:
        return
    if restored := sum(restored_in(x.path, is_last=x is made[-1]) for x in made):
        writer.manifest.notes.append(
            f"Counted as rejected, but restored in review and passed on: {restored:,}."
        )
    last = made[-1].manifest
    if (kind := last.outputs.get(DATA)) in RECORD_KINDS:
        writer.rows(DATA, kind)
        for record in read_run(made[-1].path, whole=False):  # its own decisions apply on top
            writer.keep(record)
        return
    for name in last.outputs.keys() - {REJECTED, UNUSED}:
        copy = shutil.copytree if (made[-1].path / name).is_dir() else shutil.copyfile
        copy(made[-1].path / name, writer.stage(name, last.outputs[name]))
    writer.manifest.counts.kept = last.counts.kept
    writer.manifest.stats |= last.stats
    writer.manifest.notes += last.notes
