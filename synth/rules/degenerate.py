"""Answers that are empty, cut off, stuck in a loop, or only the question again."""

import re

from rapidfuzz.distance import Postfix, Prefix

from synth.rules.exchange import CODE_LINE, SIGNS, Exchange
from synth.text.languages import LANGUAGES, profile
from synth.text.repetition import repeated_parts

_BLANK = re.compile(
    r"[\s\u200b-\u200f\u2060\ufeff]*(?:<no ?output>|(?P<marks>[.。…\s]+|-{2,}))?", re.I
)
_ENDS = "".join(profile(code).sentence_ends for code in LANGUAGES).replace("；", "")
_ENDED = re.compile(rf"[{_ENDS}][\"'”’)）*]*\s*$")
_INNER_END = re.compile(r"[a-z)]{2}[.!?][\"”]? +[A-Z]|[。！？]|[^\x00-\xff][.!?]")
_ITEM = re.compile(r"\s*(?:[-*•]\s|\(?\d{1,3}[.、)）]|[A-Z][.)] )")
_OPEN_END = re.compile(r"(?:...[:：,，、(（]|\n\s*(?:\d{1,2}[.、)]|[-*•]))$")
# A tag, an address, a figure, an attribution, or a label with its value.
_NEEDS_NO_STOP = re.compile(
    r"(?:[#@]\w+|://\S+|\w\.[a-z]{2,4}|\d|[\"”] ?[-–—].{2,40})$|^[-–—~]+\S|^[–—]"
)
_STATEMENT = re.compile(
    r"(?:import|from|return|print|SELECT|FROM|WHERE|ORDER|GROUP|\$|#|//) |[\w.]+ ?= ?\S"
)
_VERDICT = re.compile(r"[\w *]{2,20}[:：][ *]*\S{1,12}(?: \S+)?")
_ITEM_NUMBER = re.compile(r"\n\d{1,3}[.、)] ?")
_NOT_WORD = re.compile(r"[\W_]+")
_LABEL = re.compile(r"[^\n:：]{1,20}[:：]\s*")
_LONGEST_PERIOD = 4000


def empty_answer(exchange: Exchange) -> str | None:
    found = _BLANK.fullmatch(exchange.answer)
    if found and not (found["marks"] and exchange.asks_for("symbols")):
        return f"the answer is {exchange.answer[:20]!r}"
    return None


def unfinished(exchange: Exchange) -> str | None:
    answer = exchange.answer
    # "Let me look that up:" may lead to a call.
    if exchange.example.messages[exchange.at].tool_calls or not answer:
        return None
    if answer.count("```") % 2 and answer.count("\n```") + answer.startswith("```"):
        return "a code block is not closed"
    if answer[-1].isalnum():
        is_cut = _stops_mid_sentence(exchange)
    else:
        is_cut = bool(_OPEN_END.search(answer[-9:]))
    return f"it ends with: ...{answer[-60:]}" if is_cut else None


def _stops_mid_sentence(exchange: Exchange) -> bool:
    """No full stop is no fault in a title, a label, a list or verse: only in running prose."""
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


def loop(exchange: Exchange) -> str | None:
    scale = profile(exchange.lang).length_scale
    if len(exchange.answer) < 60 * scale:
        return None
    text = _ITEM_NUMBER.sub("\n", "\n" + exchange.prose)
    found = _back_to_back(text, scale)
    if not found and text.count("\n") > 6:
        # A song's chorus stays well under this share.
        lines = [line for line in text.split("\n") if len(line) > 30 * scale]
        if (share := repeated_parts(lines)[1]) > 0.6:
            found = f"{share:.0%} of it is repeated lines"
    # In code, only a long run is suspect.
    if not found and exchange.prose is not exchange.answer:
        found = _back_to_back(exchange.answer, scale, 5)
    return None if found and exchange.asks_for("repetition") else found


def _back_to_back(text: str, scale: float, patience: int = 1) -> str | None:
    """A stretch that repeats itself. Where a probe occurs again gives the period to try."""
    width, covered = int(8 + 8 * scale), 0
    for start in range(0, len(text) - 2 * width, int(40 * scale * patience)):
        again = text.find(text[start : start + width], start + 1, start + _LONGEST_PERIOD)
        if again < 0 or start < covered:
            continue
        unit = text[start:again]
        if not text.startswith(unit, again):
            continue
        reach = 40 * len(unit) + 500
        after = Prefix.similarity(text[start : start + reach], text[again : again + reach])
        before = Postfix.similarity(
            text[max(start - reach, 0) : start], text[max(again - reach, 0) : again]
        )
        length, covered = before + len(unit) + after, start + after
        # Labels and table cells may well come several in a row.
        needed = 2.8 if len(unit) > 100 * scale else 3.8 if len(unit) > 16 * scale else 11
        needed *= patience * (3 if "|" in unit else 1)
        if length >= max(needed * len(unit), 60 * scale * patience) and any(map(str.isalpha, unit)):
            return f"{round(length / len(unit))} times or more: {unit.strip()[:80]}"
    return None


def echo(exchange: Exchange) -> str | None:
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
        echoes = {whole * 2, *([whole, _squeezed(question.partition("\n\n")[0])] * is_request)}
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
