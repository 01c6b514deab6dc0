"""Reads examples as questions: what a model is asked, and what counts as right."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from jinja2 import StrictUndefined, Template, TemplateError

from synth.checks.scorers.expected import Expected
from synth.checks.scorers.kinds import SHORT_REFERENCE, Kind, labels_of, word_count
from synth.checks.scorers.scorers import Scorers
from synth.core.errors import SynthError
from synth.core.records import Example, Message, Reject, Rejection
from synth.io.examples.choices import ChoiceRow, best_reading, choice_row
from synth.io.examples.columns import plain
from synth.io.examples.sendable import tools_to_send
from synth.io.tables.table_reader import cell_text
from synth.text.user_templates import BoundedJinja

# The metrics that are no scorers: one needs no answer, one two answers, and one all the rows.
LIKELIHOOD, WIN_RATE, MACRO_F1 = "likelihood", "win-rate", "macro-f1"
_USUAL_METRICS: dict[Kind | None, tuple[str, ...]] = {
    Kind.CALL: ("tool-call",),
    Kind.CHOICE: ("choice",),
    Kind.LABEL: ("label", MACRO_F1, "exact", LIKELIHOOD),
    Kind.UNANSWERABLE: ("declines",),
    Kind.JSON: ("reference", "fields", "json", "exact"),
    Kind.SQL: ("reference", LIKELIHOOD),
    Kind.CODE: ("reference", LIKELIHOOD),
    None: (),
}
_FOR_TEXT = ("reference", "contains", "exact", LIKELIHOOD)
_BY_WORDS = ("contains", "exact")
_FOR_ANY_KIND = {"reference", "label", "choice", "tool-call"}  # what `reference` can stand for


@dataclass
class Question(Expected):
    shows_input: bool = False  # the prompt holds the row's input or context column
    has_no_answers: bool = False  # its list of them is empty
    metrics: list[str] = field(default_factory=list)
    is_general: bool = False  # one of the built-in requests, and not of the test set


def scorer_for(metric: str) -> str:
    return "label" if metric == MACRO_F1 else metric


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
    unavailable: Sequence[str] = ()  # never chosen by default
    labels: Sequence[str] = ()  # a task's; without them, the rows show whether there are any
    closed_book: bool = False
    template: str = ""
    system: str = ""

    def __post_init__(self) -> None:
        self._template = question_template(self.template)

    def read(self, rows: Iterable[Example | Rejection]) -> list[Question | Rejection]:
        """One question or rejection for each row, in order. The scorers learn the set's labels."""
        found = list(self._questions(rows))
        questions = [x for x in found if isinstance(x, Question)]
        if any(x.references for x in questions):  # in SQuAD 2.0, an empty list means no answer
            for question in (x for x in questions if x.has_no_answers):
                question.is_unanswerable = True
        is_asked = not {"label", MACRO_F1}.isdisjoint(self.asked)
        self.scorers.use_labels(self.labels or labels_of(questions, is_asked))
        usual = {id(x): self._usual_metrics(x) for x in questions}
        if not any(usual.values()) and WIN_RATE not in self.unavailable:
            usual = {key: [WIN_RATE] for key in usual}
        is_mixed = len({x[0] for x in usual.values() if x} & _FOR_ANY_KIND) > 1
        for at, row in enumerate(found):
            if not isinstance(row, Question):
                continue
            own = usual[id(row)]
            own = ["reference", *own] if is_mixed and _FOR_ANY_KIND.intersection(own) else own
            wanted = dict.fromkeys(self.asked or own)
            if row.is_unanswerable:  # a refusal has many wordings
                wanted = dict.fromkeys("declines" if x in _BY_WORDS else x for x in wanted)
            row.metrics = [name for name in wanted if self._can_score(name, row)]
            if not row.metrics:
                lack = (
                    f"it has nothing for {' or '.join(wanted)} to go by"
                    if wanted
                    else "it has no answer"
                )
                found[at] = Reject("no_reference", lack).located("eval", row.example)
        return found

    def _questions(self, rows: Iterable[Example | Rejection]) -> Iterator[Question | Rejection]:
        paired = [(row, choice_row(row) if isinstance(row, Example) else None) for row in rows]
        by_file = defaultdict(list)
        for row, choices in paired:
            if choices and isinstance(row, Example):
                by_file[row.meta.source].append(choices)
        readings = {file: best_reading(found) for file, found in by_file.items()}
        for row, choices in paired:
            if isinstance(row, Rejection):
                yield row
                continue
            try:
                yield self.question(row, choices, readings.get(row.meta.source, ""))
            except Reject as drop:
                yield drop.located("eval", row)

    def question(self, example: Example, choices: ChoiceRow | None, reading: str) -> Question:
        """One row, without its metrics. `reading` is how its file's keys name their choices."""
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
        is_json = wants_json or not {"json", "fields"}.isdisjoint(self.asked)
        question.read_reference(reading, may_be_several=not is_json)
        is_empty = not (question.reference or question.choices or question.calls is not None)
        question.has_no_answers = is_empty and any(x.content for x in example.messages[at:][:1])
        tools_to_send(example.tools)
        self._word(question, choices.stem if choices else question.text)
        return question

    def _usual_metrics(self, question: Question) -> list[str]:
        try:
            if question.constraints:
                return ["constraints"]
        except Reject:
            return []
        kind = self.scorers.rules.kind_of(question)
        usual = _USUAL_METRICS.get(kind, _FOR_TEXT)
        if kind == Kind.NUMBER and has_long_reference(question):  # a worked solution
            usual = ("reference", LIKELIHOOD)
        return [name for name in usual if name not in self.unavailable]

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
        if metric in (LIKELIHOOD, WIN_RATE):
            return metric == WIN_RATE or bool(question.reference)
        with suppress(Reject):
            self.scorers.test(scorer_for(metric), question)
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
                    f"That row has: {', '.join(columns)}. Write its prompt as 'question'."
                ) from None
        next(turn for turn in reversed(question.turns) if turn.role == "user").content = text
        if self.system:
            rest = [turn for turn in question.turns if turn.role != "system"]
            question.turns = [Message(role="system", content=self.system), *rest]


def has_long_reference(question: Question) -> bool:
    return min(map(word_count, question.references), default=0) > SHORT_REFERENCE
