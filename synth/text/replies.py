"""Reads lists, single items and answers out of what models really write.

Chatter is dropped from around tasks and questions, but never from an answer, where it cannot be
told from the answer's own words. A reply that cannot be read gives nothing, and the caller
rejects it.
"""

import re

from synth.text.json_replies import find_json
from synth.text.labelled_fields import fields as fields
from synth.text.reply_markup import (
    LIST_NUMBER,
    NUMERAL,
    any_language,
    label_pattern,
    spellings,
    text_after,
    unwrap,
    without_preamble,
)

_NUMBERED = re.compile(
    rf"^(?P<indent>[ \t]*+)[#*_ ]*+"
    rf"(?:{LIST_NUMBER}|{spellings('instruction', 'question')}\s*+{NUMERAL}[*_]*+[:：.])",
    re.I | re.M,
)
_BULLET = re.compile(r"^(?P<indent>[ \t]*+)(?:[-*+]\s|[•·])", re.M)
# "**Travel**: Plan a trip" is a heading and a task.
_HEADING = re.compile(r"\A\*\*[^*\n?？]{1,40}(?:\*\*\s*+[:：]|[:：]\*\*)\s*+(?=\S)")
_ASIDE = r"[(（][^()（）]*+[)）]"
_NOTHING = re.compile(
    rf"[\W_]*{any_language(lambda markup: markup.nothing)} ?(?:{_ASIDE})?[\W_]*|[-–—]*", re.I
)
_NOTE = re.compile(rf"(?<![*_])[*_]*+(?=[(（]{spellings('note')}[:：]){_ASIDE}[*_]*+\Z", re.I)
_WRAPPERS = [("**", "**"), ('"', '"'), ("“", "”"), ("「", "」")]

_ANSWER = spellings("answer")
_ANSWER_IN_LINE = re.compile(
    rf"(?<=[.。?？]) ?[*_]{{0,2}}{_ANSWER}[*_ ]*+[:：]|【{_ANSWER}】[:：]?", re.I
)
# In a listed item: a label behind any dash, bracket or bullet.
_LISTED_ANSWER = re.compile(
    rf"(?:^|(?<=[.。?？!！])[*_\"”]{{0,2}}+|(?<=\S)(?= ?[-–—→|(（【])|(?<=[一-鿿])(?=[ ，]))"
    rf"(?P<lead>(?:[^\w\n.。?？!！\"”)）]|_){{0,16}}+)"
    rf"{_ANSWER} ?{NUMERAL}?[*_ ]{{0,3}}[:：】]",
    re.I | re.M,
)
# With no label, after the question mark: one dash, arrow or bullet, or one more line that is a
# statement. Several lines may be the choices, and stay.
_UNLABELLED_ANSWER = re.compile(
    rf"([?？]\**+)(?:\s*+(?:[-*+] |[-=]>|[–—→•:：]|{any_language(lambda m: m.answer_is)})"
    r"[^\n?？]*+| *+\n[^\n?？]*[.。])\Z",
    re.I,
)
_ANSWER_KEY = re.compile(
    rf"\n[#*_ ]*+{any_language(lambda m: m.answer_key)}[*_:： ]*+\n\s*?^\**+[1一][.．、)]",
    re.I | re.M,
)
_ABOUT_ANSWER = re.compile(any_language(lambda markup: markup.about_answer), re.I)
_SECOND_LETTER = re.compile(r"\bB[*_]{0,2}[:：]")  # then "A:" is a speaker or a choice
_QUESTION_MARKS, _COLONS = ("?", "？"), (":", "：")


def list_items(reply: str) -> list[str]:
    """The items of a numbered, bulleted or JSON list; failing that, the lines.

    An answer that the model added to an item is left out, unless the item speaks of it, as in
    "Check this answer. Question: ... Answer: ...".
    """
    return _without_answers(_items(reply), keep_material=True)


def questions_in(reply: str) -> list[str]:
    """The questions of a list, each without any answer that the model added to it."""
    questions = _without_answers(_items(reply), keep_material=False)
    return [bare(_UNLABELLED_ANSWER.sub(r"\1", question)) for question in questions]


def one_item(reply: str, *labels: str) -> str:
    """A reply that is one task or question, less its chatter, label and a last "(Note: ...)".

    JSON gives its one text, or else "". With the label "answer", only that label goes.
    """
    if "answer" in labels:
        return _whole_answer(reply)
    text = short_value(reply, *(labels or ("instruction", "question")))
    found = find_json(text)
    if found is None or found.before:  # then the JSON is the material of a task
        return text
    texts = found.texts()
    if found.after.endswith(_QUESTION_MARKS) or (found.after and not texts):
        return text
    return texts[0].strip() if len(texts) == 1 else ""


def short_value(reply: str, *labels: str) -> str:
    """A reply that is one value, such as a table's cell, less all that surrounds it."""
    text = _NOTE.sub("", unwrap(reply))
    label = label_pattern(*labels).match(text)
    return bare(text_after(label) if label else text)


def user_turn(reply: str) -> str:
    """What a model wrote in a user's place, less a lead-in such as "The user asked:"."""
    return one_item(one_item(bare(reply), "user"))


def split_at_answer(text: str) -> tuple[str, str]:
    """What precedes the first answer label, which may stand inside a line, and all that follows."""
    marks = filter(None, (label_pattern("answer").search(text), _ANSWER_IN_LINE.search(text)))
    if (mark := min(marks, key=lambda mark: mark.start(), default=None)) is None:
        return text, ""
    return text[: mark.start()], text_after(mark)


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


def _whole_answer(reply: str) -> str:
    text, pattern = without_preamble(reply), label_pattern("answer")
    label = pattern.match(text)
    # "Answer 1:" before "Answer 2:", and "A:" before "B:", are the answer's own.
    if label and not (label["n"] and pattern.search(text, label.end())) and not _is_letter(label):
        return bare(text_after(label))
    return bare(reply.replace("\r\n", "\n"))


def _is_letter(label: re.Match[str]) -> bool:
    is_a = re.sub(r"[\W_]", "", label[0]) == "A"
    return is_a and bool(_SECOND_LETTER.search(label.string, label.end()))


def _items(reply: str) -> list[str]:
    text = _ANSWER_KEY.split(unwrap(reply), maxsplit=1)[0]
    marks = list(_NUMBERED.finditer(text)) or list(_BULLET.finditer(text))
    asked, answer = _split_listed(text)
    list_is_answer = answer and marks and len(asked) < marks[0].start()
    if not marks or (list_is_answer and bare(asked).endswith(_QUESTION_MARKS)):
        found = find_json(text)
        lines = found.texts() if found else text.splitlines()
        lines = [text_after(n) if (n := _NUMBERED.match(line)) else line for line in lines]
        return [item for line in lines if (item := one_item(line))]
    marks = [mark for mark in marks if len(mark["indent"]) <= len(marks[0]["indent"]) + 1]
    items = []
    for mark, end in zip(marks, [*(mark.start() for mark in marks[1:]), len(text)], strict=True):
        body = text_after(mark, end)
        first, _, rest = body.partition("\n\n")
        # After a blank line comes a remark, unless the item announced more.
        body = body if first.endswith(_COLONS) or rest.startswith("```") else first
        body = body if _LISTED_ANSWER.match(body) else _HEADING.sub("", body)
        items.append(one_item(body.rpartition("```")[0] if body.count("```") % 2 else body))
    return [item for item in items if item]


def _split_listed(item: str) -> tuple[str, str]:
    """A listed item, and apart from it the labelled answer that it carries."""
    label = _LISTED_ANSWER.search(item)
    if label is None or _is_letter(label):
        return item, ""
    asked, answer = item[: label.start("lead")].rstrip(), text_after(label)
    # In "Read the text. Answer: who wrote it?" the word is a verb.
    is_verb = answer.endswith(_QUESTION_MARKS) and not bare(asked).endswith(_QUESTION_MARKS)
    return (item, "") if is_verb and asked else (asked, item[label.start("lead") :])


def _without_answers(items: list[str], keep_material: bool) -> list[str]:
    parts = [_split_listed(item) for item in items]
    is_answer = [not asked for asked, _ in parts]
    kept, in_answer = [], False
    for at, (asked, answer) in enumerate(parts):
        # An answer that is an item of its own runs on until the next question.
        is_question = asked.endswith(_QUESTION_MARKS) or any(is_answer[at + 1 : at + 2])
        in_answer = is_answer[at] or (in_answer and not is_question)
        is_material = keep_material and (_ABOUT_ANSWER.search(asked) or answer.endswith(_COLONS))
        if not in_answer:
            kept.append(one_item(asked) if answer and not is_material else items[at])
    return [item for item in kept if item]
