"""Synth's public API: one function per command, and the types they take and return.

Everything else in the package is private. Names are imported on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from synth.commands import COMMANDS
from synth.errors import StoppedEarly as StoppedEarly
from synth.errors import SynthError as SynthError

if TYPE_CHECKING:
    from synth.filtering.dedup import dedup as dedup
    from synth.llm.model import Model as Model
    from synth.records import Document as Document
    from synth.records import Example as Example
    from synth.records import Message as Message
    from synth.records import Rejection as Rejection
    from synth.runner.budget import Budget as Budget
    from synth.runner.work import Reject as Reject
    from synth.runner.work import Work as Work
    from synth.runs.run import Run as Run
    from synth.strategies.base import Strategy as Strategy
    from synth.workflows.generate import generate as generate

_MODULES = {command.function: command.module for command in COMMANDS.values()} | {
    "Budget": "runner.budget",
    "Document": "records",
    "Model": "llm.model",
    "Reject": "runner.work",
    "Strategy": "strategies.base",
    "Work": "runner.work",
    "Example": "records",
    "Message": "records",
    "Rejection": "records",
    "Run": "runs.run",
}


def __dir__() -> list[str]:
    return [*_MODULES, "StoppedEarly", "SynthError"]


if not TYPE_CHECKING:  # type checkers would take any misspelt name for Any

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'synth' has no attribute '{name}'")
        return getattr(importlib.import_module(f"synth.{_MODULES[name]}"), name)
