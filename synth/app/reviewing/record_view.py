"""What the review page is told of a record."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from synth.app.reporting.readable import is_unanswered, turns_of
from synth.core.extra import RANKED
from synth.core.records import Document, Example, Record, digest
from synth.io.runs.decisions import Decision
from synth.io.runs.review_notes import status_of
from synth.io.runs.run_records import Place
from synth.training.evaluation.questions import MACRO_F1, WIN_RATE
from synth.training.evaluation.results import Answer, Scored
from synth.training.evaluation.reviewed import Rescorer, is_markable
from synth.training.evaluation.wording import mark_of, remarks

Card = dict[str, Any]
_CONTEXT = {"passage": "Source passage", "parent_prompt": "Parent", "brief_answer": "Brief answer"}
_UNSHOWN = ("instruction", "input", "span", "edited")  # the page says these in other ways


def card_of(
    original: Record,
    place: Place | None,
    decision: Decision | None,
    rejection: Mapping[str, Any],
    rescorer: Rescorer | None = None,
) -> Card:
    """A record as JSON for the page, with the decision applied. An evaluation has a `rescorer`."""
    record = decision.applied_to(original) if decision else original
    meta = record.meta
    extra = {name: value for name, value in meta.extra.items() if name not in _UNSHOWN}
    context = {title: extra.pop(name, "") for name, title in _CONTEXT.items()}
    media, answers = [], []
    if isinstance(original, Example) and (row := Scored.of(original)):
        del extra["eval"]
        row = rescorer.decided(row, decision) if rescorer and decision else row
        answers = _answers(row, rescorer.metric if rescorer else "")
        asked = "" if row.question in original.said_by("user") else row.question
        context = {"Asked as": asked, "Retrieved": "\n\n".join(row.passages)} | context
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
        "answers": answers,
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


def _answers(row: Scored, metric: str) -> list[Card]:
    """What each model of an evaluation said, and how it fared by the row's leading metric."""
    leading = row.leading(metric)
    choices = ["Better", "Worse"] if leading == WIN_RATE else ["Right", "Wrong"]
    return [
        {
            "model": name,
            "text": answer.text or "",
            "mark": mark_of(answer, leading),
            "score": answer.scores[leading],
            "remarks": " · ".join(
                filter(None, [*remarks(answer), answer.detail, *_other_scores(answer, leading)])
            ),
            "choices": choices if is_markable(row, name, metric) else [],
        }
        for name, answer in row.answers.items()
    ]


def _other_scores(answer: Answer, leading: str) -> Iterator[str]:
    for metric, score in answer.scores.items():
        if metric not in (leading, MACRO_F1) and score is not None:
            yield f"{metric} {round(score, 3):g}"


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
    texts += [answer[part] for answer in card["answers"] for part in ("text", "remarks")]
    texts += [text for title, text in card["context"].items() if title != "Before the edit"]
    whole = "\n".join([*texts, *card["facts"].values(), card["reason"], card["detail"]]).lower()
    return all(term in whole for term in terms)


def _as_texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in values.items()
        if value not in ("", [], None)
    }
