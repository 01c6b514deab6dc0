"""Spares the CPU most of Python's searches for cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def rare_collections() -> Iterator[None]:
    """A command keeps thousands of rows or requests alive, and the default rescans them often."""
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], 50_000) if usual[0] else 0)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
