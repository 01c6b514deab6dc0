"""An evaluation's `stats`, from every question's scores. docs/eval.md lists the keys."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from statistics import fmean
from typing import Any

from synth.core.records import document_of
from synth.core.statistics import interval, paired_test, units
from synth.training.evaluation.questions import LIKELIHOOD, Question
from synth.training.evaluation.scoring import Answer, word_count

_MOST_DOCUMENTS = 2000
# Among metrics that as many rows have, the verdict goes by the first.
_RANKING = ("constraints", "judge", "choice", "tool-call", "contains", "exact", "json", LIKELIHOOD)


@dataclass
class Scored:
    question: Question
    answers: list[Answer]  # the model's, then that of any model it is set against


def figures(rows: Sequence[Scored], names: Sequence[str], first: Sequence[str]) -> dict[str, Any]:
    """The stats of the models `names`. The metrics in `first` lead; its first gives the result."""
    counts = Counter(metric for row in rows for metric in row.question.metrics)
    unnamed = (x for x in _RANKING if x in counts)
    usual = sorted(unnamed, key=lambda x: (x == LIKELIHOOD, -counts[x]))
    metrics = [x for x in dict.fromkeys([*first, *usual]) if x in counts]
    having = {x: [row for row in rows if x in row.question.metrics] for x in metrics}
    stats: dict[str, Any] = {
        "models": dict(zip(("model", "against"), names, strict=False)),
        "metric": metrics[0],
        "questions": {x: counts[x] for x in metrics},
        "groups": {x: len(set(units(_groups(having[x])))) for x in metrics},
        "scores": _means(rows, names, metrics),
        "intervals": {
            name: {x: interval(_values(some, at, x), _groups(some)) for x, some in having.items()}
            for at, name in enumerate(names)
        },
        "answers": {name: _lengths_and_failures(rows, at) for at, name in enumerate(names)},
        "documents": _by_document(rows, names, metrics),
    }
    if LIKELIHOOD in metrics:
        both = [row for row in rows if all(answer.loss is not None for answer in row.answers)]
        stats["loss"] = {
            name: fmean(row.answers[at].loss or 0 for row in both)
            for at, name in enumerate(names)
            if both
        }
    if "constraints" in metrics:
        stats["constraints"] = {name: _by_type(rows, at) for at, name in enumerate(names)}
    if len(names) == 2:
        stats["comparison"] = {x: _comparison(some, x) for x, some in having.items()}
    return stats


def _values(rows: Sequence[Scored], at: int, metric: str) -> list[float]:
    return [row.answers[at].scores[metric] for row in rows if metric in row.question.metrics]


def _groups(rows: Sequence[Scored]) -> list[str]:
    return [row.question.group for row in rows]


def _means(
    rows: Sequence[Scored], names: Sequence[str], metrics: Sequence[str]
) -> dict[str, dict[str, float]]:
    return {
        name: {x: fmean(values) for x in metrics if (values := _values(rows, at, x))}
        for at, name in enumerate(names)
    }


def _lengths_and_failures(rows: Sequence[Scored], at: int) -> dict[str, Any]:
    answers = [row.answers[at] for row in rows]
    lengths = [word_count(answer.text) for answer in answers if answer.text is not None]
    failures: dict[str, Counter[str]] = defaultdict(Counter)
    for answer in answers:
        for step, reason in answer.failures.items():
            failures[step][reason] += 1
    return {
        "mean_words": fmean(lengths) if lengths else None,
        "cut_off": sum(answer.cut_off for answer in answers),
        "failures": {step: dict(reasons) for step, reasons in failures.items()},
    }


def _by_type(rows: Sequence[Scored], at: int) -> dict[str, dict[str, int]]:
    """For each type of constraint, how often it was asked for and met."""
    asked, met = Counter[str](), Counter[str]()
    for row in rows:
        types = [constraint.type for constraint in row.question.constraints]
        asked.update(types)
        met.update(compress(types, row.answers[at].met))
    return {name: {"asked": asked[name], "met": met[name]} for name in sorted(asked)}


def _comparison(rows: Sequence[Scored], metric: str) -> dict[str, Any]:
    differences = [row.answers[0].scores[metric] - row.answers[1].scores[metric] for row in rows]
    p, test = paired_test(differences, _groups(rows))
    return {
        "difference": fmean(differences),
        "won": sum(x > 0 for x in differences),
        "lost": sum(x < 0 for x in differences),
        "p": p,
        "beyond_chance": p < 0.05,
        "test": test,
    }


def _by_document(
    rows: Sequence[Scored], names: Sequence[str], metrics: Sequence[str]
) -> list[dict[str, Any]]:
    """The model's worst documents first."""
    documents = defaultdict(list)
    for row in rows:
        documents[document_of(row.question.example)].append(row)
    found: list[dict[str, Any]] = [
        {"document": document, "questions": len(some), "scores": _means(some, names, metrics)}
        for document, some in documents.items()
    ]
    found.sort(key=lambda x: (x["scores"][names[0]].get(metrics[0], 2), -x["questions"]))
    return found[:_MOST_DOCUMENTS]
