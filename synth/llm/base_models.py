"""How a model with no chat template is prompted, in training and in evaluation alike."""

import re
from dataclasses import replace
from pathlib import Path

from synth.llm.request import Reply

_NEXT_TURN = re.compile(r"(?m)^### (?:User:|[\w ]+:$)")


def plain_template(has_bos: bool) -> str:
    """A chat template of plain words. `has_bos` if the model's texts begin with that token."""
    source = Path(__file__).with_name("plain_template.jinja").read_text(encoding="utf-8")
    return ("{{- bos_token }}\n" if has_bos else "") + source


def own_turn(reply: Reply) -> Reply:
    """An untuned model goes on to write the chat's next turns, which are no part of its answer."""
    found = _NEXT_TURN.search(reply.text)
    return (
        replace(reply, text=reply.text[: found.start()].strip(), finish="stop") if found else reply
    )
