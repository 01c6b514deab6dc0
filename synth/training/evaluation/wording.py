"""An evaluation's figures, as summaries and pages show them."""

from collections.abc import Mapping
from typing import Any

from synth.training.evaluation.questions import WIN_RATE
from synth.training.evaluation.results import Answer

UNDECIDED = "undecided"
_NO_WINNER = {
    "missing": "too many answers are missing",
    "undecided": "the undecided answers could decide it",
}


def percent(share: float | None) -> str:
    """To a tenth of a point, and never rounded to all or nothing."""
    if share is None:
        return "–"
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def points(difference: float) -> str:
    return f"{100 * difference:+.1f} points".replace(".0 ", " ").replace("-", "−")


def chance(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.{3 if p < 0.1 else 2}f}"


def outcome(test: Mapping[str, Any]) -> str:
    """One of `stats.comparisons`' metrics, as a clause."""
    if why := test.get("no_winner"):
        return f"no winner is named, since {_NO_WINNER[why]}"
    denial = "" if test["beyond_chance"] else "not "
    difference = points(test["difference"])
    return f"the difference of {difference} is {denial}beyond chance ({chance(test['p'])})"


def doubt(stats: Mapping[str, Any], name: str, metric: str) -> str:
    """A score's range, if it has undecided answers."""
    if not (count := stats.get("undecided", {}).get(name, {}).get(metric)):
        return ""
    low, high = map(percent, stats["ranges"][name][metric])
    return f"{low} to {high} with its {count:,} undecided"


def habits(test: Mapping[str, Any]) -> str:
    """What a win rate may owe to the judge's taste."""
    return (
        f"The longer answer won {test['longer_won']:,} of {test['unequal']:,} times, and the two "
        f"orders disagreed on {test['orders_disagreed']:,} of {test['judged']:,}."
    )


def mark_of(answer: Answer, metric: str) -> str:
    if (score := answer.scores[metric]) is None:
        return "no answer" if answer.is_missing else UNDECIDED
    marks = (
        {0.0: "lost", 0.5: "tied", 1.0: "won"}
        if metric == WIN_RATE
        else {0.0: "wrong", 1.0: "right"}
    )
    return marks.get(score, f"{metric} {score:.2f}")


def remarks(answer: Answer) -> list[str]:
    """What there is to say of an answer, beside its text and its scores."""
    found = [answer.why, "cut off" if answer.cut_off else ""]
    found += [f"by {answer.decided_by}" if answer.decided_by and "judge" not in answer.why else ""]
    found += [f"{step}: {reason}" for step, reason in answer.failures.items()]
    found += ["" if answer.loss is None else f"loss {answer.loss:.2f}"]
    return list(filter(None, found))
