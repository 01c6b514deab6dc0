"""What the review page is told of a record."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from html import escape
from typing import Any

from synth.app.reporting.readable import is_unanswered, turns_of
from synth.app.reviewing.chat_view import marked_turns
from synth.app.reviewing.json_layout import indented, is_json, tool_text
from synth.app.reviewing.markdown_html import markdown_html
from synth.core.extra import DESIRABLE, RANKED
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
_UNSHOWN = ("instruction", "input", "span", "edited", DESIRABLE)  # the page says these otherwise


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
        tools = (json.dumps(x.get("function", x), ensure_ascii=False) for x in record.tools)
        context["Tools"] = "\n".join(tools)
        context["All answers"] = _ranking(extra.pop(RANKED, None))
        media = [("img" if kind == "image" else kind, path) for kind, path in record.media]
    if place and decision and decision.is_edit and not decision.is_swap:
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
        "turns": marked_turns(record),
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


def with_html(card: Card) -> Card:
    """The card with its texts laid out. That is slow, so it is left until a card is to be shown."""
    for part in card["turns"] + card["answers"]:
        is_tools = part.get("role") in ("call", "tool")
        part["html"] = _html(part.get("arguments", part["text"]), is_tools)
    card["context_html"] = {x: _html(text, x == "Tools") for x, text in card["context"].items()}
    return card


def _html(text: str, is_tools: bool) -> str:
    """An answer's JSON keeps its escapes, and any lines that it has, as a model will learn them."""
    if is_tools:
        text = tool_text(text)
    elif not is_json(text):
        return markdown_html(text)
    elif "\n" not in text.strip():
        text = indented(text)
    return f"<pre><code>{escape(text)}</code></pre>"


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
