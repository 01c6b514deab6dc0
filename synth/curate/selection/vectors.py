"""One vector for each row, on disk: the user's own, or embeddings that the run folder keeps."""

from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from synth.core.errors import SynthError
from synth.core.records import Example
from synth.io.runs.folder import RunWriter
from synth.text.embeddings import Vectors
from synth.text.meanings import Meanings
from synth.text.vector_pool import BLOCK


class RowVectors:
    def __init__(self, path: Path, rows: int) -> None:
        try:
            self._array = array = np.load(path, mmap_mode="r")
            is_table = array.ndim == 2 and array.dtype.kind in "fi"
        except (ValueError, AttributeError, EOFError):
            is_table = False
        if not is_table:
            raise SynthError(f"{path} is not a table of numbers. Save one with numpy.save.")
        if len(array) != rows:
            raise SynthError(
                f"{path} has {len(array):,} vectors, and the input {rows:,} readable rows. "
                "Give one for each, in order."
            )
        self._path = path

    def __len__(self) -> int:
        return len(self._array)

    def sample(self) -> Vectors:
        """One block, spread over all rows."""
        return self[np.linspace(0, len(self) - 1, min(len(self), BLOCK)).astype(np.int64)]

    def __getitem__(self, places: NDArray[Any]) -> Vectors:
        """The vectors at `places`, scaled to length 1."""
        vectors: Vectors = self._array[places].astype(np.float32)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        for at in places[~(np.isfinite(lengths) & (lengths > 0))[:, 0]]:
            raise SynthError(f"{self._path}, vector {at + 1:,}, is zero or not finite. Mend it.")
        vectors /= lengths
        return vectors


def embed(
    examples: Iterable[Example], rows: int, load: Callable[[], Meanings], run: RunWriter, key: str
) -> Path:
    """Embed the rows into a file of the run's folder. A rerun with the same `key` resumes it."""
    path, count = run.path / f".vectors-{key}.npy", run.path / f".vectors-{key}.count"
    for old in set(run.path.glob(".vectors-*")) - {path, count}:
        old.unlink()
    done = int(count.read_text() or 0) if count.is_file() and path.is_file() else 0
    if done == rows:
        return path
    meanings, rest = load(), islice(examples, done, None)
    array = np.load(path, mmap_mode="r+") if done else None
    while block := list(islice(rest, BLOCK)):
        run.progress.activity = f"embedded {done:,} of {rows:,}"
        vectors = meanings.vectors(block)
        if array is None:
            shape = rows, vectors.shape[1]
            array = np.lib.format.open_memmap(path, "w+", np.float16, shape)
        array[done : done + len(block)] = vectors
        array.flush()
        count.write_text(str(done := done + len(block)))
    run.progress.activity = ""
    return path
