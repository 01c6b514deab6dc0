"""Expected failures. Each message is a sentence that names the cause and the remedy."""

import difflib
import importlib
from collections.abc import Iterable
from typing import Any


class SynthError(Exception):
    """Bad usage or input. The command exits with status 2."""


class StoppedEarly(SynthError):
    """A budget, a stall or a dead server ended a run; its work is saved. Exit status 3."""


class InputChanged(SynthError):
    """A file was written to while a command was reading it."""


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise SynthError(
            f"This needs {error.name}, which comes with the '{extra}' extra. "
            f'In the Synth checkout, run: pip install ".[{extra}]"'
        ) from error


def unknown(kind: str, name: str, known: Iterable[str]) -> SynthError:
    """The error for a misspelt name, with the nearest known one or else all of them."""
    names = sorted(known)
    near = difflib.get_close_matches(name.lower(), names, n=1)
    remedy = f"Did you mean '{near[0]}'?" if near else f"Choose from: {', '.join(names)}."
    return SynthError(f"Unknown {kind} '{name}'. {remedy}")
