"""Finds figures that have a unit, such as 230 V. A line with one states a fact."""

import re
from functools import cache

from pydantic import BaseModel

from synth.text.languages import every_language


class _Units(BaseModel):
    unit: str


def quantities(text: str) -> list[str]:
    """Each figure with its unit, as written but for spaces."""
    return [found[0].replace(" ", "") for found in _quantity().finditer(text)]


@cache
def _quantity() -> re.Pattern[str]:
    units = "|".join(language.unit for language in every_language("variants", _Units)())
    return re.compile(rf"(?<![\d.,])\d[\d.,]{{0,20}} ?(?:{units})(?![A-Za-z])")
