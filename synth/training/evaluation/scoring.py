"""Asks one model one question, and scores what it says."""

import math
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from synth.checks.scorers import matching
from synth.checks.scorers.scorers import Scorers
from synth.core.errors import SynthError
from synth.core.records import Reject
from synth.llm.backends.tool_call_text import split_calls
from synth.llm.request import Reply
from synth.llm.runner.calls import Call, build_call
from synth.llm.runner.work import Work, all_of
from synth.text.languages import guess_language, profile
from synth.text.shapes import Toolbox
from synth.training.evaluation.questions import LIKELIHOOD, Question

SHORT_REFERENCE = 12  # words; a longer one is a sentence, which a right answer need not repeat
SHORT_LIMIT, LONG_LIMIT = 64, 512  # tokens of an answer
CONSTRAINED_LIMIT = 1280  # IFEval asks for answers of up to about 900 words


@dataclass
class Answer:
    """What one model made of one question. A metric that could not be had is 0."""

    scores: dict[str, float]
    text: str | None = None  # None if no metric needs it
    cut_off: bool = False
    loss: float | None = None  # nats per token of the reference
    reference_tokens: int = 0
    met: list[bool] = field(default_factory=list)  # for each constraint; empty if there is no text
    # For the answer itself, and for each metric that gave nothing: the reason.
    failures: dict[str, str] = field(default_factory=dict)
    detail: str = ""  # of the latest failure

    def fail(self, step: str, drop: Reject) -> None:
        self.failures[step], self.detail = drop.reason, drop.detail

    def to_row(self) -> dict[str, Any]:
        """As `meta.extra.eval` stores it, without the fields that are not set."""
        results = {"text": self.text, "scores": self.scores, "loss": self.loss}
        faults = {"cut_off": self.cut_off, "failures": self.failures, "detail": self.detail}
        row: dict[str, Any] = {name: x for name, x in results.items() if x is not None}
        return row | {name: x for name, x in (faults | {"constraints_met": self.met}).items() if x}


def word_count(text: str) -> float:
    return profile(guess_language(text)).word_count(text)


def has_long_reference(question: Question) -> bool:
    return min(map(word_count, question.accepted), default=math.inf) > SHORT_REFERENCE


def with_choices(question: Question, work: Work) -> Question:
    """The question with its choices, if it has any, written into the last user turn."""
    if not question.choices:
        return question
    variables = {"question": question.text, "choices": list(question.choices.items())}
    text = work.setting.render("choices", work.lang, variables)[-1]["content"]
    last = question.turns[-1].model_copy(update={"content": text})
    return replace(question, turns=[*question.turns[:-1], last])


async def answer(
    question: Question, scorers: Scorers, role: str, limit: int | None, work: Work
) -> Answer:
    """The answer of the model in `role`, scored by each of the question's metrics."""
    result, steps = Answer(dict.fromkeys(question.metrics, 0.0)), []
    if LIKELIHOOD in result.scores:
        steps.append(_score_reference(question, role, work, result))
    if result.scores.keys() - {LIKELIHOOD}:
        limit = limit or _usual_limit(question)
        steps.append(_score_answer(question, scorers, role, limit, work, result))
    await all_of(steps)
    result.failures = dict(sorted(result.failures.items()))
    return result


def _usual_limit(question: Question) -> int:
    """The reply limit. It ignores the metrics and other rows, so a change there buys no reply."""
    is_free = question.example.tools or matching.json_value(question.reference) is not None
    if question.constraints:
        return CONSTRAINED_LIMIT
    is_short = question.choices or not (is_free or has_long_reference(question))
    return SHORT_LIMIT if is_short else LONG_LIMIT


async def _score_answer(
    question: Question, scorers: Scorers, role: str, limit: int, work: Work, result: Answer
) -> None:
    options = {"role": role, "max_tokens": limit, "temperature": 0}
    try:
        call = build_call(work.setting, work.lang, "answer", question.turns, options)
        reply = await _send(call, question, work)
    except Reject as drop:
        result.text = ""
        result.fail("answer", drop)
        return
    if question.calls and not question.example.tools:  # the prompt's text describes them
        prose, written = split_calls(reply.text, [{"function": x} for x in question.calls])
        reply = replace(reply, text=prose, tool_calls=written)
    said = reply.message()
    result.text, result.cut_off = said.with_calls(), reply.finish == "length"
    result.met = [constraint.holds(reply.text) for constraint in question.constraints]
    for name in (name for name in question.metrics if name != LIKELIHOOD):
        try:
            result.scores[name] = score = (await scorers.test(name, question)(said, work)).score
        except Reject as drop:
            result.fail(name, drop)
            continue
        if not 0 <= score <= 1:
            raise SynthError(f"{name} returned {score:g}. A metric gives a score from 0 to 1.")


async def _score_reference(question: Question, role: str, work: Work, result: Answer) -> None:
    fixed = {"max_tokens": 1, "temperature": 0, "scored": question.reference}
    call = build_call(work.setting, work.lang, "answer", question.turns, {"role": role}, fixed)
    try:
        logprobs = (await _send(replace(call, step="likelihood"), question, work)).token_logprobs
    except Reject as drop:
        result.fail("likelihood", drop)
        return
    result.loss, result.reference_tokens = max(0.0, -fmean(logprobs)), len(logprobs)
    result.scores["likelihood"] = math.exp(-result.loss)


async def _send(call: Call, question: Question, work: Work) -> Reply:
    """The first reply as it is. `work.reply` would let a model correct a wrong tool call."""
    if tools := question.example.tools:  # sent as the test has them, valid schemas or not
        call = replace(call, request=replace(call.request, tools=tools), toolbox=Toolbox([]))
    return await work.send(call)
