"""Answers that show the prompt, the thinking behind them, or a mark left by cleaning."""

import re

from synth.checks.rules.exchange import SIGNS, Exchange
from synth.text.placeholders import made_up_placeholder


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


def scaffolding(exchange: Exchange) -> str | None:
    """The answer shows its prompt: special tokens, labels, further turns, or the principles."""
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


def placeholder(exchange: Exchange) -> str | None:
    """The answer gives a placeholder such as [EMAIL] for a fact, and no template was asked for."""
    if passage := exchange.example.meta.extra.get("passage"):
        return made_up_placeholder(f"{exchange.question}\n{exchange.answer}", str(passage))
    found = made_up_placeholder(exchange.prose)
    is_wanted = found and (found in exchange.given or exchange.asks_for("template"))
    return None if is_wanted else found


def thinking(exchange: Exchange) -> str | None:
    """The answer shows the model's thinking, as with <think> or "Okay, the user wants"."""
    found = _THINKING_TAG.search(exchange.prose) or exchange.signs.thinking.match(exchange.prose)
    return found[0] if found and found[0] not in exchange.given else None
