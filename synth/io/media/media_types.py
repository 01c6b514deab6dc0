"""Finds a record's media file, and tells its type by its first bytes and not by its name."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

MEDIA_MARK = re.compile(r"<(?:image|video|audio)>")
# SVG is left out because it can hold scripts.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/bmp": rb"BM....\0\0\0\0",
    "image/avif": rb"....ftypavi[fs]",
    "audio/mp4": rb"\0\0..ftypM4A",
    "audio/wav": rb"RIFF....WAVE",
    "audio/flac": rb"fLaC",
    "audio/ogg": rb"OggS",
    "audio/mpeg": rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "video/mp4": rb"\0\0..ftyp",
    "video/webm": rb"\x1a\x45\xdf\xa3",
}
_SUFFIXES = {
    "image": "jpg jpeg png webp gif bmp tif tiff avif",
    "video": "mp4 webm mkv mov avi m4v mpg mpeg flv wmv",
    "audio": "wav flac mp3 m4a aac ogg oga opus aif aiff amr wma",
}
_MEDIA = {suffix: medium for medium, names in _SUFFIXES.items() for suffix in names.split()}


def medium_of(name: str) -> str:
    """What a path or address says that it is, or nothing."""
    path = name.strip().partition("?")[0] if "://" in name else name.strip()
    return _MEDIA.get(Path(path).suffix[1:].lower(), "")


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
