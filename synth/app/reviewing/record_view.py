"""What the review page is told of a record."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from synth.app.reporting.readable import is_unanswered, turns_of
from synth.core.extra import RANKED
from synth.core.records import Document, Example, Record, digest
from synth.io.runs.decisions import Decision
from synth.io.runs.review_notes import status_of
from synth.io.runs.run_records import Place
from synth.training.evaluation.wording import remarks

Card = dict[str, Any]
_CONTEXT = {"passage": "Source passage", "parent_prompt": "Parent", "brief_answer": "Brief answer"}
_EVAL_KEYS = {"question", "references", "answers"}  # a user's own column may be called "eval"
_UNSHOWN = ("instruction", "input", "span", "edited")  # the page says these in other ways


def card_of(
    original: Record, place: Place | None, decision: Decision | None, rejection: Mapping[str, Any]
) -> Card:
    """A record as JSON for the page, with the decision's edit applied."""
    record = decision.applied_to(original) if decision else original
    meta = record.meta
    extra = {name: value for name, value in meta.extra.items() if name not in _UNSHOWN}
    context = {title: extra.pop(name, "") for name, title in _CONTEXT.items()}
    if isinstance(scored := extra.get("eval"), dict) and scored.keys() == _EVAL_KEYS:
        context = _answers(extra.pop("eval"), record) | context
    media = []
    if isinstance(record, Example):
        context["Tools"] = "\n".join(
            f"```\n{_indented(x.get('function', x))}\n```" for x in record.tools
        )
        context["All answers"] = _ranking(extra.pop(RANKED, None))
        media = [("img" if kind == "image" else kind, path) for kind, path in record.media]
    if place and decision and decision.is_edit:
        context["Before the edit"] = "\n\n".join(turn["text"] for turn in turns_of(original))
    facts = {"source": record.meta.where, "strategy": meta.strategy, "model": meta.model}
    facts |= {"language": meta.lang, "parent": meta.parent, "id": record.id}
    extra = {f"your {name}" if name in facts else name: value for name, value in extra.items()}
    return {
        "id": record.id,
        "place": place and place._asdict(),
        "status": status_of(decision, place),
        "reason": rejection.get("reason", ""),
        "detail": rejection.get("detail", ""),
        "turns": [turn | _laid_out(turn["text"]) for turn in turns_of(record)],
        "edit": edit_hash(decision),
        "is_unanswered": is_unanswered(record),
        "media": media,
        "context": _as_texts(context),
        "facts": _as_texts(extra | facts),
    }


def edit_hash(decision: Decision | None) -> str:
    """Tells a page whether the edit that it shows is still the one in force."""
    edit = {"messages", "rejected", "text"}
    return digest(decision.model_dump_json(include=edit)) if decision and decision.is_edit else ""


def _laid_out(text: str) -> Any:
    """JSON on one line is shown on several. An edit starts from the text as it is."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return {"json": text if "\n" in text.strip() else _indented(json.loads(text))}
    return {}


def _indented(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _answers(scored: Mapping[str, Any], record: Record) -> dict[str, str]:
    """What each model of an evaluation said, and the question if it was put in other words."""
    is_reworded = isinstance(record, Example) and scored["question"] not in record.said_by("user")
    boxes = {"Asked as": scored["question"]} if is_reworded else {}
    for name, answer in scored["answers"].items():
        marks = [f"{metric} {round(score, 3):g}" for metric, score in answer["scores"].items()]
        parts = [answer.get("text"), " · ".join([*marks, *remarks(answer)]), answer.get("detail")]
        boxes[f"Answer of {name}"] = "\n\n".join(filter(None, parts))
    return boxes


def _ranking(answers: Any) -> Any:
    with suppress(KeyError, TypeError):
        return "\n\n".join(f"[{answer['score']}] {answer['text']}" for answer in answers)
    return answers  # a user's own column


def gone_card(decision: Decision, is_cleared: bool = False) -> Card:
    """The card for a decision whose record has left the run, made from the decision alone."""
    remains: Record = Document(id=decision.id, text=decision.text or decision.excerpt)
    if decision.messages:
        remains = Example(
            id=decision.id, messages=decision.messages, rejected=decision.rejected or []
        )
    detail = f"The decision was: {decision.verdict}. The run no longer holds this record."
    return card_of(remains, None, None if is_cleared else decision, {"detail": detail})


def holds(card: Card, terms: Sequence[str]) -> bool:
    """Whether the card's text has every search term."""
    texts = [turn["text"] for turn in card["turns"]] + [path for _, path in card["media"]]
    texts += [text for title, text in card["context"].items() if title != "Before the edit"]
    whole = "\n".join([*texts, *card["facts"].values(), card["reason"], card["detail"]]).lower()
    return all(term in whole for term in terms)


def _as_texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in values.items()
        if value not in ("", [], None)
    }
