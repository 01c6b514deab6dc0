"""Asks the judge whether an answer agrees with its row's reference."""

from contextlib import suppress

from synth.checks.scorers.expected import Expected
from synth.checks.scorers.reading import without_thinking
from synth.checks.scorers.verdict import Verdict
from synth.core.records import Message, Reject
from synth.llm.runner.calls import JUDGE
from synth.llm.runner.work import Work
from synth.text.shapes import Shape, object_shape, shape_of
from synth.text.verdicts import yes_probability

_NO_VERDICT = Verdict(None, "the judge gave no verdict")
# A judge that has first written the answer down accepts fewer wrong ones.
_MARK = object_shape("students_answer", is_right={"type": "boolean"})
_ENOUGH = {
    "type": "object",
    "properties": {"is_right": {"type": "boolean"}},
    "required": ["is_right"],
}


def _read_mark(reply: str) -> bool:
    """A server that ignores the schema, or a user's own prompt, may give a plain yes or no."""
    with suppress(ValueError):
        return bool(shape_of(_ENOUGH).read(reply)["is_right"])
    if (yes := yes_probability(reply, {})) is None:
        raise ValueError('it is no JSON object whose "is_right" is true or false')
    return yes > 0.5


async def judge_verdict(
    expected: Expected, answer: Message, work: Work, by_rule: Verdict = _NO_VERDICT
) -> Verdict:
    """If the judge fails, or gives no verdict, that `by_rule` stands."""
    question, references = expected.text, [expected.reference, *expected.accepted]
    if expected.choices:
        references = [f"{expected.reference}. {expected.choices[expected.reference]}"]
    try:
        is_right = await work.ask(
            "eval/judge",
            passage=expected.passage,
            question=question,
            references=[] if expected.is_unanswerable else list(dict.fromkeys(references)),
            answer=without_thinking(answer.with_calls()),
            shape=Shape(_MARK, _read_mark),
            show_schema=False,
            role=JUDGE,
            temperature=0,
            max_tokens=200,
        )
    except Reject as drop:
        return by_rule._replace(judge_fault=f"{drop.reason}: {drop.detail}")
    return Verdict(float(is_right), "" if is_right else "the judge marks it wrong", is_judged=True)
