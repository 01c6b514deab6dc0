"""Where the records are of a recipe whose own folder holds tokens, or nothing yet."""

from pathlib import Path

from synth.core.errors import SynthError
from synth.core.options import as_list
from synth.io.runs.manifest import Manifest
from synth.io.runs.run_state import DATA, RECORD_KINDS, is_run, run_folder, stored_manifest

_CONSUMERS = ("encode", "train")  # they take records, and leave none


def record_runs(folder: Path) -> list[Path]:
    """The runs that went into such a recipe's last `encode` or `train`. Else `folder` alone."""
    recipe = stored_manifest(folder)
    if not recipe or recipe.command != "run" or recipe.outputs.get(DATA) in RECORD_KINDS:
        return [folder]
    for name in reversed(recipe.stats.get("steps", [])):
        if step := _consumer(folder / "steps" / name):
            # Release 0.2.0 noted a step's place, and not the recipe's.
            place = step.settings.get("out") or Path(
                recipe.settings.get("out", folder), "steps", name
            )
            return _sources(step, folder, Path(place).parent)
    return [folder]


def _consumer(folder: Path) -> Manifest | None:
    manifest = stored_manifest(folder)
    return manifest if manifest and manifest.command in _CONSUMERS else None


def _sources(step: Manifest, recipe: Path, former_steps: Path) -> list[Path]:
    """A step's settings name the others by `former_steps`, where they lay when it ran."""
    runs = []
    for name in as_list(step.settings["source"]):
        source = run_folder(str(name))
        if source.is_relative_to(former_steps):
            source = recipe / "steps" / source.relative_to(former_steps)
            if earlier := _consumer(source):
                runs += _sources(earlier, recipe, former_steps)
                continue
        if not is_run(source):
            raise SynthError(
                f"The run {recipe} holds no examples or documents: its {step.command} step read "
                f"{name}, which is no run folder. Give that, or the --out of 'synth filter' on it."
            )
        runs.append(source)
    return runs
