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
    needles = sorted(filter(None, map(_needle, terms)), key=len, reverse=True) or [b""]
    with path.open("rb") as file:
        # A search for "assistant" must not stop at every line.
        parts = set(_SKELETON.findall(file.readline(_BLOCK))) if terms else set()
        skeleton = [p for p in parts if any(n in _folded(p.replace(b'"', b"")) for n in needles)]
        file.seek(start)
        while block := file.read(_BLOCK) + file.readline():
            text = block
            for part in skeleton:
                text = text.replace(part, b" " * len(part))
            starts = set(_lines_with(block, _folded(text), needles))
            starts.update(at - start for at in also if start <= at < start + len(block))
            for at in sorted(starts):
                yield start + at, block[at : block.find(b"\n", at) + 1 or None]
            start += len(block)
            yield start, b""


def _lines_with(block: bytes, folded: bytes, needles: Sequence[bytes]) -> Iterator[int]:
    end = 0
    while end < len(block) and (at := folded.find(needles[0], end)) >= 0:
        begin, end = block.rfind(b"\n", 0, at) + 1, block.find(b"\n", at) + 1 or len(block)
        if all(folded.find(needle, begin, end) >= 0 for needle in needles[1:]):
            yield begin


def _needle(term: str) -> bytes:
    """The longest stretch of a term that is sure to be in the bytes of a line that holds it."""
    plain = "".join(c if _is_plain(c) else "\n" for c in term)
    return _folded(max(plain.split("\n"), key=len).encode(errors="ignore"))


def _is_plain(character: str) -> bool:
    """JSON escapes some characters, and `_folded` does not equate the cases of some."""
    if character in '"\\' or not character.isprintable():
        return False
    return _folded(character.encode()) == _folded(character.upper().encode())


def _folded(data: bytes) -> bytes:
    """Setting one bit equates the cases of Latin letters, far faster than `lower`."""
    return (np.frombuffer(data, np.uint8) | 0x20).tobytes()
