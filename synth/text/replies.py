"""Reads a plain reply that is one thing: a task, a question, an answer or a value.

Replies with several parts are JSON; see `shapes`. Chatter is dropped from around tasks and
questions, but never from an answer, where it cannot be told from the answer's own words.

A reply may be any text, so every pattern here must take linear time. Two habits see to that: a run
is matched possessively (`*+`), and no search may start again inside a run.
"""

import json
import re
from functools import cache

import orjson

from synth.text.reply_markup import markup

_NUMERAL = markup("labels", "numeral")
_PREAMBLE_LINE = re.compile(rf"\A{markup('chatter', 'preamble')}[ \t]*+\n", re.I)
_CLOSING = re.compile(markup("chatter", "closing"), re.I)
_FENCED = re.compile(r"```[\w-]*+[ \t]*+\n(.*)```", re.S)
_ASIDE = r"[(（][^()（）]*+[)）]"
_NOTHING = re.compile(rf"[\W_]*{markup('chatter', 'nothing')} ?(?:{_ASIDE})?[\W_]*|[-–—]*", re.I)
_NOTE = re.compile(
    rf"(?<![*_])[*_]*+(?=[(（]{markup('labels', 'note')}[:：]){_ASIDE}[*_]*+\Z", re.I
)
# Also what is only meant as JSON, with other quotes or none: it must not pass for prose.
_JSON = re.compile(
    r"(?:```\w*+\s*+)?"
    r"""(?=\{\s*+(?:["'“}]|\w++\s*+:|\Z)|\[\s*+(?:[\[\]{"'“]|\d++,|\Z)|"\w++": *+["\[{])"""
)
_SECOND_LETTER = re.compile(r"\bB[*_]{0,2}[:：]")  # then "A:" is a speaker or a choice
_WRAPPERS = [("**", "**"), ('"', '"'), ("“", "”"), ("「", "」")]


def one_item(reply: str, label: str = "") -> str:
    """A task or question, less its chatter, its label and a last "(Note: ...)".

    Of JSON, it is the one text that stands under such a label or alone in a list, or else "".
    """
    labels = (label,) if label else ("instruction", "question")
    text = short_value(reply, *labels)
    opening = _JSON.match(text)
    if not opening or text.endswith(("?", "？")):  # then the question is about the JSON
        return text
    try:
        _, end = json.JSONDecoder().raw_decode(text, opening.end())
        value = orjson.loads(text[opening.end() : end])  # which refuses half a character
    except (ValueError, RecursionError):
        return ""
    if isinstance(value, dict) and value.get("role") == "user":
        value = [value.get("content")]
    elif isinstance(value, dict):
        named = _label_pattern("instruction", "question", "user").match
        value = [part for key, part in value.items() if named(f"{key.split('_')[-1]}:")]
    match value:
        case [str(item)]:
            return item.strip()
        case list() if text[end:].strip("` \n"):  # the JSON is the material of a task
            return text
    return ""


def user_turn(reply: str) -> str:
    """What a model wrote in a user's place, less a lead-in such as "The user asked:"."""
    return one_item(one_item(bare(reply), "user"))


def whole_answer(reply: str) -> str:
    """An answer less a label such as "Answer:", and nothing else."""
    text, pattern = without_preamble(reply), _label_pattern("answer")
    if label := pattern.match(text):
        # "Answer 1:" before "Answer 2:", and "A:" before "B:", are the answer's own.
        is_first = label["n"] and pattern.search(text, label.end())
        is_letter = re.sub(r"[\W_]", "", label[0]) == "A" and _SECOND_LETTER.search(text)
        if not (is_first or is_letter):
            return bare(_text_after(label))
    return bare(reply.replace("\r\n", "\n"))


def short_value(reply: str, *labels: str) -> str:
    """One value, such as a table's cell, less all that surrounds it."""
    text = without_preamble(reply)
    before, _, last = text.rpartition("\n")
    if "\n" in before and not before.rpartition("\n")[2].strip() and _CLOSING.match(last):
        text = before.rstrip()  # such as "I hope this helps"
    if (fenced := _FENCED.fullmatch(text)) and "```" not in fenced[1]:
        text = fenced[1].strip()
    label = _label_pattern(*labels).match(text := _NOTE.sub("", text))
    return bare(_text_after(label) if label else text)


def without_preamble(reply: str) -> str:
    """A reply less a first line such as "Here is the task:"."""
    return _PREAMBLE_LINE.sub("", reply.replace("\r\n", "\n").strip()).strip()


def bare(text: str) -> str:
    """One item less the bold marks or quotes around it."""
    text = text.strip()
    for opening, closing in _WRAPPERS:
        inner = text.removeprefix(opening).removesuffix(closing)
        if len(inner) == len(text) - len(opening + closing) and closing not in inner:
            text = inner.strip()
    return text


def says_nothing(text: str) -> bool:
    """Whether a field is a placeholder such as "N/A"."""
    return len(text) < 100 and bool(_NOTHING.fullmatch(text.strip()))


@cache
def _label_pattern(*labels: str) -> re.Pattern[str]:
    """Finds any of the labels at the start of a line."""
    names = markup("labels", *labels)
    listed = rf"[(（]?{_NUMERAL}\s*+[.．、)）](?!\d)|{_NUMERAL}[:：](?!\d)"
    return re.compile(
        rf"^(?P<heading>#++ )?[ \t#>*_-]{{0,12}}+(?:(?:{listed})[ *_]{{0,4}})?[【\[]?{names}"
        rf" ?(?P<n>{_NUMERAL})?[*_]{{0,2}} ?"
        # Only a numbered label or a Markdown heading may do without its colon.
        r"(?:[:：]|[】\]][:：]?|(?(n)[.、]?[*_]*+$|(?(heading)$|(?!))))",
        re.I | re.M,
    )


def _text_after(label: re.Match[str]) -> str:
    """What follows a label, less the end of any bold type that began in it."""
    body = label.string[label.end() :]
    return (body.replace("**", "", 1) if label[0].count("**") % 2 else body).strip()
