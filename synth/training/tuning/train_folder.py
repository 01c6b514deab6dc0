"""A tuned model's folder is shared and served, so it keeps no row and no path of this machine."""

import os
import re
import shutil
import site
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import synth
from synth.core.options import Location
from synth.core.records import Rejection
from synth.io.runs.manifest import Manifest
from synth.io.runs.run import Run
from synth.io.runs.run_records import REJECTED

CHECKPOINTS = "checkpoints"
LOG = "train.log"


class TunedRun(Run):
    """A run whose summary ends with where the model is, which its own files do not say."""

    def __str__(self) -> str:
        usage, summary = "Use it with --model ", super().__str__()
        return summary if usage in summary else f"{summary}\n{usage}{self.path}"


def without_text(drop: Rejection) -> Rejection:
    """The reason, and the row's file, line and id. A reader's or template's words may quote it."""
    is_own_wording = drop.stage != "read" and drop.reason != "template_error"
    place, is_placed, _ = drop.detail.partition(": ")
    detail = drop.detail if is_own_wording else place if is_placed else ""
    row = f" (row {id})" if (id := getattr(drop.record, "id", "")) else ""
    return Rejection(stage=drop.stage, reason=drop.reason, detail=f"{detail}{row}".strip())


def notes_without_text(encoded: Run) -> list[str]:
    """An encode run's notes, less those that show its first drops."""
    shown = tuple(f"First {reason}: " for reason in encoded.manifest.counts.reasons)
    return [note for note in encoded.manifest.notes if not note.startswith(shown)]


def remove_rows(folder: Path) -> None:
    """Delete every copy of the rows. A training that resumes then encodes them again."""
    for rows in (folder / "steps", folder / CHECKPOINTS / "rows"):
        shutil.rmtree(rows, ignore_errors=True)


def hide_places(folder: Path, used: Iterable[Location]) -> None:
    """Take the folders off the absolute paths in a finished run's manifest, rejections and log.

    `used` are the files that the training read.
    """
    paths = [Path(x).expanduser() for x in (folder, *used) if os.fspath(x)]
    places = {x.parent for path in paths for x in (path.absolute(), path.resolve())}
    libraries = [*site.getsitepackages(), site.getusersitepackages(), sys.base_prefix]
    places |= {Path.home(), Path(synth.__file__).parents[1], *map(Path, libraries)}
    prefixes = sorted((f"{x}{os.sep}" for x in places if x != x.parent), key=len, reverse=True)
    pattern = re.compile(rf"(?<![\w./~-])(?:{'|'.join(map(re.escape, prefixes))})")

    def hidden(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: hidden(item) for key, item in value.items()}
        if isinstance(value, list):
            return [hidden(item) for item in value]
        return pattern.sub("", value) if isinstance(value, str) else value

    manifest = Manifest(**hidden(Manifest.load(folder).model_dump()))
    manifest.save(folder)
    manifest.back_up(folder)
    for file in filter(Path.is_file, (folder / REJECTED, folder / LOG)):
        draft = file.with_name(f".{file.name}")
        draft.write_text(hidden(file.read_text("utf-8", "replace")), encoding="utf-8")
        draft.replace(file)
