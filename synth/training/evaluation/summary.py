"""An evaluation in words."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from synth.checks.scorers.kinds import Kind, Rules
from synth.core.errors import SynthError
from synth.core.statistics import FEWEST_GROUPS
from synth.io.runs.manifest import Manifest
from synth.training.evaluation.figures import figures
from synth.training.evaluation.questions import LIKELIHOOD, WIN_RATE, Question
from synth.training.evaluation.results import BY_WORDS, FAILED_REQUESTS, Scored
from synth.training.evaluation.wording import doubt, habits, outcome, percent

Stats = Mapping[str, Any]
_REMEDIES = {
    Kind.LONG: "prose, which no rule compares: {:,}. Add --judge-model, or a column short_answer.",
    Kind.CODE: "code, which no rule compares: {:,}. --metric code runs the rows' tests.",
    Kind.SQL: "SQL, which no rule compares: {:,}. Add --database to compare the queries' results.",
}
_LACKING = {"answer": "answer from", "judge": "verdict from the judge on"}
_MOST_LISTED = 12  # labels and fields in the summary


def put_scores(
    manifest: Manifest,
    rows: Sequence[Scored],
    general: Sequence[Scored],
    models: Mapping[str, str],
    first: Sequence[str],
) -> None:
    """Give a manifest the figures of these rows, and their lines, in place of any that it has."""
    notes = [note for note in manifest.notes if note not in manifest.stats.get("summary", ())]
    stats = figures(rows, models, first)
    if general:
        asked = {role: name for role, name in models.items() if name in general[0].answers}
        stats["general"] = figures(general, asked, [])
    cautions = [x for x in _cautions(rows, stats) if x not in notes]
    lines = [*cautions, *_score_lines(stats), *_answer_lines(stats), result(stats)]
    manifest.stats |= stats | {
        "cautions": [*notes, *cautions],
        "result": lines[-1],
        "summary": lines,
    }
    manifest.notes[:] = [*notes, *lines]


def verdict(manifest: Manifest) -> str:
    """A finished evaluation in one sentence, with --against as the model before tuning."""
    stats = manifest.stats
    if "scores" not in stats:
        raise SynthError("The run has no scores. Finish its 'synth eval' first.")
    own, before = stats["models"]["model"], stats["models"].get("against")
    if not before:
        return f"{_shown(stats, own, with_interval=True)}, {_basis(stats)}."
    test = stats["comparison"][stats["metric"]]
    scores = f"{_shown(stats, before)} before and {_shown(stats, own)} after"
    return f"{scores}, {_basis(stats)}; {outcome(test)}."


def result(stats: Stats) -> str:
    """A finished evaluation in one sentence that names each model."""
    names, metric = list(stats["models"].values()), stats["metric"]
    if not names[1:]:
        return f"{names[0]} scores {_shown(stats, names[0], with_interval=True)}, {_basis(stats)}."
    *said, last = (f"{name} scores {_shown(stats, name)}" for name in names)
    # Of several, the one to beat is the best.
    own = [x for x in stats["comparisons"] if x["model"] == names[0]]
    best = max(own, key=lambda x: stats["scores"][x["against"]][metric] or 0)
    pair = f"between {names[0]} and {best['against']}, " if names[2:] else ""
    return (
        f"{', '.join(said)} and {last}, {_basis(stats)}; {pair}{outcome(best['metrics'][metric])}."
    )


def _shown(stats: Stats, name: str, metric: str = "", with_interval: bool = False) -> str:
    metric = metric or stats["metric"]
    score, spread = stats["scores"][name][metric], doubt(stats, name, metric)
    if score is None:
        failures = stats["answers"][name]["failures"].get("answer", {})
        is_silent = (
            sum(failures.get(x, 0) for x in FAILED_REQUESTS)
            >= stats["questions"][metric] + stats["left_out"]
        )
        return "nothing, with no answers" if is_silent or not spread else spread
    interval = "95% interval: {} to {}".format(*map(percent, stats["intervals"][name][metric]))
    asides = "; ".join(filter(None, [spread, interval if with_interval else ""]))
    return f"{percent(score)} ({asides})" if asides else percent(score)


def _basis(stats: Stats) -> str:
    count = stats["questions"][stats["metric"]]
    return f"on {count:,} {'question' if count == 1 else 'questions'} by '{stats['metric']}'"


def _score_lines(stats: Stats) -> Iterator[str]:
    names = list(stats["models"].values())
    for metric, count in stats["questions"].items():
        if metric in BY_WORDS and stats["metric"] not in BY_WORDS:
            scores = ", ".join(f"{x} {percent(stats['scores'][x][metric])}" for x in names)
            yield f"{metric}, which goes by the words alone: {scores}"
        else:
            yield f"{metric} (questions: {count:,})"
            yield from _metric_lines(stats, metric)
    if general := stats.get("general"):
        yield f"forgetting (general requests: {general['questions']['general']:,})"
        yield from _metric_lines(general, "general")


def _metric_lines(stats: Stats, metric: str) -> Iterator[str]:
    names = list(stats["models"].values())
    width = max(map(len, names))
    for name in names:
        line = f"  {name:<{width}}  {_shown(stats, name, metric, with_interval=True)}"
        if metric == LIKELIHOOD and name in stats["loss"]:
            line += f", loss {stats['loss'][name]:.2f} nats a token"
        if metric == "declines" and (refusals := stats["wrong_refusals"].get(name, {})).get(
            "questions"
        ):
            share = percent(refusals["declined"] / refusals["questions"])
            line += f", and wrongly declines {share} of {refusals['questions']:,} answerable ones"
        yield line
    for pair in stats["comparisons"]:
        if test := pair["metrics"].get(metric):
            which = f"{pair['model']} against {pair['against']}: " if names[2:] else ""
            yield f"  {which}won {test['won']:,}, lost {test['lost']:,}; {outcome(test)}"
            yield from [f"  {habits(test)}"] if metric == WIN_RATE else []
    key = {"fields": "fields", "macro-f1": "labels"}.get(metric, "")
    if parts := stats.get(key, {}).get(names[0]):
        worst = sorted(parts.items(), key=lambda x: (x[1]["f1"], -x[1]["wanted"]))[:_MOST_LISTED]
        yield f"  Precision and recall of {names[0]}, the worst {key} first:"
        width = max(len(name) for name, _ in worst)
        for name, part in worst:
            shares = (percent(part[x]).rjust(6) for x in ("precision", "recall"))
            yield f"    {name:<{width}} {' '.join(shares)} of {part['wanted']:,}"


def _answer_lines(stats: Stats) -> Iterator[str]:
    for name, answers in stats["answers"].items():
        if answers["mean_words"] is not None:
            facts = [f"{answers['mean_words']:.1f} words on average"]
            facts += (
                [f"{answers['cut_off']:,} cut off at --max-tokens"] if answers["cut_off"] else []
            )
            facts += [f"{count:,} marked by {who}" for who, count in answers["decided_by"].items()]
            yield f"Answers of {name}: {'; '.join(facts)}."
        for step, reasons in answers["failures"].items():
            listed = ", ".join(f"{reason} {count:,}" for reason, count in reasons.items())
            yield f"No {_LACKING.get(step, f'{step} score for')} {name}: {listed}."


def reading_notes(
    questions: Sequence[Question], rules: Rules, can_compare: set[Kind]
) -> Iterator[str]:
    """What a user should know of how the rows were read, before trusting a score."""
    kinds = Counter(rules.kind_of(x) for x in questions if "reference" in x.metrics)
    for kind, remedy in _REMEDIES.items():
        if kinds[kind] and kind not in can_compare:
            yield f"References that are {remedy.format(kinds[kind])}"
    if count := sum(x.shows_input for x in questions):
        yield (
            f"Prompts that include their row's input or context column: {count:,}. "
            "If that is the passage, --closed-book leaves it out."
        )
    if count := sum(len(x.accepted) > 1 for x in questions):
        yield f"Rows with a list of answers, of which any one is taken as right: {count:,}."


def _cautions(rows: Sequence[Scored], stats: Stats) -> Iterator[str]:
    metric = stats["metric"]
    if stats["left_out"]:
        yield (
            f"Questions left out for every model, since a request failed: {stats['left_out']:,} of "
            f"{len(rows):,}."
        )
    groups = len({row.group for row in rows if metric in row.metrics})
    if groups < min(FEWEST_GROUPS, stats["questions"][metric]):
        yield (
            f"The questions are on too few passages ({groups}) to be grouped by passage, so they "
            "count as independent. The figures hold for these passages only."
        )
    elif groups < stats["questions"][metric]:
        yield f"Intervals and tests allow for questions sharing a passage ({groups:,} passages)."
    if any(len({x.reference_tokens for x in row.answers.values()} - {0}) > 1 for row in rows):
        yield "The models split the references into different tokens: do not compare likelihoods."
    answers = (x for row in rows if metric in row.metrics for x in row.answers.values())
    still_open = [x for x in answers if x.scores[metric] is None and not x.is_missing]
    if count := sum("cut off" in x.why or "answer" in x.failures for x in still_open):
        yield f"Answers that were cut off before they gave one: {count:,}. Raise --max-tokens."
    if len(still_open) > count and metric not in (LIKELIHOOD, WIN_RATE):
        has_judge = any(x["decided_by"].get("judge") for x in stats["answers"].values())
        remedy = "Mark them" if has_judge else "Add --judge-model and --update, or mark them"
        yield f"Undecided answers: {len(still_open) - count:,}. {remedy} in 'synth review'."
    if found := stats.get("retrieval"):
        yield (
            f"The retrieved passages hold the reference's words for {found['found']:,} of "
            f"{found['questions']:,} questions."
        )
