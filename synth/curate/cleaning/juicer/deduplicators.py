"""Data-Juicer's deduplicators."""

from collections.abc import Iterator
from itertools import combinations
from typing import Annotated, Literal, Self

import numpy as np
import regex
from numpy.typing import NDArray
from pydantic import Field, PositiveInt, model_validator

from synth.curate.cleaning.draft import Draft
from synth.curate.cleaning.duplicates import Deduplicator
from synth.curate.cleaning.juicer.words import Pattern
from synth.curate.cleaning.letters import code_points, window_hashes
from synth.curate.cleaning.near_duplicates import MinhashSearch, NearDedup, Signatures, minima
from synth.curate.cleaning.operators import Operator
from synth.text.repetition import Hashes, word_hashes
from synth.text.user_patterns import user_pattern


class _Shingled(Operator):
    tokenization: Literal["space", "punctuation", "character"] = "space"
    window_size: PositiveInt = 6
    lowercase: bool = True
    ignore_pattern: Pattern = None

    def shingles(self, draft: Draft) -> Hashes:
        text = draft.text.lower() if self.lowercase else draft.text
        text = user_pattern(self.ignore_pattern).sub("", text) if self.ignore_pattern else text
        separator = {"space": r"\s+", "punctuation": r"\p{P}"}.get(self.tokenization)
        units = word_hashes(regex.split(separator, text)) if separator else code_points(text)
        return window_hashes(units, max(min(self.window_size, len(units)), 1))


class DocumentDeduplicator(Deduplicator):
    lowercase: bool = False
    ignore_non_character: bool = False
    _reason = "exact_duplicate"

    def key(self, draft: Draft) -> str:
        text = draft.text.lower() if self.lowercase else draft.text
        return regex.sub(r"[\s\d\p{P}]+", "", text) if self.ignore_non_character else text.strip()


class DocumentSimhashDeduplicator(_Shingled, NearDedup):
    """Charikar's SimHash, searched by blocks (Manku et al., 2007)."""

    num_blocks: Annotated[int, Field(ge=1, le=16)] = 6
    hamming_distance: Annotated[int, Field(ge=0)] = 4

    @model_validator(mode="after")
    def _searchable(self) -> Self:
        if self.hamming_distance >= self.num_blocks:
            raise ValueError("hamming_distance must be less than num_blocks")
        return self

    def keys(self, draft: Draft) -> Hashes:
        shingles = self.shingles(draft)
        ones = np.unpackbits(shingles.view(np.uint8)).reshape(-1, 64).sum(axis=0)
        return np.packbits(2 * ones > len(shingles)).view(np.uint64)[: len(shingles)]

    def _bands(self, signatures: Signatures) -> Iterator[Hashes]:
        count = self.num_blocks
        blocks = [sum(1 << bit for bit in range(block, 64, count)) for block in range(count)]
        for chosen in combinations(blocks, count - self.hamming_distance):
            yield signatures & np.uint64(sum(chosen))

    def _similarity(self, left: Signatures, right: Signatures) -> NDArray[np.float64]:
        return 1 - np.bitwise_count(left ^ right).astype(np.float64) / 64

    def _least_similarity(self) -> float:
        return 1 - self.hamming_distance / 64


class DocumentMinhashDeduplicator(_Shingled, MinhashSearch):
    """It has its own number of hashes and bands, and checks each candidate's similarity."""

    window_size: PositiveInt = 5
    jaccard_threshold: Annotated[float, Field(ge=0.4, le=1)] = 0.7
    num_permutations: PositiveInt | None = None
    num_bands: PositiveInt | None = None
    num_rows_per_band: PositiveInt | None = None

    def _minima(self, draft: Draft) -> list[Signatures]:
        return [minima(shingles)] if len(shingles := self.shingles(draft)) else []

    def _least_similarity(self) -> float:
        return self.jaccard_threshold
