"""Rules on the wording of one request or answer, shared by the methods and `synth filter`.

Each gives the evidence, or None if it finds no fault. A docstring's first line is the sentence
that users see (see catalog.py).
"""

import re
from collections.abc import Sequence
from functools import cache

from pydantic import BaseModel

from synth.checks.rules.exchange import is_about, signs_in, without_code
from synth.checks.rules.grounding import said
from synth.text.languages import profile
from synth.text.words import tokens

COPIED_WORDS = 6
SHORT_APOLOGY_WORDS = 80  # Evol-Instruct's limit
_OPENING_CHARS = 160
_LONGEST_BARE_REQUEST = 400  # characters; a longer request is taken to hold its input
_LONGEST_EMPTY_ANSWER = 400

# An input stands after a colon or a question, on a new line, or in quotes.
_MARKED_INPUT = re.compile(
    r"""[:：]\s*\S|\n[^\S\n]*+\S|["“‘「《`\[].{1,500}["”’」》`\]]|(?<!\w)'.{1,500}'|[?？].{12}|\s[-–—]\s|——"""
)
_PLACEHOLDER = re.compile(
    r"(?i)(?:[\[<{(（【](?:insert|paste|your|no ?input|在此|此处|请?插入)[^\n]{0,40}[]>})）】]"
    r"|\"\"|“”)$"
)
_EMPTY_FIELD = re.compile(r"\n[^\S\n]*\w{1,10}[:：]$")
_SENTENCE_BREAK = re.compile(r"[.!]\s+(?=\S)|[。！？]\s*(?=\S)")
_BLANK = re.compile(r"[\s\u200b-\u200f\u2060\ufeff]*+(?:<no ?output>|[.。…\s]+|-{2,})?", re.I)
_QUOTED = re.compile(r'"[^"]*"?|“[^”]*”?|「[^」]*」?')


class _Screening(BaseModel):
    blocked_words: list[str]
    word_form: str


def missing_input(instruction: str, lang: str) -> str | None:
    """The request points at a text or data that does not come with it.

    A programming task passes, since "the given list" is its function's argument. So does a
    request with a further sentence that could be the input.
    """
    signs, request = signs_in(lang), instruction.strip()
    if len(request) > _LONGEST_BARE_REQUEST:
        return None
    found = signs.names_input.search(request) or signs.announces.search(request)
    if not found:
        return None
    for ending in (_PLACEHOLDER, _EMPTY_FIELD):
        request = ending.sub("", request).rstrip()
    if _MARKED_INPUT.search(request) or is_about("program", request):
        return None
    others = (part for part in _SENTENCE_BREAK.split(request) if found[0] not in part)
    return found[0] if all(map(signs.instructs.match, others)) else None


def asks_for_input(answer: str, lang: str) -> str | None:
    found = signs_in(lang).asks_for_input.match(answer)
    return f"the answer asks for it: {found[0]}" if found else None


def empty_answer(answer: str, lang: str, *, allow_stop_words: bool = False) -> str | None:
    """The answer is blank or only dots, or, in Evol-Instruct, only stop words and punctuation.

    Where "A" or "Who are you?" may well be a right answer, pass `allow_stop_words`.
    """
    language = profile(lang)
    is_empty = _BLANK.fullmatch(answer) or (
        not allow_stop_words
        and len(answer) < _LONGEST_EMPTY_ANSWER
        and language.stop_words.issuperset(language.words(answer))
    )
    return f"the answer is {answer[:20]!r}" if is_empty else None


def refusal(answer: str, lang: str) -> str | None:
    """The answer declines, or apologises that it cannot help.

    Sympathy passes, and so does a caveat that is followed by help.
    """
    signs, language, text = signs_in(lang), profile(lang), without_code(answer)
    opening = _QUOTED.sub("", text[: int(_OPENING_CHARS * language.length_scale)])
    declines = signs.declines.search(opening)
    regrets = signs.sorry.search(opening) and signs.negation.search(opening)
    if not (declines or (regrets and not signs.courtesy.search(opening))):
        return None
    # An answer that declines at once may be twice as long, and is still no help.
    is_blunt = declines and declines.start() < 30 * language.length_scale
    is_short = language.word_count(text) < SHORT_APOLOGY_WORDS * (2 if is_blunt else 1)
    return opening if is_short and not signs.goes_on.search(text) else None


def apology(answer: str, lang: str) -> str | None:
    """The answer is a refusal, or is under 80 words and opens with an apology.

    The second half is Evol-Instruct's rule. It drops some good answers too, which a method can
    afford and `synth filter` cannot.
    """
    sorry = signs_in(lang).sorry.search(answer[:_OPENING_CHARS])
    if sorry and profile(lang).word_count(answer) < SHORT_APOLOGY_WORDS:
        return sorry[0]
    return refusal(answer, lang)


def source_reference(text: str, lang: str) -> str | None:
    """It points at a source that the reader does not have, such as "the passage"."""
    return said(profile(lang).source_reference, text)


def blocked_word(instruction: str, lang: str, words: Sequence[str] | None = None) -> str | None:
    """The instruction speaks of what a text model cannot see or make (see --blocked-words).

    `words` replaces the profile's list.
    """
    return said(_blocked(lang, None if words is None else tuple(words)), instruction)


def usual_blocked_words(lang: str) -> list[str]:
    return profile(lang).topic("screening", _Screening).blocked_words


@cache
def _blocked(lang: str, words: tuple[str, ...] | None) -> re.Pattern[str]:
    screening = profile(lang).topic("screening", _Screening)
    listed = "|".join(map(re.escape, screening.blocked_words if words is None else words))
    return re.compile(screening.word_form.format(listed or "(?!)"), re.I)


def copied_wording(text: str, demonstrations: Sequence[str], given: str, lang: str) -> str | None:
    """A run of words that `text` shares with a demonstration, and that `given` does not have.

    A stock phrase such as "step by step" passes: it is too short, or has few content words.
    """
    language = profile(lang)
    width = round(COPIED_WORDS * language.tokens_per_word)

    def runs(source: str) -> list[tuple[str, ...]]:
        words = tokens(source)
        return [tuple(words[at : at + width]) for at in range(len(words) - width + 1)]

    shown = {run for shown in demonstrations for run in runs(shown)} - set(runs(given))
    copied = (run for run in runs(text) if run in shown)
    return next((" ".join(run) for run in copied if len({*run} - language.stop_words) > 2), None)
