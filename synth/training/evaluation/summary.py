"""An evaluation in words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from synth.core.errors import SynthError
from synth.core.statistics import FEWEST_GROUPS
from synth.io.runs.manifest import Manifest
from synth.training.evaluation.figures import Scored
from synth.training.evaluation.questions import Question
from synth.training.evaluation.scoring import SHORT_REFERENCE, has_long_reference
from synth.training.evaluation.wording import chance, percent

_FAILED = {
    "answer": "no answer",
    "choice": "no one choice named",
    "likelihood": "no likelihood",
    "judge": "no verdict",
}


def verdict(manifest: Manifest) -> str:
    """A finished evaluation in one sentence, with --against as the model before tuning."""
    stats = manifest.stats
    if "scores" not in stats:
        raise SynthError("The run has no scores. Finish its 'synth eval' first.")
    metric, models = stats["metric"], stats["models"]
    score = {role: percent(stats["scores"][name][metric]) for role, name in models.items()}
    if "against" not in models:
        return f"{score['model']} {_range(stats, models['model'], metric)}, {_basis(stats)}."
    return (
        f"{score['against']} before and {score['model']} after, {_basis(stats)}; {_chance(stats)}."
    )


def result(stats: Mapping[str, Any]) -> str:
    """A finished evaluation in one sentence that names each model."""
    metric, names = stats["metric"], list(stats["models"].values())
    said = [f"{name} scores {percent(stats['scores'][name][metric])}" for name in names]
    if len(names) == 1:
        return f"{said[0]} {_range(stats, names[0], metric)}, {_basis(stats)}."
    return f"{' and '.join(said)}, {_basis(stats)}; {_chance(stats)}."


def _range(stats: Mapping[str, Any], name: str, metric: str) -> str:
    return "(95% interval: {} to {})".format(*map(percent, stats["intervals"][name][metric]))


def _basis(stats: Mapping[str, Any]) -> str:
    count = stats["questions"][stats["metric"]]
    return f"on {count:,} {'question' if count == 1 else 'questions'} by '{stats['metric']}'"


def _chance(stats: Mapping[str, Any]) -> str:
    test = stats["comparison"][stats["metric"]]
    denial = "" if test["beyond_chance"] else "not "
    return f"the difference is {denial}beyond chance ({chance(test['p'])})"


def score_lines(stats: Mapping[str, Any]) -> Iterator[str]:
    names = list(stats["models"].values())
    width = max(map(len, names))
    for metric, count in stats["questions"].items():
        test = stats.get("comparison", {}).get(metric)
        won = f"; won {test['won']:,}, lost {test['lost']:,}, {chance(test['p'])}" if test else ""
        yield f"{metric} (questions: {count:,}{won})"
        for name in names:
            loss = stats["loss"].get(name) if metric == "likelihood" else None
            score = percent(stats["scores"][name][metric])
            line = f"  {name:<{width}}  {score:>6} {_range(stats, name, metric)}"
            yield line + ("" if loss is None else f", loss {loss:.2f} nats a token")
    for name, answers in stats["answers"].items():
        if answers["mean_words"] is not None:
            cut = f"; {answers['cut_off']:,} cut off at --max-tokens, and scored as they stand"
            mean = f"Answers of {name}: {answers['mean_words']:.1f} words on average"
            yield f"{mean}{cut if answers['cut_off'] else ''}."
        for step, reasons in answers["failures"].items():
            listed = ", ".join(f"{reason} {count:,}" for reason, count in reasons.items())
            cause = _FAILED.get(step, f"no score from {step}")
            yield f"Counted as wrong for {name}, with {cause}: {listed}."


def reading_notes(questions: Sequence[Question]) -> Iterator[str]:
    """What a user should know of how the rows were read, before trusting a score."""
    matched = [x for x in questions if "contains" in x.metrics]
    if count := sum(map(has_long_reference, matched)):
        is_judged = any("judge" in x.metrics for x in matched)
        remedy = "Go by the judge." if is_judged else "Add a short_answer column, or --judge-model."
        yield (
            f"References of over {SHORT_REFERENCE} words: {count:,} of {len(matched):,}. A right "
            f"answer seldom repeats one, so 'contains' and 'exact' mean little there. {remedy}"
        )
    if count := sum(x.accepted[0] in list("ABCDE") for x in matched):
        yield (
            f"References that are one letter, in rows without choices: {count:,}. 'contains' finds "
            "a letter by accident. For multiple choice, add a 'choices' column."
        )
    if count := sum(x.shows_input for x in questions):
        yield (
            f"Prompts that include their row's input or context column: {count:,}. "
            "If that is the passage, --closed-book leaves it out."
        )
    if count := sum(len(x.accepted) > 1 for x in questions):
        yield f"Rows with a list of answers, of which any one is taken as right: {count:,}."


def cautions(rows: Sequence[Scored], stats: Mapping[str, Any]) -> Iterator[str]:
    metric = stats["metric"]
    groups = len({row.question.group for row in rows if metric in row.question.metrics})
    if groups < min(FEWEST_GROUPS, stats["questions"][metric]):
        yield (
            f"The questions are on too few passages ({groups}) to be grouped by passage, so they "
            "count as independent. The figures hold for these passages only."
        )
    elif groups < stats["questions"][metric]:
        yield f"Intervals and tests allow for questions sharing a passage ({groups:,} passages)."
    if any(len({x.reference_tokens for x in row.answers} - {0}) > 1 for row in rows):
        yield "The models split the references into different tokens: do not compare likelihoods."
