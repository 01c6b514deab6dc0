"""The rules of `synth filter`. Each gives its evidence, or None if it finds no fault."""

import re
from collections.abc import Callable, Collection
from functools import partial

import orjson

from synth.records import Example
from synth.rules.catalog import skipped_rules
from synth.rules.degenerate import echo, empty_answer, loop, unfinished
from synth.rules.exchange import SIGNS, Exchange, exchanges, is_about
from synth.rules.leaks import refusal, scaffolding, thinking
from synth.rules.wording import HOLDS_MATERIAL
from synth.rules.wrong_language import wrong_language
from synth.text.languages import guess_language, profile
from synth.text.pii import KINDS, find_pii

Fault = tuple[str, str]  # the reason and the evidence
# The first to match names the fault, so the specific come before the general.
_ANSWER_RULES: dict[str, Callable[[Exchange], str | None]] = {
    rule.__name__: rule
    for rule in (
        empty_answer,
        thinking,
        scaffolding,
        echo,
        loop,
        refusal,
        wrong_language,
        unfinished,
    )
}
RULES = ("missing_input", "pii", *_ANSWER_RULES)

_EMPTY_SLOT = re.compile(
    r"(?:\n\s*\w{1,10}[:：])?\s*"
    r"(?:[\[<{(（【](?:insert|paste|your|no ?input|在此|此处|请?插入)[^\n]{0,40}"
    r"[]>})）】]|\"\"|“”)?\s*$",
    re.I,
)
_NEXT_SENTENCE = re.compile(r"[.!]\s+\S|[。！？]\s*\S|\s[-–—]\s|——")
# Placeholders, what is reserved for examples (RFC 5737, North America's 555), and public DNS.
_NOBODY = re.compile(
    r"(?i).*[@.](?:example|test|company|(?:your|my)?domain)\.\w+"
    r"|(?:your\w*|user(?:name)?|name|sender|recipient|someone|j\w+[._]?doe)@.*"
    r"|.*555\W?\d{4}|\W*(?:1\W+)?555\W.*|(?:192\.0\.2|198\.51\.100|203\.0\.113)\.\d+"
    r"|8\.8\.[48]\.[48]|1\.1\.1\.1"
)


class FilterRules:
    def __init__(
        self, skip: Collection[str] = (), lang: str | None = None, allow_pii: Collection[str] = ()
    ) -> None:
        self._skip = skipped_rules(skip, RULES)
        wanted = profile(lang.lower()).code if lang else None
        rules = _ANSWER_RULES | {"wrong_language": partial(wrong_language, wanted=wanted)}
        self._answer_rules = [item for item in rules.items() if item[0] not in self._skip]
        self._pii_kinds = set(KINDS) - set(allow_pii)
        self._allowed = [value for value in allow_pii if value not in KINDS]

    def fault(self, example: Example) -> Fault | None:
        if "missing_input" not in self._skip and (found := _lacks_input(example)):
            return "missing_input", f"nothing comes with: {found}"
        if "pii" not in self._skip and (found := self._pii(example)):
            return "pii", found
        if "empty_answer" not in self._skip and not example.said_by("assistant"):
            return "empty_answer", "there is no answer"
        for exchange in exchanges(example):
            for name, rule in self._answer_rules:
                if found := rule(exchange):
                    place = f"turn {exchange.at + 1}: " if len(example.messages) > 3 else ""
                    return name, place + found
        return None

    def _pii(self, example: Example) -> str | None:
        parts = [
            text for turn in example.messages for text in (turn.content, turn.reasoning_content)
        ]
        parts += [orjson.dumps(t.tool_calls).decode() for t in example.messages if t.tool_calls]
        text = "\n".join(parts)
        for kind, start, end in find_pii(text, self._pii_kinds, self._allowed):
            if not _NOBODY.fullmatch(text, start, end):
                return f"{kind}: {text[start : start + 3]}..."
        return None


def _lacks_input(example: Example) -> str | None:
    """The words of the first request that point at material which is nowhere."""
    if len(example.prompt) > 400 or example.images or example.videos:
        return None
    request = example.prompt.strip()
    lang = guess_language(request)
    announced = SIGNS[lang].announces.search(request) or profile(lang).missing_input.search(request)
    if not announced:
        return None
    request = _EMPTY_SLOT.sub("", request)
    if (
        HOLDS_MATERIAL.search(request)
        or _NEXT_SENTENCE.search(request)
        or is_about("program", request)
    ):
        return None
    # The material may be in the system prompt, or be asked for and given.
    is_given_later = len(example.said_by("user")) > 1 and is_about("input", example.answer)
    if is_given_later or len("".join(example.said_by("system"))) > 200 * profile(lang).length_scale:
        return None
    return announced[0]
