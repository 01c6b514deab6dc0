"""What cleaning knows of each language: its word lists and its limits."""

import re
from functools import cache

from pydantic import BaseModel

from synth.text.languages import LANGUAGES, profile

SENTENCE_ENDS = "".join(sorted({end for code in LANGUAGES for end in profile(code).sentence_ends}))


class LanguageLimits(BaseModel):
    """profiles/<code>/cleaning.toml"""

    function_words: frozenset[str]
    flagged_words: frozenset[str]
    boilerplate: re.Pattern[str]
    counter: re.Pattern[str]
    limits: dict[str, tuple[float, float]]


@cache
def limits_of(code: str) -> LanguageLimits | None:
    """None for a language that has no profile."""
    return profile(code).topic("cleaning", LanguageLimits) if code in LANGUAGES else None
