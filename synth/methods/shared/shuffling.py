"""Deals an input of any size in a seeded order, holding it on disk."""

import hashlib
import pickle
import random
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from synth.core.records import Document, Example, Rejection

R = TypeVar("R", bound=Example | Document)


def shuffled(
    records: Iterable[R | Rejection],
    seed: int,
    split: Callable[[R], Iterable[R | Rejection]] | None = None,
    draws: Callable[[R], int] = lambda _: 1,
) -> Iterator[R | Rejection]:
    """The input's rejections, then its records, or the parts that `split` makes of them.

    A record has `draws` places in the order. They depend on its id alone, so adding records
    moves no others. It is split when it is first drawn, and each draw deals a share of the parts.
    """
    with tempfile.TemporaryFile() as shelf:

        def put(thing: object) -> int:
            offset = shelf.seek(0, 2)
            pickle.dump(thing, shelf)
            return offset

        def get(offset: int) -> Any:
            shelf.seek(offset)
            return pickle.load(shelf)

        ranks, offsets = array("Q"), array("Q")
        for record in records:
            if isinstance(record, Rejection):
                yield record
                continue
            count = draws(record)
            ranks.frombytes(hashlib.shake_128(f"{seed} {record.id}".encode()).digest(8 * count))
            offsets.extend([put(record)] * count)

        opened: dict[int, tuple[array[int], int]] = {}  # the parts and the draws that are left
        for draw in np.argsort(ranks, kind="stable"):
            offset = offsets[draw]
            if split is None:
                yield get(offset)
                continue
            if offset not in opened:
                whole = get(offset)
                opened[offset] = array("Q", map(put, split(whole))), draws(whole)
                random.Random(f"{seed} {whole.id}").shuffle(opened[offset][0])
            parts, left = opened.pop(offset)
            for _ in range(-(-len(parts) // left)):
                yield get(parts.pop())
            if left > 1:
                opened[offset] = parts, left - 1
