"""What most rows of an input do, and so is their format and no fault of one of them."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, Self

from synth.core.records import INLINE_REASONING, Example, Message

_FEWEST_ROWS, _SAMPLE = 10, 200


class Habits(NamedTuple):
    only_prompts: bool = False  # no row has an answer
    reasons_inline: bool = False  # most answers open with a <think> block

    @classmethod
    def of(cls, examples: Iterator[Example]) -> Self:
        sample = list(islice(examples, _SAMPLE))
        if len(sample) < _FEWEST_ROWS:
            return cls()
        has_answers = any(row.said_by("assistant") for rows in (sample, examples) for row in rows)
        reasoned = sum(bool(INLINE_REASONING.match(row.answer)) for row in sample)
        return cls(not has_answers, reasoned > len(sample) / 2)

    def as_meant(self, example: Example) -> Example:
        """The row for the rules to read, with each inline thought as its answer's reasoning."""
        if not self.reasons_inline:
            return example
        return example.model_copy(update={"messages": list(map(_thought_apart, example.messages))})

    def notes(self) -> Iterator[str]:
        if self.only_prompts:
            yield "No row has an answer, so the rows were checked as prompts."
        if self.reasons_inline:
            yield "Most answers open with <think>, so that part was taken for their reasoning."


def _thought_apart(turn: Message) -> Message:
    if turn.role != "assistant" or not (found := INLINE_REASONING.match(turn.content)):
        return turn
    thought = f"{turn.reasoning_content}\n{found[2]}"
    return turn.model_copy(update={"reasoning_content": thought, "content": found[4]})
