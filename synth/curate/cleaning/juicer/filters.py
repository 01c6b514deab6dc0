"""Data-Juicer's filters on the text. None downloads a model or a word list."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from math import isqrt
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import orjson
import regex
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from synth.core.errors import SynthError, require
from synth.curate.cleaning.draft import Draft
from synth.curate.cleaning.filters import Language
from synth.curate.cleaning.juicer.words import SPECIAL, Words, pieces
from synth.curate.cleaning.language_limits import limits_of
from synth.curate.cleaning.letters import code_points, window_hashes
from synth.curate.cleaning.operators import File, Filter, LanguageCodes, Measure, Share
from synth.io.text import read_text
from synth.io.tokenizers import load_tokenizer
from synth.text.languages import LANGUAGES, profile
from synth.text.repetition import word_hashes


class _Range(Filter):
    """A filter on one value. Its limits are the fields min_UNIT and max_UNIT."""

    _name: ClassVar[str]
    _unit: ClassVar[str] = "ratio"

    @abstractmethod
    def value(self, draft: Draft) -> float: ...

    def measure(self, draft: Draft) -> Iterator[Measure]:
        low, high = (getattr(self, f"{side}_{self._unit}") for side in ("min", "max"))
        yield Measure(self._name, self.value(draft), low or None, high)

    def _with_limit(self, measure: str, side: str, value: float) -> dict[str, Any]:
        return {f"{side}_{self._unit}": value}


class _Ratio(_Range):
    min_ratio: float = 0
    max_ratio: float | None = 0.5


class LanguageIdScoreFilter(Filter):
    lang: LanguageCodes = ()
    min_score: Share = 0.8

    def measure(self, draft: Draft) -> Iterator[Measure]:
        return Language(keep=self.lang, min_score=self.min_score).measure(draft)

    def _with_limit(self, measure: str, side: str, value: float) -> dict[str, Any]:
        return Language()._with_limit(measure, side, value)


class AlphanumericFilter(_Ratio):
    tokenization: bool = False
    min_ratio: float = 0.25
    max_ratio: float | None = None
    _name = "alphanumeric_ratio"

    def value(self, draft: Draft) -> float:
        if self.tokenization:  # letters per token
            tokens = regex.findall(r"\p{Han}|\p{L}+|\d+|[^\s\p{L}\d]+", draft.text)
            return sum(map(str.isalpha, draft.text)) / (len(tokens) or 1)
        return len(draft._letters[0]) / (len(draft.text) or 1)


class SpecialCharactersFilter(_Ratio):
    max_ratio: float | None = 0.25
    _name = "special_character_ratio"

    def value(self, draft: Draft) -> float:
        return sum(map(len, SPECIAL.findall(draft.text))) / (len(draft.text) or 1)


def _counts(values: NDArray[Any], width: int) -> NDArray[np.int64]:
    return np.sort(np.unique(window_hashes(values, width), return_counts=True)[1])[::-1]


class CharacterRepetitionFilter(_Ratio):
    rep_len: PositiveInt = 10
    _name = "character_repetition_ratio"

    def value(self, draft: Draft) -> float:
        counts = _counts(code_points(draft.text), self.rep_len)
        return float(counts[counts > 1][: isqrt(len(counts))].sum() / (counts.sum() or 1))


class WordRepetitionFilter(Words, _Ratio):
    rep_len: PositiveInt = 10
    _name = "word_repetition_ratio"

    def value(self, draft: Draft) -> float:
        counts = _counts(word_hashes(self.words(draft)), self.rep_len)
        return float(counts[counts > 1].sum() / (counts.sum() or 1))


class TextLengthFilter(_Range):
    min_len: float = 10
    max_len: float | None = None
    _name, _unit, _is_two_sided = "text_length", "len", True

    def value(self, draft: Draft) -> float:
        return len(draft.text)


class AverageLineLengthFilter(TextLengthFilter):
    _name = "average_line_length"

    def value(self, draft: Draft) -> float:
        return len(draft.text) / (len(draft.text.splitlines()) or 1)


class MaximumLineLengthFilter(TextLengthFilter):
    _name = "maximum_line_length"

    def value(self, draft: Draft) -> float:
        return max(map(len, draft.text.splitlines()), default=0)


class WordsNumFilter(Words, _Range):
    min_num: float = 10
    max_num: float | None = None
    _name, _unit, _is_two_sided = "word_count", "num", True

    def value(self, draft: Draft) -> float:
        return len(self.words(draft))


def _word_lists(folder: Any) -> Any:
    """Load a folder of Data-Juicer's JSON files, each of which maps languages to words."""
    if not isinstance(folder, str):
        return folder
    paths = sorted(Path(folder).expanduser().glob("*.json"))
    return {path.name: orjson.loads(read_text(path)) for path in paths}


WordLists = Annotated[dict[str, dict[str, list[str]]], BeforeValidator(_word_lists)]


class WordListFilter(Words, _Ratio):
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
        words = list(own := self.words(draft))
        for size in self.words_aug_group_sizes if self.use_words_aug else ():
            groups = zip(*(own[start:] for start in range(size)), strict=False)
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


class TokenNumFilter(_Range):
    hf_tokenizer: str  # Data-Juicer's default would be a download that nobody chose
    min_num: float = 10
    max_num: float | None = None
    _name, _unit, _is_two_sided = "token_count", "num", True

    @cached_property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.hf_tokenizer)

    def value(self, draft: Draft) -> float:
        return len(self.tokenizer(draft._whole, add_special_tokens=False, verbose=False).input_ids)


class PerplexityFilter(_Range):
    lang: str = "en"
    kenlm_model: File
    sentencepiece_model: File | None = None  # the one that the KenLM model was made with
    min_ppl: float = 0
    max_ppl: float | None = 1500
    _name, _unit = "perplexity", "ppl"

    @cached_property
    def model(self) -> Any:
        kenlm = require("kenlm", "perplexity")
        (config := kenlm.Config()).show_progress = False
        try:
            return kenlm.Model(str(self.kenlm_model), config)
        except OSError:
            raise SynthError(f"{self.kenlm_model} is not a KenLM model.") from None

    def value(self, draft: Draft) -> float:
        splitter = self.sentencepiece_model
        text = " ".join(pieces(draft._whole, splitter) if splitter else draft._whole.split())
        lines = text.splitlines()
        length = sum(len(line.split()) + 1 for line in lines)
        return round(10.0 ** (-sum(map(self.model.score, lines)) / length), 1) if length else 0
