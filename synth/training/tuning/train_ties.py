"""What a tuned model or a checkpoint was made from, and whether a command asks for the same."""

import shutil

import orjson

from synth.io.runs.folder import RunWriter
from synth.io.runs.guard import changes, refuse_changes
from synth.io.runs.manifest import Manifest
from synth.io.runs.migration import RECIPE_STEP
from synth.training.tuning.options import Tuning
from synth.training.tuning.train_folder import CHECKPOINTS


def ties_of(manifest: Manifest) -> dict[str, str]:
    return {name: value for name, value in manifest.hashes.items() if name != RECIPE_STEP}


def has_model(manifest: Manifest | None) -> bool:
    return bool(manifest and "model" in manifest.outputs.values())


def tie(run: RunWriter, ties: dict[str, str], tuning: Tuning, update: bool) -> tuple[Tuning, bool]:
    """Neither a checkpoint nor a finished model is given up without --update.

    Gives the tuning to go on with, and whether a checkpoint is resumed. That keeps the method,
    rate and batch that it began with.
    """
    folder, run.manifest.hashes = run.path / CHECKPOINTS, ties
    record = folder / "hashes.json"
    old = ties_of(run.previous) if run.previous and has_model(run.previous) else ties
    if resumable := record.is_file() and any(folder.glob("checkpoint-*")):
        old = orjson.loads(record.read_bytes())
    if not update:
        refuse_changes(changes(old, ties), run.path, "train it again from the start")
    if resumable and old == ties:
        begun = orjson.loads((folder / "plan.json").read_bytes())["setup"]
        kept = {name: begun[name] for name in ("full", "learning_rate", "batch_size")}
        return tuning.model_copy(update=kept), True
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    record.write_bytes(orjson.dumps(ties))
    return tuning, False
