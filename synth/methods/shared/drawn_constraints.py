"""Draws constraints that can be met together, and puts them into words."""

import random
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from synth.checks.rules.constraints import Constraint
from synth.checks.rules.grounding import content_words
from synth.text.languages import profile

_KEYWORD_TYPES = ("existence", "frequency", "forbidden_words")
_SHAPES = (
    *("number_paragraphs", "nth_paragraph_first_word", "number_bullet_lists", "multiple_sections"),
    *("two_responses", "json_format", "number_sentences"),
)
_CASES = ("english_capital", "english_lowercase", "capital_word_frequency")
_BRING_WORDS = (*_KEYWORD_TYPES, "end_checker", "multiple_sections", "nth_paragraph_first_word")
# An answer can meet at most one type of each group. Types go by what follows their colon.
_EXCLUSIVE: list[Sequence[str]] = [
    _SHAPES,
    _CASES,
    _KEYWORD_TYPES,
    ("number_words", "number_sentences"),
    ("quotation", "json_format", "repeat_prompt", "title", "nth_paragraph_first_word"),
    ("postscript", "end_checker", "json_format", "quotation"),
    ("number_highlighted_sections", "number_paragraphs", "two_responses", "json_format"),
    *(("json_format", other) for other in ("no_comma", "number_placeholders", *_CASES)),
    *(("response_language", x) for x in (*_CASES, *_BRING_WORDS, "letter_frequency")),
    *(("multiple_sections", case) for case in _CASES),
]
_ALONE = ("constrained_response", "repeat_prompt")


class _Type(BaseModel):
    wordings: list[str]
    values: dict[str, list[Any]] = {}


class ConstraintPhrases(BaseModel):
    gap: str
    list_gap: str
    relations: dict[str, str]
    types: dict[str, _Type]


def phrases_of(lang: str) -> ConstraintPhrases:
    return profile(lang).topic("constraints", ConstraintPhrases)


def go_together(one: str, other: str) -> bool:
    pair = {name.partition(":")[2] for name in (one, other)}
    return len(pair) == 2 and pair.isdisjoint(_ALONE) and not any(map(pair.issubset, _EXCLUSIVE))


def draw_constraints(
    request: str, types: Sequence[str], count: int, lang: str, rng: random.Random
) -> list[Constraint]:
    """Up to `count`, of the first of `types` that suit the request and each other."""
    words = sorted(x for x in content_words(request, lang) if x.isalpha())
    words = [x for x in words if len(x) >= 4 * profile(lang).length_scale]
    drawn: list[Constraint] = []
    for name in types:
        kind = name.partition(":")[2]
        if len(drawn) == count or (kind in _KEYWORD_TYPES and len(words) < 2):
            continue
        if all(go_together(name, earlier.type) for earlier in drawn):
            picked = rng.sample(words, 2) if kind in _KEYWORD_TYPES else [""]
            own: dict[str, dict[str, Any]] = {
                "existence": {"keywords": picked},
                "frequency": {"keyword": picked[0]},
                "forbidden_words": {"forbidden_words": picked},
                "repeat_prompt": {"prompt_to_repeat": request},
            }
            values = phrases_of(lang).types[name].values
            arguments = {key: rng.choice(choices) for key, choices in values.items()}
            drawn.append(Constraint(name, own.get(kind, {}) | arguments))
    return drawn


def worded(constraints: Sequence[Constraint], lang: str, rng: random.Random) -> str:
    phrases = phrases_of(lang)

    def shown(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return phrases.list_gap.join(f'"{x}"' if x.isascii() else f"“{x}”" for x in value)
        if name.endswith("relation"):
            return phrases.relations[value]
        return profile(value).name if name == "language" else value

    return phrases.gap.join(
        rng.choice(phrases.types[name].wordings).format(
            **{key: shown(key, value) for key, value in arguments.items()}
        )
        for name, arguments in constraints
    )
