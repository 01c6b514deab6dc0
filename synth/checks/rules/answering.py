"""Whether a short answer is an answer to its question at all."""

from synth.checks.rules.grounding import content_words, has_number, word_support, wording
from synth.text.phrases import contains

UNANSWERABLE = "unanswerable"  # the `kind` of a row whose right answer is to decline


def misses_question(question: str, answer: str, source: str, lang: str) -> str | None:
    """The question is on something else than its answer, or asks for a number and gets none."""
    if not word_support(question, source, lang):
        return "the question shares no word with the fact"
    asked = wording(lang).asks_for_number.search(question)
    return f"'{asked[0]}' gets no number" if asked and not has_number(answer, lang) else None


def premise(question: str, lang: str) -> str:
    """What a question takes for granted: all but the words that frame it."""
    return wording(lang).framing.sub(" ", question)


def repeats_question(question: str, answer: str, lang: str) -> str | None:
    """The answer says nothing that the question has not said."""
    new_words = content_words(answer, lang) - content_words(question, lang)
    is_echo = not new_words or contains(question, answer)
    return f"the question has: {answer[:80]}" if is_echo else None
