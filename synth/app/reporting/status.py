"""The status and spending of a run and its steps, which may be newer than their manifests."""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from synth.app.reporting.run_info import is_recipe
from synth.core.errors import SynthError
from synth.io.runs.journal_file import journal_folder
from synth.io.runs.manifest import MANIFEST, Manifest, Usage
from synth.llm.journal import Journal, Spent
from synth.llm.runner.budget import add_usage, cost_of


class RunStatus(NamedTuple):
    folder: Path
    status: str  # a manifest's, or "killed", "stale" or "not reached"


class Bill(NamedTuple):
    place: str  # the step's folder, below the run's
    spent: Spent
    cost: float | None


def with_steps(folder: Path, imposed: str = "") -> Iterator[RunStatus]:
    """The run, and then each step in the order of its recipe, or else of its making.

    `imposed` is the status that the run around it gives it, if any.
    """
    if not (folder / MANIFEST).is_file():
        yield RunStatus(folder, imposed if imposed not in ("", "stale") else "not reached")
        return
    manifest = Manifest.load(folder)
    own = "killed" if manifest.status == "running" and not _is_locked(folder) else manifest.status
    status = imposed if imposed == "stale" or (own == "done" and imposed) else own
    yield RunStatus(folder, status)
    written = sorted(folder.glob(f"steps/*/{MANIFEST}"), key=lambda p: (p.stat().st_mtime_ns, p))
    names = [path.parent.name for path in written]
    reached = len(names)
    if is_recipe(manifest) and "steps" in manifest.stats:
        # A recipe knows its order, and may have left behind steps that it no longer has.
        names = [x for x in manifest.stats["steps"] if x in names or status != "done"]
        reached = manifest.stats.get("reached", len(names)) if status != "done" else len(names)
    for at, name in enumerate(names):
        if not (step := folder / "steps" / Path(name).name).is_symlink():
            inherited = status if at == reached else ""
            yield from with_steps(step, "stale" if at > reached or status == "stale" else inherited)


def _is_locked(folder: Path) -> bool:
    try:
        with FileLock(folder / ".lock", blocking=False):
            return False
    except (Timeout, OSError):
        return True


def spending(folder: Path) -> tuple[Usage, list[Bill]] | None:
    """The journal's total, and its bills, the dearest first. None if it is missing or in use."""
    if outer := journal_folder(folder):
        with suppress(SynthError), closing(Journal(outer)) as journal:
            prices, above = journal.recall("prices"), journal.place(folder)
            usage, bills = Usage(cost=0 if prices else None), []
            for place, spent in journal.totals_by_place(folder):
                add_usage(usage, spent, prices)
                name = "/".join(place.removeprefix(above).split("/")[1::2])
                cost = cost_of(spent, prices) if spent.model in prices else None
                bills.append(Bill(name, spent, cost))
            bills.sort(key=lambda bill: -bill.spent.input_tokens - bill.spent.output_tokens)
            return usage, bills
    return None
