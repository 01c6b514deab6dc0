"""`synth tokenizer extend`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from synth.core.errors import SynthError
from synth.core.options import Input, Location, Seed, about, command
from synth.io.documents.document_reader import Reading
from synth.io.runs.folder import open_run
from synth.io.runs.run import Run
from synth.io.tokenizers import load_tokenizer
from synth.training.tokenizer.corpus import SampleSize, read_corpus
from synth.training.tokenizer.measure import evenly_spaced, measure
from synth.training.tokenizer.saving import TokenizerOut, save

_KEPT_SETTINGS = (
    "model_max_length",
    "model_input_names",
    "padding_side",
    "truncation_side",
    "clean_up_tokenization_spaces",
)


@command
def extend_tokenizer(
    source: Input,
    *,
    tokenizer: Annotated[Location, about("a hub name, folder, tokenizer.json or .model file")],
    out: TokenizerOut,
    add: Annotated[int, about("how many pieces to add", ge=1)] = 4000,
    min_frequency: Annotated[int, about("leave out pieces seen fewer times", ge=1)] = 2,
    sample_mb: SampleSize = 10,
    seed: Seed = 0,
    reading: Reading | None = None,
) -> Run:
    """Add a domain's or language's pieces to a tokenizer. Every old piece keeps its id."""
    settings = dict(locals())
    if (
        Path(out).resolve() in (Path(tokenizer).resolve(), Path(tokenizer).resolve().parent)
        and Path(tokenizer).exists()
    ):
        raise SynthError(f"{out} holds the tokenizer that is being extended. Use another --out.")
    loaded = load_tokenizer(tokenizer)
    from synth.training.tokenizer.extension import extended

    base = loaded.backend_tokenizer
    with open_run(out, "tokenizer extend", settings, inputs=source) as run:
        corpus = read_corpus(source, reading, sample_mb, seed, run)
        run.progress.activity = f"learning from {corpus.summary}"
        grown = extended(base, corpus.passages, add, min_frequency)
        old, new = base.get_vocab(), grown.get_vocab()
        if not old.items() <= new.items():
            raise SynthError(f"{tokenizer} cannot be extended without moving its ids. Train anew.")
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
    return Run(out)
