"""Whether a step must run again."""

import os
from pathlib import Path

from pydantic_core import to_jsonable_python

from synth.app.recipes.inputs import without_weight
from synth.app.recipes.step import Step
from synth.core.in_memory import InMemory
from synth.core.options import as_list
from synth.core.records import digest
from synth.io.runs.migration import RECIPE_STEP
from synth.io.runs.run_state import finished_manifest, is_run
from synth.io.sources.paths import fingerprint


def is_unchanged(step: Step) -> bool:
    """Whether its folder is finished, and was made from the same options and input."""
    made = finished_manifest(step.folder)
    if not made or made.hashes.get(RECIPE_STEP) != signature(step, made.version):
        return False
    return all(finished_manifest(side) for side in step.sides.values() if is_run(side))


def signature(step: Step, version: str) -> str:
    """Of a step's options, its input's content, and the other files that its options name."""
    files = {str(file): fingerprint(file) for file in step.built().linked_files()}
    files |= {str(folder): _times(folder) for folder in step.uses}
    data_options = step.data_options()
    for option, values in step.options.items():
        for value in as_list(values):
            if isinstance(value, InMemory):
                files[str(value)] = fingerprint(value)
            elif option in data_options:
                name = str(value if _exists(value) else without_weight(value))
                files[name] = fingerprint(name)
            elif option != "out":
                names = (str(value), str(value).rpartition(".py:")[0] + ".py")
                files |= {name: _times(Path(name)) for name in names if _exists(name)}
    options = to_jsonable_python(step.options, fallback=os.fspath)
    return digest([version, step.command, options, files])


def _exists(name: object) -> bool:
    return os.path.exists(str(name))  # noqa: PTH110 (it takes any text)


def _times(path: Path) -> str:
    """Of a file or a folder, which may be a model too large to read."""
    return digest([x.stat().st_mtime_ns for x in sorted([path, *path.rglob("*")]) if x.is_file()])
