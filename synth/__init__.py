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
    from synth.exporting.export import export as export
    from synth.files.documents.document_reader import read_documents as read_documents
    from synth.files.documents.reading import Reading as Reading
    from synth.files.examples.example_reader import read_examples as read_examples
    from synth.filtering.dedup import dedup as dedup
    from synth.filtering.filter import filter as filter
    from synth.llm.model import Model as Model
    from synth.methods.strategy import Strategy as Strategy
    from synth.methods.tables.impute import table_impute as table_impute
    from synth.methods.tables.match import table_match as table_match
    from synth.methods.tables.schema import table_schema as table_schema
    from synth.methods.tables.serialize import table_serialize as table_serialize
    from synth.methods.tables.sql import table_sql as table_sql
    from synth.methods.tables.wrong_cells import table_errors as table_errors
    from synth.records import Document as Document
    from synth.records import Example as Example
    from synth.records import Message as Message
    from synth.records import Reject as Reject
    from synth.records import Rejection as Rejection
    from synth.reporting.report import report as report
    from synth.reviewing.review import review as review
    from synth.runner.budget import Budget as Budget
    from synth.runner.work import Work as Work
    from synth.runs.run import Run as Run
    from synth.tokenizer.extend import extend_tokenizer as extend_tokenizer
    from synth.tokenizer.inspect import inspect_tokenizer as inspect_tokenizer
    from synth.tokenizer.train_tokenizer import train_tokenizer as train_tokenizer
    from synth.tokenizer.vocabulary_options import Vocabulary as Vocabulary
    from synth.training.tuning import Tuning as Tuning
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
    "Reading": "files.documents.reading",
    "Reject": "records",
    "Rejection": "records",
    "Rounds": "workflows.rounds",
    "Run": "runs.run",
    "Strategy": "methods.strategy",
    "Tuning": "training.tuning",
    "Vocabulary": "tokenizer.vocabulary_options",
    "Work": "runner.work",
    "read_documents": "files.documents.document_reader",
    "read_examples": "files.examples.example_reader",
}


def __dir__() -> list[str]:
    return [*_MODULES, "StoppedEarly", "SynthError"]


if not TYPE_CHECKING:  # type checkers would take any misspelt name for Any

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'synth' has no attribute '{name}'")
        return getattr(importlib.import_module(f"synth.{_MODULES[name]}"), name)
