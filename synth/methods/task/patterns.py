"""Inputs with a gap for each extracted value, as in "Fly to {city}", and values to fill them.

A small teacher that extracts leaves values out and confuses fields, and a student learns that. The
answer to a filled pattern is right by construction.
"""

import json
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import regex

from synth.checks.tasks.forms import Form, Json, place_of
from synth.core.records import Example
from synth.text.shapes import Schema

GAP = regex.compile(r"\{([^{}]*)\}")
_FEWEST_EXAMPLES, _USUALLY = 3, 0.8
_EMPTY: tuple[Any, ...] = (None, "", [])


class Patterns:
    """For a schema of one object, whose every field is a text or texts copied from the input."""

    def __init__(self, form: Json, examples: Sequence[Example]) -> None:
        self._form, self.fields = form, form.extracted_fields()  # whether each is a list
        answers = [json.loads(row.answer) for row in examples]
        self.known = {name: list[str]() for name in self.fields}
        for row in examples:
            for name, text, _ in form.texts(row.answer):
                self.known[name] += [text] if text not in self.known[name] else []
        # How the examples write a field that the input does not mention, if not by leaving it out.
        always = [name for name in self.fields if all(name in answer for answer in answers)]
        self._blank = {x: y[x] for y in answers for x in always if y[x] in _EMPTY}
        self._may_be_empty = not all(any(self.texts(row)) for row in examples)

    @classmethod
    def of(cls, form: Form, examples: Sequence[Example]) -> "Patterns | None":
        """None unless the task is one of pure extraction, to judge by its examples."""
        if not (isinstance(form, Json) and len(examples) >= _FEWEST_EXAMPLES):
            return None
        fields = form.extracted_fields()
        if not fields or any(set(json.loads(row.answer)) - fields.keys() for row in examples):
            return None
        found = cls(form, examples)
        usable = sum(bool(found.pattern_of(row)) for row in examples)
        return found if usable >= _USUALLY * len(examples) else None

    def texts(self, row: Example) -> Iterator[tuple[str, str, Schema]]:
        return self._form.texts(row.answer)

    def meaning(self, name: str) -> str:
        return str(self._form.fields[name].get("description", ""))

    def pattern_of(self, row: Example) -> str:
        """Empty if a value is not in the input, or lies within another, or the input has braces."""
        if "{" in row.prompt or "}" in row.prompt:
            return ""
        texts = sorted(self.texts(row), key=lambda one: -len(one[1]))
        free, places = row.prompt, []
        for name, text, _ in texts:
            if not (found := place_of(text, free)):
                return ""
            free = free[: found.start()] + "\0" * len(found[0]) + free[found.end() :]
            places.append((*found.span(), name))
        pattern = row.prompt
        for start, end, name in sorted(places, reverse=True):
            pattern = f"{pattern[:start]}{{{name}}}{pattern[end:]}"
        return pattern

    def fault(self, pattern: str, pools: dict[str, list[str]]) -> str:
        """Why a pattern cannot be filled, if it cannot."""
        gaps = Counter(GAP.findall(pattern))
        if wrong := [
            x for x, n in gaps.items() if not pools.get(x) or (n > 1 and not self.fields[x])
        ]:
            return f"the gap {{{wrong[0]}}} is no field, or comes twice"
        if not (gaps or self._may_be_empty):
            return "it has no gap"
        return "it has a stray brace" if {"{", "}"} & set(GAP.sub("", pattern)) else ""

    def filled(self, pattern: str, pools: dict[str, list[str]], rng: random.Random) -> Example:
        """A row with drawn values. Its answer is yet to be held to the schema."""
        answer = {name: type(blank)() for name, blank in self._blank.items()}

        def fill(gap: regex.Match[str]) -> str:
            name, value = gap[1], rng.choice(pools[gap[1]])
            answer[name] = [*(answer.get(name) or ()), value] if self.fields[name] else value
            return value

        return Example.of(GAP.sub(fill, pattern), json.dumps(answer, ensure_ascii=False))
