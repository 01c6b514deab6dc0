"""Reads whole examples out of a reply: a task's instances, or questions with their answers.

A line of an answer may look like a label ("Example: She is as brave as a lion."). So a label opens
a field only where the order of fields calls for one, and is text anywhere else.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from synth.text.json_replies import find_json, json_records
from synth.text.labelled_fields import LabelledLine, fields
from synth.text.replies import bare, says_nothing, split_at_answer
from synth.text.reply_markup import label_pattern, spellings, split_closing, unwrap

_ANY_LABEL = re.compile(rf"{spellings('input', 'output')}[*_ \d]{{0,5}}[:：]", re.I)


class TaskInstance(NamedTuple):
    instruction: str
    input: str
    output: str


def instances_in(
    instruction: str, reply: str, output_first: bool = False, cut_off: bool = False
) -> list[TaskInstance]:
    """With no `instruction`, the reply names each instance's own.

    In a reply that is `cut_off`, a last input without its output is an instance of its own.
    """
    labels = ["input", "output"] + ["label"] * output_first + ["instruction"] * (not instruction)
    groups = _json_groups(reply, *labels)
    if groups is None:
        groups = [{}]
        select = partial(_instance_lines, output_first=output_first, cut_off=cut_off)
        for label, text in fields(reply, "example", *labels, select=select):
            label = "output" if label == "label" else label
            # Input-first, an output closes its instance; otherwise only a repeated label does.
            closed = "output" in groups[-1] and not output_first
            if label in ("example", "instruction") or label in groups[-1] or closed:
                groups.append({})
            groups[-1][label] = text
        is_whole_answer = instruction and not (output_first or cut_off)
        if is_whole_answer and (answer := _unlabelled_output(reply, groups)):
            groups = [{"output": answer}]
    instances = []
    for group in groups:
        instruction = bare(group.get("instruction", instruction))
        given, output = group.get("input", ""), group.get("output", group.get("label", ""))
        if given or output:
            given = "" if says_nothing(split_closing(given)[0]) else bare(given)
            # "None" may be a task's true answer, but only if there was an input to look at.
            output = "" if says_nothing(output) and not given else output
            output = bare(split_closing(output)[0]) if output_first else output
            instances.append(TaskInstance(instruction, given, output))
    return instances


def parse_pairs(reply: str) -> list[tuple[str, str]]:
    """Each question with the answer that follows it, or with none."""
    if (groups := _json_groups(reply, "question", "answer")) is not None:
        pairs = [(group.get("question", ""), group.get("answer", "")) for group in groups]
        return [(asked, answer) for asked, answer in pairs if asked]
    # An answer is all from its label to the next question.
    asked = fields(reply, "question", "answer", select=_question_lines)
    return [(bare(q), bare(a)) for q, a in (split_at_answer(text) for _, text in asked)]


def _unlabelled_output(reply: str, groups: list[dict[str, str]]) -> str:
    """For a task that takes no input, a model may just answer: at once, or after "Input: None".

    After a real input, nothing marks where the answer starts. Nor is a request for one an answer.
    """
    if groups == [{}]:
        answer = reply.strip()
    elif [list(group) for group in groups] == [["input"]]:
        first, _, answer = groups[0]["input"].partition("\n")
        answer = answer.strip() * says_nothing(first)
    else:
        return ""
    has_label = _ANY_LABEL.search(answer)
    return "" if has_label or answer.endswith(("?", "？")) else answer


def _json_groups(reply: str, *labels: str) -> list[dict[str, str]] | None:
    """None unless the reply as a whole is JSON. JSON that follows a label is that field's text."""
    found = find_json(unwrap(reply))
    if found is None or label_pattern(*labels).search(found.before):
        return None
    return json_records(found.values, *labels)


def _question_lines(lines: list[LabelledLine]) -> Iterator[LabelledLine]:
    return (line for line in lines if line.label == "question")


def _instance_lines(
    lines: list[LabelledLine], output_first: bool, cut_off: bool
) -> Iterator[LabelledLine]:
    """The lines that open a field, and are no part of an input or output."""
    so_far: dict[str, str] = {}  # the fields of the instance being read
    for line, after in zip(lines, [*(line.label for line in lines[1:]), None], strict=False):
        numbered = bool(line.mark["n"])
        has_input = not says_nothing(so_far.get("input", ""))
        # Headings and instructions are written alike throughout a reply.
        like_first = line.mark[line.label] == lines[0].mark[line.label]
        like_first &= numbered == bool(lines[0].mark["n"])
        if not so_far:
            opens = True
        elif line.label == "example" and line.text:
            opens = like_first and after not in ("example", None)
        elif line.label == "example":
            opens = like_first or numbered or has_input or after in ("instruction", None)
        elif line.label == "instruction":
            opens = after in ("input", "output") or (like_first and (line.apart or numbered))
        elif output_first or "output" not in so_far:
            opens = True
        elif line.label == "output":
            opens = numbered
        else:  # an input after an output needs two signs that it starts the next instance
            is_answered = after == "output" or (cut_off and after is None)
            is_alike = has_input or says_nothing(line.text)
            opens = sum([is_answered, is_alike, line.apart or numbered]) >= 2
        if opens:
            if line.label in ("example", "instruction"):
                so_far = {}
            else:
                so_far = ({} if line.label in so_far else so_far) | {line.label: line.text}
            yield line
