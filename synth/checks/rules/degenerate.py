"""Answers that are cut off, or are only the question again."""

import re

from synth.checks.rules.exchange import CODE_LINE, SIGNS, Exchange
from synth.checks.rules.structured import is_cut_json
from synth.text.languages import LANGUAGES, profile

_ENDS = "".join(profile(code).sentence_ends for code in LANGUAGES).replace("；", "")
_ENDED = re.compile(rf"[{_ENDS}][\"'”’)）*]*\s*$")
_INNER_END = re.compile(r"[a-z)]{2}[.!?][\"”]? +[A-Z]|[。！？]|[^\x00-\xff][.!?]")
_ITEM = re.compile(r"\s*(?:[-*•]\s|\(?\d{1,3}[.、)）]|[A-Z][.)] )")
_OPEN_END = re.compile(r"(?:...[:：,，、(（]|\n\s*(?:\d{1,2}[.、)]|[-*•]))$")
# A tag, an address, a figure, an attribution, or a label with its value.
_NEEDS_NO_STOP = re.compile(
    r"(?:[#@]\w+|://\S+|\w\.[a-z]{2,4}|\d|[\"”] ?[-–—].{2,40})$|^[-–—~]+\S|^[–—]"
    r"|[:：] ?(?:[A-Za-z_-]{1,30}|[\u4e00-\u9fff]{1,4})$"
)
_STATEMENT = re.compile(
    r"(?:import|from|return|print|SELECT|FROM|WHERE|ORDER|GROUP|\$|#|//) |[\w.]+ ?= ?\S"
)
_VERDICT = re.compile(r"[\w *]{2,20}[:：][ *]*\S{1,12}(?: \S+)?")
_NOT_WORD = re.compile(r"[\W_]+")
_LABEL = re.compile(r"[^\n:：]{1,20}[:：]\s*")


def unfinished(exchange: Exchange) -> str | None:
    """The answer breaks off in a sentence, a list, a table row, JSON or a code block."""
    answer = exchange.answer
    # "Let me look that up:" may lead to a call.
    if exchange.example.messages[exchange.at].tool_calls or not answer:
        return None
    if answer.count("```") % 2 and answer.count("\n```") + answer.startswith("```"):
        return "a code block is not closed"
    if is_cut_json(answer):
        return f"its JSON ends with: ...{answer[-60:]}"
    if answer[-1].isalnum():
        is_cut = _stops_mid_sentence(exchange)
    else:
        is_cut = bool(_OPEN_END.search(answer[-9:]))
    return f"it ends with: ...{answer[-60:]}" if is_cut else None


def _stops_mid_sentence(exchange: Exchange) -> bool:
    """Whether an answer that ends on a letter or digit was cut off.

    Running prose needs a last full stop. A title, a label, a list, verse and code do not.
    """
    *above, last = filter(str.strip, exchange.answer.split("\n"))
    ending, scale = last[-60:], profile(exchange.lang).length_scale
    if above and above[-1].endswith("|") and last.startswith("|"):
        return True
    is_indented = last.startswith(("\t", "    ")) and not _ITEM.match(last)
    if (
        is_indented
        or CODE_LINE.search(last[-int(24 * scale) :])
        or _STATEMENT.match(last)
        or _NEEDS_NO_STOP.search(last[-200:])
    ):
        return False
    if any(
        found.start() > 0 for signs in SIGNS.values() if (found := signs.dangling.search(ending))
    ):
        return not (above and exchange.asks_for("verse"))
    if exchange.signs.complete.search(ending) or exchange.asks_for("verse"):
        return False
    if item := _ITEM.match(last):
        siblings = [line for line in above if _ITEM.match(line)]
        if siblings:
            return bool(_ENDED.search(siblings[-1]))
        last = last[item.end() :]
    if _INNER_END.search(last):
        return True
    if len(last) > 160 * scale:  # one long sentence, unless it is an enumeration
        parts = re.split("[,;，；、]", last)
        return len(last) / len(parts) > 25 * scale and last.count("；") < 3
    is_label = _VERDICT.fullmatch(last) or (last.istitle() and " " in last)
    return bool(above) and not is_label and bool(_ENDED.search(above[-1]) or above[-1] == "```")


def echo(exchange: Exchange) -> str | None:
    """The answer is the question again, or opens with all of it."""
    question, answer = exchange.question, exchange.answer
    found = question and _echoed(question, answer, profile(exchange.lang).length_scale)
    if not found:
        return None
    # Under a system prompt such as "Correct the grammar", a text may come back as it was.
    has_task = exchange.example.messages[0].role == "system" and not exchange.example.tools
    is_meant = has_task and not question.endswith(("?", "？"))
    return None if is_meant or (exchange.at > 1 and exchange.asks_for("repetition")) else found


def _echoed(question: str, answer: str, scale: float) -> str | None:
    # A greeting may be returned.
    is_request = question.endswith(("?", "？")) or len(question) > 18 * scale
    if len(answer) < 2 * len(question) + 40 and question[1:3].lower() in answer[:30].lower():
        whole, label = _squeezed(question), _LABEL.match(answer)
        echoes = {whole * 2}
        if is_request:
            echoes |= {whole, _squeezed(question.partition("\n\n")[0])}
        if whole and (
            _squeezed(answer) in echoes - {""}
            or (label and _squeezed(answer[label.end() :]) == whole)
        ):
            return "the answer only repeats the question"
    is_set_apart = question[-1] in _ENDS or answer.startswith("\n", len(question))
    if is_request and is_set_apart and answer.startswith(question):
        return "the answer opens with the whole question"
    return None


def _squeezed(text: str) -> str:
    return _NOT_WORD.sub("", text).lower()
