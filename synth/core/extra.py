"""The keys of `meta.extra` that one part of Synth writes and another reads, with their types.

A user's own columns lie beside them, and one may have the same name and another type. So code that
reads a user's rows checks what it finds. A key that one file keeps to itself is not listed.
"""

from typing import Any, TypedDict

RANKED, DESIRABLE = "ranked", "desirable"


class Extra(TypedDict, total=False):
    # Where it is from.
    title: str  # of its document; in a row made from a passage, with the headings after " > "
    document: str  # the document's name
    headings: list[str]  # above a passage
    passage: str  # the text that an answer rests on
    parents: list[str]  # the ids of its passages, if it has several
    root: str  # the id of the seed that it evolved from
    is_seed: bool
    origin: str  # of a task's row: logged, input, written or like_mistake
    media: str  # the path of the file that a document of captions describes
    medium: str  # image, video or audio
    # Its question and answer.
    instruction: str  # with `input`, the two parts of its first user turn
    input: str
    question: str  # without the passages that its first user turn shows
    kind: str  # of question, such as fact or unanswerable
    short_answer: str | list[str]  # what a right answer must hold, or any one of several
    evidence: str  # the sentence of its passage that it asks about
    # What was found of it.
    support: float  # by its passage, from 0 to 1
    eval: dict[str, Any]  # each model's answer and scores
    ranked: list[dict[str, Any]]  # all answers to a pair's prompt, best first: `text` and `score`
    desirable: bool  # KTO's label
