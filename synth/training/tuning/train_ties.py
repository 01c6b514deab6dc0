"""What a tuned model or a checkpoint was made from, and whether a command asks for the same."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import orjson

from synth.core.options import spelled
from synth.core.records import digest
from synth.io.runs.folder import RunWriter
from synth.io.runs.guard import changes, refuse_changes
from synth.io.runs.manifest import MANIFEST, RECIPE_STEP, Manifest
from synth.llm.weights import weights_identity
from synth.training.tuning.options import Tuning
from synth.training.tuning.train_folder import CHECKPOINTS

Ties = Mapping[str, str]  # a hash for each input or option that is set, by its name for the user
# What documents-to-model spelt out, in folders whose manifest records no setup.
_RECIPE_PINS = {"full": True, "learning_rate": 3e-4, "batch_size": 10}
_FULL_RATE_WITH_NO_SETUP = 2e-5


def of_tuning(base: str, tuning: Tuning) -> dict[str, str]:
    """Refuses a `base` that is no model."""
    ties = {"--model": weights_identity(base, {}).rpartition("@")[2]}
    return ties | {spelled(name): digest(x) for name, x in tuning.essentials().items() if x}


def is_finished(out: Path, ties: Ties, tuning: Tuning) -> bool:
    old = _finished(out)
    return bool(old and _ties_of(old) in _spellings(ties, tuning, old))


def was_tuned(out: Path, ties: Ties, tuning: Tuning) -> bool:
    """Whether `out` holds a model with these ties, whatever its data was."""
    old = _finished(out)
    return bool(old and any(old.hashes.items() >= x.items() for x in _spellings(ties, tuning, old)))


def tie(run: RunWriter, ties: dict[str, str], tuning: Tuning, update: bool) -> Tuning:
    """Neither a checkpoint nor a finished model is given up without --update.

    Returns the tuning to go on with: a checkpoint keeps the method and batch that it began with.
    """
    folder, run.manifest.hashes = run.path / CHECKPOINTS, ties
    record = folder / "hashes.json"
    old = _ties_of(run.previous) if run.previous and has_model(run.previous) else ties
    resumable = record.is_file() and any(folder.glob("checkpoint-*"))
    if resumable:
        old = orjson.loads(record.read_bytes())
    changed = [] if old in _spellings(ties, tuning, run.previous) else changes(old, ties)
    if not update:
        refuse_changes(changed, run.path, "train it again from the start")
    if resumable and not changed:
        plan = orjson.loads((folder / "plan.json").read_bytes())
        begun = plan.get("setup", plan["tuning"])
        if begun["full"] and not (begun["learning_rate"] or plan.get("is_dpo")):
            begun["learning_rate"] = _FULL_RATE_WITH_NO_SETUP
        return tuning.model_copy(update={name: begun[name] for name in _RECIPE_PINS})
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    record.write_bytes(orjson.dumps(ties))
    return tuning


def has_model(manifest: Manifest | None) -> bool:
    return bool(manifest and "model" in manifest.outputs.values())


def _finished(out: Path) -> Manifest | None:
    if not (out / MANIFEST).is_file():
        return None
    old = Manifest.load(out)
    is_whole = old.status == "done" and all((out / name).exists() for name in old.outputs)
    return old if is_whole else None


def _ties_of(manifest: Manifest) -> dict[str, str]:
    return {name: value for name, value in manifest.hashes.items() if name != RECIPE_STEP}


def _spellings(ties: Ties, tuning: Tuning, old: Manifest | None) -> list[Ties]:
    """The ties, and those that the same recipe step had when the recipe pinned its tuning."""
    if not old or "setup" in old.stats or not (tuning.full == "auto" or RECIPE_STEP in old.hashes):
        return [ties]
    left_open = _RECIPE_PINS.keys() - tuning.model_fields_set
    left_open |= {"full"} if tuning.full == "auto" else set()
    return [ties, {**ties, **{spelled(name): digest(_RECIPE_PINS[name]) for name in left_open}}]
