"""The rule for a question that has no answer, where the right reply says so."""

from synth.checks.scorers.reading import Reading, cue
from synth.checks.scorers.verdict import Verdict, right, undecided, wrong, wrong_unless_reworded


def declining_verdict(reply: str, question: str) -> Verdict:
    reading = Reading(reply, question)
    if not reading.text:
        return wrong("it says nothing")
    if not (refusal := cue("<declines>").search(reading.text)):
        if cue("<withholds>").search(reading[reading.sentences[0]]):
            return undecided("it may decline in other words")
        return wrong_unless_reworded("it gives an answer")
    opening = reading.sentences[0]
    if refusal.start() >= opening.end and not (
        reading.declines and cue("<withholds>").search(reading[opening])
    ):
        return undecided("it says something before it declines")
    if cue("<ventures>").search(reading.text, refusal.end()):
        return undecided("it declines, and may answer all the same")
    return right("a refusal")


def refuses_alone(reference: str) -> bool:
    """Whether a reference says that there is no answer. "Not available" may be one."""
    reading = Reading(reference, "")
    return reading.declines and bool(cue("<knowledge>").search(reading.text))
