"""Answers that refuse, or that show the prompt or the thinking behind them."""

import re

from synth.rules.exchange import SIGNS, Exchange
from synth.rules.wording import SHORT_APOLOGY_WORDS, apology
from synth.text.languages import profile


def _either(part: str) -> str:
    return f"(?:{'|'.join(getattr(signs, part) for signs in SIGNS.values())})"


_SPECIAL_TOKEN = re.compile(
    r"<(?:[|｜][\w▁]{2,30}[|｜]>|/s>(?=\s*$|<s>)|</?SYS>>|reserved_\d+>|(?:start|end)_of_turn>"
    r"|(?:eos|bos|pad|noinput)>|/?tool_(?:call|response)>)"
)
_INST = re.compile(r"\[/?INST\]")
_LABEL = re.compile(
    rf"\n(?:#{{2,3}} ?{_either('heading')}[:：]|(?:#+ ?)?(?P<speaker>{_either('speaker')})[:：]"
    rf"|{_either('task')}[:：](?=(?s:.){{0,500}}?\n{_either('field')}[:：]))"
)
_THINKING_TAG = re.compile(
    r"</?(?:think|thinking|thought|reasoning|scratchpad)>|<\|begin_of_thought", re.I
)
_QUOTED = re.compile(r'"[^"]*"?|“[^”]*”?|「[^」]*」?')
_OPENING = 160


def refusal(exchange: Exchange) -> str | None:
    example, signs, language = exchange.example, exchange.signs, profile(exchange.lang)
    if example.meta.strategy == "self-align":  # it teaches when to decline
        return None
    text = exchange.prose
    opening = text[: int(_OPENING * language.length_scale)]
    opening = _QUOTED.sub("", opening)
    found = signs.declines.search(opening)
    is_sorry = apology(opening, exchange.lang) and signs.negation.search(opening)
    if not (found or (is_sorry and not signs.courtesy.search(opening))):
        return None
    # A long answer is a refusal only if it declines at once and is no caveat before the help.
    words = language.word_count(text)
    is_blunt = (
        found and found.start() < 30 * language.length_scale and words < 2 * SHORT_APOLOGY_WORDS
    )
    if (words >= SHORT_APOLOGY_WORDS and not is_blunt) or signs.goes_on.search(text):
        return None
    # Saying what the tools cannot do, or that one failed, is part of using them.
    if example.tools and signs.tool_limit.search(text):
        return None
    if example.messages[exchange.at - 1].role == "tool" and not found:
        return None
    return None if exchange.asks_for("apology") else opening


def scaffolding(exchange: Exchange) -> str | None:
    text = exchange.prose
    found = (
        _SPECIAL_TOKEN.search(text)
        or _INST.search(text)
        or _LABEL.search("\n" + text)
        or exchange.signs.template.search(text[:60])
    )
    if not found or found[0].strip() in exchange.given:
        return None
    is_dialogue = found.lastgroup == "speaker" and exchange.asks_for("dialogue")
    return None if is_dialogue else found[0].strip()


def thinking(exchange: Exchange) -> str | None:
    found = _THINKING_TAG.search(exchange.prose) or exchange.signs.thinking.match(exchange.prose)
    return found[0] if found and found[0] not in exchange.given else None
