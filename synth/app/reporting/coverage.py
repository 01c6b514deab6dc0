"""How much of each document a generation run asked about, from its manifest's `stats`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_COUNTS = ("passages", "facts", "asked", "rows")


@dataclass(frozen=True)
class Covered:
    """A section, a document with its sections, or the whole run with its documents."""

    name: str
    passages: int
    facts: int
    asked: int
    rows: int
    parts: Sequence["Covered"] = ()  # the least covered first

    @classmethod
    def of_parts(cls, name: str, parts: Sequence["Covered"]) -> "Covered":
        totals = {count: sum(getattr(part, count) for part in parts) for count in _COUNTS}
        return cls(name, **totals, parts=sorted(parts, key=_rank))


def coverage(stats: Mapping[str, Any]) -> Covered | None:
    """The totals are of the listed sections, which may be fewer than `coverage_total` counts."""
    sections = defaultdict(list)
    for row in stats.get("coverage", ()):
        counts = {count: row[count] for count in _COUNTS}
        sections[row["document"]].append(Covered(row["section"], **counts))
    documents = [Covered.of_parts(name, parts) for name, parts in sections.items()]
    return Covered.of_parts("", documents) if documents else None


def _rank(part: Covered) -> tuple[float, int]:
    """A part with nothing to ask about is no gap, so it comes last."""
    return (part.asked / part.facts if part.facts else 2, part.asked - part.facts)
