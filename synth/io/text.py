"""Opens files as bytes or as text. This is the one place where bytes become text."""

import io
import lzma
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import chardet
from xopen import xopen

from synth.core.errors import SynthError
from synth.core.input_log import check_state, expected_state, note_input

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd  # comes with xopen

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
FENCE = re.compile(r"```\w*\s*")  # left around rows that were copied from a chat
MAX_LINE_CHARS = 20_000_000
_SAMPLE_BYTES = 100_000
_GUESSED = "Read in a guessed encoding: {}. If letters look wrong, save the file as UTF-8."


def format_of(path: Path) -> str:
    """The lower-case suffix, ignoring that of compression: ".jsonl" for A.JSONL.gz."""
    if path.suffix.lower() in COMPRESSIONS:
        path = path.with_suffix("")
    return path.suffix.lower()


class _Unchanging(io.FileIO):
    """Gives no byte of a file that has changed since this command first read it."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._check = partial(check_state, path, self.fileno(), expected_state(path, self.fileno()))

    def readinto(self, buffer: Any) -> int | None:
        count = super().readinto(buffer)
        self._check()
        return count

    def readall(self) -> bytes:
        data = super().readall()
        self._check()
        return data


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """Open a file, decompressed. A damaged or unreadable one raises `SynthError`."""
    try:
        stored = io.BufferedReader(_Unchanging(path), 1 << 16)
        with stored, xopen(stored, "rb", threads=0) as file:
            yield file
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError) as error:
        raise SynthError(f"{path} cannot be read ({error}). Check or replace the file.") from error


@lru_cache(maxsize=4)  # a command opens a file several times
def encoding_of(sample: bytes) -> str | None:
    """None if the bytes are no text. A page's charset tag counts."""
    # A few cut characters in UTF-8 are left out, or they would rule it out for all the text.
    whole = sample.decode(errors="ignore")
    if 0 < len(sample) - len(whole.encode()) < len(whole) - len(whole.encode("ascii", "ignore")):
        sample = whole.encode()
    web = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(sample, False, web, max_bytes=len(sample) or 1, prefer_superset=True)
    return found["encoding"] if sample else "utf-8"


@contextmanager
def open_text(path: Path, errors: str = "strict") -> Iterator[TextIO]:
    """Open a file as text in its detected encoding. Every line ending becomes a line feed."""
    if (found := encoding_of(_sample(path))) is None:
        raise SynthError(f"{path} is not a text file. Check its name, or save it as UTF-8.")
    if not found.lower().startswith("utf"):
        note_input(_GUESSED, [f"{path} as {found}"])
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


def text_lines(path: Path) -> Iterator[str]:
    with open_text(path) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARS), ""), 1):
            if len(line) == MAX_LINE_CHARS:
                raise line_too_long(path, number)
            yield line


def line_too_long(path: Path, number: int) -> SynthError:
    return SynthError(
        f"{path}, line {number}, starts a row of over {MAX_LINE_CHARS:,} characters. Split it."
    )


def _sample(path: Path) -> bytes:
    """Bytes to detect the encoding by. Blocks of plain ASCII are skipped: they fit any."""
    with open_bytes(path) as file:
        while block := file.read(_SAMPLE_BYTES):
            if not block.isascii() or b"\0" in block:
                return block + file.read(_SAMPLE_BYTES)
    return b""
