"""Chooses the chat format that --chat-template names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from synth.core.errors import SynthError
from synth.io.text import read_text
from synth.training.encoding.baichuan2 import Baichuan2Format
from synth.training.encoding.chats import TemplateFormat
from synth.training.encoding.samples import ChatFormat, TrainOn

CHATML = Path(__file__).with_name("chatml.jinja")


def chat_format(
    tokenizer: Any,
    choice: str | None,
    variables: Mapping[str, Any],
    train_on: TrainOn,
    bos: bool = False,
) -> ChatFormat:
    """With no `choice`, the tokenizer's own. `bos` says whether it starts a text with a BOS."""
    if taken := variables.keys() & {"messages", "tools", "add_generation_prompt"}:
        raise SynthError(f"Leave {min(taken)} out of --template-vars: it is set for each chat.")
    if choice == "baichuan2":
        return Baichuan2Format(tokenizer, train_on)
    if choice == "chatml":
        source = _chatml(tokenizer, bos)
    else:
        source = _from_file(Path(choice)) if choice else tokenizer.chat_template
    named = source if isinstance(source, dict) else {"default": source}
    if not named.get("default"):
        raise SynthError(
            "This tokenizer has no chat template, as is usual for a base model. "
            "Use --chat-template chatml, or give a Jinja file with --chat-template FILE."
        )
    return TemplateFormat(tokenizer, named["default"], variables, train_on, named.get("tool_use"))


def _chatml(tokenizer: Any, bos: bool) -> str:
    source = CHATML.read_text(encoding="utf-8")
    if "<|im_end|>" not in tokenizer.added_tokens_encoder:  # a turn must end on a real token
        if not tokenizer.eos_token:
            raise SynthError("The chatml template needs a tokenizer with <|im_end|> or an EOS.")
        source = source.replace('"<|im_end|>', 'eos_token + "')
    starts_turns = tokenizer.bos_token == "<|im_start|>"
    return "{{- bos_token }}\n" + source if bos and not starts_turns else source


def _from_file(path: Path) -> Any:
    if not path.is_file():
        raise SynthError(f"--chat-template takes a file, chatml or baichuan2; {path} is no file.")
    text = read_text(path).replace("\r\n", "\n")
    try:  # a tokenizer_config.json or chat_template.json
        source = orjson.loads(text)["chat_template"]
    except (ValueError, KeyError, TypeError):
        source = text
    if not source:
        raise SynthError(f"{path} holds no chat template.")
    return {one["name"]: one["template"] for one in source} if isinstance(source, list) else source
