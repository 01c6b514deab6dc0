"""How much of a text repeats itself: the measures of Gopher (Rae et al., 2021, table A1).

Each is a share from 0 to 1. Blank lines, and n-grams seen once, are not repetition.
"""

import re
from collections.abc import Iterable, Sequence
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
MULTIPLIER = 0x9E3779B97F4A7C15
_BLANK_LINE = re.compile(r"\n\s*\n")


def word_hashes(words: Sequence[str]) -> Hashes:
    """Unlike `hash`, the same in every process."""
    return np.fromiter(map(crc32, map(str.encode, words)), np.uint64, len(words))


def repeated_parts(parts: Iterable[str]) -> tuple[float, float]:
    """The share of the parts that repeat an earlier one, and the share of their characters."""
    filled = [part for part in map(str.strip, parts) if part]
    distinct = set(filled)
    if len(distinct) == len(filled):
        return 0.0, 0.0
    return 1 - len(distinct) / len(filled), 1 - sum(map(len, distinct)) / sum(map(len, filled))


def line_repetition(text: str) -> dict[str, float]:
    lines, line_chars = repeated_parts(text.split("\n"))
    paragraphs, paragraph_chars = repeated_parts(_BLANK_LINE.split(text)) if lines else (0.0, 0.0)
    return {
        "repeated_lines": lines,
        "repeated_paragraphs": paragraphs,
        "repeated_line_chars": line_chars,
        "repeated_paragraph_chars": paragraph_chars,
    }


_NGRAM_MEASURES = {n: f"top_{n}gram" if n < 5 else f"repeated_{n}grams" for n in range(2, 11)}


def ngram_repetition(words: Sequence[str]) -> dict[str, float]:
    """The share of the words' characters that lie in the commonest n-gram (`top_2gram` to
    `top_4gram`), or in an n-gram seen before (`repeated_5grams` to `repeated_10grams`)."""
    shares = dict.fromkeys(_NGRAM_MEASURES.values(), 0.0)
    offsets = np.zeros(len(words) + 1, np.int64)
    np.fromiter(map(len, words), np.int64, len(words)).cumsum(out=offsets[1:])
    grams = hashes = word_hashes(words)
    starts = np.arange(len(words))
    for n, name in _NGRAM_MEASURES.items():
        fits = starts <= len(words) - n
        starts = starts[fits]
        grams = grams[fits] * np.uint64(MULTIPLIER) + hashes[starts + (n - 1)]
        order = grams.argsort(kind="stable")
        grams, starts = grams[order], starts[order]
        again = np.zeros(len(grams) + 1, bool)
        again[1:-1] = grams[1:] == grams[:-1]
        if not again.any():
            break
        if n < 5:
            edges = (~again).nonzero()[0]
            top = (edges[1:] - edges[:-1]).argmax()
            counted = starts[edges[top] : edges[top + 1]]
        else:
            counted = np.sort(starts[again[:-1]])
        ends = counted + n
        np.minimum(ends[:-1], counted[1:], out=ends[:-1])  # overlaps count once
        shares[name] = float((offsets[ends] - offsets[counted]).sum() / max(offsets[-1], 1))
        # Only an n-gram that repeats can start a longer one that does.
        repeats = again[:-1] | again[1:]
        grams, starts = grams[repeats], starts[repeats]
    return shares
