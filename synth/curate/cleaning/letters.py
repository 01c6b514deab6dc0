"""Text as arrays of code points, so that hashing every window of it needs no Python loop."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from synth.text.repetition import MULTIPLIER, Hashes

Codes = NDArray[np.uint32]
Indices = NDArray[np.int64]
_UNSPACED = ((0x3040, 0x30FF), (0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x323AF))


@cache
def _tables() -> tuple[NDArray[np.bool_], Codes, NDArray[np.bool_]]:
    codes = np.arange(0x110000, dtype=np.uint32)
    lower, unspaced = codes.copy(), np.zeros(len(codes), bool)
    for code in np.flatnonzero(np.strings.isupper(codes.view("U1"))).tolist():
        lower[code] = ord(chr(code).lower()[0])
    for first, last in _UNSPACED:
        unspaced[first : last + 1] = True
    return np.strings.isalnum(codes.view("U1")), lower, unspaced


def code_points(text: str) -> Codes:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


def letters_of(text: str) -> tuple[Codes, Indices]:
    """The letters and digits in lower case, and where in the text each stands."""
    is_letter, lower, _ = _tables()
    codes = code_points(text)
    places = is_letter.take(codes).nonzero()[0]
    return lower.take(codes.take(places)), places


def token_edges(letters: Codes, places: Indices) -> Indices:
    """Where in `letters` each word, or Han or kana character, starts; then the end."""
    alone = _tables()[2].take(letters)
    starts = np.ones(len(letters) + 1, bool)
    starts[1:-1] = (places[1:] > places[:-1] + 1) | alone[1:] | alone[:-1]
    return starts.nonzero()[0]


def widened(letters: Codes) -> Codes:
    """The letters with each Han or kana character doubled: it says as much as two letters."""
    wide = _tables()[2].take(letters)
    return letters.repeat(wide + 1) if wide.any() else letters


def span_hashes(values: Codes | Hashes, starts: Indices | slice, ends: Indices | slice) -> Hashes:
    """A polynomial hash of each values[start:end], from differences of prefix sums."""
    powers, inverses = _powers(max(len(values), 1 << 16).bit_length())
    size = len(values) + 1
    sums = np.zeros(size, np.uint64)
    np.cumsum(values * powers[: size - 1], out=sums[1:])
    hashes: Hashes = (sums[ends] - sums[starts]) * inverses[:size][starts]
    hashes ^= hashes >> np.uint64(32)
    return hashes * np.uint64(MULTIPLIER)


def window_hashes(values: Codes | Hashes, width: int) -> Hashes:
    """A hash of every run of `width` values."""
    return span_hashes(values, slice(max(len(values) + 1 - width, 0)), slice(width, None))


@cache
def _powers(bits: int) -> list[Hashes]:
    bases = MULTIPLIER, pow(MULTIPLIER, -1, 1 << 64)
    return [np.full(1 << bits, base, np.uint64).cumprod() for base in bases]
