"""An evaluation's `stats`, from every question's scores. docs/eval.md lists the keys.

A score is the mean over the decided answers, to the questions that every model answered.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from synth.checks.scorers.kinds import word_count
from synth.core.records import Example, document_of
from synth.core.statistics import interval, paired_test, units
from synth.training.evaluation import task_figures as task
from synth.training.evaluation.questions import LIKELIHOOD, MACRO_F1, WIN_RATE
from synth.training.evaluation.results import RANKING, Answer, Scored

RETRIEVAL = " + retrieval"  # ends the role and the name of a model that is shown passages
MOST_MISSING = 0.1  # of the questions; with more, no winner is named
_MOST_DOCUMENTS = 2000
_SPAN = re.compile(r"(?:, pages? [\d-]+)?, chars \d+-\d+$")  # ends the place of a passage
Rows = Sequence[Scored]


def figures(rows: Rows, models: Mapping[str, str], first: Sequence[str]) -> dict[str, Any]:
    """`models` has each one's name by its role. The metrics in `first` lead."""
    names = list(models.values())
    silent = [x for x in names if all(row.answers[x].is_missing for row in rows)]
    heard = [name for name in names if name not in silent]
    shared = [row for row in rows if not any(row.answers[x].is_missing for x in heard)]
    counts = Counter(metric for row in shared or rows for metric in row.metrics)
    unnamed = (x for x in RANKING if x in counts)
    # With few questions to go by, refusals and likelihoods still come after the answers.
    usual = sorted(unnamed, key=lambda x: (x == LIKELIHOOD, x == "declines", -counts[x]))
    metrics = [x for x in dict.fromkeys([*first, *usual, *counts]) if x in counts]
    having = {x: [row for row in shared if x in row.metrics] for x in metrics}
    stats: dict[str, Any] = {
        "models": dict(models),
        "metric": metrics[0],
        "questions": {x: len(some) for x, some in having.items()},
        "left_out": len(rows) - len(shared),
        "groups": {x: len(set(units([row.group for row in some]))) for x, some in having.items()},
        **{key: defaultdict(dict) for key in ("scores", "intervals", "ranges", "undecided")},
        "answers": {
            name: _lengths_and_failures([row.answers[name] for row in rows]) for name in names
        },
        "documents": _by_document(shared, names, metrics),
    }
    for name in names:
        for metric, some in having.items():
            for key, value in _score(some, name, metric).items():
                stats[key][name][metric] = value
    is_fair = stats["left_out"] <= MOST_MISSING * len(rows)
    stats["comparisons"] = [
        {
            "model": one,
            "against": other,
            "metrics": {
                x: _comparison(
                    some, one, other, x, stats["scores"], is_fair and {one, other} <= {*heard}
                )
                for x, some in having.items()
                if x != WIN_RATE or one == names[0]
            },
        }
        for one, other in _pairs(models)
    ]
    if "against" in models:
        stats["comparison"] = stats["comparisons"][0]["metrics"]
    return stats | _of_the_task(shared, having, heard)


def _pairs(models: Mapping[str, str]) -> list[tuple[str, str]]:
    """--model against every other, and with passages against every other that has them."""
    own, *others = models.values()
    retrieving = [name for role, name in models.items() if role.endswith(RETRIEVAL)]
    return [(own, other) for other in others] + [(retrieving[0], x) for x in retrieving[1:]]


def _score(rows: Rows, name: str, metric: str) -> dict[str, Any]:
    """There is no score, but only a range, if over half of the answers are undecided."""
    decided = [row for row in rows if row.answers[name].scores[metric] is not None]
    values = [row.answers[name].scores[metric] or 0.0 for row in decided]
    open_count = len(rows) - len(decided)
    found = {"scores": None, "intervals": None, "undecided": open_count, "ranges": (0.0, 1.0)}
    if not decided:
        return found
    has_score = open_count <= len(decided)
    if metric != MACRO_F1:
        found["ranges"] = sum(values) / len(rows), (sum(values) + open_count) / len(rows)
        groups = [row.group for row in decided]
        return (
            found | {"scores": fmean(values), "intervals": interval(values, groups)}
            if has_score
            else found
        )
    pairs = task.label_pairs(rows, name, metric)
    best = [(wanted, wanted if given == task.UNDECIDED else given) for wanted, given in pairs]
    pairs_decided = task.label_pairs(decided, name, metric)
    found["ranges"] = task.macro_f1(pairs), task.macro_f1(best)
    score = {
        "scores": task.macro_f1(pairs_decided),
        "intervals": task.macro_f1_interval(pairs_decided),
    }
    return found | score if has_score else found


def _comparison(
    rows: Rows, one: str, other: str, metric: str, scores: Mapping[str, Any], is_fair: bool
) -> dict[str, Any]:
    """`no_winner` says why a difference does not count, however large it is."""
    decided, differences, least, most = [], [], 0.0, 0.0
    for row in rows:
        own, theirs = (row.answers[name].scores[metric] for name in (one, other))
        if metric == WIN_RATE:
            own = None if theirs is None else 1 - theirs
        if own is not None and theirs is not None:
            decided.append(row)
            differences.append(own - theirs)
        if row.answers[one].text != row.answers[other].text or None not in (own, theirs):
            least += (own or 0) - (1 if theirs is None else theirs)
            most += (1 if own is None else own) - (theirs or 0)
    p, test = paired_test(differences, [row.group for row in decided])
    if metric == MACRO_F1 and decided:
        sides = [task.label_pairs(decided, name, metric) for name in (one, other)]
        p, test = task.macro_f1_test(*sides), "sampled swap"
    own, theirs = scores[one][metric], scores[other][metric]
    own = 1 - theirs if metric == WIN_RATE and theirs is not None else own
    is_open = None in (own, theirs) or (
        p < 0.05 and least <= 0 <= most and len(decided) < len(rows)
    )
    no_winner = "missing" if not is_fair else "undecided" if is_open else ""
    found = {
        "difference": None if own is None or theirs is None else own - theirs,
        "won": sum(x > 0 for x in differences),
        "lost": sum(x < 0 for x in differences),
        "p": p,
        "beyond_chance": p < 0.05 and not no_winner,
        "no_winner": no_winner,
        "test": test,
    }
    return found | _judge_habits(decided, one, other) if metric == WIN_RATE else found


def _judge_habits(rows: Rows, one: str, other: str) -> dict[str, int]:
    """How often the longer answer won, of the wins between two lengths, and the order mattered."""
    counts = dict.fromkeys(("longer_won", "unequal", "judged", "orders_disagreed"), 0)
    for row in rows:
        own, theirs = row.answers[one], row.answers[other]
        longer = len(theirs.text or "") - len(own.text or "")
        if longer and (score := theirs.scores[WIN_RATE]) != 0.5:
            counts["unequal"] += 1
            counts["longer_won"] += (longer > 0) == (score == 1)
        if theirs.orders:
            counts["judged"] += 1
            counts["orders_disagreed"] += min(theirs.orders) < 0.5 < max(theirs.orders)
    return counts


def _of_the_task(rows: Rows, having: Mapping[str, Rows], names: Sequence[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if LIKELIHOOD in having:
        both = [x for x in rows if all(x.answers[name].loss is not None for name in names)]
        found["loss"] = {x: fmean(row.answers[x].loss or 0 for row in both) for x in names if both}
    if metric := next((x for x in ("label", MACRO_F1) if having.get(x)), ""):
        pairs = {name: task.label_pairs(having[metric], name, metric) for name in names}
        found["confusion"] = {name: task.confusion(pairs[name]) for name in names}
        found["labels"] = {name: task.by_label(pairs[name]) for name in names}
    if "fields" in having:
        found["fields"] = {name: task.by_field(having["fields"], name) for name in names}
    if "constraints" in having:
        found["constraints"] = {x: task.by_constraint(having["constraints"], x) for x in names}
    if "declines" in having:
        found["wrong_refusals"] = {name: task.wrong_refusals(rows, name) for name in names}
    if searched := [row.has_passage for row in rows if row.has_passage is not None]:
        found["retrieval"] = {"found": sum(searched), "questions": len(searched)}
    return found


def _lengths_and_failures(answers: Sequence[Answer]) -> dict[str, Any]:
    lengths = [word_count(x.text) for x in answers if x.text is not None and not x.is_missing]
    failures: dict[str, Counter[str]] = defaultdict(Counter)
    for answer in answers:
        for step, reason in answer.failures.items():
            failures[step][reason] += 1
    counted = [x for x in answers if x.input_tokens]
    return {
        "mean_words": fmean(lengths) if lengths else None,
        "mean_input_tokens": fmean(x.input_tokens for x in counted) if counted else None,
        "mean_output_tokens": fmean(x.output_tokens for x in counted) if counted else None,
        "cut_off": sum(answer.cut_off for answer in answers),
        "failures": {step: dict(reasons) for step, reasons in failures.items()},
        "decided_by": dict(Counter(x.decided_by for x in answers if x.decided_by)),
    }


def _page_of(example: Example) -> str:
    """The path of the page that a question was made from. Empty for a user's own question."""
    page, is_passage = _SPAN.subn("", example.meta.where)
    return page if is_passage else ""


def _by_document(rows: Rows, names: Sequence[str], metrics: Sequence[str]) -> list[dict[str, Any]]:
    """The model's worst documents first."""
    pages = defaultdict(list)
    for row in rows:
        pages[document_of(row.example), _page_of(row.example)].append(row)
    titles = Counter(title for title, _ in pages)
    documents = {
        f"{title} ({page})" if page and titles[title] > 1 else title: some
        for (title, page), some in pages.items()
    }

    def means(some: Rows, name: str) -> dict[str, float]:
        scores = {
            x: [row.answers[name].scores.get(x) for row in some] for x in metrics if x != MACRO_F1
        }
        decided = {x: [one for one in found if one is not None] for x, found in scores.items()}
        return {x: fmean(values) for x, values in decided.items() if values}

    found: list[dict[str, Any]] = [
        {"document": document, "questions": len(some), "scores": {x: means(some, x) for x in names}}
        for document, some in documents.items()
    ]
    found.sort(key=lambda x: (x["scores"][names[0]].get(metrics[0], 2), -x["questions"]))
    return found[:_MOST_DOCUMENTS]
