"""Language is data: profiles/<code>/ holds one TOML file per topic."""

import re
import tomllib
from functools import cache, cached_property
from pathlib import Path
from typing import Literal, TypeVar

import regex
from pydantic import BaseModel

from synth.errors import unknown
from synth.text.words import tokens

_PROFILES = Path(__file__).parent / "profiles"
LANGUAGES = tuple(sorted(path.name for path in _PROFILES.iterdir() if path.is_dir()))
M = TypeVar("M", bound=BaseModel)


@cache
def _load(code: str, topic: str, shape: type[BaseModel]) -> BaseModel:
    text = (_PROFILES / code / f"{topic}.toml").read_text(encoding="utf-8")
    return shape.model_validate(tomllib.loads(text))


class Profile(BaseModel):
    """What every stage needs to know of a language (core.toml)."""

    code: str
    name: str
    word_pattern: str  # roughly one word in this language's script
    splitter: Literal["spaces", "jieba"]
    tokens_per_word: float  # converts a limit in words to one in `tokens()`
    length_scale: float  # characters needed, relative to English
    sentence_ends: str
    stop_words: frozenset[str]
    refusal: re.Pattern[str]  # an apology or refusal, near an answer's start
    source_reference: re.Pattern[str]  # points at a text that the reader does not have
    missing_input: re.Pattern[str]  # an instruction that announces an input and ends

    def topic(self, name: str, shape: type[M]) -> M:
        """A stage's own part of this profile: <name>.toml, checked against `shape`."""
        loaded = _load(self.code, name, shape)
        assert isinstance(loaded, shape)
        return loaded

    def words(self, text: str) -> list[str]:
        """Lower-case words, without punctuation."""
        if self.splitter == "spaces":
            return tokens(text)
        import rjieba

        return [word for word in rjieba.cut(text.lower()) if word[0].isalnum()]

    def word_count(self, text: str) -> float:
        return len(tokens(text)) / self.tokens_per_word

    @cached_property
    def script(self) -> regex.Pattern[str]:
        return regex.compile(self.word_pattern)


@cache
def profile(code: str) -> Profile:
    if code not in LANGUAGES:
        raise unknown("language", code, LANGUAGES)
    loaded = _load(code, "core", Profile)
    assert isinstance(loaded, Profile)
    return loaded


def guess_language(text: str) -> str:
    """The profile whose script has the most words in `text`; English if none has any."""
    sample = text[:20_000]
    if sample.isascii():
        return "en"
    return max(LANGUAGES, key=lambda code: len(profile(code).script.findall(sample)))
