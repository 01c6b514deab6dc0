"""Synth's public API: one function per command, and the types they take and return.

The names are listed in __init__.pyi, and imported on first use. Everything else is private.
"""

import os

import lazy_loader

# The Hub's client reads this once, when it is imported, whichever command comes to use it.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
# With every name here, `from synth import *` would replace the built-in `filter`.
__all__ = ["StoppedEarly", "SynthError"]
