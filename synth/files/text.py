"""Opens files as bytes or as text, decompressing them and detecting their encoding."""

import io
import lzma
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

import chardet
from xopen import xopen

from synth.errors import SynthError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd  # comes with xopen

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
FENCE = re.compile(r"```\w*\s*")  # left around rows that were copied from a chat
_SAMPLE_BYTES = 100_000
# Only these: among all code pages, a few accented letters fit many, and damaged UTF-8 fits some.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("gb18030", "big5hkscs", "cp932", "cp1252"),
)


def format_of(path: Path) -> str:
    """The lower-case suffix, ignoring that of compression: ".jsonl" for A.JSONL.gz."""
    if path.suffix.lower() in COMPRESSIONS:
        path = path.with_suffix("")
    return path.suffix.lower()


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """Open a file, decompressed. A damaged or unreadable one raises `SynthError`."""
    try:
        with xopen(path, "rb", threads=0) as file:
            yield file
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError) as error:
        raise SynthError(f"{path} cannot be read ({error}). Check or replace the file.") from error


@contextmanager
def open_text(path: Path, errors: str = "strict") -> Iterator[TextIO]:
    """Open a file as text in its detected encoding. Every line ending becomes a line feed."""
    guess = chardet.detect(_sample(path), include_encodings=_ENCODINGS, no_match_encoding="utf-8")
    if (found := guess["encoding"]) is None:
        raise SynthError(f"{path} is not a text file. Check its name, or save it as UTF-8.")
    try:
        with open_bytes(path) as file:
            yield io.TextIOWrapper(file, found, errors)
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 30) : error.end].decode(error.encoding, "replace")
        raise SynthError(
            f"{path} stops being {found} at {near!r}. Save all of it as UTF-8."
        ) from None


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def _sample(path: Path) -> bytes:
    """Bytes to detect the encoding by. Blocks of plain ASCII are skipped: they fit any."""
    with open_bytes(path) as file:
        while block := file.read(_SAMPLE_BYTES):
            if not block.isascii() or b"\0" in block:
                return block + file.read(_SAMPLE_BYTES)
    return b""
