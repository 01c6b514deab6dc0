"""`synth tokenizer inspect`."""

import json
import os
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from rich.cells import cell_len, set_cell_size

from synth.core.command import Command, as_function
from synth.core.errors import SynthError
from synth.core.options import Positional, Seed, Source, as_list
from synth.io.documents.document_reader import Reading
from synth.io.tokenizers import load_tokenizer
from synth.text.languages import guess_language
from synth.training.tokenizer.corpus import SampleSize, read_corpus
from synth.training.tokenizer.measure import Fit, measure


@dataclass
class Inspection:
    """By tokenizer: the text's ids and pieces, and the fit to each language of the corpus."""

    ids: dict[str, list[int]] = field(default_factory=dict)
    pieces: dict[str, list[str]] = field(default_factory=dict)
    fits: dict[str, dict[str, Fit]] = field(default_factory=dict)
    _report: list[str] = field(default_factory=list, repr=False)

    def __str__(self) -> str:
        return "\n\n".join(self._report)


class InspectTokenizer(Command):
    """Show how tokenizers cut a text, or compare them on a corpus."""

    name = "tokenizer inspect"
    example = 'gpt2 runs/tokenizer --text "你好, world"'

    tokenizers: Positional[Source]
    """hub names, folders, tokenizer.json or .model files"""
    text: str | None = None
    """show this text's pieces and ids"""
    corpus: Source | None = None
    """compare the tokenizers on these files"""
    sample_mb: SampleSize = 10
    seed: Seed = 0
    reading: Reading | None = None

    def execute(self) -> Inspection:
        if not self.text and not self.corpus:
            raise SynthError("There is nothing to inspect. Give --text, --corpus or both.")
        if self.text and self.text != self.text.encode(errors="replace").decode():
            raise SynthError("--text is not valid Unicode. Set the terminal to UTF-8.")
        by_language = defaultdict(list)
        if self.corpus:
            sample = read_corpus(self.corpus, self.reading, self.sample_mb, self.seed, None)
            for passage in sample.passages:
                by_language[guess_language(passage)].append(passage)
        result = Inspection()
        rows = [["tokenizer", "pieces", "language", "tokens/char", "unknown", "round trip"]]
        for name in map(os.fspath, as_list(self.tokenizers)):
            tokenizer = load_tokenizer(name).backend_tokenizer
            if self.text:
                encoding = tokenizer.encode(self.text, add_special_tokens=False)
                result.ids[name] = encoding.ids
                result.pieces[name] = list(map(tokenizer.id_to_token, encoding.ids))
                result._report.append(f"{name}: {_shown(tokenizer, self.text, encoding)}")
            for language, passages in sorted(by_language.items()):
                fit = result.fits.setdefault(name, {})[language] = measure(tokenizer, passages)
                rows.append([name, f"{tokenizer.get_vocab_size():,}", language, *fit.figures()])
        if self.corpus:
            result._report.append(f"On {sample.summary}:\n{_aligned(rows)}")
        return result


inspect_tokenizer = as_function(InspectTokenizer, "inspect_tokenizer")


def _shown(tokenizer: Any, text: str, encoding: Any) -> str:
    ids, model = encoding.ids, json.loads(tokenizer.to_str())["model"]
    summary = f"{len(ids)} tokens for {len(text)} characters"
    if model["type"] == "Unigram":
        scores = [score for _, score in model["vocab"]]
        summary += f", log probability {sum(scores[i] for i in ids if i < len(scores)):.4f}"
    rows = [["id", "piece", "text"]]
    for number, (start, end) in zip(ids, encoding.offsets, strict=True):
        rows.append([str(number), repr(tokenizer.id_to_token(number))[1:-1], repr(text[start:end])])
    decoded = tokenizer.decode(ids, skip_special_tokens=False)
    verdict = "Decodes exactly." if decoded == text else f"Decodes to {decoded!r}."
    return f"{summary}\n{_aligned(rows)}\n{verdict}"


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(cell_len, column)) + 2 for column in zip(*rows, strict=True)]
    return "\n".join("".join(map(set_cell_size, row, widths)).rstrip() for row in rows)
