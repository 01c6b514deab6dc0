"""Reasoning that a model marks with special tokens, which plain decoding would drop unseen."""

import re

# Gemma 4, Magistral, Seed-OSS and Command A.
_PAIRS = {
    "<|channel>": "<channel|>",
    "[THINK]": "[/THINK]",
    "<seed:think>": "</seed:think>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<think>": "</think>",
}
_CHANNEL, _MESSAGE, _END = "<|channel|>", "<|message|>", "<|end|>"  # gpt-oss
_RECIPIENT = re.compile(r"to=functions\.([\w.-]+)")
MARKERS = {*_PAIRS, *_PAIRS.values(), _CHANNEL, _MESSAGE}
CHANNEL_MARKERS = {_CHANNEL, _MESSAGE, _END}


def with_think_tags(text: str, prompt: str) -> str:
    """`text`, decoded with its markers, as a model with <think> and <tool_call> would write it."""
    if _CHANNEL in text:
        return _from_channels(text)
    text = text.replace(_END, "")
    for opening, closing in _PAIRS.items():
        is_open = prompt.rstrip().removesuffix("thought").endswith(opening)
        if is_open or text.lstrip().startswith(opening):
            thought, _, answer = text.lstrip().removeprefix(opening).partition(closing)
            return _tagged(thought.removeprefix("thought\n"), answer)
    return text


def _from_channels(text: str) -> str:
    thoughts, answer = [], ""
    for message in text.split(_END):
        header, _, body = message.partition(_MESSAGE)
        if tool := _RECIPIENT.search(header):
            answer += f'<tool_call>{{"name": "{tool[1]}", "arguments": {body}}}</tool_call>'
        elif f"{_CHANNEL}final" in header:
            answer += body
        else:
            thoughts.append(body)
    return _tagged("\n\n".join(thoughts), answer)


def _tagged(thought: str, answer: str) -> str:
    return f"<think>{thought.replace('</think>', '')}</think>{answer}"
