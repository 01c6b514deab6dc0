"""What a table says of a question by itself, before any model is asked."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from synth.io.tables.sheet import Sheet, shown

_FEWEST_AGREEING = 3
_DOUBTFUL = 0.3
_RARELY_NEW = 0.1  # of a column's keys; above it, one that was never seen tells nothing


class Evidence(NamedTuple):
    chance: float  # of a yes, or of `value`
    facts: dict[str, Any]  # for the template evidence.jinja
    is_clear: bool = False  # then no model is asked
    value: str = ""
    # The chance of `value`, given also how often such rows agree elsewhere in the table.
    value_chance: float = 0

    def with_model(self, chance: float) -> float:
        """The two odds multiplied, so a model that is sure overrules the table."""
        yes, no = self.chance * chance, (1 - self.chance) * (1 - chance)
        return yes / (yes + no)


def shape_of(value: str) -> str:
    """Its runs of letters and digits, and its marks: "a-9" for "AMI-12"."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d_]+", "a", value))


def _opening(cell: str) -> str:
    """A leading code with the mark after it, such as a telephone's area code."""
    return found[0] if (found := re.match(r"\W*\w{1,4}[^\w\s]", cell)) else ""


class Dependency(NamedTuple):
    """One column, or the opening of its cells, that mostly decides another."""

    column: int
    part: Callable[[str], str]
    values: dict[str, Counter[str]]
    has_few_keys: bool
    agreement: float  # how often two rows with one key have one value


class Dependencies:
    def __init__(self, table: Sheet) -> None:
        self._table, self._found = table, dict[int, list[Dependency]]()

    def usual_value(self, line: int, column: int) -> Evidence | None:
        """What the other rows have, of those that agree with this one where it counts most.

        It is in doubt if another column points elsewhere: Portland is in Oregon, but not with a
        postcode that the table has never seen.
        """
        own = self._rows[line][column]
        found = list(self._by_each_rule(self._rows[line], column))
        best = max((x for x in found if x.value), key=lambda x: x.chance, default=None)
        if best and best.value != own and any(x.is_clear and x.value != best.value for x in found):
            doubtful = min(best.chance, _DOUBTFUL)
            return best._replace(chance=doubtful, value_chance=doubtful, is_clear=False)
        return best

    def _by_each_rule(self, row: Sequence[str], column: int) -> Iterator[Evidence]:
        for rule in self._deciding(column):
            others = rule.values.get(key := rule.part(row[rule.column]), Counter())
            rows = others.total() - bool(row[column])
            counts = ((count - (x == row[column]), x) for x, count in others.most_common(2))
            agreeing, value = max(counts, default=(0, ""))
            if agreeing:
                facts = {"by": self._table.columns[rule.column], "key": key, "rows": rows}
                facts |= {"kind": "peers", "is_opening": rule.part is _opening}
                facts |= {"agreeing": agreeing, "usual": value}
                is_clear = agreeing >= max(_FEWEST_AGREEING, 0.85 * rows)
                value_chance = (agreeing + rule.agreement) / (rows + 1)
                yield Evidence(agreeing / (rows + 1), facts, is_clear, value, value_chance)
            elif key and rule.has_few_keys:
                yield Evidence(0, {}, True)

    @cached_property
    def _rows(self) -> dict[int, list[str]]:
        return {line: list(map(shown, row)) for line, row in self._table.records.items()}

    def _deciding(self, target: int) -> list[Dependency]:
        if target not in self._found:
            self._found[target] = list(self._find(target))
        return self._found[target]

    def _find(self, target: int) -> Iterator[Dependency]:
        rows = [row for row in self._rows.values() if row[target]]
        for column in set(range(len(self._table.columns))) - {target}:
            for part in (str, _opening):
                groups = defaultdict[str, Counter[str]](Counter)
                for row in rows:
                    if key := part(row[column]):
                        groups[key][row[target]] += 1
                if _decides(shared := [x for x in groups.values() if x.total() > 1]):
                    has_few_keys = len(groups) - len(shared) < _RARELY_NEW * len(rows)
                    # As if one more group had disagreed, since a few may agree by chance.
                    agreement = (1 - _disagreement(shared)) * len(shared) / (len(shared) + 1)
                    yield Dependency(column, part, dict(groups), has_few_keys, agreement)


def _decides(groups: Sequence[Counter[str]]) -> bool:
    """Rows of one group must mostly agree, and far more often than any two rows do."""
    everyone = Counter[str]()
    for group in groups:
        everyone.update(group)
    return len(groups) > 1 and _disagreement(groups) < min(0.4, _disagreement([everyone]) * 0.6)


def _disagreement(groups: Iterable[Counter[str]]) -> float:
    pairs = [(x.total(), sum(n * (n - 1) for n in x.values())) for x in groups]
    return 1 - sum(same / (size - 1) for size, same in pairs) / sum(size for size, _ in pairs)
