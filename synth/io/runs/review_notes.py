"""What review decisions do to a run, and what its summary says of them."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from synth.core.records import digest
from synth.io.runs.decisions import REVIEW, Decision, read_decisions
from synth.io.runs.manifest import Manifest
from synth.io.runs.run_records import Place, gone_note, idle_decisions, locate
from synth.io.runs.run_state import DATA, UNUSED, is_run


def status_of(decision: Decision | None, place: Place | None) -> str:
    """What a decision does to its record. Rejecting what the run dropped does nothing."""
    if decision is None or place is None:
        return "gone" if decision else ""
    if decision.verdict == "reject":
        return {DATA: "rejected", UNUSED: "ruled out"}.get(place.file, "")
    if place.file != DATA:
        return "restored"
    return "swapped" if decision.is_swap else "edited" if decision.is_edit else "accepted"


def tally(decisions: Mapping[str, Decision], places: Mapping[str, Place]) -> Counter[str]:
    return Counter(filter(None, (status_of(d, places.get(id)) for id, d in decisions.items())))


def effects(
    folder: Path, decisions: Mapping[str, Decision], places: Mapping[str, Place]
) -> tuple[Counter[str], list[Decision]]:
    """The `tally` of a run and the steps inside it, and the decisions that have no effect."""
    idle = idle_decisions(folder, decisions, places)
    counts = tally(
        {id: x for id, x in decisions.items() if id in places or not x.from_recipe}, places
    )
    counts["applied by a step"], counts["gone"] = counts["gone"] - len(idle), len(idle)
    return +counts, idle


def review_notes(folder: Path) -> list[str]:
    """Lines for a run's summary. There are none if it has no decisions."""
    if not (decisions := read_decisions(folder)):
        return rerun_notes(folder)
    counts, _ = effects(folder, decisions, locate(folder, decisions))
    gone = counts.pop("gone", 0)
    done = ", ".join(f"{status} {count:,}" for status, count in sorted(counts.items()))
    notes = [f"In review: {done}."] if done else []
    if gone:
        notes.append(gone_note(folder, gone))
    return notes + rerun_notes(folder)


def decisions_hash(recipe: Path) -> str:
    """A hash of the decisions in force on a recipe and its steps. Empty if there are none."""
    files = [recipe / REVIEW, *sorted(recipe.glob(f"steps/**/{REVIEW}"))]
    made = (x for file in files for x in read_decisions(file.parent).values())
    found = sorted(decision.model_dump_json(exclude={"time", "is_swap"}) for decision in made)
    return digest(found) if found else ""


def rerun_notes(folder: Path) -> list[str]:
    """A note if `folder` is a recipe, or a step of one, that has not run since a decision."""
    recipe = folder
    while not (is_run(recipe) and Manifest.load(recipe).command == "run"):
        if (recipe := recipe.resolve()).parent.name != "steps":
            return []
        recipe = recipe.parent.parent
    if Manifest.load(recipe).stats.get("decisions", "") == decisions_hash(recipe):
        return []
    return [f"Review decisions have not reached every step of {recipe}. Run its recipe again."]
