"""Rows with a better and a worse answer, or with several ranked ones."""

from functools import lru_cache
from statistics import fmean
from typing import Any

from synth.core.extra import RANKED
from synth.core.records import Message, split_at_answer
from synth.io.examples.columns import plain
from synth.io.examples.messages import ChatBuilder
from synth.io.tables.numbers import readings

Fields = dict[str, Any]
# As TRL, OpenAI, Argilla, MedicalGPT and ms-swift call the two answers.
_SIDES = {
    "chosen": "chosen preferredoutput chosenresponse responsechosen",
    "rejected": "rejected nonpreferredoutput rejectedresponse responserejected",
}
_SIDE_OF = {name: side for side, names in _SIDES.items() for name in names.split()}
_LISTS = ("completions", "answers", "responses", "generations")
_TEXTS = ("response", "answer", "text", "content")
_SCORES = ("fine-grained_score", "score", "rating", "reward", "overall_score")


@lru_cache(maxsize=1024)
def may_have_sides(columns: tuple[str, ...]) -> bool:
    return any(name in _LISTS or plain(name) in _SIDE_OF for name in columns)


def with_sides(row: Fields) -> Fields:
    """The row with any two sides under the names `chosen` and `rejected`."""
    if ranked := _ranked(row):
        columns, answers = ranked
        best, worst = answers[0], answers[-1]
        sides = {"rejected": worst["text"]} if best["score"] > worst["score"] else {}
        rest = {name: value for name, value in row.items() if name not in columns}
        return rest | {"chosen": best["text"], RANKED: answers} | sides
    sides = {_SIDE_OF.get(plain(name), ""): name for name in reversed(row)}
    if "rejected" not in sides:
        return row
    names = {name: side for side, name in sides.items() if side}
    row = {names.get(name, name): value for name, value in row.items()}
    if isinstance(request := row.get("input"), dict) and "messages" in request:  # OpenAI
        row = {name: value for name, value in row.items() if name != "input"} | request
    return row


def is_flag(value: Any) -> bool:
    return str(value).strip().lower() in ("true", "false", "yes", "no", "0", "1")


def is_answer(rejected: Any, has_chosen: bool) -> bool:
    """Whether a cell of `rejected` is an answer, and not a yes or no about another column's."""
    if isinstance(rejected, bool) or rejected in (None, [], {}):
        return False
    return bool(str(rejected).strip()) and (has_chosen or not is_flag(rejected))


def other_ending(built: ChatBuilder, rejected: Any, prompt_length: int) -> list[Message]:
    """What `rejected` has after the last user turn of `built`. Raises ValueError.

    Unless it is a whole chat, it follows the prompt, which may end in a tool's result.
    """
    chat, other = built.messages, ChatBuilder(tools=built.tools, is_padded=built.is_padded)
    other.add_value("assistant", rejected, "rejected")
    other.unpad()
    (asked, chosen), (repeated, ending) = split_at_answer(chat), split_at_answer(other.messages)
    if repeated and _spoken(repeated) != _spoken(asked):
        raise ValueError("its chosen and rejected chats differ before their last answer")
    if not (chosen and ending):
        raise ValueError("one of its two sides has no answer")
    return ending if repeated else chat[len(asked) : prompt_length] + ending


def _spoken(chat: list[Message]) -> list[tuple[str, str]]:
    return [(turn.role, turn.content.strip()) for turn in chat if turn.role != "system"]


def _ranked(row: Fields) -> tuple[tuple[str, ...], list[Fields]] | None:
    """The columns that hold scored answers, and the answers, best first."""
    for name in filter(row.__contains__, _LISTS):
        if not isinstance(answers := row[name], list):
            continue
        beside = next((x for x in ("scores", "ratings") if isinstance(row.get(x), list)), "")
        if beside and len(row[beside]) == len(answers):
            answers = [{"text": x, "score": y} for x, y in zip(answers, row[beside], strict=True)]
        if found := list(filter(None, map(_scored, answers))):
            return (name, beside), sorted(found, key=lambda answer: -answer["score"])
    return None


def _scored(answer: Any) -> Fields | None:
    if not isinstance(answer, dict):
        return None
    text = next((answer[key] for key in _TEXTS if isinstance(answer.get(key), str)), "")
    notes = answer.get("annotations")  # UltraFeedback's aspects, which beat its overall score
    aspects = notes.values() if isinstance(notes, dict) else ()
    ratings = _numbers(x.get("Rating") for x in aspects if isinstance(x, dict))
    scores = [fmean(ratings)] if ratings else _numbers(map(answer.get, _SCORES))
    scores += [-rank for rank in _numbers([answer.get("rank")])]
    if not (text.strip() and scores):
        return None
    model = {"model": answer["model"]} if answer.get("model") else {}
    return {"text": text, "score": scores[0], **model}


def _numbers(values: Any) -> list[float]:
    """The values that are numbers. As a score, 4,875 is read as 4.875."""
    return [min(found.values(), key=abs) for found in map(readings, values) if found]
