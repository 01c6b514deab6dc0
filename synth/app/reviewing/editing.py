"""Turns what a person did to a record into a decision, or refuses it with the reason."""

from collections.abc import Mapping

from synth.app.reporting.readable import with_texts
from synth.checks.scorers.json_answers import json_value
from synth.core.errors import SynthError
from synth.core.records import Example, Record, has_equal_sides, swapped
from synth.io.runs.decisions import Decision, Mark, Verdict
from synth.training.evaluation.results import Scored

_UNFIT = "The edit does not fit this record. Reload the page."


def edited(record: Record, texts: list[str], trained: Mapping[int, bool]) -> Record:
    """A copy with new texts. `trained` sets the weights of the assistant's messages, by number."""
    if trained and isinstance(record, Example):
        record = record.model_copy(deep=True)
        turns = enumerate(record.messages + record.rejected)
        answers = {number: turn for number, turn in turns if turn.role == "assistant"}
        if not trained.keys() <= answers.keys():
            raise SynthError(_UNFIT)
        for number, is_trained in trained.items():
            answers[number].weight = 1 if is_trained else 0
    record = with_texts(record, texts)
    refuse_equal_sides(record)
    return record


def decision_on(original: Record, record: Record, id: str, verdict: Verdict) -> Decision:
    """The decision that makes `record` of `original`. It is no edit if the two are alike."""
    if (content := record.content()) == original.content():
        return Decision(id=id, verdict=verdict)
    is_pair = isinstance(original, Example) and bool(original.rejected)
    is_swap = is_pair and content == swapped(original).content()
    return Decision.model_validate({"id": id, "verdict": verdict, "is_swap": is_swap, **content})


def refuse_equal_sides(record: Record) -> None:
    if isinstance(record, Example) and record.rejected and has_equal_sides(record):
        raise SynthError(
            "The two answers are the same, so the pair would teach nothing. Edit one of them."
        )


def new_marks(original: Example, record: Example, marks: Mapping[str, bool]) -> dict[str, Mark]:
    """Refuses an edit of what an evaluation's models were asked."""
    if not (row := Scored.of(original)):
        return {}
    if any(original.said_by(role) != record.said_by(role) for role in ("system", "user")):
        raise SynthError(
            "The models answered the question as it stands. Correct only its reference here, or "
            "reject it."
        )
    if (
        record.messages != original.messages
        and "fields" in row.metrics
        and json_value(record.messages[-1].content) is None
    ):
        raise SynthError("The reference was JSON, and this is not. Check its brackets and quotes.")
    if not marks.keys() <= row.answers.keys():
        raise SynthError(_UNFIT)
    return {
        x: Mark(is_right=is_right, answer=row.answers[x].digest) for x, is_right in marks.items()
    }
