"""Finds text in a JSON Lines file with no index, so nothing is built and nothing goes stale."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

_BLOCK = 1 << 20
_TERM = re.compile(r'["“]([^"”]+)["”]|(\S+)')
_SKELETON = re.compile(rb'"role":"\w+"|"\w+":')


def terms_of(query: str) -> list[str]:
    """Lower-case words and "quoted phrases", all of which a record must hold."""
    return [(phrase or word).lower() for phrase, word in _TERM.findall(query)]


def candidates(
    path: Path, start: int, terms: Sequence[str], also: Collection[int] = ()
) -> Iterator[tuple[int, bytes]]:
    """The offset and bytes of each line that may hold every term, or that starts at one of `also`.

    After each block comes its end and an empty line, so that the caller can stop there.
    """
    is_latin = all(c.isascii() or c == c.upper() for c in "".join(terms))
    bits = 0x20 if is_latin else 0x21  # Greek and Cyrillic need the second
    needles = [needle for term in terms for needle in _needles(term, bits)] or [b""]
    needles.sort(key=len, reverse=True)
    with path.open("rb") as file:
        # A search for "assistant" must not stop at every line.
        parts = set(_SKELETON.findall(file.readline(_BLOCK))) if terms else set()
        words = [term for term in terms if term.isidentifier()]
        skeleton = [p for p in parts if any(term.encode(errors="ignore") in p for term in words)]
        file.seek(start)
        while block := file.read(_BLOCK) + file.readline():
            text = block
            for part in skeleton:
                text = text.replace(part, b" " * len(part))
            starts = set(_lines_with(block, _folded(text, bits), needles))
            starts.update(at - start for at in also if start <= at < start + len(block))
            for at in sorted(starts):
                yield start + at, block[at : block.find(b"\n", at) + 1 or None]
            start += len(block)
            yield start, b""


def _lines_with(block: bytes, folded: bytes, needles: Sequence[bytes]) -> Iterator[int]:
    end = 0 if all(needle in folded for needle in needles[1:]) else len(block)
    while end < len(block) and (at := folded.find(needles[0], end)) >= 0:
        begin, end = block.rfind(b"\n", 0, at) + 1, block.find(b"\n", at) + 1 or len(block)
        if all(folded.find(needle, begin, end) >= 0 for needle in needles[1:]):
            yield begin


def _needles(term: str, bits: int) -> list[bytes]:
    """Stretches of a term that are sure to be in the bytes of a line that holds it."""

    def spelled(character: str) -> str:
        if character in '"\\':  # escaped once in a message, and twice in meta.extra
            return f"\\\n\\{character}"
        if not character.isprintable():
            return "\n"
        lower, upper = (_folded(case.encode(), bits) for case in (character, character.upper()))
        return character if lower == upper else "\n"

    return [_folded(part.encode(), bits) for part in "".join(map(spelled, term)).split("\n")]


def _folded(data: bytes, bits: int) -> bytes:
    """Setting bits equates the cases of a letter, far faster than `lower`."""
    return (np.frombuffer(data, np.uint8) | bits).tobytes()
