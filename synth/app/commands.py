"""The table of commands. It imports nothing heavy, so that `synth --help` is instant."""

from collections.abc import Callable
from typing import Any, NamedTuple

import synth


class Command(NamedTuple):
    function: str  # its name in the public API
    summary: str

    def load(self) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(synth, self.function)
        return function


COMMANDS = {
    "generate": Command("generate", "have a model write instruction data"),
    "dedup": Command("dedup", "drop near-duplicate examples by ROUGE-L"),
    "filter": Command("filter", "drop bad examples by rules and a judge"),
    "clean": Command("clean", "turn raw files into clean documents"),
    "classifier": Command("classifier", "train a quality classifier for clean"),
    "media": Command("media", "check, cut and convert images, sound and video"),
    "mix": Command("mix", "mix datasets by weight"),
    "split": Command("split", "make train and test sets that share no group"),
    "select": Command("select", "keep the best rows, with diversity and balance"),
    "encode": Command("encode", "make token ids and a loss mask"),
    "export": Command("export", "write messages, Alpaca or ShareGPT files"),
    "publish": Command("publish", "put a dataset on the Hugging Face Hub"),
    "train": Command("train", "fine-tune a model with TRL and PEFT"),
    "eval": Command("evaluate", "score a model, or two side by side"),
    "report": Command("report", "write a run's HTML report"),
    "review": Command("review", "accept, reject and edit records"),
    "run": Command("run", "run the stages of a recipe"),
    "tokenizer train": Command("train_tokenizer", "train a tokenizer"),
    "tokenizer inspect": Command("inspect_tokenizer", "show pieces, or compare tokenizers"),
    "tokenizer extend": Command("extend_tokenizer", "add pieces, keeping every old id"),
    "table errors": Command("table_errors", "flag wrong cells"),
    "table impute": Command("table_impute", "fill missing cells"),
    "table match": Command("table_match", "find the same entity in two tables"),
    "table schema": Command("table_schema", "match two tables' columns"),
    "table serialize": Command("table_serialize", "turn a table into text"),
    "table sql": Command("table_sql", "make verified Text-to-SQL examples"),
}
