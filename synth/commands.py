"""The table of commands. It imports nothing heavy, so that `synth --help` is instant."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple


class Command(NamedTuple):
    module: str
    function: str
    summary: str

    def load(self) -> Callable[..., Any]:
        module = importlib.import_module(f"synth.{self.module}")
        function: Callable[..., Any] = getattr(module, self.function)
        return function


COMMANDS = {
    "generate": Command("workflows.generate", "generate", "have a model write instruction data"),
    "dedup": Command("filtering.dedup", "dedup", "drop near-duplicate examples by ROUGE-L"),
    "filter": Command("filtering.filter", "filter", "drop bad examples by rules and a judge"),
    "clean": Command("cleaning.clean", "clean", "turn raw files into clean documents"),
    "mix": Command("cleaning.mix", "mix", "mix datasets by weight"),
    "encode": Command("encoding.encode", "encode", "make token ids and a loss mask"),
    "export": Command("exporting.export", "export", "write messages, Alpaca or ShareGPT files"),
    "train": Command("workflows.train", "train", "fine-tune a model with TRL and PEFT"),
    "report": Command("reporting.report", "report", "write a run's HTML report"),
    "review": Command("reviewing.review", "review", "accept, reject and edit records"),
    "run": Command("workflows.recipe", "run", "run the stages of a recipe"),
    "tokenizer train": Command("tokenizer.train_tokenizer", "train_tokenizer", "train a tokenizer"),
    "tokenizer inspect": Command(
        "tokenizer.inspect", "inspect_tokenizer", "show pieces, or compare tokenizers"
    ),
    "tokenizer extend": Command(
        "tokenizer.extend", "extend_tokenizer", "add pieces, keeping every old id"
    ),
    "table errors": Command("methods.tables.wrong_cells", "table_errors", "flag wrong cells"),
    "table impute": Command("methods.tables.impute", "table_impute", "fill missing cells"),
    "table match": Command(
        "methods.tables.match", "table_match", "find the same entity in two tables"
    ),
    "table schema": Command("methods.tables.schema", "table_schema", "match two tables' columns"),
    "table serialize": Command(
        "methods.tables.serialize", "table_serialize", "turn a table into text"
    ),
    "table sql": Command("methods.tables.sql", "table_sql", "make verified Text-to-SQL examples"),
}
