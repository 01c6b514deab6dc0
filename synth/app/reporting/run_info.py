"""What the report and the review page both look up about a run: its folder, stage and rules."""

from contextlib import suppress
from pathlib import Path

from synth.app.commands import find_command
from synth.checks.rules.catalog import SENTENCES
from synth.core.errors import SynthError
from synth.core.options import Location
from synth.io.runs.manifest import MANIFEST, Manifest
from synth.io.runs.run_state import RECORD_FILES, is_run
from synth.io.runs.stage import Stage

PAGES = Path(__file__).parent / "pages"


def run_folder(source: Location) -> Path:
    """The run folder that `source` names, either itself or by one of its files."""
    path = Path(source).expanduser()
    if not path.exists():
        raise SynthError(f"There is no folder {path}. Give the --out of an earlier command.")
    folder = path.parent if path.name in (*RECORD_FILES, MANIFEST) else path
    if not ((folder / MANIFEST).is_file() or is_run(folder)):
        raise SynthError(
            f"{path} is not a run folder. To make one of your own examples, "
            f"run: synth filter {path} --out RUN"
        )
    return folder


def stage_of(manifest: Manifest) -> type[Stage]:
    """The stage that wrote a run. Plain `Stage` if it is not installed, or is a user's file."""
    with suppress(SynthError):
        name = manifest.command
        if ".py:" not in name and issubclass(command := find_command(name), Stage):
            return command
    return Stage


def is_recipe(manifest: Manifest) -> bool:
    """A recipe is the one kind of run that no stage writes, so only its name can tell."""
    return manifest.command == "run"


def sentences_of(folder: Path) -> dict[str, str]:
    """A sentence for each reason: the catalog's, and any that a plug-in left in the run or a step.

    A plug-in's are a user's text, so a page must show them as text.
    """
    sentences = dict(SENTENCES)
    for path in [*sorted(folder.glob(f"steps/**/{MANIFEST}")), folder / MANIFEST]:
        own = Manifest.load(path.parent).stats.get("rules")
        if isinstance(own, dict):
            sentences |= {
                name: text for name, text in own.items() if text and isinstance(text, str)
            }
    return sentences
