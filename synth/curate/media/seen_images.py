"""Finds an image among earlier ones: by its hash, and then by its pixels."""

from array import array
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from synth.curate.media.decoding import read_image
from synth.curate.media.options import Preparing
from synth.curate.media.pixels import is_deep
from synth.curate.media.spectra import Floats

_COMPARED = 5  # of the nearest hashes
_SIDE = 128


class SeenImages:
    def __init__(self, options: Preparing) -> None:
        self._options = options
        self._hashes = defaultdict[str, "array[int]"](lambda: array("Q"))
        self._paths = defaultdict[str, list[Path]](list)
        self._small = lru_cache(256)(self._thumbnail)

    def earlier_copy(self, group: str, path: Path, bits: int) -> Path | None:
        """An earlier image of `group` that looks the same. With none, this one is remembered."""
        hashes, paths = self._hashes[group], self._paths[group]
        distances = np.bitwise_count(np.frombuffer(hashes, np.uint64) ^ np.uint64(bits))
        near = np.flatnonzero(distances.astype(int) <= self._options.duplicate_bits)
        for other in (paths[int(x)] for x in near[distances[near].argsort()[:_COMPARED]]):
            if _look_alike(self._small(path), self._small(other)):
                return other
        hashes.append(bits)
        paths.append(path)
        return None

    def _thumbnail(self, path: Path) -> Floats:
        image = read_image(path, self._options)
        image = image.convert("F" if is_deep(image) else "RGBA")
        small = image.resize((_SIDE, _SIDE), Image.Resampling.BOX)
        return np.atleast_3d(np.asarray(small, np.float32))


def _look_alike(one: Floats, other: Floats) -> bool:
    """Whether two thumbnails match. A hash misses colour, and confuses pages of text."""
    if one.shape != other.shape:
        return False
    contrast = one.std((0, 1)).max()
    return bool(np.sqrt(((one - other) ** 2).mean((0, 1))).max() <= 0.25 * contrast + 1)
