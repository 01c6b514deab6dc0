"""Reads examples as questions: what a model is asked, and what counts as right."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from jinja2 import StrictUndefined, Template, TemplateError

from synth.checks.scorers.expected import Expected
from synth.checks.scorers.matching import json_value
from synth.checks.scorers.scorers import Scorers
from synth.core.errors import SynthError
from synth.core.records import Example, Message, Reject, Rejection
from synth.io.examples.choices import ChoiceRow, best_reading, choice_row
from synth.io.examples.columns import plain
from synth.io.examples.groups import group_keys
from synth.io.tables.table_reader import cell_text
from synth.text.user_templates import BoundedJinja

LIKELIHOOD = "likelihood"  # the one metric that is no scorer: it needs no answer


@dataclass
class Question(Expected):
    shows_input: bool = False  # the prompt holds the row's input or context column
    metrics: list[str] = field(default_factory=list)

    @property
    def group(self) -> str:
        """A key that all questions on one passage share."""
        named = cell_text(self.example.meta.extra.get("passage_id"))
        return named or group_keys(self.example, "passage")[0]

    def usual_metrics(self) -> tuple[str, ...]:
        if self.constraints:
            return ("constraints",)
        if self.choices or self.calls is not None:
            return ("choice", "tool-call")
        if self.accepted == [self.reference] and json_value(self.reference) is not None:
            return ("json", "exact")
        return ("contains", "exact", "likelihood")


def question_template(source: str) -> Template:
    try:
        template = BoundedJinja(undefined=StrictUndefined).from_string(source)
    except TemplateError as error:
        raise SynthError(f"--template is not valid Jinja ({error}). Correct it.") from None
    if source and "{{" not in source:
        raise SynthError("--template needs a column, as in '{{ title }}: {{ question }}'.")
    return template


@dataclass
class QuestionReader:
    """The options that decide how a row becomes a question."""

    scorers: Scorers
    asked: Sequence[str]  # the metrics that the user named, if any
    added: Sequence[str] = ()  # for every row that can have them
    unavailable: Sequence[str] = ()  # never chosen by default
    closed_book: bool = False
    template: str = ""
    system: str = ""

    def __post_init__(self) -> None:
        self._template = question_template(self.template)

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
        if choices and not choices.right_letter(reading):
            raise Reject("no_reference", f"the answer '{choices.key}' names no one choice")
        # For a test, the reader gives a column of several answers as compact JSON.
        wants_json = any("json" in turn.content.lower() for turn in question.turns)
        question.read_reference(reading, may_be_several=not (wants_json or "json" in self.asked))
        self._word(question, choices.stem if choices else question.text)
        usual = [x for x in question.usual_metrics() if x not in self.unavailable]
        wanted = dict.fromkeys([*(self.asked or usual), *self.added])
        question.metrics = [name for name in wanted if self._can_score(name, question)]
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

    def _can_score(self, metric: str, question: Question) -> bool:
        if metric == LIKELIHOOD:
            return bool(question.reference)
        with suppress(Reject):
            self.scorers.test(metric, question)
            return True
        return False

    def _word(self, question: Question, text: str) -> None:
        """Set the last user turn and the system prompt, as the options have them."""
        meta = question.example.meta
        extra = {plain(name): cell_text(value) for name, value in meta.extra.items()}
        # The reader joins an input or context column to the instruction, and keeps both halves.
        halves = [extra.get("instruction", ""), extra.get("input", "")]
        question.shows_input = all(halves) and text == "\n\n".join(halves)
        if self.closed_book and question.shows_input:
            text = "\n\n".join(filter(None, [halves[0], extra.get("question")]))
            question.passage, question.shows_input = halves[1], False
        elif self.closed_book:
            text = extra.get("question") or text
        if self.template:
            given = meta.extra | {"question": text, "passage": question.passage}
            columns = {name: value for name, value in given.items() if value != ""}
            try:
                text = self._template.render(columns)
            except Exception as error:  # a user's template can fail in any way
                raise SynthError(
                    f"--template fails on {meta.source}, {meta.place} ({error}). "
                    f"That row has: {', '.join(columns)}."
                ) from None
        next(turn for turn in reversed(question.turns) if turn.role == "user").content = text
        if self.system:
            rest = [turn for turn in question.turns if turn.role != "system"]
            question.turns = [Message(role="system", content=self.system), *rest]
