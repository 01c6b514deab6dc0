"""The text that a tokenizer learns from or is measured on."""

import heapq
import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from synth.core.errors import SynthError
from synth.core.options import Source, about
from synth.core.records import Document, Rejection
from synth.io.any_records import read_records
from synth.io.documents.document_reader import Reading
from synth.io.runs.folder import RunWriter

SampleSize = Annotated[float, about("use a random sample of at most this many MB of text", gt=0)]
# Ends after a line or else before a space, where it can.
_PASSAGE = re.compile(r"(?s).{1,2000}\Z|.{1,2000}\n|.{1,2000}(?= )|.{1,2000}")


@dataclass
class Corpus:
    passages: list[str]
    summary: str


def read_corpus(
    source: Source, reading: Reading | None, sample_mb: float, seed: int, run: RunWriter | None
) -> Corpus:
    """Documents' and examples' text, in order. Memory is bounded by the sample's size."""
    rng, limit = random.Random(seed), sample_mb * 1e6
    sample: list[tuple[float, int, str]] = []
    size = total = 0
    first_problem, rejected = "", 0
    for record in read_records(source, reading=reading):
        if isinstance(record, Rejection):
            first_problem, rejected = first_problem or record.detail, rejected + 1
            if run:
                run.reject(record)
            continue
        if run:
            run.manifest.counts.kept += 1
        texts = [record.text] if isinstance(record, Document) else []
        for turn in getattr(record, "messages", ()):
            texts += [turn.reasoning_content, turn.content]
        for passage in (found for text in texts for found in _PASSAGE.findall(text)):
            heapq.heappush(sample, (rng.random(), total, passage))
            length = len(passage.encode())
            size, total = size + length, total + length
            while size > limit and len(sample) > 1:
                size -= len(heapq.heappop(sample)[2].encode())
    if not sample:
        raise SynthError(f"The input holds no text to use. {first_problem}".strip())
    summary = f"{size / 1e6:,.1f} MB of text" if size >= 1e5 else f"{size:,} bytes of text"
    if size < total:
        summary += f", sampled from {total / 1e6:,.1f} MB (--sample-mb)"
    if rejected and not run:
        summary += f"; {rejected:,} files or rows left out, the first being {first_problem}"
    return Corpus([passage for *_, passage in sorted(sample, key=lambda x: x[1])], summary)


def normalized(tokenizer: Any, passages: Iterable[str]) -> Iterator[str]:
    return map(tokenizer.normalizer.normalize_str if tokenizer.normalizer else str, passages)


def count_words(tokenizer: Any, passages: Iterable[str]) -> Counter[str]:
    """The strings that a `tokenizers.Tokenizer` would hand to its model."""
    texts, splitter = normalized(tokenizer, passages), tokenizer.pre_tokenizer
    if splitter is None:
        return Counter(texts)
    return Counter(word for text in texts for word, _ in splitter.pre_tokenize_str(text))
