"""Reads lists and labelled fields out of what models really write."""

import re
from collections.abc import Callable
from functools import cache

from pydantic import BaseModel

from synth.text.languages import LANGUAGES, profile


class Markup(BaseModel):
    yes: str
    no: str
    unsure: str
    nothing: str
    numeral: str
    preamble: str
    closing: str
    group: str
    score_cue: str
    scale: str
    labels: dict[str, str]


def any_language(part: Callable[[Markup], str]) -> str:
    """A pattern for a piece of markup. Models mix languages, so all are accepted at once."""
    found = (part(profile(code).topic("replies", Markup)) for code in LANGUAGES)
    return f"(?:{'|'.join(found)})"


_NUMERAL = any_language(lambda markup: markup.numeral)
_TITLE = any_language(lambda m: "|".join(m.labels[k] for k in ("instruction", "question")))
_NUMBER = rf"(?:[(（]?{_NUMERAL}\s*[.．、)）](?!\d)|{_NUMERAL}[:：](?!\d))"
_NUMBERED = re.compile(
    rf"^(?P<indent>[ \t]*)[#*_ ]*(?:{_NUMBER}|{_TITLE}\s*{_NUMERAL}[*_]*[:：.])", re.I | re.M
)
_BULLET = re.compile(r"^(?P<indent>[ \t]*)(?:[-*+]\s|[•·])", re.M)
_FENCED = re.compile(r"```[\w-]*[ \t]*\n((?:(?!```).)*)```", re.S)
_PREAMBLE = re.compile(rf"\A{any_language(lambda markup: markup.preamble)}[ \t]*\n", re.I)
_CLOSING = re.compile(rf"\n\s*\n{any_language(lambda markup: markup.closing)}[^\n]*\Z", re.I)
_ASIDE = r"[(（][^()（）]*[)）]"
_NOTHING = re.compile(
    rf"[\W_]*{any_language(lambda markup: markup.nothing)} ?(?:{_ASIDE})?[\W_]*|[-–—]*", re.I
)
_NOTE = re.compile(
    rf"[*_]*(?=[(（]{any_language(lambda m: m.labels['note'])}[:：]){_ASIDE}[*_]*\Z", re.I
)
# A line such as "Pair 2" heads the next fields, and is no part of the last one.
_GROUP = rf"[#*_ ]{{0,8}}{any_language(lambda markup: markup.group)}[*_:：]*"
_RULE = re.compile(rf"(?:\n\s*(?:-{{3,}}|\*{{3,}}|={{3,}}|#{{3,}}|{_GROUP}))+\Z", re.I)
_ANSWER = any_language(lambda markup: markup.labels["answer"])
_ANSWER_IN_LINE = re.compile(
    rf"(?<=[.。?？]) ?[*_]{{0,2}}{_ANSWER}[*_ ]*[:：]|【{_ANSWER}】[:：]?", re.I
)
_WRAPPERS = [("**", "**"), ('"', '"'), ("“", "”"), ("「", "」")]


def unwrap(reply: str) -> str:
    """A reply less its opening and closing chatter, and a fence around the whole."""
    text = _CLOSING.sub("", _PREAMBLE.sub("", reply.replace("\r\n", "\n").strip())).strip()
    return fenced[1].strip() if (fenced := _FENCED.fullmatch(text)) else text


def bare(text: str) -> str:
    """One item less the bold marks or quotes around it."""
    text = text.strip()
    for opening, closing in _WRAPPERS:
        inner = text.removeprefix(opening).removesuffix(closing)
        if len(inner) == len(text) - len(opening + closing) and closing not in inner:
            text = inner.strip()
    return text


def one_item(reply: str, *labels: str) -> str:
    """A one-text reply, less a label such as "Question:" and a last "(Note: ...)"."""
    text = _NOTE.sub("", unwrap(reply))
    if found := _label_pattern(labels or ("instruction", "question")).match(text):
        text = _after(found, text[found.end() :])
    return bare(text)


def user_turn(reply: str) -> str:
    """What a model wrote in a user's place, less a lead-in such as "The user asked:"."""
    return one_item(one_item(bare(reply), "user"))


def split_at_answer(text: str) -> tuple[str, str]:
    """What precedes the first answer label, which may stand inside a line, and all that follows."""
    marks = filter(None, (_label_pattern(("answer",)).search(text), _ANSWER_IN_LINE.search(text)))
    if (mark := min(marks, key=lambda mark: mark.start(), default=None)) is None:
        return text, ""
    return text[: mark.start()], _after(mark, text[mark.end() :]).strip()


def list_items(reply: str) -> list[str]:
    """The items of a numbered or bulleted list; failing that, the lines."""
    text = unwrap(reply)
    marks = list(_NUMBERED.finditer(text)) or list(_BULLET.finditer(text))
    if not marks:
        return [item for line in text.splitlines() if (item := one_item(line))]
    marks = [mark for mark in marks if len(mark["indent"]) <= len(marks[0]["indent"]) + 1]
    items = []
    for mark, end in zip(marks, [*(mark.start() for mark in marks[1:]), len(text)], strict=True):
        body = _after(mark, text[mark.end() : end]).strip()
        first, _, rest = body.partition("\n\n")
        # After a blank line comes a remark, unless the item announced more.
        body = body if first.endswith((":", "：")) or rest.startswith("```") else first
        # "**Travel**: Plan a trip" is a heading and a task.
        body = re.sub(r"\A\*\*[^*\n]{1,40}(?:\*\*\s*[:：]|[:：]\*\*)\s*(?=\S)", "", body)
        items.append(one_item(body.rpartition("```")[0] if body.count("```") % 2 else body))
    return [item for item in items if item]


def fields(reply: str, *labels: str) -> list[tuple[str, str]]:
    """Each labelled field as (label, text), in order. Text before the first is dropped."""
    text = unwrap(reply)
    marks = list(_label_pattern(labels).finditer(text))
    # A label inside a code block is part of the code, unless all of them are inside one.
    marks = [mark for mark in marks if text.count("```", 0, mark.start()) % 2 == 0] or marks
    found = []
    for mark, end in zip(marks, [*(mark.start() for mark in marks[1:]), len(text)], strict=False):
        label = next(name for name in labels if mark[name])
        found.append((label, _RULE.sub("", _after(mark, text[mark.end() : end]).strip()).strip()))
    return found


def says_nothing(text: str) -> bool:
    """Whether a field is a placeholder such as "N/A"."""
    return len(text) < 100 and bool(_NOTHING.fullmatch(text.strip()))


def _after(mark: re.Match[str], body: str) -> str:
    """Drop the end of bold type that began in the marker."""
    return body.replace("**", "", 1) if mark[0].count("**") % 2 else body


@cache
def _label_pattern(labels: tuple[str, ...]) -> re.Pattern[str]:
    def spellings(label: str) -> str:
        return any_language(lambda markup: markup.labels[label])

    names = "|".join(f"(?P<{label}>{spellings(label)})" for label in labels)
    return re.compile(
        rf"^(?P<heading>#+ )?[ \t#>*_-]{{0,12}}"
        rf"(?:{_NUMBER}[ *_]{{0,4}})?[【\[]?(?:{names})"
        rf" ?(?P<n>{_NUMERAL})?[*_]{{0,2}} ?"
        # Only a numbered label or a Markdown heading may do without its colon.
        r"(?:[:：]|[】\]][:：]?|(?(n)[.、]?[*_]*$|(?(heading)$|(?!))))",
        re.I | re.M,
    )
