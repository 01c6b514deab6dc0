"""The rules of `synth filter`, applied to a whole chat.

A chat can excuse what a rule finds in one text: the user asked for an apology, say.
"""

import re
from collections.abc import Callable, Collection, Iterator

import orjson

from synth.checks.rules.answering import UNANSWERABLE
from synth.checks.rules.catalog import skipped_rules
from synth.checks.rules.degenerate import echo, unfinished
from synth.checks.rules.exchange import Exchange, exchanges, is_about
from synth.checks.rules.leaks import placeholder, scaffolding, thinking
from synth.checks.rules.loops import loop
from synth.checks.rules.structured import bad_tool_call, broken_json
from synth.checks.rules.wording import empty_answer, missing_input, refusal
from synth.checks.rules.wrong_language import answer_in_other_language, wrong_language
from synth.core.records import Example, has_equal_sides, preference_of
from synth.text.languages import guess_language, language_code, profile
from synth.text.pii import KINDS, find_details, find_pii, published_details

Fault = tuple[str, str]  # the reason and the evidence

# What writers of examples make up: Jane Doe, and North America's 555 numbers.
_MADE_UP = re.compile(
    r"(?i).*[@.](?:example|test|company|domain)\.\w+|(?:your\w*|j\w+[._]?doe)@.*"
    r"|(?:\+?1\W*)?(?:\(?[2-9]\d\d\W+)?555\W\d{4}|(?:\+1)?[2-9]\d\d555\d{4}"
    r"|\W*(?:1\W+)?555\W.*"
)
_IDENTIFIER = re.compile(r"^(?:id|parents|root|span)$|(?:message|passage|task)_id$")


def _scalars(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _scalars(inner)
    elif isinstance(value, str | int):
        yield str(value)


def _missing_input(example: Example) -> str | None:
    if example.media:
        return None
    lang = guess_language(example.prompt)
    if not (found := missing_input(example.prompt, lang)):
        return None
    # The input may be in the system prompt, or be asked for and then given.
    in_system = len("".join(example.said_by("system"))) > 200 * profile(lang).length_scale
    comes_later = len(example.said_by("user")) > 1 and is_about("input", example.answer)
    return None if in_system or comes_later else f"nothing comes with: {found}"


def _empty_answer(exchange: Exchange) -> str | None:
    found = empty_answer(exchange.answer, exchange.lang, allow_stop_words=True)
    is_mark = found and exchange.answer.endswith((".", "。", "…", "-"))
    return None if is_mark and exchange.asks_for("symbols") else found


def _loop(exchange: Exchange) -> str | None:
    found = loop(exchange.answer, exchange.lang)
    return None if found and exchange.asks_for("repetition") else found


def _refusal(exchange: Exchange) -> str | None:
    example, signs = exchange.example, exchange.signs
    found = refusal(exchange.answer, exchange.lang)
    meta = example.meta
    if not found or meta.strategy == "self-align" or meta.extra.get("kind") == UNANSWERABLE:
        return None  # the last two teach when to decline
    # Saying what the tools cannot do, or that one failed, is part of using them.
    if example.tools and signs.tool_limit.search(exchange.prose):
        return None
    if example.messages[exchange.at - 1].role == "tool" and not signs.declines.search(found):
        return None
    return None if exchange.asks_for("apology") else found


# The first to match names the fault, so the specific come before the general.
_ANSWER_RULES: dict[str, Callable[[Exchange], str | None]] = {
    "empty_answer": _empty_answer,
    "thinking": thinking,
    "scaffolding": scaffolding,
    "placeholder": placeholder,
    "echo": echo,
    "loop": _loop,
    "refusal": _refusal,
    "wrong_language": answer_in_other_language,
    "unfinished": unfinished,
    "broken_json": broken_json,
}
RULES = ("missing_input", "pii", "marked_bad", "same_answers", "bad_tool_call", *_ANSWER_RULES)


class FilterRules:
    """The rules less those in `skip`. With `lang`, every answer must be in that language."""

    def __init__(
        self, skip: Collection[str] = (), lang: str | None = None, allow_pii: Collection[str] = ()
    ) -> None:
        self._skip = skipped_rules(skip, RULES)
        rules = dict(_ANSWER_RULES)
        if lang:
            wanted = language_code(lang)
            rules["wrong_language"] = lambda one: wrong_language(one.answer, wanted, one.given)
        self._answer_rules = [item for item in rules.items() if item[0] not in self._skip]
        self._pii_kinds = set(KINDS) - set(allow_pii)
        self._allowed = [value for value in allow_pii if value not in KINDS]

    def fault(self, example: Example) -> Fault | None:
        """The first rule that `example` breaks, and the evidence."""
        if "missing_input" not in self._skip and (found := _missing_input(example)):
            return "missing_input", found
        if "pii" not in self._skip and (found := self._pii(example)):
            return "pii", found
        if "empty_answer" not in self._skip and not example.said_by("assistant"):
            return "empty_answer", "there is no answer"
        weights = [turn.weight for turn in example.messages if turn.role == "assistant"]
        is_unused = weights and not any(weights) and not preference_of(example)
        if "marked_bad" not in self._skip and is_unused:
            return "marked_bad", "every answer is marked as bad"
        if "same_answers" not in self._skip and example.rejected and has_equal_sides(example):
            return "same_answers", "both sides have the same text"
        if "bad_tool_call" not in self._skip and (found := bad_tool_call(example)):
            return "bad_tool_call", found
        for exchange in exchanges(example):
            for name, rule in self._answer_rules:
                if found := rule(exchange):
                    place = f"turn {exchange.at + 1}: " if len(example.messages) > 3 else ""
                    return name, place + found
        return None

    def _pii(self, example: Example) -> str | None:
        turns = example.messages + example.rejected
        parts = [text for turn in turns for text in (turn.content, turn.reasoning_content)]
        parts += [orjson.dumps(turn.tool_calls).decode() for turn in turns if turn.tool_calls]
        parts += [turn.name for turn in turns if turn.name]
        extra, chat = example.meta.extra, "\n".join(filter(None, parts))
        if not find_details("\n".join([chat, *_scalars(extra)])):
            return None
        # An answer gives a hotline without the words that show it to be one in its source.
        source = f"# {extra.get('title', '')}\n\n{extra.get('passage', '')}"
        allowed = [*self._allowed, *published_details(source), *published_details(chat)]
        if found := self._personal(chat, allowed):
            return found
        # The other columns are written out too. The turns have been searched for what they repeat.
        for name, value in extra.items():
            if _IDENTIFIER.search(name):
                continue
            texts = (x for x in _scalars(value) if not any(x in part for part in parts))
            if found := self._personal("\n".join(texts), allowed):
                return f"{found} in the column '{name}'"
        return None

    def _personal(self, text: str, allowed: list[str]) -> str | None:
        for kind, start, end in find_pii(text, self._pii_kinds, allowed):
            if not _MADE_UP.fullmatch(text, start, end):
                return f"{kind}: {text[start : start + 3]}..."
        return None
