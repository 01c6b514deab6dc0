"""Drops requests that mean the same as an earlier one, by their sentence embeddings."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from synth.records import Example, Reject, Rejection
from synth.text.embeddings import Vectors, embedded_text
from synth.text.vector_pool import BLOCK, VectorPool, group_of


def deduplicated(
    rows: Iterator[Example | Rejection], embed: Callable[[Sequence[str]], Vectors], threshold: float
) -> Iterator[Example | Rejection]:
    pool = VectorPool(threshold)
    while block := list(islice(rows, BLOCK)):
        examples = [row for row in block if isinstance(row, Example)]
        texts, groups = list(map(embedded_text, examples)), np.array(list(map(group_of, examples)))
        keys = [f"{example.id}: {text[:80]}" for example, text in zip(examples, texts, strict=True)]
        matches = iter(pool.admit(embed(texts), groups, keys) if texts else ())
        for row in block:
            if isinstance(row, Example) and (match := next(matches)):
                drop = Reject("semantic_duplicate", f"cosine {match[1]:.3f} with {match[0]}")
                yield drop.rejection("filter", row)
            else:
                yield row
