"""Decisions made on a recipe's own folder, handed on to the steps that hold the records."""

from pathlib import Path

from synth.io.runs.decisions import Decision, append_decision, read_decisions
from synth.io.runs.review_notes import tally
from synth.io.runs.run_records import locate
from synth.io.runs.run_state import DATA, is_run


def hand_down(recipe: Path, step: Path, is_last: bool) -> None:
    """The last step of records gets each decision, and an earlier one those that restore."""
    wanted, own = read_decisions(recipe), read_decisions(step)
    handed = {id for id, decision in own.items() if decision.from_recipe}
    if not ((wanted or handed) and is_run(step)):
        return
    for id in sorted(handed - wanted.keys()):
        append_decision(step, Decision(id=id, verdict="clear"))
    places = locate(step, wanted)
    for id, decision in wanted.items():
        is_here = id in places and (is_last or places[id].file != DATA)
        copy = decision.model_copy(update={"from_recipe": True})
        is_overruled = id in own and id not in handed and own[id].time > decision.time
        if (is_here or id in handed) and own.get(id) != copy and not is_overruled:
            append_decision(step, copy)


def restored_in(step: Path, is_last: bool) -> int:
    """How many of a step's drops went on. The recipe applies its own last decisions itself."""
    made = {id: x for id, x in read_decisions(step).items() if not (is_last and x.from_recipe)}
    return tally(made, locate(step, made))["restored"] if made else 0
