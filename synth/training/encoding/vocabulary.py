"""Tokenizes so that a control token spelt out in a message stays ordinary text."""

import copy
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

# Put inside a control token's spelling, it keeps the token from matching, and is then removed.
BREAK = "\u2e4b"


def any_of(words: Iterable[str]) -> str:
    """A pattern for any of the words, longest first."""
    return "|".join(map(re.escape, sorted(set(words), key=len, reverse=True))) or "(?!)"


def take_bos(tokenizer: Any) -> list[int]:
    """The BOS that the tokenizer starts a text with, if any. From now on it adds nothing.

    Its post-processor would also trim offsets and copy each encoding, even when it adds no token.
    """
    bos = [id for id in tokenizer.encode("a")[:1] if id == tokenizer.bos_token_id]
    tokenizer.backend_tokenizer.post_processor = None
    return bos


class SafeTokenizer:
    """A tokenizer and its control tokens: the special ones, and added ones that `template` uses."""

    def __init__(self, tokenizer: Any, template: str = "") -> None:
        self._backend = tokenizer.backend_tokenizer
        self.controls: dict[str, int] = {
            token.content: id
            for id, token in self._backend.get_added_tokens_decoder().items()
            if token.content.strip() and (token.special or token.content in template)
        }
        self.control_ids = set(self.controls.values())
        self.protect()

    def protect(self, *more: str) -> None:
        """Have `escape` break these spellings as well as the control tokens'."""
        spellings = any_of(word for word in (*self.controls, *more) if len(word) > 1)
        self.spelled = re.compile(spellings).search
        self._first_letter = re.compile(f"(?={spellings}).", re.DOTALL)

    def escape(self, value: Any) -> Any:
        """Turn control tokens' spellings, in any JSON value, into ordinary text."""
        if isinstance(value, str):
            return self._first_letter.sub(rf"\g<0>{BREAK}", value) if self.spelled(value) else value
        if isinstance(value, dict):
            return {self.escape(key): self.escape(item) for key, item in value.items()}
        return [self.escape(item) for item in value] if isinstance(value, list) else value

    def encode(self, texts: Sequence[str], escaped: Sequence[bool]) -> list[Any]:
        """One `tokenizers.Encoding` a text, with nothing added. It uses all cores."""
        pairs = list(zip(texts, escaped, strict=True))
        plain = ["" if broken else text for text, broken in pairs]
        encodings: list[Any] = self._backend.encode_batch(plain, add_special_tokens=False)
        for i, (text, broken) in enumerate(pairs):
            if broken:
                encodings[i] = self._breaking.encode(text, add_special_tokens=False)
        return encodings

    def encode_plain(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each text, with any control token's spelling encoded as ordinary text."""
        escaped = [self.escape(text) for text in texts]
        changed = [new != old for new, old in zip(escaped, texts, strict=True)]
        return [encoding.ids for encoding in self.encode(escaped, changed)]

    def covering(self, encoding: Any, start: int, end: int) -> tuple[int, int]:
        """The range of tokens that overlap a range of characters."""
        tokens, chars = range(len(encoding)), encoding.token_to_chars
        first = bisect_right(tokens, start, key=lambda token: chars(token)[1])
        return first, bisect_left(tokens, end, first, key=lambda token: chars(token)[0])

    @cached_property
    def _breaking(self) -> Any:
        from tokenizers import Regex
        from tokenizers import pre_tokenizers as steps

        backend = copy.deepcopy(self._backend)
        ((as_bytes, _),) = steps.ByteLevel(False, use_regex=False).pre_tokenize_str(BREAK)
        # Last, because an earlier step may add a space to each part it is given.
        split = steps.Split(Regex(f"{BREAK}|{as_bytes}"), "removed")
        backend.pre_tokenizer = steps.Sequence([*filter(None, [backend.pre_tokenizer]), split])
        return backend
