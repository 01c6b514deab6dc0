"""What a judge is asked of a row: how good it is, whether it is supported, which answer wins."""

from collections.abc import Iterable
from typing import Any

from synth.core.errors import SynthError
from synth.core.options import Location, as_list
from synth.core.records import Example, Message, Reject, preference_of, sides_of
from synth.io.sources.paths import expand
from synth.io.tables.table_reader import cell_text
from synth.io.text import read_text
from synth.llm.runner.work import Work, all_of
from synth.text.verdicts import chance_of_a

_SCORES = ("score", "instruction_score", "answer_score")  # its keys in `meta.extra`


async def scores(example: Example, work: Work, rubric: str = "") -> dict[str, float]:
    """From 1 to 5. "score" is the lower of the two parts, or else the one that `rubric` gives."""
    turns = shown_turns(example.messages)
    is_bad = preference_of(example) == "bad"  # then a poor answer is no fault
    if rubric and not is_bad:
        score = await work.rate("rubric", turns=turns, rubric=rubric, **evidence_of(example))
        return {"score": round(score, 3)}
    opening = next(i for i, turn in enumerate(example.messages) if turn.role == "user") + 1
    parts = {"instruction_score": work.rate("instruction", turns=turns[:opening])}
    if example.said_by("assistant") and not is_bad:
        parts["answer_score"] = answer_score(example, work)
    found = [round(score, 3) for score in await all_of(parts.values())]
    return {"score": min(found), **dict(zip(parts, found, strict=True))}


async def answer_score(example: Example, work: Work) -> float:
    turns = shown_turns(example.messages)
    step = "answer" if work.setting.job == "filter" else "filter/answer"
    return await work.rate(step, turns=turns, **evidence_of(example))


async def chance_of_better(pair: Example, work: Work, evidence: dict[str, str]) -> list[float]:
    """The judge's chance that the chosen answer is the better, when it comes first and second."""
    if not pair.rejected:
        raise Reject("no_pair")
    asked, *sides = sides_of(pair)
    chosen, rejected = ("\n".join(map(Message.with_calls, side)) for side in sides)
    return await chance_of_beating(asked, chosen, rejected, work, evidence)


async def chance_of_beating(
    asked: Iterable[Message], answer: str, other: str, work: Work, evidence: dict[str, str]
) -> list[float]:
    """The judge's chance that `answer` is better than `other`, when it comes first and second."""
    shown = {"turns": shown_turns(asked), **evidence}
    first, second = await all_of(
        work.verdict("filter/better", shown | {"first": a, "second": b}, chance_of_a)
        for a, b in ((answer, other), (other, answer))
    )
    return [first, 1 - second]


def evidence_of(example: Example) -> dict[str, str]:
    """The row's passage and reference answer, where it has them and its turns do not."""
    extra = example.meta.extra
    passage = cell_text(extra.get("passage"))
    reference = extra.get("reference", extra.get("short_answer", ""))
    found = {
        "passage": "" if any(passage in text for text in example.said_by("user")) else passage,
        "reference": " / ".join(map(cell_text, as_list(reference))),
    }
    return {name: text for name, text in found.items() if text.strip()}


def without_scores(extra: dict[str, Any], *more: str) -> dict[str, Any]:
    """A `meta.extra` less what was said of an answer that is now replaced or judged again."""
    return {key: value for key, value in extra.items() if key not in (*_SCORES, *more)}


def shown_turns(turns: Iterable[Message]) -> list[dict[str, str]]:
    return [{"role": turn.role, "text": turn.with_calls()} for turn in turns]


def read_rubric(path: Location) -> str:
    (file, *others) = expand(path)
    if others or isinstance(file, str) or file.is_dir():
        raise SynthError(f"--rubric takes one text file, and {path} is not one.")
    if not (text := read_text(file).strip()):
        raise SynthError(f"{path} is empty. Write in it what earns each score from 1 to 5.")
    return text
