"""What Synth knows of each language, and which profile suits a text.

The knowledge is data: profiles/<code>/ holds one TOML file per topic.
"""

import re
import tomllib
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast

import regex
from pydantic import AfterValidator, BaseModel

from synth.core.errors import SynthError
from synth.text.words import tokens

_PROFILES = Path(__file__).parent / "profiles"
LANGUAGES = tuple(sorted(path.name for path in _PROFILES.iterdir() if path.is_dir()))
ASCII_LANGUAGE = "en"
OTHER = "another language"  # one that has no profile
M = TypeVar("M", bound=BaseModel)

_COUNTED_CHARS = 20_000
# Greek is left out, because formulas use it.
_OTHER_WORD = regex.compile(r"[\p{L}--[\p{Latin}\p{Han}\p{Greek}\p{Common}]]{1,4}", regex.V1)
_NOTHING = re.compile("(?!)")


@cache
def _load(code: str, topic: str, shape: type[BaseModel]) -> Any:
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
    sentence_sign: re.Pattern[str]  # tells a sentence without stop words from a name or a term
    stop_words: frozenset[str]
    source_reference: re.Pattern[str]  # points at a text that the reader does not have
    foreign: re.Pattern[str]  # gives away another language in the same script
    fasttext_labels: dict[str, str]  # each with a pattern that rules it out

    def topic(self, name: str, shape: type[M]) -> M:
        """A stage's own part of this profile: <name>.toml, checked against `shape`."""
        return cast(M, _load(profile_code(self.code), name, shape))

    def words(self, text: str) -> list[str]:
        """Lower-case words, without punctuation."""
        if self.splitter == "spaces":
            return tokens(text)
        import rjieba

        return [word for word in rjieba.cut(text.lower()) if word[0].isalnum()]

    def word_count(self, text: str) -> float:
        """The length in English-sized words, so that one limit suits every language."""
        return len(tokens(text)) / self.tokens_per_word

    @cached_property
    def script(self) -> regex.Pattern[str]:
        return regex.compile(self.word_pattern)


@cache
def profile(code: str) -> Profile:
    """A language's profile. One without its own gets English phrases, and no stop words."""
    loaded: Profile = _load(profile_code(code), "core", Profile)
    if code in LANGUAGES:
        return loaded
    others = tomllib.loads((_PROFILES / "others.toml").read_text(encoding="utf-8"))
    name = _standard(code).name.partition(" (")[0]
    neutral = {"stop_words": frozenset(), "sentence_sign": _NOTHING, "foreign": _NOTHING}
    return loaded.model_copy(update={"code": code, "name": name} | neutral | others.get(code, {}))


def every_language(topic: str, shape: type[M]) -> Callable[[], list[M]]:
    """A function that gives `topic` for each of LANGUAGES. The files load at its first call."""
    return cache(lambda: [profile(code).topic(topic, shape) for code in LANGUAGES])


def profile_code(code: str) -> str:
    """The language whose prompts, seeds and phrases serve for `code`."""
    return code if code in LANGUAGES else ASCII_LANGUAGE


def language_code(name: str) -> str:
    """The ISO 639 code for a code or an English name."""
    if name.lower() in LANGUAGES:
        return name.lower()
    found = _standard(name)
    return str(found.pt1 or found.pt3 or found.pt2t)


@cache
def is_language(code: str) -> bool:
    try:
        return language_code(code) == code
    except SynthError:
        return False


def _standard(name: str) -> Any:
    from iso639 import Lang, is_language

    for spelling in (name.lower(), name.title()):
        if is_language(spelling):
            return Lang(spelling)
    region = " Say what variety you want in --context." if re.search("[-_]", name) else ""
    raise SynthError(f"Unknown language '{name}'. Give its ISO 639 code, such as de or pt.{region}")


Language = Annotated[str, AfterValidator(language_code)]


def script_counts(text: str) -> dict[str, int]:
    """How much of `text` is in each profile's script: Latin words, and Han characters."""
    sample = text[:_COUNTED_CHARS]
    scripts = [ASCII_LANGUAGE] if sample.isascii() else LANGUAGES
    return {
        code: profile(code).script.subn("", sample)[1] if code in scripts else 0
        for code in LANGUAGES
    }


def guess_language(text: str) -> str:
    """The profile that suits `text` best: that of its commonest script, or else English.

    It picks the language of prompts, so a change in its answers changes a run's requests.
    """
    if text[:_COUNTED_CHARS].isascii():
        return ASCII_LANGUAGE
    counts = script_counts(text)
    return max(counts, key=counts.__getitem__)


def words_by_language(text: str) -> dict[str, float]:
    """`script_counts` in English-sized words, with a language that has no profile as `OTHER`."""
    text = text[:_COUNTED_CHARS]
    words = {OTHER: 0.0 if text.isascii() else len(_OTHER_WORD.findall(text))}
    for code, count in script_counts(text).items():
        language, words[code] = profile(code), 0
        foreign = language.foreign.findall(text) if count else []
        is_foreign = len(set(foreign)) > 2 and len(foreign) > sum(
            word.lower() in language.stop_words for word in language.script.findall(text)
        )
        words[OTHER if is_foreign else code] += count / language.tokens_per_word
    return words
