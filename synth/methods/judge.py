"""A model's scores for an example: is the instruction valid, and is the answer correct?"""

import asyncio

import orjson

from synth.records import Example, Message
from synth.runner.work import Work


async def scores(example: Example, work: Work, rubric: str = "") -> dict[str, float]:
    """From 1 to 5. "score" is the lower of the two parts, or else the one that `rubric` gives."""
    turns = [{"role": turn.role, "text": _shown(turn)} for turn in example.messages]
    if rubric:
        return {"score": round(await work.rate("rubric", turns=turns, rubric=rubric), 3)}
    opening = next(i for i, turn in enumerate(example.messages) if turn.role == "user") + 1
    parts = {"instruction_score": work.rate("instruction", turns=turns[:opening])}
    if example.said_by("assistant"):
        parts["answer_score"] = work.rate("answer", turns=turns)
    found = []
    for score in await asyncio.gather(*parts.values(), return_exceptions=True):
        if isinstance(score, BaseException):  # raised only now, so that no request is orphaned
            raise score
        found.append(round(score, 3))
    return {"score": min(found), **dict(zip(parts, found, strict=True))}


def _shown(turn: Message) -> str:
    calls = (orjson.dumps(call["function"]).decode() for call in turn.tool_calls)
    return "\n".join(filter(None, [turn.content, *calls]))
