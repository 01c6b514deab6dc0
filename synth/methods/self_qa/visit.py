"""One visit to one passage: how its rows are made, and the checks that all kinds share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from synth.checks.rules.grounding import changed_code, wording
from synth.core.records import Document, Example
from synth.llm.runner.calls import JUDGE
from synth.llm.runner.work import Work
from synth.methods.self_qa.options import SelfQAVisits
from synth.methods.shared.passages import topic_of
from synth.methods.shared.questions import check_question, question_row
from synth.methods.shared.visits import Visits
from synth.text.phrases import contains
from synth.text.repeats import same_request
from synth.text.rouge_pool import rouge_l
from synth.text.shapes import TEXT

_NONE = "none"  # the reader's answer, in any language, where a text gives none


@dataclass
class Visit:
    strategy: SelfQAVisits
    passage: Document
    visits: Visits

    @property
    def title(self) -> str:
        return topic_of(self.passage)

    def row(self, kind: str, question: str, answer: str, **extra: Any) -> Example:
        return question_row(question, answer, self.passage, kind=kind, **extra)

    def check_question(self, question: str, lang: str) -> None:
        check_question(self.strategy, question, self.passage, lang, self.strategy.has_versions)

    def check_one_question(self, question: str, lang: str) -> None:
        """As `check_question`, and it must end at its one question mark."""
        first = question.replace("？", "?").find("?")
        self.strategy.check("not_a_question", first != len(question) - 1)
        self.check_question(question, lang)

    def check_code(self, answer: str) -> None:
        self.strategy.check("changed_code", changed_code(answer, self.passage.text))

    def check_new(self, question: str, topic: str) -> None:
        """Other wordings of a question are wanted here, so only one with the same gist goes."""
        earlier, most = self.visits.written[topic], self.strategy.threshold
        for old in earlier:
            if same_request(question, old) and (score := rouge_l(question, old)) > most:
                self.strategy.check("duplicate", f"ROUGE-L {score:.2f} with: {old}")
        earlier.append(question)


async def read_answers(title: str, text: str, questions: Sequence[str], work: Work) -> list[str]:
    """The judge's short answer to each question from `text`, or "" where it finds none there."""
    said = await work.ask_list(
        "read",
        "answers",
        TEXT,
        len(questions),
        len(questions),
        title=title,
        passage=text,
        questions=questions,
        role=JUDGE,
        max_tokens=30 + 40 * len(questions),
        temperature=0,
    )
    answers = [one.strip(" .。") for one in said] + [""] * len(questions)
    return ["" if one.lower() == _NONE else one for one in answers[: len(questions)]]


def agree(one: str, other: str) -> bool:
    """Whether two short answers are the same, but for words that one of them adds."""
    return contains(one, other) or contains(other, one)


def is_verdict(answer: str, lang: str) -> bool:
    return answer.lower() in ("yes", "no", wording(lang).yes, wording(lang).no)
