"""How models mark up a reply in any language: labels, list numbers and chatter.

A reply may be any text, so every pattern built on these must take linear time. Two habits see to
that: a run is matched possessively (`*+`), and no search may start again inside a run.
"""

import re
from collections.abc import Callable
from functools import cache

from pydantic import BaseModel

from synth.text.languages import LANGUAGES, profile


class VerdictWords(BaseModel):
    yes: str
    no: str
    denial: str
    unsure: str
    label: str
    goes_on: str
    unit: str
    out_of: str


class Markup(BaseModel):
    """A language's replies.toml. The English one explains the entries."""

    nothing: str
    numeral: str
    preamble: str
    closing: str
    group: str
    about_reply: str
    about_answer: str
    answer_key: str
    answer_is: str
    item_key: str
    labels: dict[str, str]
    verdicts: VerdictWords


def any_language(part: Callable[[Markup], str]) -> str:
    """A pattern for a piece of markup. Models mix languages, so all are accepted at once."""
    found = (part(profile(code).topic("replies", Markup)) for code in LANGUAGES)
    return f"(?:{'|'.join(found)})"


def spellings(*labels: str) -> str:
    """A pattern for the words that models write for these labels."""
    return any_language(lambda markup: "|".join(markup.labels[label] for label in labels))


NUMERAL = any_language(lambda markup: markup.numeral)
LIST_NUMBER = rf"(?:[(（]?{NUMERAL}\s*+[.．、)）](?!\d)|{NUMERAL}[:：](?!\d))"
PREAMBLE = any_language(lambda markup: markup.preamble)
_PREAMBLE_LINE = re.compile(rf"\A{PREAMBLE}[ \t]*+\n", re.I)
_CLOSING = re.compile(any_language(lambda markup: markup.closing), re.I)
_FENCED = re.compile(r"```[\w-]*+[ \t]*+\n(.*)```", re.S)


@cache
def label_pattern(*labels: str) -> re.Pattern[str]:
    """Finds any of the labels at the start of a line. Each has a group of its own name."""
    names = "|".join(f"(?P<{label}>{spellings(label)})" for label in labels)
    return re.compile(
        rf"^(?P<lead>(?P<heading>#++ )?[ \t#>*_-]{{0,12}}+)"
        rf"(?P<listed>{LIST_NUMBER}[ *_]{{0,4}})?[【\[]?(?:{names})"
        rf" ?(?P<n>{NUMERAL})?[*_]{{0,2}} ?"
        # Only a numbered label or a Markdown heading may do without its colon.
        r"(?:[:：]|[】\]][:：]?|(?(n)[.、]?[*_]*+$|(?(heading)$|(?!))))",
        re.I | re.M,
    )


def text_after(mark: re.Match[str], end: int | None = None) -> str:
    """What follows a label or list number, less the end of bold type that began in it."""
    body = mark.string[mark.end() : end]
    return (body.replace("**", "", 1) if mark[0].count("**") % 2 else body).strip()


def without_preamble(reply: str) -> str:
    """A reply less a first line such as "Here are the tasks:"."""
    return _PREAMBLE_LINE.sub("", reply.replace("\r\n", "\n").strip()).strip()


def split_closing(text: str) -> tuple[str, str]:
    """A text, and apart from it any last paragraph such as "I hope this helps"."""
    before, _, last = text.rpartition("\n")
    apart = "\n" in before and not before.rpartition("\n")[2].strip()
    return (before.rstrip(), last) if apart and _CLOSING.match(last) else (text, "")


def unwrap(reply: str) -> str:
    """A reply less its chatter and a fence around the whole. Not for answers, which own both."""
    text = split_closing(without_preamble(reply))[0]
    fenced = _FENCED.fullmatch(text)
    return fenced[1].strip() if fenced and "```" not in fenced[1] else text
