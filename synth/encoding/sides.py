"""Which side of a split a record is on: the one rule of `split` and `encode --validation`."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from synth.encoding.groups import GroupBy, ancestor_of, group_keys, unplaced_passages
from synth.errors import SynthError
from synth.records import Record, Rejection, digest

Records = Iterable[Record | Rejection]


class Span(NamedTuple):
    """The lowest and highest position of a record's groups."""

    low: float
    high: float

    def joined(self, other: "Span") -> "Span":
        return Span(min(self.low, other.low), max(self.high, other.high))


_ANYWHERE = Span(0, 1)


@dataclass
class Sides:
    """Records by id. Those in neither set are for training."""

    test: set[str] = field(default_factory=set)
    neither: set[str] = field(default_factory=set)  # they have groups on both sides
    notes: list[str] = field(default_factory=list)


def position(key: str, seed: int) -> float:
    """A group's place in [0, 1). It is held out if this is under the share."""
    return int(digest([seed, key], size=6), 16) / 2**48


def spans_of(records: Records, by: GroupBy, seed: int) -> dict[str, Span]:
    """Each record's span, by id.

    A record that names an ancestor in the input spans that one's groups too, and by document, one
    with a further passage spans that passage's document. This can only take it off its own side,
    and never puts it on the other.
    """
    spans, ancestors = dict[str, Span](), dict[str, str]()
    passages, further = dict[str, Span](), dict[str, list[str]]()
    for record in records:
        if not isinstance(record, Rejection):
            positions = [position(key, seed) for key in group_keys(record, by)]
            spans[record.id] = Span(min(positions), max(positions))
            if by != "question" and (ancestor := ancestor_of(record)):
                ancestors[record.id] = ancestor
            if by == "document":
                own, parent = spans[record.id], record.meta.parent
                passages[parent] = own.joined(passages.get(parent, own))
                if others := unplaced_passages(record):
                    further[record.id] = others
    for id, others in further.items():
        for other in others:
            spans[id] = spans[id].joined(passages.get(other, _ANYWHERE))
    for id in list(ancestors):
        line = [id]
        while (above := ancestors.pop(line[-1], None)) in spans:
            line.append(above)
        for child, parent in reversed(list(pairwise(line))):
            spans[child] = spans[child].joined(spans[parent])
    return spans


def nearest_share(spans: Iterable[Span], share: float) -> float | None:
    """`share`, or else the nearest one that leaves no side empty. None if there is none."""
    least, most = math.inf, 0.0
    for span in spans:
        least, most = min(least, math.nextafter(span.high, 1)), max(most, span.low)
    return min(max(share, least), most) if least <= most else None


def divide(spans: dict[str, Span], share: float, used: float) -> Sides:
    """The sides at the share `used`, which stands in for the `share` that was asked for."""
    test = {id for id, span in spans.items() if span.high < used}
    sides = Sides(test, {id for id, span in spans.items() if span.low < used <= span.high})
    if used != share:
        sides.notes.append(
            f"There are so few groups that a share of {share:g} left a side empty, so the nearest "
            "group was moved there. It may move back when the input grows."
        )
    if sides.neither:
        sides.notes.append(
            f"Made from passages or records on both sides, and so left in unused.jsonl: "
            f"{len(sides.neither):,}."
        )
    return sides


def validation_sides(read: Callable[[], Records], share: float, seed: int) -> Sides:
    """The sides of `synth split --never-empty`."""
    spans, notes = spans_of(read(), "passage", seed), []
    if nearest_share(spans.values(), share) is None:
        records = [record for record in read() if not isinstance(record, Rejection)]
        if not any(map(ancestor_of, records)):  # such as a table whose rows have one context
            spans = {one.id: Span(at := position(one.id, seed), at) for one in records}
            notes.append("All records share one passage or text, so it is in both files.")
    if (used := nearest_share(spans.values(), share)) is None:
        raise SynthError(
            "--validation needs two or more unrelated records, and these are one family "
            "(a parent or passage and all that was made from it). Leave it out."
        )
    sides = divide(spans, share, used)
    sides.notes += notes
    return sides
