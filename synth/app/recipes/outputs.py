"""A recipe's own outputs: the last data that a step made, every step's rejections, a summary."""

import shutil
from collections.abc import Container, Iterator

from synth.app.recipes.decisions import restored_in
from synth.app.recipes.step import Step
from synth.core.input_log import input_notes
from synth.io.runs.decisions import read_decisions
from synth.io.runs.folder import RunWriter
from synth.io.runs.review_notes import decisions_hash
from synth.io.runs.run import Run
from synth.io.runs.run_records import read_run
from synth.io.runs.run_state import DATA, RECORD_KINDS, REJECTED, UNUSED
from synth.io.runs.stage import Stage


def gather(steps: list[Step], ran: list[str], writer: RunWriter, brief: Container[str]) -> None:
    """The steps named in `brief` get one line in the summary, without their own notes."""
    writer.manifest.stats["steps"] = [step.name for step in steps]
    writer.manifest.stats.pop("reached", None)
    if decided := decisions_hash(writer.path):
        writer.manifest.stats["decisions"] = decided
    for step in steps:
        writer.manifest.notes += _summary(step, step.name in ran, step.name in brief)
        for rejection in Run(step.folder).rejections() if step.manifest() else ():
            writer.reject(rejection)
    made = [Run(step.data_folder) for step in steps if step.makes_data]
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


def _summary(step: Step, has_run: bool, is_brief: bool) -> Iterator[str]:
    if not (made := step.manifest()):
        yield f"{step.name}: {step.options.get('out')}"
        return
    line = f"{step.name}: kept {made.counts.kept:,}, rejected {made.counts.rejected:,}"
    if reviewed := len(read_decisions(step.folder)):
        line += f", before {reviewed:,} of your review decisions"
    if step.target and made.counts.kept < step.target:
        line += f"; the input ran out before the target of {step.target:,}"
    yield line if has_run else f"{line} (unchanged)"
    if made.version != step.stage.version:
        yield "  An older version of the stage made it. --update makes it again."
    if not is_brief and isinstance(command := step.built(), Stage):
        said_once = input_notes()  # the recipe's own summary ends with these
        yield from (f"  {note}" for note in command.recipe_notes(made) if note not in said_once)
