"""Whether a row's passage bears out its answer, by an entailment model."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from synth.checks.entailment import Entailment
from synth.core.records import Example, Reject, Rejection, preference_of
from synth.io.tables.table_reader import cell_text


def claim_of(example: Example) -> dict[str, str]:
    """The last exchange, and the text that it is to rest on."""
    extra, answers = example.meta.extra, example.said_by("assistant")
    if not (passage := cell_text(extra.get("passage") or extra.get("input")).strip()):
        raise Reject("no_passage", "name its column with --columns passage=NAME")
    if not (answers and answers[-1].strip()):
        raise Reject("no_answer")
    asked = example.said_by("user")[-1].replace(passage, "").strip()
    title = cell_text(extra.get("title"))
    return {"title": title, "passage": passage, "question": asked, "answer": answers[-1]}


def support_of(example: Example, entails: Entailment) -> float:
    claim = claim_of(example)
    return entails.support(claim["title"], claim["passage"], claim["answer"])


def supported(
    rows: Iterable[Example | Rejection], entails: Entailment, least: float
) -> Iterator[Example | Rejection]:
    for row in rows:
        try:
            if isinstance(row, Example) and preference_of(row) != "bad":
                row.meta.extra["support"] = support = support_of(row, entails)
                if support < least:
                    raise Reject("unsupported", f"its entailment is {support:.3f}")
            yield row
        except Reject as drop:
            assert isinstance(row, Example)
            yield drop.rejection("filter", row)


def scored_labels(
    labelled: Iterable[tuple[Example, bool]], entails: Entailment
) -> Iterator[tuple[float, bool]]:
    for row, mark in labelled:
        with suppress(Reject):
            yield support_of(row, entails), mark
