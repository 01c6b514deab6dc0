"""What each step did, in bounded space, for the manifest and the report."""

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from os.path import commonprefix
from typing import Any, ClassVar

from synth.curate.cleaning.operators import Measure
from synth.text.pii import blotted, find_details

_SAMPLES = 3
_BEFORE, _AFTER = 60, 140  # characters shown around the first change
_MARGIN = 2000  # searched for PII beyond them
_EDGES = [
    *(step / 50 for step in range(51)),
    *(1.5, *range(2, 10)),
    *(step * 10**power for power in range(8) for step in (10, 15, 20, 30, 50, 70)),
]


@dataclass
class StepStats:
    seen: int = 0
    dropped: int = 0
    changed: int = 0
    samples: list[dict[str, str]] = field(default_factory=list)
    # (name, language, min, max): {(bin, whether it was dropped for this): count}
    bins: defaultdict[tuple[Any, ...], Counter[tuple[int, bool]]] = field(
        default_factory=lambda: defaultdict(Counter)
    )

    # Only while limits are proposed: measures by document. The lowest ids are a random sample.
    values: dict[str, dict[str, float]] = field(default_factory=dict)
    SAMPLE: ClassVar[int] = 20_000

    def sides(self) -> dict[str, set[str]]:
        """For each measure, which of its limits are in force."""
        found = defaultdict[str, set[str]](set)
        for name, _, low, high in self.bins:
            found[name] |= {x for x, limit in (("min", low), ("max", high)) if limit is not None}
        return found

    def measured(self, measure: Measure, lang: str, is_dropped: bool) -> None:
        # A share may be 1, so the bin that ends there takes in its upper edge.
        above = bisect_right(_EDGES, measure.value, 1, len(_EDGES) - 1) - (measure.value == 1)
        self.bins[measure.name, lang, measure.min, measure.max][above - 1, is_dropped] += 1

    def edited(self, source: str, before: str, after: str) -> None:
        self.changed += 1
        if len(self.samples) < _SAMPLES:
            at = len(commonprefix([before, after]))  # noqa: RUF071 (by character is meant)
            (before, hidden), (after, revealed) = _masked(before, at), _masked(after, at)
            # A repair that brings PII to light means that `before` holds it in disguise.
            if revealed <= hidden:
                self.samples.append({"source": source, "before": before, "after": after})

    def add(self, other: "StepStats") -> None:
        self.seen += other.seen
        self.dropped += other.dropped
        self.changed += other.changed
        self.samples = [*self.samples, *other.samples][:_SAMPLES]
        for key, counts in other.bins.items():
            self.bins[key].update(counts)
        self.values |= other.values
        if len(self.values) > 2 * self.SAMPLE:
            self.values = dict(sorted(self.values.items())[: self.SAMPLE])

    def to_json(self) -> dict[str, Any]:
        measures = [
            dict(zip(("name", "lang", "min", "max"), key, strict=True)) | _histogram(counts)
            for key, counts in self.bins.items()
        ]
        counts = {k: v for k, v in vars(self).items() if k not in ("bins", "values")}
        return counts | {"measures": measures}


def _histogram(counts: Counter[tuple[int, bool]]) -> dict[str, Any]:
    used = range(min(counts)[0], max(counts)[0] + 1)
    return {
        "edges": _EDGES[used.start : used.stop + 1],
        "counts": [counts[at, False] + counts[at, True] for at in used],
        "dropped": [counts[at, True] for at in used],
    }


def _masked(text: str, at: int) -> tuple[str, int]:
    """The text around `at` with PII blotted out, and how many matches there were."""
    offset = max(at - _MARGIN, 0)
    text, at = text[offset : at + _MARGIN], at - offset
    return blotted(text)[max(at - _BEFORE, 0) : at + _AFTER], len(find_details(text))
