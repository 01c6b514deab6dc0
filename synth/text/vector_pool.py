"""Keeps each vector that is close to no kept one. Small pools are exact, and large ones indexed."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from math import gcd, isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from synth.core.errors import require
from synth.text.embeddings import Vectors

BLOCK = 1024  # the most vectors to admit at once
EXACT_UP_TO = 16_384
Match = tuple[Any, float]  # the key of a kept vector, and the cosine with it
_GROWTH = 4  # an index's cells are laid out anew each time it has grown this much
_PROBES, _SHORT_LIST = 8, 16  # cells that are searched, and their vectors that are compared in full


class VectorPool:
    """Vectors have length 1. Only those of one group are compared."""

    def __init__(self, threshold: float) -> None:
        self._threshold = min(threshold, 0.999) - 1e-6  # equal vectors must match, in 16 bits too
        self._groups: dict[int, _Kept] = defaultdict(_Kept)

    def admit(
        self, vectors: Vectors, groups: NDArray[np.int64], keys: Sequence[Any]
    ) -> list[Match | None]:
        """For each, the kept vector that it repeats, or None if it is kept."""
        places, matches = defaultdict(list), dict[int, Match | None]()
        for place, group in enumerate(groups.tolist()):
            places[group].append(place)
        for group, own in places.items():
            found = self._admit(self._groups[group], vectors[own], [keys[at] for at in own])
            matches |= zip(own, found, strict=True)
        return [matches[place] for place in range(len(keys))]

    def _admit(self, kept: "_Kept", vectors: Vectors, keys: list[Any]) -> list[Match | None]:
        matches: list[Match | None] = [None] * len(keys)
        if kept.keys:
            cosines, nearest = kept.nearest(vectors)
            for at in np.flatnonzero(cosines >= self._threshold).tolist():
                matches[at] = kept.keys[nearest[at]], float(cosines[at])
        is_new = np.array([match is None for match in matches])
        among = vectors @ vectors.T
        for at in np.flatnonzero(np.tril(among >= self._threshold, -1).any(1)).tolist():
            earlier = np.where(is_new[:at], among[at, :at], -1)
            best, old = int(earlier.argmax()), matches[at]
            if earlier[best] >= (old[1] if old else self._threshold):
                matches[at], is_new[at] = (keys[best], float(earlier[best])), False
        kept.add(vectors[is_new], list(compress(keys, is_new)))
        return matches


class _Kept:
    __slots__ = ("_index", "_laid_out_at", "_vectors", "keys")

    def __init__(self) -> None:
        self.keys: list[Any] = []
        self._vectors: Any = None
        self._index: Any = None
        self._laid_out_at = EXACT_UP_TO // _GROWTH

    def nearest(self, vectors: Vectors) -> tuple[Vectors, NDArray[np.int64]]:
        if self._index:
            cosines, places = self._index.search(vectors, 1)
            return cosines[:, 0], places[:, 0]
        cosines = vectors @ self._vectors[: len(self.keys)].T
        return cosines.max(1), cosines.argmax(1)

    def add(self, vectors: Vectors, keys: list[Any]) -> None:
        before = len(self.keys)
        self.keys += keys
        if self._index:
            self._index.add(vectors)
        elif self._vectors is None:
            self._vectors = vectors
        else:
            if len(self.keys) > len(self._vectors):
                self._vectors = np.resize(self._vectors, (2 * len(self.keys), vectors.shape[1]))
            self._vectors[before : len(self.keys)] = vectors
        if len(self.keys) > _GROWTH * self._laid_out_at:
            self._lay_out(vectors.shape[1])

    def _lay_out(self, width: int) -> None:
        """An inverted file, which unlike a graph gives the same answers on any number of cores.

        Its cells hold short codes, which are far quicker to scan than the vectors themselves.
        """
        faiss, count = require("faiss", "embed"), len(self.keys)
        old, cells = self._index, min(4 * isqrt(count), count // 40)

        def stored(places: NDArray[np.int64]) -> Any:
            return old.reconstruct_batch(places) if old else self._vectors[places]

        kind = f"IVF{cells},PQ{width // gcd(width, 4)}x4fs,Refine(SQfp16)"
        index = faiss.index_factory(width, kind, faiss.METRIC_INNER_PRODUCT)
        index.k_factor, rough = _SHORT_LIST, faiss.downcast_index(index.base_index)
        rough.nprobe, rough.cp.spherical, rough.cp.min_points_per_centroid = _PROBES, True, 1
        rough.cp.niter = rough.pq.cp.niter = 6
        index.train(stored(np.linspace(0, count - 1, 24 * cells).astype(np.int64)))
        for start in range(0, count, EXACT_UP_TO):
            index.add(stored(np.arange(start, min(start + EXACT_UP_TO, count))))
        self._index, self._vectors, self._laid_out_at = index, None, count
