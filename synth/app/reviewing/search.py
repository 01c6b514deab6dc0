"""Finds text in a JSON Lines file with no index, so nothing is built and nothing goes stale."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

_BLOCK = 1 << 20
_TERM = re.compile(r'["“]([^"”]+)["”]|(\S+)')
# Those of every record. The keys of a call's arguments are the user's, and are searched.
_JSON_KEYS = re.compile(
    rb'"role":"\w+"|"(?:messages|content|meta|extra|record|strategy|parent|lang|stage|detail)":'
)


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
    pieces = [piece for term in terms for piece in _pieces(term, bits)] or [b""]
    pieces.sort(key=len, reverse=True)
    with path.open("rb") as file:
        # A search for "assistant" must not stop at every line.
        parts = set(_JSON_KEYS.findall(file.readline(_BLOCK))) if terms else set()
        words = [term for term in terms if term.isidentifier()]
        keys = [p for p in parts if any(term.encode(errors="ignore") in p for term in words)]
        file.seek(start)
        while block := file.read(_BLOCK) + file.readline():
            text = block
            for part in keys:
                text = text.replace(part, b" " * len(part))
            starts = set(_lines_with(block, _folded(text, bits), pieces))
            starts.update(at - start for at in also if start <= at < start + len(block))
            for at in sorted(starts):
                yield start + at, block[at : block.find(b"\n", at) + 1 or None]
            start += len(block)
            yield start, b""


def _lines_with(block: bytes, folded: bytes, pieces: Sequence[bytes]) -> Iterator[int]:
    end = 0 if all(piece in folded for piece in pieces[1:]) else len(block)
    while end < len(block) and (at := folded.find(pieces[0], end)) >= 0:
        begin, end = block.rfind(b"\n", 0, at) + 1, block.find(b"\n", at) + 1 or len(block)
        if all(folded.find(piece, begin, end) >= 0 for piece in pieces[1:]):
            yield begin


def _pieces(term: str, bits: int) -> list[bytes]:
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
    """`data` with `bits` set in every byte, which equates letter cases far faster than `lower`."""
    return (np.frombuffer(data, np.uint8) | bits).tobytes()
