"""A seeded validation split that keeps related records on one side."""

from collections import defaultdict
from collections.abc import Iterable

from synth.errors import SynthError
from synth.records import Record, Rejection, digest


def validation_ids(records: Iterable[Record | Rejection], share: float, seed: int) -> set[str]:
    """The ids to hold out: whole families, in a seeded order, until they are nearest `share`."""
    families = _families(record for record in records if not isinstance(record, Rejection))
    if len(families) < 2:
        raise SynthError(
            "--validation needs two or more unrelated records, and these are one family "
            "(a parent or passage and all that was made from it). Leave it out."
        )
    goal, chosen = share * sum(map(len, families)), set[str]()
    families.sort(key=lambda family: digest([seed, min(family)]))
    for family in families[:-1]:
        if len(chosen) + len(family) / 2 <= goal:
            chosen.update(family)
    return chosen or {*min(families, key=len)}


def _families(records: Iterable[Record]) -> list[list[str]]:
    """Group ids that share a parent or a root, which need not be among the records."""
    leaders: dict[str, str] = {}

    def leader(id: str) -> str:
        while id in leaders:
            leaders[id] = id = leaders.get(leaders[id], leaders[id])
        return id

    ids = []
    for record in records:
        ids.append(record.id)
        for relative in filter(None, (record.meta.parent, record.meta.extra.get("root"))):
            if (own := leader(record.id)) != (other := leader(str(relative))):
                leaders[own] = other
    families = defaultdict(list)
    for id in ids:
        families[leader(id)].append(id)
    return list(families.values())
