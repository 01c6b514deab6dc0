"""An evaluation's figures, as summaries and reports show them."""

from collections.abc import Mapping
from typing import Any


def percent(share: float) -> str:
    """To a tenth of a point, and never rounded to all or nothing."""
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def chance(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.{3 if p < 0.1 else 2}f}"


def remarks(answer: Mapping[str, Any]) -> list[str]:
    """What there is to say of one model's answer in `meta.extra.eval`, beside its text."""
    found = ["cut off"] if answer.get("cut_off") else []
    found += [f"{step}: {reason}" for step, reason in answer.get("failures", {}).items()]
    return found + ([f"loss {answer['loss']:.2f}"] if "loss" in answer else [])
