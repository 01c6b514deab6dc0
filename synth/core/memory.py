"""How much memory this process may still take."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from synth.core.errors import require

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By cgroup controller: its folder, the file of its limit, and what in memory.stat cannot be
# given back. Version 2 names no controller.
_VERSIONS = {
    "": ("", "memory.max", ("anon", "shmem")),
    "memory": ("memory", "memory.limit_in_bytes", ("total_rss", "total_shmem")),
}
# For mallopt: M_TRIM_THRESHOLD (its most), M_TOP_PAD (a thread's whole heap) and M_MMAP_MAX (none).
_KEEPING = {-1: 2**31 - 1, -2: 1 << 26, -4: 0}


def free_memory() -> int:
    """Bytes of main memory, within the limit of the container or batch job, if there is one."""
    available: int = require("psutil", "local").virtual_memory().available
    return max(0, min([available, *_room_in_groups()]))


def keep_freed_memory() -> None:
    """Have the C library reuse what this process frees, and not give it back at once.

    glibc maps each large tensor afresh otherwise, and its page faults cost as much as its sums.
    """
    for setting, size in _KEEPING.items():
        _call_glibc("mallopt", setting, size)


def return_freed_memory() -> None:
    """Have the C library give what this process has freed back to the system.

    glibc keeps it otherwise, and tensors of many sizes leave gigabytes of such gaps.
    """
    _call_glibc("malloc_trim", 0)


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)


def _room_in_groups() -> Iterator[int]:
    """What each Linux control group around this process has left. psutil sees only the host."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, place = line.split(":", 2)
        if controller not in _VERSIONS:
            continue
        root, limit, held = _VERSIONS[controller]
        own = Path(place.lstrip("/"))
        for group in (own, *own.parents):
            folder = _GROUPS / root / group
            with suppress(OSError, ValueError):  # no such group here, or its limit is "max"
                stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                used = sum(int(stat.get(name, 0)) for name in held)
                yield int((folder / limit).read_text()) - used
