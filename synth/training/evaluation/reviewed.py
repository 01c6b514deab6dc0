"""An evaluation's rows and scores as review decisions leave them.

A rejected question is left out, a corrected reference is applied by the rules, and a person's
verdict on an answer replaces any other.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from copy import deepcopy
from pathlib import Path

from synth.checks.scorers.declining import refuses_alone
from synth.checks.scorers.scorers import BY_RULE, Said, ScorerOptions, Scorers
from synth.checks.scorers.verdict import Verdict
from synth.core.options import as_list
from synth.core.records import Example, Message, Reject
from synth.io.examples.choices import best_reading, choice_row
from synth.io.runs.decisions import Decision
from synth.io.runs.manifest import Manifest
from synth.io.runs.run_records import Place, lines_of, parse_record
from synth.io.runs.run_state import DATA
from synth.training.evaluation.questions import (
    LIKELIHOOD,
    WIN_RATE,
    Question,
    QuestionReader,
    scorer_for,
)
from synth.training.evaluation.results import GENERAL, VERDICTS, Answer, Scored
from synth.training.evaluation.summary import put_scores

_WITHOUT_REFERENCE = (WIN_RATE, "json", "schema", "constraints", "code")


def stored_rows(folder: Path, name: str = DATA) -> list[Scored]:
    lines = lines_of(folder, name) if (folder / name).is_file() else ()
    records = (parse_record(folder, Place(name, at), line, "example") for at, line in lines)
    return [row for x in records if isinstance(x, Example) and (row := Scored.of(x))]


def references_of(question: Question, scorers: Scorers) -> list[str]:
    """As a row stores them."""
    calls = [{"function": call} for call in question.calls or ()]
    right = Message(role="assistant", content=question.reference, tool_calls=calls)
    label = scorers.rules.label_of(question)
    return list(filter(None, [label] if label else question.accepted or [right.with_calls()]))


def is_markable(row: Scored, name: str, metric: str) -> bool:
    """Whether a person can overrule this answer. A contest is marked on --model's opponent."""
    metric, answer = row.leading(metric), row.answers[name]
    is_own = metric == WIN_RATE and name == next(iter(row.answers))
    return metric != LIKELIHOOD and not (is_own or answer.is_missing or answer.text is None)


class Rescorer:
    """Applies decisions to the rows of the evaluation whose manifest this is."""

    def __init__(self, manifest: Manifest, rows: list[Scored]) -> None:
        self._manifest, self._rows = manifest, rows
        self.metric: str = manifest.stats["metric"]
        self._asked = as_list(manifest.settings.get("metric") or [])
        self._labels: list[str] = manifest.stats.get("label_set", [])

    @classmethod
    def of(cls, folder: Path, manifest: Manifest) -> "Rescorer | None":
        """None unless the folder holds a finished evaluation."""
        is_scored = manifest.command == "eval" and "scores" in manifest.stats
        return cls(manifest, stored_rows(folder)) if is_scored else None

    def rows(self, decisions: Mapping[str, Decision]) -> Iterator[Scored]:
        for row in self._rows:
            if not (decision := decisions.get(row.example.id)):
                yield row
            elif decision.verdict != "reject":
                yield self.decided(row, decision)

    def decided(self, row: Scored, decision: Decision) -> Scored:
        """A copy of the row, with its corrected reference and a person's verdicts."""
        row, leading = deepcopy(row), row.leading(self.metric)
        if decision.is_edit:
            self._correct(row, decision.applied_to(row.example))
        for name, mark in decision.marks.items():
            if (answer := row.answers.get(name)) and answer.digest == mark.answer:
                marked = [x for x in answer.scores if x in VERDICTS and leading != WIN_RATE]
                marked += ["fields"] if mark.is_right and "fields" in answer.scores else []
                answer.scores |= dict.fromkeys([leading, *marked], float(mark.is_right))
                answer.why, answer.decided_by = "", "review"
        if WIN_RATE in row.metrics:
            row.settle_win_rate()
        return row

    def put_scores(self, decisions: Mapping[str, Decision], general: list[Scored]) -> None:
        """Bring the manifest's figures in line with the decisions, unless they reject every row."""
        rows, stats = list(self.rows(decisions)), self._manifest.stats
        first = [self.metric, *self._asked]
        put_scores(self._manifest, rows or self._rows, general, stats["models"], first)

    def save(self, folder: Path, decisions: Mapping[str, Decision]) -> None:
        self.put_scores(decisions, stored_rows(folder, GENERAL))
        self._manifest.save(folder)
        self._manifest.back_up(folder)

    def undecided(self, decisions: Mapping[str, Decision]) -> int:
        """How many questions have an answer that still waits for a verdict."""
        return sum(row.is_undecided(self.metric) for row in self.rows(decisions))

    def _correct(self, row: Scored, edited: Example) -> None:
        with closing(Scorers([], ScorerOptions())) as scorers:
            question = _reread(row, edited, QuestionReader(scorers, self._asked))
            if self._labels:  # the correction may bring a new one
                scorers.use_labels([*question.accepted[:1], *self._labels])
            if (references := references_of(question, scorers)) == row.references:
                return
            row.references, metrics = references or row.references, list(row.metrics)
            if question.is_unanswerable and {"reference", "label"}.intersection(metrics):
                metrics = ["declines"]
            elif question.reference and not question.is_unanswerable and "declines" in metrics:
                metrics = ["label" if self._labels else "reference"]
            for answer in row.answers.values():
                answer.scores = {metric: answer.scores.get(metric) for metric in metrics}
                if not answer.is_missing:
                    _score_again(answer, question, scorers)


def _reread(row: Scored, edited: Example, reader: QuestionReader) -> Question:
    """The row with its new reference, or with none if that cannot be read."""
    choices, asked = choice_row(edited), [Message(role="user", content=row.question)]
    try:
        question = reader.question(edited, choices, best_reading([choices]) if choices else "")
    except Reject:
        question = Question(edited, asked)
    question.turns = asked
    question.is_unanswerable = refuses_alone(question.reference)  # whatever its columns say
    return question


def _score_again(answer: Answer, question: Question, scorers: Scorers) -> None:
    said = Said(Message(role="assistant", content=answer.text or ""), answer.cut_off)
    answer.loss = None
    for metric in (x for x in answer.scores if x not in _WITHOUT_REFERENCE):
        name = "reference" if metric == "judge" else scorer_for(metric)
        verdict = Verdict(None, "its reference was corrected")
        if name in BY_RULE and question.calls is None:
            with suppress(Reject):
                verdict = scorers.rule(name, question)(said)
        if metric == LIKELIHOOD:
            answer.scores[metric] = None
        else:
            answer.note(metric, verdict)
