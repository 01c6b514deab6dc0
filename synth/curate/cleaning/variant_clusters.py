"""Finds the true copies in clusters of similar documents. The variants' texts wait on disk."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from synth.curate.cleaning.letters import letters_of
from synth.curate.cleaning.variants import body_of, figures_of, is_variant, model_of

_MOST_COMPARED = 4  # of the latest variants with the same digits


class Member(NamedTuple):
    number: int
    cluster: int  # the number of its first member
    text: str
    title: str


def copies_among(members: Iterable[Member]) -> Iterator[tuple[int, int]]:
    """Pairs of a copy and the earlier member that stays for it. `members` are in order.

    A cluster may be 100,000 data sheets from one template, so each is compared with a few: those
    with its very letters, the latest with its digits, and the cluster's first.
    """
    alike: dict[int, list[int]] = defaultdict(list)  # by a hash of a cluster and a trait
    offsets: dict[int, int] = {}
    with tempfile.TemporaryFile() as shelf:

        def repeats(number: int, body: str, named: list[str]) -> bool:
            shelf.seek(offsets[number])
            old, old_named = pickle.load(shelf)
            return not (named and old_named and named != old_named) and not is_variant(old, body)

        for number, cluster, text, title in members:
            body, named = body_of(text), model_of(title)
            traits = [letters_of(body)[0].tobytes(), figures_of(body)]
            groups = [alike[hash((cluster, trait))] for trait in traits]
            likely = [other for group in groups for other in group[-_MOST_COMPARED:]]
            candidates = dict.fromkeys([*likely, cluster] if cluster != number else [])
            original = next((x for x in candidates if repeats(x, body, named)), None)
            if original is not None:
                yield number, original
                continue
            offsets[number] = shelf.seek(0, 2)
            pickle.dump((body, named), shelf)
            for group in groups:
                group.append(number)
