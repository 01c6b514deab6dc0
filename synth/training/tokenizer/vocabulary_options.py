"""The options for training a tokenizer: its algorithm and its vocabulary."""

from typing import Literal

from pydantic import Field, model_validator

from synth.core.errors import SynthError
from synth.core.options import Options, spelled

BYTE_PIECES = [f"<0x{byte:02X}>" for byte in range(256)]
# Han characters and their punctuation. With no spaces to go by, each counts as a word.
UNSPACED_RANGES = [
    (0x3001, 0x303F),
    (0x3400, 0x9FFF),
    (0xF900, 0xFAFF),
    (0xFF01, 0xFF0F),
    (0xFF1A, 0xFF20),
]
UNSPACED = "[" + "".join(f"{chr(first)}-{chr(last)}" for first, last in UNSPACED_RANGES) + "]"


class Vocabulary(Options):
    algorithm: Literal[
        "byte-bpe", "bpe", "wordpiece", "unigram", "word", "char", "sentencepiece"
    ] = "byte-bpe"
    """how pieces are learned; byte-bpe is what most chat models use"""
    vocab_size: int = Field(default=32_000, ge=1, le=2_000_000)
    """the number of pieces, special tokens included"""
    score: Literal["frequency", "likelihood"] = "frequency"
    """wordpiece: merge by freq(ab), or by freq(ab) / (freq(a) * freq(b))"""
    model_type: Literal["unigram", "bpe", "char", "word"] = "unigram"
    """sentencepiece: its model type"""
    byte_fallback: bool = False
    """bpe, unigram, char, sentencepiece: spell unknown characters as bytes, for 256 more pieces"""
    character_coverage: float | None = Field(default=None, gt=0, le=1)
    """the share of the text whose characters get pieces (default: 1; 0.9995 with byte fallback)"""
    min_frequency: int = Field(default=1, ge=1)
    """byte-bpe, bpe, wordpiece, word: leave out pieces seen fewer times than this"""
    lowercase: bool = False
    """fold the text to lower case; not for sentencepiece"""

    @model_validator(mode="after")
    def _check_that_options_apply(self) -> "Vocabulary":
        takers = {
            "score": "wordpiece",
            "model_type": "sentencepiece",
            "byte_fallback": "bpe, unigram, char, sentencepiece",
            "character_coverage": "bpe, wordpiece, unigram, char, sentencepiece",
            "min_frequency": "byte-bpe, bpe, wordpiece, word",
            "lowercase": "byte-bpe, bpe, wordpiece, unigram, word, char",
        }
        for name, algorithms in takers.items():
            is_set = getattr(self, name) != Vocabulary.model_fields[name].default
            if is_set and self.algorithm not in algorithms.split(", "):
                raise ValueError(f"{spelled(name)} needs --algorithm {algorithms}")
        if self.byte_fallback and self.model_type == "word":
            raise ValueError("--byte-fallback needs another --model-type than word")
        return self

    @property
    def coverage(self) -> float:
        return self.character_coverage or (0.9995 if self.byte_fallback else 1.0)

    def check_room(self, needed: int) -> None:
        if needed > self.vocab_size:
            other = ", lower --character-coverage or use --algorithm byte-bpe"
            raise SynthError(
                f"The characters and special tokens alone need {needed:,} pieces. "
                f"Raise --vocab-size{'' if self.algorithm == 'byte-bpe' else other}."
            )
