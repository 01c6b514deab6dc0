"""Words as Data-Juicer counts them, and its way of writing patterns."""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any

import regex
from pydantic import BeforeValidator

from synth.core.errors import SynthError, require
from synth.curate.cleaning.draft import Draft
from synth.curate.cleaning.operators import File, Operator
from synth.text.user_patterns import compile_pattern

SPECIAL = regex.compile(r"[\s\p{P}\p{S}0-9]+")
_SPECIAL_ENDS = regex.compile(rf"\A{SPECIAL.pattern}|(?<![\s\p{{P}}\p{{S}}0-9]){SPECIAL.pattern}\Z")


def _compiles(pattern: Any) -> Any:
    try:
        # Data-Juicer lets a pattern be written as r'...'.
        return pattern and compile_pattern(re.sub(r"""^r(['"])(.*)\1$""", r"\2", pattern)).pattern
    except (SynthError, TypeError) as error:
        raise ValueError(str(error).rstrip(".")) from None


Pattern = Annotated[str | None, BeforeValidator(_compiles)]


@lru_cache(1 << 16)
def stripped(word: str) -> str:
    """The word without the special characters at its ends."""
    return _SPECIAL_ENDS.sub("", word)


class Words(Operator):
    """Words lie between spaces. With `tokenization` they are a model's pieces, or a profile's."""

    lang: str = "en"
    tokenization: bool = False
    sentencepiece_model: File | None = None

    def words(self, draft: Draft) -> list[str]:
        if self.tokenization and not self.sentencepiece_model:
            return draft.words
        return _refined(draft._whole, self.sentencepiece_model if self.tokenization else None)


@lru_cache(1)  # several steps in a row ask for the same
def _refined(text: str, model: Path | None) -> list[str]:
    found = pieces(text, model) if model else text.split()
    return list(filter(None, map(stripped, map(str.lower, found))))


@lru_cache(1)
def pieces(text: str, model: Path) -> list[str]:
    return list(_sentencepiece(model).encode_as_pieces(text))


@cache
def _sentencepiece(model: Path) -> Any:
    try:
        return require("sentencepiece", "encode").SentencePieceProcessor(str(model))
    except (OSError, RuntimeError):
        raise SynthError(f"{model} is not a SentencePiece model.") from None
