"""--turns: a simulated user follows an example up, until the chat is long enough or goes stale."""

from synth.checks.rules.grounding import word_support, wording
from synth.checks.rules.wrong_language import wrong_language
from synth.core.records import Example, Message, Reject
from synth.io.media.media_types import MEDIA_MARK
from synth.llm.runner.work import Work
from synth.methods.shared.grounded import (
    answer_from_passage,
    check_stands_alone,
    check_supported,
    spoken,
)
from synth.methods.strategy import Strategy
from synth.text.gist import yes_or_no
from synth.text.repeats import is_sentence, same_answer, same_request
from synth.text.replies import user_turn

_RETOLD = 0.8  # of a follow-up's content words: it tells the passage, and asks nothing


async def continue_chat(strategy: Strategy, example: Example, work: Work) -> None:
    """Adds exchanges in place. A faulty one ends the chat, and `extra["chat_ended"]` says why."""
    work.lang = example.meta.lang
    while (
        example.messages[-1].role == "assistant" and len(example.said_by("user")) < strategy.turns
    ):
        chat = example.model_copy(update={"messages": list(example.messages)})
        try:
            await _add_exchange(strategy, chat, work)
        except Reject as end:
            example.meta.extra["chat_ended"] = end.reason
            return
        example.messages = chat.messages


async def _add_exchange(strategy: Strategy, chat: Example, work: Work) -> None:
    passage = chat.meta.extra.get("passage", "")
    reply = await work.ask("follow_up", chat=spoken(chat), passage=passage, max_tokens=200)
    question = user_turn(reply)
    if not question or wording(work.lang).chat_over.fullmatch(question):
        raise Reject("nothing_to_ask")
    if not wrong_language(chat.prompt, work.lang):  # a row may be in a language without prompts
        strategy.check("wrong_language", wrong_language(question, work.lang))
    _add_turn(strategy, chat, Message(role="user", content=question))
    if passage:
        check_stands_alone(strategy, chat, question, work.lang)
        is_statement = question.endswith((".", "。"))
        if is_statement and word_support(question, passage, work.lang) > _RETOLD:
            raise Reject("not_a_question")
    answer = await (answer_from_passage if passage else strategy.next_answer)(chat, work)
    _add_turn(strategy, chat, Message(role="assistant", content=answer))
    if passage:
        await check_supported(strategy, chat, work)


def _add_turn(strategy: Strategy, chat: Example, turn: Message) -> None:
    if chat.media and MEDIA_MARK.search(turn.content):
        raise Reject("media_mark")
    strategy.check("repeated_turn", _is_repeated(turn, spoken(chat)))
    chat.messages.append(turn)


def _is_repeated(turn: Message, earlier: list[Message]) -> bool:
    new = turn.content
    if turn.role == "user":
        return any(same_request(new, x.content) or same_answer(new, x.content) for x in earlier)
    # An answer may echo its question, and two questions may both get "Yes" or "Two years".
    if not is_sentence(new) or yes_or_no(new):
        return False
    return any(same_answer(new, old.content) for old in earlier[:-1])
