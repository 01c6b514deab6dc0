"""Notices from its token count that a server has dropped a part of a prompt, as Ollama does."""

import regex

from synth.llm.request import Reply, Request

_SHORTEST = 1000  # tokens; no server has a smaller context
_HAN = regex.compile(r"\p{Han}")
_MOST_HAN_IN_A_TOKEN = 2.4  # over a long text; the densest tokenizers reach 1.8
_REMEDY = "Raise the server's context length (in Ollama, OLLAMA_CONTEXT_LENGTH)"
SUSPICION = (
    "{} counted far fewer tokens than some long prompts should have, so it may have cut them. "
    f"{_REMEDY}, and use another --out."
)


class CutPrompts:
    def __init__(self) -> None:
        self.is_suspected = False
        self._most_tokens = self._size_at_most = 0

    def check(self, request: Request, reply: Reply) -> Reply:
        """The reply, or a failure in its place if the prompt was surely cut."""
        texts = [x for message in request.messages if isinstance(x := message.get("content"), str)]
        counted, size = reply.input_tokens, sum(map(len, texts))
        if size < 2 * _SHORTEST:
            return reply
        if counted > self._most_tokens:
            self._most_tokens, self._size_at_most = counted, size
        elif counted == self._most_tokens >= _SHORTEST:  # a ceiling that unlike prompts reach
            self.is_suspected |= not 0.8 < size / self._size_at_most < 1.25
        if counted * _MOST_HAN_IN_A_TOKEN >= size:
            return reply
        least = round(sum(map(_least_tokens, texts)))
        if counted >= least or least < _SHORTEST:
            return reply
        if counted < _SHORTEST:  # a server may also leave out what it had cached
            self.is_suspected = True
            return reply
        error = f"the server read {counted:,} tokens of at least {least:,}. {_REMEDY}"
        return reply.as_failure("too_long", error)


def unless_cut_by_ollama(reply: Reply) -> Reply:
    """The reply, or a failure if its prompt is a power of two long, as when Ollama cuts it."""
    if reply.input_tokens >= _SHORTEST and reply.input_tokens.bit_count() == 1:
        error = f"Ollama cut the prompt to {reply.input_tokens:,} tokens. {_REMEDY}"
        return reply.as_failure("too_long", error)
    return reply


def _least_tokens(text: str) -> float:
    """The fewest tokens that any tokenizer makes of a text. A few join common words."""
    words = sum(any(map(str.isalnum, piece)) for piece in text.split())
    han = 0 if text.isascii() else len(_HAN.findall(text))
    return max(0.95 * words, han / _MOST_HAN_IN_A_TOKEN)
