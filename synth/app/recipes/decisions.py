"""Keeps the decisions on a recipe's own folder in line with those on its steps of records."""

from pathlib import Path

from synth.io.runs.decisions import Decision, append_decision, read_decisions, read_log
from synth.io.runs.review_notes import tally
from synth.io.runs.run_records import locate
from synth.io.runs.run_state import DATA, is_run


def take_up(recipe: Path, step: Path, is_last: bool) -> None:
    """Where a person has overruled a recipe's decision on a step, make that the recipe's."""
    wanted = read_decisions(recipe)
    log = [line for line in read_log(step) if line.id in wanted]
    if not (log and is_run(step)):
        return
    handed = {line.id: line for line in log if line.from_recipe}
    due = _due(step, wanted, is_last)
    for id, latest in {line.id: line for line in log}.items():
        was_handed = id in handed and handed[id].verdict != "clear"
        if latest.from_recipe or not (was_handed or (id in due and latest.verdict != "clear")):
            continue
        # A script's lines may have no time, but the step's log shows what followed the copy.
        if handed.get(id) == _copy(wanted[id]) or latest.time > wanted[id].time:
            append_decision(recipe, latest)
            append_decision(step, _copy(latest))


def hand_down(recipe: Path, step: Path, is_last: bool) -> None:
    """Copy the recipe's decisions to a step, and withdraw those that the recipe has cleared."""
    wanted, own = read_decisions(recipe), read_decisions(step)
    handed = {id for id, decision in own.items() if decision.from_recipe}
    if not ((wanted or handed) and is_run(step)):
        return
    for id in sorted(handed - wanted.keys()):
        append_decision(step, Decision(id=id, verdict="clear", from_recipe=True))
    due = handed | _due(step, wanted, is_last)
    for id, decision in wanted.items():
        is_overruled = id in own and id not in handed and own[id].time > decision.time
        if id in due and own.get(id) != _copy(decision) and not is_overruled:
            append_decision(step, _copy(decision))


def _due(step: Path, decisions: dict[str, Decision], is_last: bool) -> set[str]:
    """The last step of records gets each decision, and an earlier one those that restore."""
    return {id for id, place in locate(step, decisions).items() if is_last or place.file != DATA}


def _copy(decision: Decision) -> Decision:
    return decision.model_copy(update={"from_recipe": True})


def restored_in(step: Path, is_last: bool) -> int:
    """How many of a step's drops went on. The recipe applies its own last decisions itself."""
    made = {id: x for id, x in read_decisions(step).items() if not (is_last and x.from_recipe)}
    return tally(made, locate(step, made))["restored"] if made else 0
