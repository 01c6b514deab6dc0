"""Questions that must stand without their passage: the checks, and the rows that they make."""

from collections.abc import Sequence
from typing import Any

from synth.checks.rules.grounding import content_words, said, unnamed_subject, wording
from synth.checks.rules.wording import missing_input, source_reference
from synth.checks.rules.wrong_language import wrong_language
from synth.core.records import Document, Example, document_of
from synth.llm.runner.work import Work
from synth.methods.shared.passages import grounded_example, topic_of
from synth.methods.strategy import Strategy
from synth.text.languages import profile
from synth.text.phrases import contains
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


def check_question(strategy: Strategy, question: str, passage: Document, lang: str) -> None:
    """Reject what is no question, or one that only the passage's reader would understand."""
    fragment = profile(lang).word_count(question) < FEWEST_QUESTION_WORDS
    copied = question in passage.text and not question.endswith(("?", "？"))
    strategy.check("not_a_question", fragment or copied or question.endswith((":", "：")))
    strategy.check("wrong_language", wrong_language(question, lang))
    reference = source_reference(question, lang)
    strategy.check("source_reference", reference)
    title = passage.meta.extra["title"]
    strategy.check("no_subject", unnamed_subject(question, title, lang, passage.text))
    strategy.check("no_subject", not reference and missing_input(question, lang))


def question_row(
    question: str, answer: str | None, passage: Document, lang: str, **extra: Any
) -> Example:
    """A row on `passage`. A question that does not name its subject gets the title in front."""
    title, phrases = passage.meta.extra["title"], wording(lang)
    is_named = content_words(title, lang) & content_words(question, lang)
    needs_title = not is_named or unnamed_subject(question, title, lang, passage.text)
    is_fragment = profile(lang).word_count(question) < FEWEST_QUESTION_WORDS
    is_vague = is_fragment or said(phrases.vague_subject, question)
    gives_away = contains(title, extra.get("short_answer", ""))
    if title and needs_title and not (is_vague or gives_away):
        extra["bare_question"] = question
        question = phrases.under_title.format(title=title, question=question)
    row = grounded_example(question, answer, passage)
    row.meta.extra |= {"document": document_of(passage), "title": topic_of(passage), **extra}
    return row
