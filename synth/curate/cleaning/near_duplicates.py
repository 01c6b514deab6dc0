"""Near-duplicates by locality-sensitive hashing. Clusters are transitive."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import reduce
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from synth.core.errors import require
from synth.core.records import Reject
from synth.curate.cleaning.draft import Draft
from synth.curate.cleaning.duplicates import Comparison, Repeat, Shards, Texts
from synth.curate.cleaning.letters import Indices, widened, window_hashes
from synth.curate.cleaning.variant_clusters import Member, copies_among
from synth.text.repetition import Hashes

Signatures = NDArray[Any]
_NEIGHBOURS = 32  # each document is compared with this many others of its bucket, at most
_PAIRS_AT_ONCE = 1 << 16
_HASHES = 256
_SHINGLE_LETTERS = 10


class NearDedup(Comparison):
    """Compares signatures (from `keys`) only where a band, a part of the signature, is equal."""

    @abstractmethod
    def _bands(self, signatures: Signatures) -> Iterator[Hashes]: ...

    @abstractmethod
    def _similarity(self, left: Signatures, right: Signatures) -> NDArray[np.float64]: ...

    @abstractmethod
    def _least_similarity(self) -> float: ...

    def find(self, shards: Shards) -> Iterator[Indices]:
        parts = [part for part in shards() if len(part[0])]
        if not parts:
            return
        signatures, owners = map(np.concatenate, zip(*parts, strict=True))
        del parts

        def similarity(left: Indices, right: Indices) -> NDArray[np.float64]:
            at = np.arange(_PAIRS_AT_ONCE, len(left), _PAIRS_AT_ONCE)
            pairs = zip(np.split(left, at), np.split(right, at), strict=True)
            return np.concatenate(
                [self._similarity(signatures[a], signatures[b]) for a, b in pairs]
            )

        roots = np.arange(len(owners))
        for band in self._bands(signatures):
            for left, right in _candidates(band, roots):
                alike = similarity(left, right) >= self._least_similarity()
                merge(roots, left[alike], right[alike])
        copies = np.flatnonzero(roots != np.arange(len(roots)))
        percent = (similarity(copies, roots[copies]) * 100).astype(np.int64)
        yield np.column_stack([owners[copies], owners[roots[copies]], percent, percent])

    def settle(self, draft: Draft, matches: list[Repeat]) -> str:
        similarity, least = matches[0].start / 100, self._least_similarity()
        chain = ", joined through other copies" if similarity + 0.01 <= least else ""
        detail = f"Matches {matches[0]}: similarity {similarity}, threshold {least:.2g}{chain}"
        raise Reject("near_duplicate", detail)


def _candidates(band: Hashes, roots: Indices) -> Iterator[tuple[Indices, Indices]]:
    """Pairs that share a bucket and are not yet in one cluster."""
    order = band.argsort(kind="stable")
    buckets = np.append(0, np.cumsum(band[order[1:]] != band[order[:-1]]))
    for gap in range(1, _NEIGHBOURS + 1):
        mixed = (buckets[1:] == buckets[:-1]) & (roots[order[1:]] != roots[order[:-1]])
        if not mixed.any():
            return
        unsettled = np.isin(buckets, buckets[1:][mixed], kind="table")
        order, buckets = order[unsettled], buckets[unsettled]
        left, right = order[:-gap], order[gap:]
        pairs = (buckets[:-gap] == buckets[gap:]) & (roots[left] != roots[right])
        yield left[pairs], right[pairs]


def merge(roots: Indices, left: Indices, right: Indices) -> None:
    """Union-find on arrays. Each element's root is the lowest element of its cluster."""
    while (roots[left] != roots[right]).any():
        a, b = roots[left], roots[right]
        np.minimum.at(roots, np.maximum(a, b), np.minimum(a, b))
        while ((above := roots[roots]) != roots).any():
            roots[:] = above


def minima(shingles: Hashes) -> Signatures:
    minhash = require("rensa", "clean").RMinHash
    found = minhash.digest_matrix_from_flat_token_hashes(shingles, [0, len(shingles)], _HASHES, 1)
    return np.array(found.to_rows(), np.uint32)


class MinhashSearch(NearDedup):
    """MinHash, keeping 8 bits of each minimum (Li and König, 2010)."""

    @abstractmethod
    def _minima(self, draft: Draft) -> list[Signatures]:
        """The MinHash minima of each piece of the document."""

    def keys(self, draft: Draft) -> Signatures:
        if not (pieces := self._minima(draft)):
            return np.empty((0, _HASHES), np.uint8)
        return (reduce(np.minimum, pieces) * np.uint32(0x9E3779B1) >> 24).astype(np.uint8)

    def _bands(self, signatures: Signatures) -> Iterator[Hashes]:
        # The widest band that still brings up 99 in 100 of the pairs at the threshold.
        least = self._least_similarity()
        fits = (n for n in range(8, 0, -1) if (1 - least**n) ** (_HASHES // n) < 0.01)
        width = next(fits)
        band = np.zeros((len(signatures), 8), np.uint8)
        for start in range(0, _HASHES - width + 1, width):
            band[:, :width] = signatures[:, start : start + width]
            yield band.view(np.uint64)[:, 0]

    def _similarity(self, left: Signatures, right: Signatures) -> NDArray[np.float64]:
        shares: NDArray[np.float64] = (left == right).mean(axis=1)
        return shares


class MinhashDedup(MinhashSearch):
    """Drops near-duplicates by MinHash over runs of letters.

    Runs of five words would be too brittle: one wrong letter in 100 spoils a quarter of them.
    """

    threshold: Annotated[float, Field(ge=0.4, le=1)] = 0.7
    keep_variants: bool = True  # those that differ in a figure, a name or a negation

    def confirmed(self, found: Indices, texts: Texts) -> Indices:
        if not self.keep_variants:
            return found
        rows = {row[0]: row for row in found.tolist()}
        members = (
            Member(number, rows[number][1] if number in rows else number, text, title)
            for number, text, title in texts(np.unique(found[:, :2]).tolist())
        )
        copies = [[copy, original, *rows[copy][2:]] for copy, original in copies_among(members)]
        return np.array(copies, np.int64).reshape(-1, 4)

    def _minima(self, draft: Draft) -> list[Signatures]:
        pieces = (widened(piece) for piece in draft._letter_pieces() if len(piece))
        return [minima(window_hashes(x, min(_SHINGLE_LETTERS, len(x)))) for x in pieces]

    def _least_similarity(self) -> float:
        return self.threshold
