"""Where a run and its steps stand, and what they have spent, whatever a manifest last said."""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from synth.core.errors import SynthError
from synth.io.runs.journal_file import journal_folder
from synth.io.runs.manifest import MANIFEST, Manifest, Usage
from synth.llm.journal import Journal, Spent
from synth.llm.runner.budget import add_usage, cost_of

NOT_REACHED = "not reached"


class Standing(NamedTuple):
    folder: Path
    status: str  # a manifest's, or "killed", "stale" or "not reached"


class Bill(NamedTuple):
    place: str  # the step's folder, below the run's
    spent: Spent
    cost: float | None


def with_steps(folder: Path, imposed: str = "") -> Iterator[Standing]:
    """The run, and then each step in the order of its recipe, or else of its making."""
    if not (folder / MANIFEST).is_file():
        yield Standing(folder, imposed if imposed not in ("", "stale") else NOT_REACHED)
        return
    manifest = Manifest.load(folder)
    own = "killed" if manifest.status == "running" and not _is_held(folder) else manifest.status
    yield Standing(
        folder, status := imposed if imposed == "stale" or (own == "done" and imposed) else own
    )
    written = sorted(folder.glob(f"steps/*/{MANIFEST}"), key=lambda p: (p.stat().st_mtime_ns, p))
    names = [path.parent.name for path in written]
    reached = len(names)
    if manifest.command == "run" and "steps" in manifest.stats:
        # A recipe knows its order, and may have left behind steps that it no longer has.
        names = [x for x in manifest.stats["steps"] if x in names or status != "done"]
        reached = manifest.stats.get("reached", len(names)) if status != "done" else len(names)
    for at, name in enumerate(names):
        if not (step := folder / "steps" / Path(name).name).is_symlink():
            inherited = status if at == reached else ""
            yield from with_steps(step, "stale" if at > reached or status == "stale" else inherited)


def _is_held(folder: Path) -> bool:
    try:
        with FileLock(folder / ".lock", blocking=False):
            return False
    except (Timeout, OSError):
        return True


def spending(folder: Path) -> tuple[Usage, list[Bill]] | None:
    """From the journal, the dearest first. None if there is none, or a run has it open."""
    if outer := journal_folder(folder):
        with suppress(SynthError), closing(Journal(outer)) as journal:
            prices, above = journal.recall("prices"), journal.place(folder)
            usage, bills = Usage(cost=0 if prices else None), []
            for place, spent in journal.totals_by_place(folder):
                add_usage(usage, spent, prices)
                name = "/".join(place.removeprefix(above).split("/")[1::2])
                bills.append(
                    Bill(name, spent, cost_of(spent, prices) if spent.model in prices else None)
                )
            bills.sort(key=lambda bill: -bill.spent.input_tokens - bill.spent.output_tokens)
            return usage, bills
    return None
