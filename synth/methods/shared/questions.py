"""Questions that must stand without their passage: the checks, and the rows that they make."""

from collections.abc import Sequence
from typing import Any

from synth.checks.rules.grounding import unnamed_subject
from synth.checks.rules.wording import missing_input, source_reference
from synth.checks.rules.wrong_language import wrong_language
from synth.core.records import Document, Example, document_of
from synth.llm.runner.work import Work
from synth.methods.shared.passages import grounded_example, topic_of
from synth.methods.strategy import Strategy
from synth.text.languages import profile
from synth.text.shapes import TEXT

FEWEST_QUESTION_WORDS = 3


async def ask_questions(
    passage: Document, count: int, work: Work, styles: Sequence[str] = ()
) -> list[str]:
    """Up to `count` questions on a passage. Any more that the model writes are noted as drops."""
    shown: dict[str, Any] = {"title": topic_of(passage), "passage": passage.text, "styles": styles}
    shown |= {"count": count, "max_tokens": 40 + 60 * count, "temperature": 0.4}
    questions = await work.ask_list("self-qa/questions", "questions", TEXT, count + 2, **shown)
    for spare in questions[count:]:
        work.reject("too_many_questions", f"more than {count}", spare)
    return questions[:count]


def check_question(
    strategy: Strategy, question: str, passage: Document, lang: str, by_title: bool = True
) -> None:
    """Reject what is no question, or one that only the passage's reader would understand.

    With `by_title`, it must name the subject that the title names.
    """
    fragment = profile(lang).word_count(question) < FEWEST_QUESTION_WORDS
    copied = question in passage.text and not question.endswith(("?", "？"))
    strategy.check("not_a_question", fragment or copied or question.endswith((":", "：")))
    strategy.check("wrong_language", wrong_language(question, lang))
    reference = source_reference(question, lang)
    strategy.check("source_reference", reference)
    title = passage.meta.extra["title"] if by_title else ""
    strategy.check("no_subject", unnamed_subject(question, title, lang, passage.text))
    strategy.check("no_subject", not reference and missing_input(question, lang))


def question_row(question: str, answer: str | None, passage: Document, **extra: Any) -> Example:
    row = grounded_example(question, answer, passage)
    row.meta.extra |= {"document": document_of(passage), **extra}
    return row
