"""Joins groups that share a prompt, so that no row has to be left out to keep the sides apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

_LARGEST_SHARE = 0.25  # of the rows, in a joined group: beyond it the split would be lopsided


class Member(NamedTuple):
    """A row of one group."""

    group: str
    ties: tuple[str, ...]  # its prompt, then other things that it had better not share


def leaders(members: Sequence[Member], settled: Mapping[str, bool]) -> dict[str, str]:
    """For each group that is joined to others, the one whose side it takes.

    `settled` has the groups and prompts that are on a side already, True for the test side.
    Those are followed, and never joined to the other side's.
    """
    leader: dict[str, str] = {}
    for kind in range(len(members[0].ties) if members else 0):
        rows = [(leader.get(one.group, one.group), one.ties[kind]) for one in members]
        joined = _joined(rows, settled, is_prompt=kind == 0)
        leader = {group: joined.get(to, to) for group, to in leader.items()} | joined
    return leader


def _joined(
    rows: list[tuple[str, str]], settled: Mapping[str, bool], is_prompt: bool
) -> dict[str, str]:
    first: dict[str, str] = {}
    links = [
        (group, other)
        for group, tie in rows
        if tie and (other := tie if tie in settled else first.setdefault(tie, group)) != group
    ]
    if not links:
        return {}
    sizes, ties = Counter(group for group, _ in rows), defaultdict[str, set[str]](set)
    linked = {group for link in links for group in link}
    for group, tie in rows:
        if group in linked:
            ties[group].add(tie)
    joined: dict[str, str] = {}
    for groups in _connected(links):
        is_small = sum(sizes[group] for group in groups) <= _LARGEST_SHARE * len(rows)
        asks_one_thing = is_prompt and len({tie for group in groups for tie in ties[group]}) == 1
        agrees = len({settled[group] for group in groups if group in settled}) < 2
        if agrees and (is_small or asks_one_thing):
            leader = min(groups, key=lambda group: (group not in settled, -sizes[group], group))
            joined |= dict.fromkeys(groups, leader)
    return joined


def _connected(links: Iterable[tuple[str, str]]) -> list[set[str]]:
    sets: dict[str, set[str]] = {}
    for link in links:
        smaller, larger = sorted((sets.setdefault(end, {end}) for end in link), key=len)
        if smaller is not larger:
            larger |= smaller
            sets |= dict.fromkeys(smaller, larger)
    return list({id(one): one for one in sets.values()}.values())
