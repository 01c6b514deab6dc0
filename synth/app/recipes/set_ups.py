"""How a recipe ends that scores with retrieval too: four set-ups, and which one to deploy."""

from pathlib import Path
from typing import Any, NamedTuple

from synth.app.recipes.result import aligned, reviewed_rows
from synth.checks.scorers.declining import declining_verdict
from synth.checks.scorers.expected import Expected
from synth.io.runs.manifest import Manifest
from synth.training.evaluation.figures import RETRIEVAL
from synth.training.evaluation.results import Scored
from synth.training.evaluation.task_figures import wrong_refusals
from synth.training.evaluation.wording import percent

# By role, from the simplest to run. Of two that are level, the earlier is chosen.
_TITLES = {
    "against": "untuned, closed book",
    "against" + RETRIEVAL: "untuned, with retrieval",
    "model": "tuned, closed book",
    "model" + RETRIEVAL: "tuned, with retrieval",
}
_LEAST_RIGHT, _MOST_INVENTED, _MOST_FORGOTTEN = 0.5, 0.2, 0.2
_MARGIN = 0.1  # of all questions, by which undecided answers may lift a set-up past the best


class _SetUp(NamedTuple):
    """Each figure is a share. Undecided answers count against the set-up."""

    right: float  # of the answerable questions
    declined: float  # of those too
    invented: float | None  # of the unanswerable ones: it did not decline
    general: float | None  # of the general requests, met
    overall: float  # of all questions: answered rightly, or rightly declined
    at_most: float  # that, if the undecided answers were right

    @property
    def faults(self) -> list[str]:
        few = self.right < _LEAST_RIGHT and f"it gets only {percent(self.right)} right"
        invents = (self.invented or 0) > _MOST_INVENTED
        answers = f"it answers {percent(self.invented)} of the questions that have no answer"
        return [fault for fault in (few, invents and answers) if fault]


def put_set_ups(folder: Path, manifest: Manifest) -> str:
    """Add the table of the evaluation in `folder`, if it has all four. Returns the advice.

    `stats.table` has each set-up's figures by its title, and `stats.deploy` the best one's.
    """
    stats = Manifest.load(folder).stats
    if stats["models"].keys() != _TITLES.keys():
        return ""
    answerable, unanswerable = list[Scored](), list[Scored]()
    for row in reviewed_rows(folder):
        if not any(answer.is_missing for answer in row.answers.values()):
            has_none = "declines" in row.metrics or Expected(row.example, []).is_unanswerable
            (unanswerable if has_none else answerable).append(row)
    if not answerable:
        return ""
    table = {x: _set_up(stats, role, answerable, unanswerable) for role, x in _TITLES.items()}
    header = ["", f"right ({stats['metric']})", "wrongly declined", "invented", "general requests"]
    rows = [header] + [
        [title, *("" if share is None else percent(share) for share in one[:4])]
        for title, one in table.items()
    ]
    best = max(table, key=lambda title: (not table[title].faults, table[title].overall))
    faults = " and ".join(table[best].faults)
    if is_open := max(x.at_most for x in table.values()) > table[best].overall + _MARGIN:
        faults = "the undecided answers, which count as not right, could change the choice"
    manifest.stats |= {"table": {title: one._asdict() for title, one in table.items()}}
    manifest.stats |= {"table_rows": rows, "deploy": None if faults else best}
    manifest.notes.append("\n".join(["", *aligned(rows), ""]))
    basis = f"on {len(answerable):,} answerable questions and {len(unanswerable):,} unanswerable"
    if is_open:
        return f" No set-up is advised: {faults}."
    if faults:
        return f" Deploy none yet: {basis}, the best is {best}, but {faults}."
    unknown = "" if unanswerable else " Whether it invents answers is not known."
    forgetting = _forgetting(table[_TITLES["against"]], table[best])
    return f" Deploy the student {best}: it does best {basis}.{unknown}{forgetting}"


def _forgetting(untuned: _SetUp, chosen: _SetUp) -> str:
    before, after = untuned.general, chosen.general
    if before is None or after is None or before - after <= _MOST_FORGOTTEN:
        return ""
    return (
        f" Use it for these documents alone: it meets {percent(after)} of general requests, "
        f"where it met {percent(before)}."
    )


def _set_up(
    stats: dict[str, Any], role: str, answerable: list[Scored], unanswerable: list[Scored]
) -> _SetUp:
    name = stats["models"][role]
    scores = [x.answers[name].scores[x.leading(stats["metric"])] for x in answerable]
    right, total = sum(filter(None, scores)), len(answerable) + len(unanswerable)
    declined = sum(_declines(x, name) or 0 for x in unanswerable)
    general = stats.get("general", {}).get("scores", {}).get(name.removesuffix(RETRIEVAL), {})
    return _SetUp(
        right / len(answerable),
        wrong_refusals(answerable, name)["declined"] / len(answerable),
        1 - declined / len(unanswerable) if unanswerable else None,
        general.get("general"),
        (right + declined) / total,
        (right + declined + scores.count(None)) / total,
    )


def _declines(row: Scored, name: str) -> float | None:
    """The evaluation's own verdict, which a review may have changed, if it has one."""
    answer = row.answers[name]
    if "declines" in answer.scores:
        return answer.scores["declines"]
    return declining_verdict(answer.text or "", row.question).score
