"""The review page's address. A run gets the same one each time, so open pages outlive a restart."""

import hmac
import os
import secrets
import socket
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from platformdirs import user_cache_path

from synth.core.errors import SynthError

_KEY_BYTES = 32
_PORTS = range(20_000, 32_000)  # below those that the system hands to outgoing connections
_TRIES = 20


def token_of(folder: Path) -> str:
    """A secret that only this user can work out, and that opens only this run."""
    return hmac.new(_user_key(), os.fsencode(folder.resolve()), "sha256").hexdigest()[:32]


def listen(folder: Path, port: int) -> socket.socket:
    """A socket on loopback: on `port`, or if that is 0, on the first free one of the run's own."""
    start = crc32(os.fsencode(folder.resolve())) % len(_PORTS)
    for own in () if port else _PORTS[start : start + _TRIES]:
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", own))
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise SynthError(f"Cannot listen on port {port} ({why}). Use another --port.") from None


def _user_key() -> bytes:
    """Made on first use. Where it cannot be saved, each launch has a new one."""
    path, new = user_cache_path("synth") / "review.key", secrets.token_bytes(_KEY_BYTES)
    with suppress(OSError):
        if path.is_file() and len(saved := path.read_bytes()) == _KEY_BYTES:
            return saved
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_bytes(new)
    return new
