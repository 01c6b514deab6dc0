"""The operators that most Data-Juicer recipes use, under its names and with its defaults.

Those that download a tokenizer or a word list there use the language's profile here.
"""

import re
import unicodedata
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import combinations
from math import isqrt
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import orjson
import regex
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from synth.cleaning.draft import Draft
from synth.cleaning.duplicates import Deduplicator
from synth.cleaning.filters import Language
from synth.cleaning.language_limits import limits_of
from synth.cleaning.letters import code_points, window_hashes
from synth.cleaning.mappers import Punctuation, Unicode, Whitespace
from synth.cleaning.near_duplicates import NearDedup, Signatures
from synth.cleaning.operators import Filter, LanguageCodes, Mapper, Measure, Operator, Share
from synth.files.text import read_text
from synth.text.languages import LANGUAGES, profile
from synth.text.pii import find_pii
from synth.text.repetition import Hashes, word_hashes

_SPECIAL = regex.compile(r"[\s\p{P}\p{S}0-9]+")


def _compiles(pattern: Any) -> Any:
    try:
        # Data-Juicer lets a pattern be written as r'...'.
        return pattern and regex.compile(re.sub(r"""^r(['"])(.*)\1$""", r"\2", pattern)).pattern
    except (regex.error, TypeError) as error:
        raise ValueError(f"it is not a regular expression ({error})") from None


Pattern = Annotated[str | None, BeforeValidator(_compiles)]


class _Range(Filter):
    """A filter on one value. Its limits are the fields min_UNIT and max_UNIT."""

    _name: ClassVar[str]
    _unit: ClassVar[str] = "ratio"

    @abstractmethod
    def value(self, draft: Draft) -> float: ...

    def measure(self, draft: Draft) -> Iterator[Measure]:
        low, high = (getattr(self, f"{side}_{self._unit}") for side in ("min", "max"))
        yield Measure(self._name, self.value(draft), low or None, high)


class _Ratio(_Range):
    min_ratio: float = 0
    max_ratio: float | None = 0.5


class _Words(Operator):
    """Accepts Data-Juicer's options for splitting words, but splits by the document's language."""

    lang: str = "en"
    tokenization: bool = False


class LanguageIdScoreFilter(Filter):
    lang: LanguageCodes = ()
    min_score: Share = 0.8

    def measure(self, draft: Draft) -> Iterator[Measure]:
        return Language(keep=self.lang, min_score=self.min_score).measure(draft)


class AlphanumericFilter(_Ratio):
    tokenization: bool = False
    min_ratio: float = 0.25
    max_ratio: float | None = None
    _name = "alphanumeric_ratio"

    def value(self, draft: Draft) -> float:
        if self.tokenization:  # letters per token
            tokens = regex.findall(r"\p{Han}|\p{L}+|\d+|[^\s\p{L}\d]+", draft.text)
            return sum(map(str.isalpha, draft.text)) / (len(tokens) or 1)
        return len(draft._letters[0]) / len(draft.text)


class SpecialCharactersFilter(_Ratio):
    max_ratio: float | None = 0.25
    _name = "special_character_ratio"

    def value(self, draft: Draft) -> float:
        return 1 - len(_SPECIAL.sub("", draft.text)) / len(draft.text)


def _counts(values: NDArray[Any], width: int) -> NDArray[np.int64]:
    return np.sort(np.unique(window_hashes(values, width), return_counts=True)[1])[::-1]


class CharacterRepetitionFilter(_Ratio):
    rep_len: PositiveInt = 10
    _name = "character_repetition_ratio"

    def value(self, draft: Draft) -> float:
        counts = _counts(code_points(draft.text), self.rep_len)
        return float(counts[counts > 1][: isqrt(len(counts))].sum() / (counts.sum() or 1))


class WordRepetitionFilter(_Words, _Ratio):
    rep_len: PositiveInt = 10
    _name = "word_repetition_ratio"

    def value(self, draft: Draft) -> float:
        counts = _counts(word_hashes(draft.words), self.rep_len)
        return float(counts[counts > 1].sum() / (counts.sum() or 1))


class TextLengthFilter(_Range):
    min_len: float = 10
    max_len: float | None = None
    _name, _unit = "text_length", "len"

    def value(self, draft: Draft) -> float:
        return len(draft.text)


class AverageLineLengthFilter(TextLengthFilter):
    _name = "average_line_length"

    def value(self, draft: Draft) -> float:
        return len(draft.text) / len(draft.text.splitlines())


class MaximumLineLengthFilter(TextLengthFilter):
    _name = "maximum_line_length"

    def value(self, draft: Draft) -> float:
        return max(map(len, draft.text.splitlines()))


class WordsNumFilter(_Words, _Range):
    min_num: float = 10
    max_num: float | None = None
    _name, _unit = "word_count", "num"

    def value(self, draft: Draft) -> float:
        return len(draft.words)


def _word_lists(folder: Any) -> Any:
    """Load a folder of Data-Juicer's JSON files, each of which maps languages to words."""
    if not isinstance(folder, str):
        return folder
    paths = sorted(Path(folder).expanduser().glob("*.json"))
    return {path.name: orjson.loads(read_text(path)) for path in paths}


WordLists = Annotated[dict[str, dict[str, list[str]]], BeforeValidator(_word_lists)]


class WordListFilter(_Words, _Ratio):
    use_words_aug: bool = False  # also try neighbouring words joined
    words_aug_group_sizes: tuple[PositiveInt, ...] = (2,)
    words_aug_join_char: str = ""
    _topic: ClassVar[str]

    @abstractmethod
    def built_in(self, code: str) -> frozenset[str]: ...

    def own_lists(self) -> list[tuple[str, Iterable[str]]]:
        files = getattr(self, f"{self._topic}_dir").items()
        return [pair for name, lists in files if self._topic in name for pair in lists.items()]

    @cached_property
    def listed(self) -> set[str]:
        lists = self.own_lists() or [(code, self.built_in(code)) for code in LANGUAGES]
        return {word for code, words in lists if self.lang in (code, "all") for word in words}

    @model_validator(mode="after")
    def _has_list(self) -> Self:
        if not self.listed:
            raise ValueError(f"there is no word list for '{self.lang}'. Set {self._topic}_dir")
        return self

    def value(self, draft: Draft) -> float:
        words = list(draft.words)
        for size in self.words_aug_group_sizes if self.use_words_aug else ():
            groups = zip(*(draft.words[start:] for start in range(size)), strict=False)
            words += map(self.words_aug_join_char.join, groups)
        return sum(map(self.listed.__contains__, words)) / (len(words) or 1)


class FlaggedWordsFilter(WordListFilter):
    max_ratio: float | None = 0.045
    flagged_words_dir: WordLists = Field(default_factory=dict)
    _name, _topic = "flagged_word_ratio", "flagged_words"

    def built_in(self, code: str) -> frozenset[str]:
        return known.flagged_words if (known := limits_of(code)) else frozenset()


class StopwordsFilter(WordListFilter):
    min_ratio: float = 0.3
    max_ratio: float | None = None
    stopwords_dir: WordLists = Field(default_factory=dict)
    _name, _topic = "stop_word_ratio", "stopwords"

    def built_in(self, code: str) -> frozenset[str]:
        return profile(code).stop_words


class FixUnicodeMapper(Unicode):
    normalization: Literal["NFC", "NFKC", "NFD", "NFKD"] | None = None

    def map(self, draft: Draft) -> str:
        return unicodedata.normalize(self.normalization or "NFC", super().map(draft))


class CleanLinksMapper(Mapper):
    pattern: Pattern = None
    repl: str = ""

    def map(self, draft: Draft) -> str:
        link = r"(?i)(?<![a-z])(?:(?:https?|ftp)://|www\.)[!#-'*-;=?-\\^-~]*[a-z\d/=_#-]"
        return regex.sub(self.pattern or link, self.repl, draft.text, flags=regex.S)


class CleanEmailMapper(CleanLinksMapper):
    def map(self, draft: Draft) -> str:
        if self.pattern:
            return super().map(draft)
        edges = [0, *(edge for found in find_pii(draft.text, ["email"]) for edge in found[1:])]
        spans = zip(edges[::2], [*edges[1::2], None], strict=True)
        return self.repl.join(draft.text[start:end] for start, end in spans)


class DocumentDeduplicator(Deduplicator):
    lowercase: bool = False
    ignore_non_character: bool = False
    _reason = "exact_duplicate"

    def key(self, draft: Draft) -> str:
        text = draft.text.lower() if self.lowercase else draft.text
        return regex.sub(r"[\s\d\p{P}]+", "", text) if self.ignore_non_character else text.strip()


class DocumentSimhashDeduplicator(NearDedup):
    """Charikar's SimHash, searched by blocks (Manku et al., 2007)."""

    tokenization: Literal["space", "punctuation", "character"] = "space"
    window_size: PositiveInt = 6
    lowercase: bool = True
    ignore_pattern: Pattern = None
    num_blocks: Annotated[int, Field(ge=1, le=16)] = 6
    hamming_distance: Annotated[int, Field(ge=0)] = 4

    @model_validator(mode="after")
    def _searchable(self) -> Self:
        if self.hamming_distance >= self.num_blocks:
            raise ValueError("hamming_distance must be less than num_blocks")
        return self

    def keys(self, draft: Draft) -> Hashes:
        text = draft.text.lower() if self.lowercase else draft.text
        text = regex.sub(self.ignore_pattern, "", text) if self.ignore_pattern else text
        separator = {"space": r"\s+", "punctuation": r"\p{P}"}.get(self.tokenization)
        units = word_hashes(regex.split(separator, text)) if separator else code_points(text)
        shingles = window_hashes(units, max(min(self.window_size, len(units)), 1))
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


class PunctuationNormalizationMapper(Punctuation): ...


class WhitespaceNormalizationMapper(Whitespace): ...
