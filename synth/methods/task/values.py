"""The values that fill a field's gaps: the examples' own, and those that the teacher lists."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from synth.checks.tasks.task_file import wording

_KNOWN_WEIGHT = 3
_FEW_CONFIRMED = 0.2  # of a field's values; with fewer, the teacher overlooks that field


@dataclass
class Offer:
    value: str
    times: int = 0  # that it was listed
    found_as: str = ""  # the field that the teacher extracts it as, from a real input's gap


class Values:
    """Those of one field."""

    def __init__(self, name: str, known: Sequence[str], taken: Iterable[str]) -> None:
        """`known` are its values in the examples, and `taken` those of every field."""
        self._name, self._known, self._taken = name, known, set(map(wording, taken))
        self._offers: dict[str, Offer] = {}

    def offer(self, values: Iterable[str]) -> list[Offer]:
        """Count one reply's values. Returns those that are new."""
        count = len(self._offers)
        for key, value in {wording(value): value for value in values}.items():
            if key not in self._taken:
                self._offers.setdefault(key, Offer(value)).times += 1
        return list(self._offers.values())[count:]

    def pool(self) -> list[str]:
        """To draw from. A value that was listed often is a usual one, and comes as often."""
        good = [x for x in self._offers.values() if x.found_as == self._name]
        if len(good) < _FEW_CONFIRMED * len(self._offers):
            good = [x for x in self._offers.values() if x.found_as in (self._name, "")]
        return [*self._known] * _KNOWN_WEIGHT + [x.value for x in good for _ in range(x.times)]
