"""Reasoning that a model marks with special tokens, which plain decoding would drop unseen."""

import re

# Gemma 4, Magistral, Seed-OSS, Command A and Kimi.
_PAIRS = {
    "<|channel>": "<channel|>",
    "[THINK]": "[/THINK]",
    "<seed:think>": "</seed:think>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "◁think▷": "◁/think▷",
    "<think>": "</think>",
}
_CHANNEL, _MESSAGE, _END = "<|channel|>", "<|message|>", "<|end|>"  # gpt-oss
_RECIPIENT = re.compile(r"to=functions\.([\w.-]+)")
MARKERS = {*_PAIRS, *_PAIRS.values(), _CHANNEL, _MESSAGE}
CHANNEL_MARKERS = {_CHANNEL, _MESSAGE, _END}
_FIRST_MARKER = re.compile("|".join(map(re.escape, sorted(MARKERS))))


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


def from_native_markers(text: str, has_reasoning: bool) -> str:
    """`text` with <think> tags, if it opens with another marker or its first is a closing one.

    The prompt, which is not known here, may have held the opening one.
    """
    if not (first := _FIRST_MARKER.search(text)):
        return text
    marker, before, after = first[0], text[: first.start()], text[first.end() :]
    if marker in ("<think>", "</think>"):
        return text
    if marker == _CHANNEL and not before.strip() and _MESSAGE in after:
        return _from_channels(text.rstrip().removesuffix("<|return|>").removesuffix("<|call|>"))
    if marker in _PAIRS and not before.strip():
        thought, _, answer = after.partition(_PAIRS[marker])
    elif marker in _PAIRS.values() and not has_reasoning:
        thought, answer = before, after
    else:
        return text
    answer = answer.strip().removeprefix("<|START_RESPONSE|>").removesuffix("<|END_RESPONSE|>")
    return _tagged(thought.removeprefix("thought\n"), answer)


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
