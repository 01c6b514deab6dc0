"""Synth's public API: one function per command, and the types they take and return.

Everything else in the package is private. Names are imported on first use.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from synth.commands import COMMANDS
from synth.errors import StoppedEarly as StoppedEarly
from synth.errors import SynthError as SynthError

if TYPE_CHECKING:
    from synth.cleaning.clean import clean as clean
    from synth.cleaning.draft import Draft as Draft
    from synth.cleaning.duplicates import Deduplicator as Deduplicator
    from synth.cleaning.mix import mix as mix
    from synth.cleaning.operators import Filter as Filter
    from synth.cleaning.operators import Mapper as Mapper
    from synth.cleaning.operators import Measure as Measure
    from synth.cleaning.operators import Operator as Operator
    from synth.encoding.encode import encode as encode
    from synth.encoding.export import export as export
    from synth.files.documents import read_documents as read_documents
    from synth.files.examples import read_examples as read_examples
    from synth.files.formats import Reading as Reading
    from synth.filtering.dedup import dedup as dedup
    from synth.filtering.filter import filter as filter
    from synth.llm.model import Model as Model
    from synth.records import Document as Document
    from synth.records import Example as Example
    from synth.records import Message as Message
    from synth.records import Rejection as Rejection
    from synth.reporting.report import report as report
    from synth.reporting.review import review as review
    from synth.runner.budget import Budget as Budget
    from synth.runner.work import Reject as Reject
    from synth.runner.work import Work as Work
    from synth.runs.run import Run as Run
    from synth.strategies.base import Strategy as Strategy
    from synth.tables.errors import table_errors as table_errors
    from synth.tables.impute import table_impute as table_impute
    from synth.tables.match import table_match as table_match
    from synth.tables.schema import table_schema as table_schema
    from synth.tables.serialize import table_serialize as table_serialize
    from synth.tables.sql import table_sql as table_sql
    from synth.tokenizer.extend import extend_tokenizer as extend_tokenizer
    from synth.tokenizer.inspect import inspect_tokenizer as inspect_tokenizer
    from synth.tokenizer.settings import Vocabulary as Vocabulary
    from synth.tokenizer.train import train_tokenizer as train_tokenizer
    from synth.training.settings import Tuning as Tuning
    from synth.workflows.generate import generate as generate
    from synth.workflows.recipe import run as run
    from synth.workflows.rounds import Rounds as Rounds
    from synth.workflows.train import train as train

# The Hub's client reads this once, when it is imported, whichever command comes to use it.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

_MODULES = {command.function: command.module for command in COMMANDS.values()} | {
    "Budget": "runner.budget",
    "Deduplicator": "cleaning.duplicates",
    "Document": "records",
    "Draft": "cleaning.draft",
    "Example": "records",
    "Filter": "cleaning.operators",
    "Mapper": "cleaning.operators",
    "Measure": "cleaning.operators",
    "Message": "records",
    "Model": "llm.model",
    "Operator": "cleaning.operators",
    "Reading": "files.formats",
    "Reject": "runner.work",
    "Rejection": "records",
    "Rounds": "workflows.rounds",
    "Run": "runs.run",
    "Strategy": "strategies.base",
    "Tuning": "training.settings",
    "Vocabulary": "tokenizer.settings",
    "Work": "runner.work",
    "read_documents": "files.documents",
    "read_examples": "files.examples",
}


def __dir__() -> list[str]:
    return [*_MODULES, "StoppedEarly", "SynthError"]


if not TYPE_CHECKING:  # type checkers would take any misspelt name for Any

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'synth' has no attribute '{name}'")
        return getattr(importlib.import_module(f"synth.{_MODULES[name]}"), name)
