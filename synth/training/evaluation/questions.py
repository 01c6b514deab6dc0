"""Reads examples as questions: what a model is asked, and what counts as right."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from jinja2 import StrictUndefined, TemplateError

from synth.checks.rules.constraints import Constraint, constraints_of
from synth.checks.scorers.matching import json_value
from synth.core.errors import SynthError
from synth.core.records import Example, Message, Reject, Rejection
from synth.io.examples.choices import ChoiceRow, best_reading, choice_row
from synth.io.examples.columns import plain
from synth.io.examples.groups import group_keys
from synth.io.examples.values import alternatives
from synth.io.tables.table_reader import cell_text
from synth.llm.backends.tool_call_text import split_calls
from synth.text.languages import stated_or_guessed
from synth.text.user_templates import BoundedJinja

METRICS = ("contains", "exact", "choice", "likelihood", "json", "tool-call", "constraints", "judge")
_NO_KEY_PHRASE = ("how-to", "unanswerable")  # kinds of row that Synth writes without one


@dataclass
class Question:
    example: Example
    turns: list[Message]  # what the model is sent, but for any choices
    reference: str = ""  # the whole right answer
    accepted: list[str] = field(default_factory=list)  # what contains and exact look for
    choices: dict[str, str] = field(default_factory=dict)  # by letter; `reference` is a letter
    calls: list[dict[str, Any]] | None = None  # the right calls; [] if the right thing is none
    constraints: list[Constraint] = field(default_factory=list)
    passage: str = ""
    shows_input: bool = False  # the prompt holds the row's input or context column
    metrics: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        """The last user turn."""
        return next(turn.content for turn in reversed(self.turns) if turn.role == "user")

    @property
    def lang(self) -> str:
        return stated_or_guessed(self.example.meta.lang, self.text)

    @property
    def group(self) -> str:
        """The same for questions on one passage."""
        named = cell_text(self.example.meta.extra.get("passage_id"))
        return named or group_keys(self.example, "passage")[0]

    def can_have(self, metric: str) -> bool:
        """Whether the row has what the metric needs."""
        is_text = bool(self.reference) and not self.choices
        return {
            "contains": bool(self.accepted),
            "exact": bool(self.accepted),
            "choice": bool(self.choices and self.reference),
            "likelihood": bool(self.reference),
            "json": not (self.calls or self.choices),
            "tool-call": self.calls is not None,
            "constraints": bool(self.constraints),
            "judge": is_text,
        }[metric]

    def usual_metrics(self) -> tuple[str, ...]:
        if self.constraints:
            return ("constraints",)
        if self.choices or self.calls is not None:
            return ("choice", "tool-call")
        if self.accepted == [self.reference] and json_value(self.reference) is not None:
            return ("json", "exact")
        return ("contains", "exact", "likelihood")


@dataclass
class QuestionReader:
    """The options that decide how a row becomes a question."""

    asked: Sequence[str]  # the metrics that the user named, if any
    added: Sequence[str] = ()  # for every row that can have them
    unavailable: Sequence[str] = ()  # never chosen by default
    closed_book: bool = False
    template: str = ""
    system: str = ""

    def __post_init__(self) -> None:
        try:
            self._template = BoundedJinja(undefined=StrictUndefined).from_string(self.template)
        except TemplateError as error:
            raise SynthError(f"--template is not valid Jinja ({error}). Correct it.") from None
        if self.template and "{{" not in self.template:
            raise SynthError("--template needs a column, as in '{{ title }}: {{ question }}'.")

    def read(self, rows: Iterable[Example | Rejection]) -> list[Question | Rejection]:
        """One question or rejection for each row, in order."""
        paired = [(row, choice_row(row) if isinstance(row, Example) else None) for row in rows]
        by_file = defaultdict(list)
        for row, choices in paired:
            if choices and isinstance(row, Example):
                by_file[row.meta.source].append(choices)
        readings = {file: best_reading(found) for file, found in by_file.items()}
        questions: list[Question | Rejection] = []
        for row, choices in paired:
            if isinstance(row, Rejection):
                questions.append(row)
                continue
            try:
                questions.append(self._question(row, choices, readings.get(row.meta.source, "")))
            except Reject as drop:
                questions.append(drop.located("eval", row))
        return questions

    def _question(self, example: Example, choices: ChoiceRow | None, reading: str) -> Question:
        if example.media:
            raise Reject("has_media", "the model is sent text only")
        at = self._reference_turn(example.messages)
        question = Question(example, [turn.model_copy() for turn in example.messages[:at]])
        if not all(turn.weight for turn in example.messages[at : at + 1]):
            raise Reject("no_reference", "its answer is marked as bad")
        if choices:
            question.choices = choices.lettered
            question.reference = choices.right_letter(reading) or ""
            if not question.reference:
                raise Reject("no_reference", f"the answer '{choices.key}' names no one choice")
        else:
            self._read_reference(question, next(iter(example.messages[at:]), None))
        try:
            question.constraints = constraints_of(example.meta.extra)
        except ValueError as error:
            raise Reject("no_reference", str(error)) from None
        self._word(question, choices.stem if choices else question.text)
        usual = [x for x in question.usual_metrics() if x not in self.unavailable]
        wanted = dict.fromkeys([*(self.asked or usual), *self.added])
        question.metrics = list(filter(question.can_have, wanted))
        if not question.metrics:
            raise Reject("no_reference", f"it has nothing for {' or '.join(wanted)} to go by")
        return question

    def _reference_turn(self, turns: list[Message]) -> int:
        """The last answer's index, or that of the first call on the way to it."""
        users = [n for n, turn in enumerate(turns) if turn.role == "user"]
        answers = [n for n, turn in enumerate(turns) if turn.role == "assistant" and n > users[0]]
        if not answers:
            return len(turns)
        asking = max(n for n in users if n < answers[-1])
        calls = [n for n in answers if n > asking and turns[n].tool_calls]
        return calls[0] if calls and (not self.asked or "tool-call" in self.asked) else answers[-1]

    def _read_reference(self, question: Question, turn: Message | None) -> None:
        example, text = question.example, turn.content.strip() if turn else ""
        value, extra = json_value(text), example.meta.extra
        if turn and turn.tool_calls:
            question.calls = [call["function"] for call in turn.tool_calls]
            return
        if turn and example.tools:
            question.calls = _written_calls(text, example.tools)
            if question.calls or value == []:
                return
        # For a test, the reader gives a column of several answers as compact JSON.
        wants_json = "json" in self.asked or any(
            "json" in x.content.lower() for x in question.turns
        )
        listed = None if wants_json or cell_text(value) != text else _several(value)
        answers = [text] * bool(text) if listed is None else listed
        short = _several(extra.get("short_answer")) or _several([extra.get("short_answer")]) or []
        question.reference = next(iter(answers or short), "")
        question.accepted = short or ([] if extra.get("kind") in _NO_KEY_PHRASE else answers)

    def _word(self, question: Question, text: str) -> None:
        """Set the last user turn and the system prompt, as the options have them."""
        meta = question.example.meta
        extra = {plain(name): cell_text(value) for name, value in meta.extra.items()}
        # The reader joins an input or context column to the instruction, and keeps both halves.
        halves = [extra.get("instruction", ""), extra.get("input", "")]
        question.shows_input = all(halves) and text == "\n\n".join(halves)
        question.passage = extra.get("passage") or extra.get("context", "")
        if self.closed_book and question.shows_input:
            text = "\n\n".join(filter(None, [halves[0], extra.get("question")]))
            question.passage, question.shows_input = halves[1], False
        elif self.closed_book:
            text = extra.get("question") or text
        if self.template:
            columns = meta.extra | {"question": text, "passage": question.passage}
            try:
                text = self._template.render({k: v for k, v in columns.items() if v != ""})
            except Exception as error:  # a user's template can fail in any way
                raise SynthError(
                    f"--template fails on {meta.source}, {meta.place} ({error}). "
                    f"That row has: {', '.join(k for k, v in columns.items() if v != '')}."
                ) from None
        next(turn for turn in reversed(question.turns) if turn.role == "user").content = text
        if self.system:
            rest = [turn for turn in question.turns if turn.role != "system"]
            question.turns = [Message(role="system", content=self.system), *rest]


def _several(value: Any) -> list[str] | None:
    return alternatives(value, "answers")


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
