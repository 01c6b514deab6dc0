"""review.jsonl: a log of what a person decided. The last line about an id is the one in force."""

import codecs
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from synth.core.errors import SynthError
from synth.core.extra import DESIRABLE, RANKED
from synth.core.records import Document, Example, Message, R, split_at_answer
from synth.io.examples.columns import fields_of
from synth.io.examples.values import truth
from synth.io.runs.jsonl_writer import json_line
from synth.text.pages import move_pages

REVIEW = "review.jsonl"
Verdict = Literal["accept", "reject", "clear"]


class Mark(BaseModel):
    """A person's verdict on one model's answer in an evaluation."""

    is_right: bool
    answer: str  # a digest of that answer, since other weights may give another


class Decision(BaseModel):
    """Accepting a record that the run dropped restores it."""

    id: str
    verdict: Verdict
    messages: list[Message] | None = None  # an example, as edited
    rejected: list[Message] | None = None  # and its worse answer, if it is a pair
    text: str | None = None  # a document, as edited
    is_swap: bool = False  # the edit only exchanges a pair's answers
    marks: dict[str, Mark] = Field(default_factory=dict)  # by model
    excerpt: str = ""  # tells what this was about once the record is gone
    time: str = ""
    from_recipe: bool = False  # it was made on the folder of the recipe whose step this is

    @property
    def is_edit(self) -> bool:
        return self.messages is not None or self.text is not None

    def applied_to(self, original: R) -> R:
        if not self.is_edit:
            return original
        record = original.model_copy(deep=True)
        if isinstance(record, Document):
            old, record.text = record.text, record.text if self.text is None else self.text
            move_pages(record, old)
        else:
            old_answer = record.said_by("assistant")[-1:]
            old, record.messages = record.prompt, self.messages or record.messages
            if record.prompt != old:  # these are the old prompt in two parts
                record.meta.extra.pop("instruction", None)
                record.meta.extra.pop("input", None)
            if record.said_by("assistant")[-1:] != old_answer:
                record.meta.extra.pop("short_answer", None)  # it was the old answer's
            if record.rejected:
                _rank_anew(record, self.rejected or record.rejected)
            elif DESIRABLE in record.meta.extra:
                _label_anew(record)
        record.meta.extra["edited"] = True
        return record  # type: ignore[return-value]


def _rank_anew(pair: Example, rejected: list[Message]) -> None:
    """A person's ranking replaces the stored one. A swap takes `score_chosen` and such along."""
    pair.meta.extra.pop(RANKED, None)
    if split_at_answer(pair.messages)[1] == pair.rejected != rejected:
        other = {"chosen": "rejected", "rejected": "chosen"}
        pair.meta.extra = {
            re.sub("chosen|rejected", lambda side: other[side[0]], name): value
            for name, value in pair.meta.extra.items()
        }
    pair.rejected = rejected


def _label_anew(example: Example) -> None:
    """KTO's label follows the answer's weight. The column that gave the old label goes."""
    extra, is_good = example.meta.extra, bool(example.messages[-1].weight)
    if extra[DESIRABLE] is (not is_good):
        column = fields_of(tuple(extra)).get("label")
        if column and truth(extra[column]) is extra[DESIRABLE]:
            del extra[column]
        extra[DESIRABLE] = is_good


def read_decisions(folder: Path) -> dict[str, Decision]:
    """The decisions in force, by id, the latest last."""
    decisions: dict[str, Decision] = {}
    for decision in read_log(folder):
        decisions.pop(decision.id, None)
        if decision.verdict != "clear":
            decisions[decision.id] = decision
    return decisions


def read_log(folder: Path) -> Iterator[Decision]:
    """Every line in the order written, with those that clear and those since replaced."""
    path = folder / REVIEW
    lines = path.read_bytes().removeprefix(codecs.BOM_UTF8).split(b"\n") if path.is_file() else []
    for number, line in enumerate(lines, 1):
        if not line.strip() or (number == len(lines) and _is_torn(line)):
            continue
        try:
            yield Decision.model_validate_json(line)
        except ValidationError:
            raise SynthError(
                f"{path}, line {number}, is not a review decision in UTF-8 JSON, such as "
                '{"id": "…", "verdict": "reject"}. Mend or delete that line.'
            ) from None


def append_decision(folder: Path, decision: Decision) -> None:
    """Add a decision to the log, in place of any torn last line. It is synced on return."""
    line = json_line(decision.model_dump(exclude_defaults=True))
    with (folder / REVIEW).open("a+b") as file:
        if size := file.tell():
            file.seek(size - 1)
            if file.read(1) != b"\n":
                file.seek(0)
                tail = file.read().removeprefix(codecs.BOM_UTF8).rpartition(b"\n")[2]
                if _is_torn(tail):
                    file.truncate(size - len(tail))
                else:
                    line = b"\n" + line
        file.write(line)
        file.flush()
        os.fsync(file.fileno())


def _is_torn(last_line: bytes) -> bool:
    """Whether it is the half line that a crash in mid-write leaves. It counts as unsaved."""
    try:
        Decision.model_validate_json(last_line)
    except ValidationError as error:
        return last_line.startswith(b"{") and "EOF while parsing" in error.errors()[0]["msg"]
    return False
