"""SELF-ALIGN's material: principles, exemplars and question types, shipped or the user's."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from synth.core.errors import SynthError
from synth.core.options import Location
from synth.io.sources.paths import expand
from synth.io.sources.rows import read_rows, strictly
from synth.io.text import read_text
from synth.text.replies import bare

M = TypeVar("M", bound=BaseModel)
_PRINCIPLE = re.compile(r"(?:[-*•]\s|\d+[.)、])?\s*([^:：]{1,60})[:：]\s*(\S.*)")


class Exemplar(BaseModel):
    question: str
    principles: list[str]
    note: str
    answer: str
    subjects: list[str] = []


class QuestionType(BaseModel):
    type: str
    description: str
    topics: list[str]
    question: str
    unanswerable: bool = False  # by any model, however much it knows


@dataclass(frozen=True)
class Guide:
    principles: dict[str, str]
    exemplars: list[Exemplar]

    def known(self, names: list[str]) -> list[str]:
        """The `names` that are principles, each once, spelt as the principle is."""
        spellings = {name.lower(): name for name in self.principles}
        found = (spellings.get(name.strip().lower()) for name in names)
        return list(dict.fromkeys(filter(None, found)))

    def leak(self, question: str, answer: str) -> str | None:
        """The subject of an exemplar that the answer has and the question has not."""
        for exemplar in self.exemplars:
            subjects = [subject.lower() for subject in exemplar.subjects]
            leaked = [subject for subject in subjects if subject in answer.lower()]
            if leaked and not any(subject in question.lower() for subject in subjects):
                return leaked[0]
        return None

    def quoted_in(self, answer: str) -> str | None:
        """A principle or note that the answer recites."""
        texts = [*self.principles.values(), *(exemplar.note for exemplar in self.exemplars)]
        return next((text for text in texts if len(text) > 12 and text[:-1] in answer), None)


def read_principles(source: Location) -> dict[str, str]:
    principles = {}
    for file in expand(source):
        for number, line in enumerate(read_text(Path(file)).splitlines(), 1):
            if found := _PRINCIPLE.fullmatch(line.strip()):
                principles[bare(found[1])] = found[2]
            elif line.strip() and not line.startswith("#"):
                raise SynthError(f"{file}, line {number}, is not a principle. Write 'name: rule'.")
    if not principles:
        raise SynthError(f"There is no principle in {source}. Write one 'name: rule' a line.")
    return principles


def read_shaped(source: Location, shape: type[M]) -> list[M]:
    """Every row of `source` as a `shape`. A bad row or an empty file raises `SynthError`."""
    found = []
    for file in expand(source):
        for row in strictly(read_rows(file, shape.model_fields)):
            try:
                found.append(shape.model_validate(row.data))
            except ValidationError as error:
                first = error.errors()[0]
                raise SynthError(
                    f"{row.source}, {row.place}: {'.'.join(map(str, first['loc']))}: "
                    f"{first['msg']}. A row has {', '.join(shape.model_fields)}."
                ) from None
    if not found:
        raise SynthError(f"There is no row in {source}. Check the file.")
    return found
