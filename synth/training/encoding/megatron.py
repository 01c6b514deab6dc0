"""Megatron's indexed dataset: all token ids end to end in PREFIX.bin, and their index."""

import struct
from array import array
from pathlib import Path
from typing import Self

import numpy as np

from synth.training.encoding.samples import Sample

_HEADER = b"MMIDIDX\0\0" + struct.pack("<Q", 1)
_TYPE_CODES = {"<u2": 8, "<i4": 4}
_SMALL_VOCABULARY = 65_500


class MegatronWriter:
    """Each document is one sequence. Only their lengths are held in memory."""

    def __init__(self, tokens: Path, index: Path, vocabulary: int) -> None:
        self._type = "<u2" if vocabulary < _SMALL_VOCABULARY else "<i4"
        self._file, self._index, self._lengths = tokens.open("wb"), index, array("i")

    @property
    def rows(self) -> int:
        return len(self._lengths)

    def add(self, sample: Sample) -> None:
        self._file.write(np.asarray(sample.ids).astype(self._type).tobytes())
        self._lengths.append(len(sample.ids))

    add_document = add

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        lengths = np.asarray(self._lengths).astype("<i8")
        offsets = (lengths.cumsum() - lengths) * np.dtype(self._type).itemsize
        counts = struct.pack("<BQQ", _TYPE_CODES[self._type], self.rows, self.rows + 1)
        parts = (lengths.astype("<i4"), offsets, np.arange(self.rows + 1, dtype="<i8"))
        self._index.write_bytes(_HEADER + counts + b"".join(part.tobytes() for part in parts))
