"""The lines of a recipe's terminal summary that its report has no other place for."""

import re
from collections.abc import Iterator, Mapping

from synth.app.reporting.run_info import stage_of
from synth.io.runs.manifest import Manifest

_STEP_LINE = re.compile(r"(?P<step>.+?): kept [\d,]+, rejected [\d,]+[^;]*(?:; (?P<remark>.*))?")
_REPORT_LINE = re.compile(r"\S+: .*\.html?(?: \(unchanged\))?")


def recipe_notes(recipe: Manifest, steps: Mapping[str, Manifest]) -> Iterator[str]:
    """`steps` are by name.

    Left out are each step's counts, which the table of steps has, the result with its table, and
    whatever a step's own report says.
    """
    shown = {note.strip() for step in steps.values() for note in step.notes}
    name = ""
    for note in recipe.notes:
        if (line := _STEP_LINE.fullmatch(note)) and line["step"] in steps:
            name = line["step"]
            if line["remark"]:
                yield f"{name}: {line['remark'].removesuffix(' (unchanged)')}"
        elif note.strip() in shown or note == recipe.stats.get("result") or "\n" in note:
            continue
        elif name and note.startswith(" "):
            if stage_of(steps[name]).report_section not in ("scores", "tokens"):
                yield f"{name}: {note.strip()}"
        elif not _REPORT_LINE.fullmatch(note):
            yield note
