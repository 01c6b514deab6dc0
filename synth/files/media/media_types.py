"""Finds a record's image or video, and tells its type by its first bytes and not by its name."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

# SVG is left out because it can hold scripts.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/bmp": rb"BM....\0\0\0\0",
    "image/avif": rb"....ftypavi[fs]",
    "video/mp4": rb"\0\0..ftyp",
    "video/webm": rb"\x1a\x45\xdf\xa3",
}


def find_media(name: str, roots: Sequence[Path]) -> tuple[Path, str] | None:
    """The file and its content type. A URL is never fetched."""
    for root in roots:
        with suppress(OSError, ValueError):  # records may hold any text as a path
            if (path := root / name).is_file():
                with path.open("rb") as file:
                    head = file.read(16)
                for kind, signature in _SIGNATURES.items():
                    if re.match(signature, head, re.DOTALL):
                        return path, kind
    return None
