"""Answering from a source that the user will not have, and checking the answer against it."""

from synth.checks.rules.grounding import (
    said,
    unsupported_name,
    unsupported_number,
    word_support,
    wording,
)
from synth.checks.rules.wording import source_reference
from synth.checks.rules.wrong_language import wrong_language
from synth.checks.support import Claim
from synth.core.records import Document, Example, Message
from synth.io.media.media_types import MEDIA_MARK
from synth.llm.runner.work import Work
from synth.methods.shared.passages import topic_of
from synth.methods.strategy import Strategy
from synth.text.language_detection import is_in
from synth.text.languages import LANGUAGES
from synth.text.replies import whole_answer

LEAST_WORD_SUPPORT = 0.5  # of an answer's content words, in its passage or the chat


def spoken(chat: Example) -> list[Message]:
    """The user's and the assistant's turns, as a text model is to see them."""
    turns = [turn for turn in chat.messages if turn.role in ("user", "assistant")]
    if chat.media:
        return [Message(role=turn.role, content=MEDIA_MARK.sub("", turn.content)) for turn in turns]
    return turns


async def answer_from_passage(chat: Example, work: Work) -> str:
    """The answer to the last turn of `chat`, from `meta.extra["passage"]`."""
    *earlier, question = spoken(chat)
    reply = await work.ask(
        "grounded_answer",
        chat=earlier,
        question=question.content,
        max_tokens=400,
        temperature=0.1,
        **_source(chat),
    )
    return whole_answer(reply) or reply


def check_stands_alone(strategy: Strategy, chat: Example, text: str, lang: str) -> None:
    """Reject a `text` of `chat` that speaks of the passage or captions, which a user never sees."""
    if chat.media:  # "the text" may be on a sign in the picture
        strategy.check("source_reference", said(wording(lang).caption_reference, text))
    else:
        strategy.check("source_reference", source_reference(text, lang))


async def check_supported(strategy: Strategy, chat: Example, work: Work) -> None:
    """Reject the last answer of `chat` unless its passage bears it out. Cheapest check first."""
    *earlier, question, answer = (turn.content for turn in spoken(chat))
    source = _source(chat)
    if found := said(wording(work.lang).unanswered, answer):
        strategy.check("unsupported", found not in source["passage"] and f"no answer: {found}")
    check_stands_alone(strategy, chat, answer, work.lang)
    strategy.check("wrong_language", wrong_language(answer, work.lang, question))
    known = "\n".join(source.values())
    check_words(strategy, answer, known, work.lang, "\n".join([*earlier, question]))
    claim = Claim(source["title"], source["passage"], answer, question)
    await check_claim(strategy, claim, work, chat)


async def check_claim(
    strategy: Strategy, claim: Claim, work: Work, row: Example | None = None
) -> None:
    """Reject by the support check, unless it is skipped. A `row` that passes gets its support."""
    if "unsupported" not in strategy.skip:
        support = await strategy.support_check.support(claim, work)
        strategy.check("unsupported", strategy.support_check.fault(support))
        if row:
            row.meta.extra.setdefault("support", round(support.score, 2))


def check_words(
    strategy: Strategy,
    text: str,
    source: str,
    lang: str,
    chat: str = "",
    least: float = LEAST_WORD_SUPPORT,
) -> None:
    """Reject `text` for a number that `source` lacks, or words that it and `chat` lack."""
    strategy.check("unsupported_number", unsupported_number(text, source))
    if not strategy.lang or is_in(source, strategy.lang):  # else the text is a translation
        known = f"{source}\n{chat}"
        if lang in LANGUAGES:  # in German, say, a capital marks no name
            strategy.check("unsupported_words", unsupported_name(text, known))
        share = word_support(text, known, lang)
        strategy.check("unsupported_words", share < least and f"{share:.0%} found")


async def check_statement(
    strategy: Strategy, text: str, passage: Document, work: Work, least: float = LEAST_WORD_SUPPORT
) -> None:
    """Reject a text that is to stand without `passage`, unless the passage bears it out."""
    title = topic_of(passage)
    strategy.check("wrong_language", wrong_language(text, work.lang))
    if (found := source_reference(text, work.lang)) and found not in passage.text:
        strategy.check("source_reference", found)
    check_words(strategy, text, f"{title}\n{passage.text}", work.lang, least=least)
    if text not in passage.text:
        await check_claim(strategy, Claim(title, passage.text, text), work)


def _source(chat: Example) -> dict[str, str]:
    return {key: str(chat.meta.extra.get(key, "")) for key in ("title", "passage")}
