"""Reads an image file for a prompt."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from synth.core.options import Location
from synth.core.records import Reject
from synth.io.media.media_types import find_media

MOST_BYTES = 20_000_000  # providers take no more


@dataclass(frozen=True, slots=True)
class Image:
    media_type: str  # such as "image/png"
    data: bytes = field(repr=False)
    digest: str  # of `data`; it stands for the image in the journal


def read_image(location: Location) -> Image:
    """Raises `Reject` for anything but a local image file. A URL is never fetched."""
    name = os.fspath(location)
    path, media_type = find_media(name, [Path()]) or (Path(), "")
    if not media_type.startswith("image/"):
        raise Reject("unreadable_image", f"{name:.200} is not an image file on this machine")
    if path.stat().st_size > MOST_BYTES:
        raise Reject("unreadable_image", f"{name} is over {MOST_BYTES // 10**6} MB")
    data = path.read_bytes()
    return Image(media_type, data, hashlib.blake2b(data, digest_size=16).hexdigest())
