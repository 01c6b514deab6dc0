"""What a row holds of its right answer, read once for every scorer."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from synth.checks.rules.answering import UNANSWERABLE
from synth.checks.rules.constraints import Constraint, constraints_of
from synth.checks.scorers.closed_sets import chosen
from synth.checks.scorers.declining import refuses_alone
from synth.checks.scorers.json_answers import json_value
from synth.core.records import Example, Message, Reject
from synth.io.examples.choices import best_reading, choice_row
from synth.io.examples.columns import plain
from synth.io.examples.sendable import tools_to_send
from synth.io.examples.values import alternatives, truth
from synth.io.tables.table_reader import cell_text
from synth.llm.backends.tool_call_text import split_calls

# Kinds of row that Synth writes without one.
_NO_KEY_PHRASE = ("how-to", "troubleshooting", "comparison", "false-premise", UNANSWERABLE)
_LONGEST_REFUSAL = 120  # characters; a longer reference that opens with one goes on to answer


@dataclass
class Expected:
    example: Example
    turns: list[Message]  # what a model is sent, but for any choices
    reference: str = ""  # the whole right answer
    accepted: list[str] = field(default_factory=list)  # each would do, within an answer or as one
    choices: dict[str, str] = field(default_factory=dict)  # by letter; `reference` is a letter
    calls: list[dict[str, Any]] | None = None  # the right calls; [] if the right thing is none
    passage: str = ""

    @property
    def text(self) -> str:
        """The last user turn."""
        return next(turn.content for turn in reversed(self.turns) if turn.role == "user")

    @property
    def references(self) -> list[str]:
        """The texts of which a right answer gives one."""
        return self.accepted or list(filter(None, [self.reference]))

    @cached_property
    def is_unanswerable(self) -> bool:
        """Whether the right answer is to decline, as a column or the reference itself says."""
        marks = self.column("unanswerable", "isimpossible", "declines"), self.column("answerable")
        if self.column("kind") == UNANSWERABLE or truth(marks[0]) or truth(marks[1]) is False:
            return True
        is_short = 0 < len(self.reference) <= _LONGEST_REFUSAL and self.calls is None
        return is_short and not self.choices and refuses_alone(self.reference)

    @cached_property
    def defaults(self) -> dict[str, dict[str, Any]]:
        """By tool, the arguments that have a default."""
        tools, found = self.example.tools, {}
        for own, sent in zip(tools, tools_to_send(tools), strict=True):
            if isinstance(function := sent.get("function"), dict):
                fields = function.get("parameters", {}).get("properties", {}).items()
                given = {
                    x: y["default"] for x, y in fields if isinstance(y, dict) and "default" in y
                }
                found[own["function"]["name"]] = given
        return found

    @cached_property
    def constraints(self) -> list[Constraint]:
        try:
            return constraints_of(self.example.meta.extra)
        except ValueError as error:
            raise Reject("no_reference", str(error)) from None

    def column(self, *names: str) -> Any:
        """The value of the first of these columns that the row has, however it spells it."""
        columns = {plain(name): value for name, value in self.example.meta.extra.items()}
        return next((columns[name] for name in names if columns.get(name) is not None), None)

    def read_reference(self, reading: str = "", may_be_several: bool = False) -> None:
        """Fill in the right answer, from the columns and the example's turn after `turns`.

        `reading` is how its file's keys name their choices. If `may_be_several`, an answer that is
        a compact JSON list is one of alternatives. Raises `Reject` for what cannot be read.
        """
        example, extra = self.example, self.example.meta.extra
        turn = next((x for x in example.messages[len(self.turns) :][:1] if x.weight), None)
        text = turn.content.strip() if turn else ""
        self.passage = cell_text(self.column("passage") or self.column("context"))
        if row := choice_row(example):
            self.choices = row.lettered
            letter = row.right_letter(reading or best_reading([row])) or chosen(text, self.choices)
            self.reference = letter
            return
        if turn and turn.tool_calls:
            self.calls = [call["function"] for call in turn.tool_calls]
            return
        value = json_value(text)
        if turn and example.tools:
            self.calls = _written_calls(text, example.tools)
            if self.calls or value == []:
                return
        may_be_list = may_be_several and cell_text(value) == text
        listed = alternatives(value, "answers") if may_be_list else None
        answers = _texts(text) if listed is None else listed
        if isinstance(others := self.column("answers"), list):  # beside a column `answer`
            answers = list(dict.fromkeys(answers + (alternatives(others, "answers") or [])))
        short = _texts(self.column("shortanswer"))
        self.reference = next(iter(answers or short), "")
        self.accepted = short or ([] if extra.get("kind") in _NO_KEY_PHRASE else answers)


def expected_of(example: Example) -> Expected:
    """For the row's last user turn. A column `reference` comes before the row's own answer."""
    is_answered = example.messages[-1].role == "assistant"
    expected = Expected(example, example.messages[:-1] if is_answered else example.messages)
    expected.read_reference()
    if given := _texts(expected.column("reference")):
        letter = chosen(given[0], expected.choices)
        expected.reference = letter if expected.choices else given[0]
        expected.accepted = [] if expected.choices else given
    return expected


def _texts(cell: Any) -> list[str]:
    """One answer, or each of a list of them."""
    listed = alternatives(cell, "answers")
    return [text for text in ([cell_text(cell)] if listed is None else listed) if text.strip()]


def _written_calls(text: str, tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The calls in an answer that spells them out, as xLAM's and Hermes's do."""
    named = [tool for tool in tools if "name" in tool.get("function", {})]
    calls = [call["function"] for call in split_calls(text, named)[1]]
    names = [tool["function"]["name"] for tool in named]
    # Taken as prose, it would make calling nothing the right answer.
    is_code = text.startswith(("[", "{", "<", "`", *(f"{name}(" for name in names)))
    is_unread = not calls and is_code and any(name in text for name in names)
    if is_unread or any(isinstance(call["arguments"], str) for call in calls):
        raise Reject("no_reference", "its calls are not JSON with a name and arguments")
    return calls
