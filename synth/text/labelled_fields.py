"""Splits a reply at its labels, such as "Input:" and "Output:", and loses no part of a field."""

import re
from bisect import bisect
from collections.abc import Callable, Iterable
from typing import NamedTuple

from synth.text.languages import profile
from synth.text.reply_markup import Markup, any_language, label_pattern, split_closing, text_after

_LABELS = profile("en").topic("replies", Markup).labels
_FENCE = re.compile(r"```|^~~~", re.M)
_NEXT_BLOCK = re.compile(r"\n```\s++```\w*+(?=\n)")
_RULE = re.compile(r"-{3,}|\*{3,}|={3,}|#{3,}|")  # or a blank line
# A line such as "Pair 2" heads the next fields, and is no part of the last one.
_GROUP = re.compile(rf"[#*_ ]{{0,8}}{any_language(lambda markup: markup.group)}[*_:：]*+", re.I)
_ABOUT_REPLY = re.compile(any_language(lambda markup: markup.about_reply), re.I)


class LabelledLine(NamedTuple):
    """A line that starts with a label. It opens a field, or else is a part of the one above."""

    label: str
    mark: re.Match[str]
    text: str  # up to the next labelled line
    apart: bool  # a blank line or a rule is above it


def fields(
    reply: str,
    *labels: str,
    select: Callable[[list[LabelledLine]], Iterable[LabelledLine]] = iter,
) -> list[tuple[str, str]]:
    """Each labelled field as (label, text), in order. Text before the first is dropped.

    `select` picks the lines that open a field, for a caller that knows their order.
    """
    text = reply.replace("\r\n", "\n").strip()
    marks = list(label_pattern(*labels).finditer(text))
    fences = [fence.start() for fence in _FENCE.finditer(text)]
    # A label inside a code block is part of the code, unless all of them are inside one.
    outside = [mark for mark in marks if bisect(fences, mark.start()) % 2 == 0]
    if marks and not outside and "```" in text[: marks[0].start()]:
        text = _NEXT_BLOCK.sub("\n", text)
        text = text if text.count("```") % 2 else text.rpartition("```")[0]
        marks = list(label_pattern(*labels).finditer(text))
    lines = list(select(_labelled_lines(_outermost(outside or marks))))
    ends = [*(line.mark.start() for line in lines[1:]), None]
    found = [
        (line.label, _without_rules(text_after(line.mark, end), is_last=end is None))
        for line, end in zip(lines, ends, strict=False)
    ]
    if len(found) > len(dict(found)):  # several examples, so a remark may be on them all
        last, closing = split_closing(found[-1][1])
        if _ABOUT_REPLY.search(closing):
            found[-1] = found[-1][0], _without_rules(last, is_last=True)
    return found


def _outermost(marks: list[re.Match[str]]) -> list[re.Match[str]]:
    """Less the labels in a field's own list or code, which stand deeper than they do elsewhere."""
    least = {_label(mark): _depth(mark) for mark in sorted(marks, key=_depth, reverse=True)}
    kept = marks[:1]
    for mark in marks[1:]:
        if _depth(mark) in (least[_label(mark)], _depth(kept[0]), _depth(kept[-1])):
            kept.append(mark)
    return kept


def _label(mark: re.Match[str]) -> str:
    return next(name for name in mark.re.groupindex if name in _LABELS and mark[name])


def _depth(mark: re.Match[str]) -> int:
    """How much stands before a label. Bold type does not count, nor the number of a task."""
    listed = bool(mark["listed"]) and _label(mark) not in ("instruction", "question")
    return len(mark["lead"].rstrip("*_")) // 2 + listed


def _labelled_lines(marks: list[re.Match[str]]) -> list[LabelledLine]:
    lines, above = [], ""
    for mark, end in zip(marks, [*(mark.start() for mark in marks[1:]), None], strict=False):
        line_above = above.removesuffix("\n").rpartition("\n")[2].strip()
        announced = above.rstrip().endswith((":", "："))
        apart = bool(_RULE.fullmatch(line_above)) and not announced
        lines.append(LabelledLine(_label(mark), mark, text_after(mark, end), apart))
        above = mark.string[mark.start() : end]
    return lines


def _without_rules(text: str, is_last: bool) -> str:
    """A field less the rules and headings that part it from the next."""
    lines = text.split("\n")
    while len(lines) > 1 and (
        _RULE.fullmatch(last := lines[-1].strip()) or (not is_last and _GROUP.fullmatch(last))
    ):
        lines.pop()
    return "\n".join(lines).strip()
