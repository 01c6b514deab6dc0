"""The figures of one kind of task: labels, JSON fields, constraints and refusals."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from synth.checks.rules.constraints import constraints_of
from synth.checks.scorers.json_answers import fields_in, fields_of, json_value
from synth.checks.scorers.reading import Reading
from synth.training.evaluation.results import Scored

NO_LABEL, UNDECIDED = "(no label)", "(undecided)"
_DRAWS = 1000
Pairs = Sequence[tuple[str, str]]  # each question's right label, and the one that was given


def label_pairs(rows: Sequence[Scored], name: str, metric: str) -> list[tuple[str, str]]:
    pairs = []
    for row in rows:
        wanted, answer = row.references[0], row.answers[name]
        other = NO_LABEL if answer.found in ("", wanted) else answer.found
        score = answer.scores[metric]
        pairs.append((wanted, UNDECIDED if score is None else wanted if score else other))
    return pairs


def confusion(pairs: Pairs) -> dict[str, dict[str, int]]:
    """By the right label, how often each label was given."""
    table: dict[str, dict[str, int]] = defaultdict(dict)
    for (wanted, given), count in sorted(Counter(pairs).items()):
        table[wanted][given] = count
    return dict(table)


def macro_f1(pairs: Pairs) -> float:
    cells = Counter(pairs)
    return float(_macro_f1(list(cells), np.array([list(cells.values())]))[0])


def macro_f1_interval(pairs: Pairs) -> tuple[float, float]:
    """The middle 95% of a bootstrap over questions."""
    cells, counts = zip(*sorted(Counter(pairs).items()), strict=True)
    drawn = np.random.default_rng(0).multinomial(len(pairs), np.divide(counts, len(pairs)), _DRAWS)
    low, high = np.quantile(_macro_f1(cells, drawn), [0.025, 0.975])
    return float(low), float(high)


def macro_f1_test(one: Pairs, other: Pairs) -> float:
    """The two-sided p of a test that swaps two models' labels, question by question."""
    cells, counts = zip(*sorted(Counter(zip(one, other, strict=True)).items()), strict=True)
    swapped = np.random.default_rng(0).binomial(counts, 0.5, (_DRAWS, len(cells)))
    kept, both = counts - swapped, [pair for side in zip(*cells, strict=True) for pair in side]
    gaps = _macro_f1(both, np.hstack([kept, swapped])) - _macro_f1(both, np.hstack([swapped, kept]))
    as_large = np.abs(gaps) >= abs(macro_f1(one) - macro_f1(other)) - 1e-12
    return (int(as_large.sum()) + 1) / (_DRAWS + 1)


def _macro_f1(cells: Pairs, counts: Any) -> Any:
    """The mean F1 of the right labels, for each row of `counts`. That has a column a cell."""
    labels = {label: at for at, label in enumerate(dict.fromkeys(wanted for wanted, _ in cells))}
    hits, wanted_count, given_count = np.zeros((3, len(labels) + 1, len(counts)))
    for (wanted, given), column in zip(cells, counts.T, strict=True):
        wanted_count[labels[wanted]] += column
        given_count[labels.get(given, -1)] += column
        hits[labels[wanted]] += column * (wanted == given)
    scores = 2 * hits / np.maximum(wanted_count + given_count, 1)
    return scores.sum(axis=0) / (wanted_count > 0).sum(axis=0)


def by_label(pairs: Pairs) -> dict[str, dict[str, Any]]:
    """Of the decided answers."""
    wanted = Counter(one for one, other in pairs if other != UNDECIDED)
    given = Counter(other for _, other in pairs)
    hits = Counter(one for one, other in pairs if one == other)
    return {
        name: _precision_and_recall(hits[name], given[name], wanted[name])
        for name in sorted({one for one, _ in pairs})
    }


def by_field(rows: Sequence[Scored], name: str) -> dict[str, dict[str, Any]]:
    """A value counts if it is the reference's for that field. A list has one for each item."""
    hits, given, wanted = Counter[str](), Counter[str](), Counter[str]()
    for row in rows:
        value = json_value(row.references[0])
        if value is None or row.answers[name].scores["fields"] is None:
            continue
        answer, right = row.answers[name], fields_of(value)
        said = (
            right
            if answer.scores["fields"] == 1
            else fields_in(answer.text or "", value) or Counter()
        )
        for counts, fields in ((hits, said & right), (given, said), (wanted, right)):
            counts.update(field for field, _ in fields.elements())
    return {x: _precision_and_recall(hits[x], given[x], wanted[x]) for x in sorted(wanted + given)}


def _precision_and_recall(hits: int, given: int, wanted: int) -> dict[str, Any]:
    shares = {
        "precision": hits / given if given else None,
        "recall": hits / wanted if wanted else None,
    }
    return shares | {"f1": 2 * hits / (given + wanted or 1), "wanted": wanted, "given": given}


def by_constraint(rows: Sequence[Scored], name: str) -> dict[str, dict[str, int]]:
    """For each type of constraint, how often it was asked for and met."""
    asked, met = Counter[str](), Counter[str]()
    for row in rows:
        types = [constraint.type for constraint in constraints_of(row.example.meta.extra)]
        asked.update(types)
        met.update(compress(types, row.answers[name].constraints_met))
    return {x: {"asked": asked[x], "met": met[x]} for x in sorted(asked)}


def wrong_refusals(rows: Sequence[Scored], name: str) -> dict[str, int]:
    """Of the questions that have an answer, how many the model declined."""
    answers = [(x, x.answers[name]) for x in rows if "declines" not in x.metrics]
    declined = sum(
        answer.scores[row.metrics[0]] != 1 and Reading(answer.text or "", row.question).declines
        for row, answer in answers
    )
    return {"declined": declined, "questions": len(answers)}
