"""Drops requests that mean the same as an earlier one, by their sentence embeddings."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from synth.core.records import Example, Reject, Rejection
from synth.text.gist import yes_or_no
from synth.text.meanings import Meanings, numbers_in
from synth.text.repeats import Chat, is_prose, is_sentence, plain_answer
from synth.text.vector_pool import BLOCK, VectorPool


class SemanticDedup:
    def __init__(self, meanings: Meanings, threshold: float | None) -> None:
        """With no `threshold`, the model and the first block of rows set it."""
        self._meanings, self.threshold = meanings, threshold
        self._pool: VectorPool | None = None

    def apply(self, rows: Iterator[Example | Rejection]) -> Iterator[Example | Rejection]:
        while block := list(islice(rows, BLOCK)):
            examples = [row for row in block if isinstance(row, Example)]
            details = iter(self._repeated(examples) if examples else ())
            for row in block:
                if isinstance(row, Example) and (detail := next(details)):
                    yield Reject("semantic_duplicate", detail).rejection("filter", row)
                else:
                    yield row

    def _repeated(self, examples: list[Example]) -> list[str]:
        vectors = self._meanings.vectors(examples)
        if self._pool is None:
            self.threshold = self.threshold or self._meanings.threshold(vectors)
            self._pool = VectorPool(self.threshold)
        groups = [hash((self._meanings.group(row), *_verdicts(row))) for row in examples]
        keys = [f"{row.id}: {row.prompt[:80]}" for row in examples]
        matches = self._pool.admit(vectors, np.array(groups), keys)
        return [f"cosine {match[1]:.3f} with {match[0]}" if match else "" for match in matches]


def _verdicts(example: Example) -> Iterator[object]:
    """What of each answer no other wording would change: a label, a value, a call, a yes or no."""
    for _, answer in Chat.of(example).exchanges:
        if not is_sentence(answer):
            yield plain_answer(answer)
        else:
            yield yes_or_no(answer), None if is_prose(answer) else numbers_in(answer)
