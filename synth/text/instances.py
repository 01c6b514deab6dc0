"""Reads whole examples out of a reply: a task's instances, or questions with their answers."""

from typing import NamedTuple

from synth.text.replies import bare, fields, says_nothing, split_at_answer


class TaskInstance(NamedTuple):
    instruction: str
    input: str
    output: str


def instances_in(instruction: str, reply: str, output_first: bool = False) -> list[TaskInstance]:
    """With no `instruction`, the reply names each instance's own."""
    labels = ["example", "input", "output"]
    labels += ["label"] * output_first + ["instruction"] * (not instruction)
    groups: list[dict[str, str]] = [{}]
    for label, text in fields(reply, *labels):
        label = "output" if label == "label" else label
        # Input-first, an output closes its instance; otherwise only a repeated label does.
        closed = "output" in groups[-1] and not output_first
        if label in ("example", "instruction") or label in groups[-1] or closed:
            groups.append({})
        groups[-1][label] = text
    instances = []
    for group in groups:
        instruction = bare(group.get("instruction", instruction))
        given, output = group.get("input", ""), group.get("output", "")
        if given or output:
            given = "" if says_nothing(given) else bare(given)
            # "None" may be a task's true answer, but only if there was an input to look at.
            output = "" if says_nothing(output) and not given else output
            instances.append(
                TaskInstance(instruction, given, bare(output) if output_first else output)
            )
    return instances


def parse_pairs(reply: str) -> list[tuple[str, str]]:
    """Each question with the answer that follows it, or with none."""
    pairs: list[tuple[str, str]] = []
    for label, text in fields(reply, "question", "answer"):
        if label == "question":
            question, answer = split_at_answer(text)
            pairs.append((bare(question), bare(answer)))
        elif pairs and not pairs[-1][1]:
            pairs[-1] = (pairs[-1][0], bare(text))
    return pairs
