"""`synth tokenizer extend`."""

from dataclasses import asdict
from pathlib import Path

from pydantic import Field

from synth.core.command import as_function
from synth.core.errors import SynthError
from synth.core.options import Input, Location, NameOrPath, Seed
from synth.io.documents.document_reader import Reading
from synth.io.runs.folder import RunWriter
from synth.io.runs.stage import Stage
from synth.io.tokenizers import load_tokenizer
from synth.training.tokenizer.corpus import SampleSize, read_corpus
from synth.training.tokenizer.measure import evenly_spaced, measure
from synth.training.tokenizer.saving import save

_KEPT_SETTINGS = (
    "model_max_length",
    "model_input_names",
    "padding_side",
    "truncation_side",
    "clean_up_tokenization_spaces",
)


class ExtendTokenizer(Stage):
    """Add a domain's or language's pieces to a tokenizer. Every old piece keeps its id."""

    name = "tokenizer extend"
    example = "corpus/ --tokenizer gpt2 --add 4000 --out runs/extended"
    output = "asset"
    kind = None

    source: Input
    tokenizer: NameOrPath[Location]
    """a hub name, folder, tokenizer.json or .model file"""
    add: int = Field(4000, ge=1)
    """how many pieces to add"""
    min_frequency: int = Field(2, ge=1)
    """leave out pieces seen fewer times"""
    sample_mb: SampleSize = 10
    seed: Seed = 0
    reading: Reading | None = None

    def check(self) -> None:
        old = Path(self.tokenizer).resolve()
        if old.exists() and Path(self.out).resolve() in (old, old.parent):
            raise SynthError(
                f"{self.out} holds the tokenizer that is being extended. Use another --out."
            )

    def write(self, run: RunWriter) -> None:
        loaded = load_tokenizer(self.tokenizer)
        from synth.training.tokenizer.extension import extended

        base = loaded.backend_tokenizer
        corpus = read_corpus(self.source, self.reading, self.sample_mb, self.seed, run)
        run.progress.activity = f"learning from {corpus.summary}"
        grown = extended(base, corpus.passages, self.add, self.min_frequency)
        old, new = base.get_vocab(), grown.get_vocab()
        if not old.items() <= new.items():
            raise SynthError(
                f"{self.tokenizer} cannot be extended without moving its ids. Train anew."
            )
        if len(new) == len(old):
            raise SynthError("The text gives no new piece. Give more, or lower --min-frequency.")
        config = {name: getattr(loaded, name) for name in _KEPT_SETTINGS}
        config |= loaded.special_tokens_map
        config["extra_special_tokens"] = list(map(str, loaded.extra_special_tokens))
        save(run, grown, config, loaded.chat_template)
        before, after = (measure(each, evenly_spaced(corpus.passages)) for each in (base, grown))
        added, size = len(new) - len(old), max(new.values()) + 1
        run.manifest.stats = {
            "added": added,
            "vocab_size": size,
            "before": asdict(before),
            "after": asdict(after),
        }
        run.manifest.notes += [
            f"Added {added:,} pieces from {corpus.summary}.",
            f"Before: {before}.",
            f"After:  {after}.",
            f"Resize the model to {size:,} embeddings (resize_token_embeddings), then train it.",
        ]


extend_tokenizer = as_function(ExtendTokenizer, "extend_tokenizer")
