"""The kinds of question, and the rule that each has. No rule asks a model or runs an answer."""

import re
import textwrap
from collections.abc import Sequence
from enum import StrEnum

from synth.checks.rules.loops import loop
from synth.checks.scorers import closed_sets, json_answers
from synth.checks.scorers.declining import declining_verdict
from synth.checks.scorers.expected import Expected
from synth.checks.scorers.matching import exact
from synth.checks.scorers.mathematics import Mathematics
from synth.checks.scorers.numbers import number_verdict, stated_amounts, wanted_amounts
from synth.checks.scorers.reading import Reading, cue, only_asks, unless_echo, without_thinking
from synth.checks.scorers.short_text import text_verdict
from synth.checks.scorers.text_places import Places
from synth.checks.scorers.verdict import CUT_OFF, Verdict, right, undecided, unless, wrong
from synth.core.records import Message, Reject
from synth.text.languages import guess_language, profile

SHORT_REFERENCE = 12  # words; a longer one is a sentence, which a right answer need not repeat
_LONGEST_LABEL, _MOST_LABELS, _FEW_LABELS = 8, 1000, 12
_FENCED = re.compile(r"^[ \t]*```[ \t]*(\w*)[^\n]*\n(.*?)^[ \t]*```", re.S | re.M)
_QUERY = re.compile(r"(?is)(?:```\w*\s*)?(?:select\b.*\bfrom\b|with\s+\w+\s+as\s*\()")
_CODE = re.compile(r"(?m)^(?:```|(?:def|class|function|import) \w+(?:[(:.]|$))")
# These would pass for amounts.
_DATE = r"\D{0,8}(?:1\d|20)\d\d(?: ?年|s)\W?|\d\d?/\d\d?/\d{4}|\d{4}/\d+/\d+|.*\d ?月(?!$).*"
_ORDINAL, _RANGE = (
    r"\d+(?:st|nd|rd|th| ?BCE?| ?AD| ?CE)\b.*",
    r"\d[\d.]*(?:[-–~]\d[\d.]*)+(?: ?[^\W\d]+)?",
)
_NAME = r"[A-Za-z]+\d[\w.]*|[A-Z]-\d+|\d+(?:\.\d+){2,}|0\d+"  # B12, 3.12.1, 0086
_NO_AMOUNT = re.compile("|".join((_DATE, _ORDINAL, _RANGE, _NAME)))


class Kind(StrEnum):
    CALL = "tool call"
    CHOICE = "choice"
    LABEL = "label"
    UNANSWERABLE = "unanswerable"
    JSON = "JSON"
    SQL = "SQL"
    CODE = "code"
    YES_OR_NO = "yes or no"
    NUMBER = "number or formula"  # or a list of them
    SHORT = "short text"  # or a list of them
    LONG = "long text"


def word_count(text: str) -> float:
    return profile(guess_language(text)).word_count(text)


def is_looping(text: str) -> bool:
    """Then more tokens would add nothing."""
    return bool(loop(text, guess_language(text)))


def code_blocks(text: str, *languages: str) -> list[str]:
    """Its code blocks in one of these languages, else its unnamed ones, else the whole text."""
    text = without_thinking(text)
    blocks = _FENCED.findall(text)  # one that starts with a prompt only shows a use
    found = [(name.lower(), code) for name, code in blocks if not code.lstrip().startswith(">>>")]
    named = [textwrap.dedent(code) for name, code in found if name in languages]
    return named or [textwrap.dedent(code) for name, code in found if not name] or [text]


def labels_of(rows: Sequence[Expected], is_asked: bool = False) -> list[str]:
    """The labels, if these rows are a classification task, or if that `is_asked` for."""
    plain = [x for x in rows if x.accepted and not x.accepted[1:] and x.calls is None]
    plain = [x for x in plain if json_answers.json_value(x.accepted[0]) is None]
    short = [x for x in plain if word_count(x.accepted[0]) <= _LONGEST_LABEL]
    found = sorted({label_key(x.accepted[0]): x.accepted[0] for x in reversed(short)}.values())
    if is_asked or not 1 < len(found) <= _MOST_LABELS or len(short) < 0.9 * len(rows):
        return found if is_asked else []
    each = len(short) / len(found)
    if all(verdicts := list(map(closed_sets.yes_or_no, found))):
        return found if len(set(verdicts)) == len(found) else []
    if all(map(wanted_amounts, found)):
        return found if each >= 5 and len(found) <= _FEW_LABELS else []

    def is_asked_for(row: Expected) -> bool:
        prompt = "\n".join(turn.content for turn in row.turns)
        is_named = re.fullmatch(r"[a-z]+(?:_[a-z]+)+", row.accepted[0].lower())
        return bool(
            is_named or row.column("isclassification") or cue("<asks_label>").search(prompt)
        )

    recur = each >= (2 if len(found) <= _FEW_LABELS else 5)
    return found if recur or 2 * sum(map(is_asked_for, short[:200])) > len(short[:200]) else []


def label_key(label: str) -> str:
    """Equal for two spellings of one label."""
    return " ".join(re.split(r"[\s_]+", label.casefold().rstrip(".。")))


class Rules:
    """For one test set, with its `labels` if it has any. Close it at the end."""

    def __init__(self, labels: Sequence[str] = ()) -> None:
        self.labels = {label_key(label): label for label in labels}
        self._verdicts = {closed_sets.yes_or_no(label): label for label in labels}
        if "" in self._verdicts or len(self._verdicts) < len(labels):
            self._verdicts = {}  # else the labels are a yes and a no, which have many wordings
        self._mathematics = Mathematics()

    def close(self) -> None:
        self._mathematics.close()

    def label_of(self, expected: Expected) -> str:
        """The row's right label as the test set spells it, if it has one."""
        is_one = len(expected.accepted) == 1 and expected.calls is None
        return self.labels.get(label_key(expected.accepted[0]), "") if is_one else ""

    def kind_of(self, expected: Expected) -> Kind | None:
        """None if the row has no reference."""
        if expected.calls is not None:
            return Kind.CALL
        if expected.choices:
            return Kind.CHOICE if expected.reference else None
        if self.label_of(expected):
            return Kind.LABEL
        if expected.is_unanswerable:
            return Kind.UNANSWERABLE
        return _kind_of(expected.references[0], expected.text) if expected.references else None

    def verdict(self, expected: Expected, answer: Message, is_cut_off: bool = False) -> Verdict:
        """Of an answer that `is_cut_off`, only what it had stated by then counts."""
        verdict = self._verdict(expected, answer)
        return (
            CUT_OFF if is_cut_off and not (verdict.found or is_looping(answer.content)) else verdict
        )

    def agree(self, expected: Expected, first: str, second: str) -> bool:
        """Whether two answers come to the same result."""
        if exact(second, first):
            return True
        if expected.choices:
            letters = {closed_sets.chosen(text, expected.choices) for text in (first, second)}
            return len(letters) == 1 and "" not in letters
        if wanted := stated_amounts(first, expected.text):
            return (
                number_verdict(second, expected.text, wanted, self._mathematics.compare).score == 1
            )
        return False

    def _verdict(self, expected: Expected, answer: Message) -> Verdict:
        reply, question = answer.content, expected.text
        kind = self.kind_of(expected)
        is_worded = kind not in (None, Kind.CALL, Kind.UNANSWERABLE)
        if is_worded and _is_no_answer(reply, expected):
            return wrong("it gives no answer")
        match kind:
            case None:
                raise Reject("no_reference", "it has no answer")
            case Kind.CALL:
                made = [call["function"] for call in answer.tool_calls]
                is_same = json_answers.same_calls(made, expected.calls or [], expected.defaults)
                verdict = unless("" if is_same else "its calls are not the reference's")
                return verdict._replace(found="calls" if made else "")
            case Kind.CHOICE:
                return closed_sets.choice_verdict(
                    reply, question, expected.choices, expected.reference
                )
            case Kind.LABEL if self._verdicts:
                wanted = closed_sets.yes_or_no(self.label_of(expected))
                verdict = closed_sets.yes_or_no_verdict(reply, question, wanted)
                return verdict._replace(found=self._verdicts.get(verdict.found, verdict.found))
            case Kind.LABEL:
                labels, wanted = self.labels.values(), self.label_of(expected)
                return closed_sets.label_verdict(reply, question, labels, wanted)
            case Kind.UNANSWERABLE:
                return declining_verdict(reply, question)
        kinds = {x: _kind_of(x, question) for x in expected.references}
        short = [x for x, kind in kinds.items() if kind == Kind.SHORT]
        places = Places(reply, question) if short else None
        verdicts = [text_verdict(places, x) for x in short if places]
        verdicts += [self._by_one(x, kinds[x], reply, question) for x in kinds if x not in short]
        return max(verdicts, key=Verdict.rank)

    def _by_one(self, reference: str, kind: Kind, reply: str, question: str) -> Verdict:
        """By one of a row's references."""
        if (value := json_answers.json_value(reference)) is not None and kind == Kind.JSON:
            return json_answers.json_verdict(reply, value)
        if kind == Kind.YES_OR_NO:
            return closed_sets.yes_or_no_verdict(reply, question, closed_sets.yes_or_no(reference))
        if kind == Kind.NUMBER:
            wanted = wanted_amounts(reference)
            return number_verdict(reply, question, wanted, self._mathematics.compare)
        said, wanted_text = (
            code_blocks(x, "sql", "python")[-1].strip().rstrip(";.。").split()
            for x in (reply, reference)
        )
        if said == wanted_text and (kind != Kind.CODE or reference.strip() in reply):
            return right("the reference")
        reading = Reading(reply, question)
        if not reading.text or (reading.declines and not reading.sentences[2:]):
            return wrong("it gives no answer")
        return undecided(f"no rule compares {kind}")


def _is_no_answer(reply: str, expected: Expected) -> bool:
    """A small judge would take a question for its answer, or answer it itself."""
    text = unless_echo(reply, expected.text)
    asks = only_asks(text) and not expected.reference.endswith(("?", "？"))
    return (asks or not text) and not exact(reply, expected.reference)


def _kind_of(reference: str, question: str) -> Kind:
    if json_answers.json_value(reference) is not None:
        is_interval = re.fullmatch(r"\[[-\d., ]+\]", reference) and "json" not in question.lower()
        return Kind.NUMBER if is_interval else Kind.JSON
    if _QUERY.match(reference):
        return Kind.SQL
    if _CODE.search(reference):
        return Kind.CODE
    if closed_sets.yes_or_no(reference):
        return Kind.YES_OR_NO
    is_name = re.fullmatch(r"[\d.]+", reference) and cue("<asks_year>|<asks_version>").search(
        question
    )
    if not (is_name or _NO_AMOUNT.fullmatch(reference)) and wanted_amounts(reference):
        return Kind.NUMBER
    return Kind.SHORT if word_count(reference) <= SHORT_REFERENCE else Kind.LONG
