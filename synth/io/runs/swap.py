"""Replaces files that must agree, so that an old one never lies beside a new one.

A run writes its plan down first. If it dies in mid-swap, the next to open the folder finishes it.
"""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

import orjson
from filelock import FileLock

from synth.core.errors import SynthError

STAGING = ".staging"
_PLAN = Path(STAGING, ".swap.json")
_LOCK = Path(STAGING, ".swap.lock")


class Swap(NamedTuple):
    """The `old` files are removed, and then each staged file is moved in, in order."""

    old: list[Path]
    new: dict[Path, Path]  # for each place, its staged file

    def carry_out(self) -> None:
        """Swap the files. It may be called again after a crash at any point."""
        waiting = {place: staged for place, staged in self.new.items() if staged.exists()}
        for path in self.old:
            if path in waiting or path not in self.new:
                _remove(path)
        for place, staged in waiting.items():
            if staged.is_dir():
                _remove(place)
            staged.replace(place)

    def sync(self) -> None:
        """Flush the staged files to the disk. A full disk may only show here."""
        for staged in self.new.values():
            if not staged.is_dir():
                _sync(staged)


def commit(folder: Path, swap: Swap) -> None:
    """Swap files in or below a run folder. Once the plan is saved, they count as swapped."""
    swap.sync()
    plan = {
        "old": [path.relative_to(folder).as_posix() for path in swap.old],
        "new": [[x.relative_to(folder).as_posix() for x in move] for move in swap.new.items()],
    }
    draft = (folder / _PLAN).with_suffix(".draft")
    draft.write_bytes(orjson.dumps(plan))
    _sync(draft)
    with FileLock(folder / _LOCK):
        draft.replace(folder / _PLAN)
        swap.carry_out()
        (folder / _PLAN).unlink()


def is_pending(folder: Path) -> bool:
    return os.path.isfile(folder / _PLAN)  # noqa: PTH113 (takes any text)


def finish_swap(folder: Path) -> None:
    """Finish a swap that was cut short, in this folder or in the run that it is a side of."""
    whole = folder.absolute()
    for run in [folder, whole.parents[1]] if whole.parent.name == "steps" else [folder]:
        if not is_pending(run):
            continue
        try:
            with FileLock(run / _LOCK):
                if is_pending(run):  # or else its writer was alive, and has finished
                    _planned(run).carry_out()
                    (run / _PLAN).unlink()
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SynthError(
                f"{run} was cut short while its files were being replaced, and that cannot be "
                f"finished ({error}). Make the folder writable, or use another."
            ) from None


def _planned(folder: Path) -> Swap:
    def inside(name: str) -> Path:
        path = folder / name
        if path.name in ("", "..") or not path.parent.resolve().is_relative_to(folder.resolve()):
            raise ValueError(f"{name} lies outside it")
        return path

    plan = orjson.loads((folder / _PLAN).read_bytes())
    return Swap(list(map(inside, plan["old"])), {inside(a): inside(b) for a, b in plan["new"]})


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
