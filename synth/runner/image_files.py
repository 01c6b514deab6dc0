"""Reads an image file for a prompt."""

import hashlib
import os
from pathlib import Path

from synth.files.media.media_types import find_media
from synth.llm.request import Image
from synth.options import Location
from synth.records import Reject

MOST_BYTES = 20_000_000  # providers take no more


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
