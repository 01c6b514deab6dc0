"""Drops requests that mean the same as an earlier one, by their sentence embeddings."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, islice

import numpy as np
from numpy.typing import NDArray

from synth.errors import SynthError, require
from synth.records import Example, Rejection
from synth.text.languages import guess_language, profile

DEFAULT_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_ROWS = 500_000  # every row is compared with every kept one
Vectors = NDArray[np.float32]
_BLOCK, _BATCH = 1024, 32
_END_CHARS, _MAX_TOKENS = 400, 256
_NUMBER = re.compile(r"\d+")


class Embedder:
    """The mean of an encoder's token states, scaled to length 1."""

    def __init__(self, name: str) -> None:
        self._torch, transformers = require("torch", "embed"), require("transformers", "embed")
        transformers.logging.disable_progress_bar()
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
            model = transformers.AutoModel.from_pretrained(name, trust_remote_code=False)
        except Exception as error:  # the hub client raises many unrelated types
            raise SynthError(
                f"The embedding model '{name}' could not be loaded ({type(error).__name__}). "
                "Give --embedding-model a folder, or a name on the Hugging Face Hub."
            ) from error
        self._model = model.to("cuda" if self._torch.cuda.is_available() else "cpu").eval()

    def __call__(self, texts: Sequence[str]) -> Vectors:
        order = np.argsort([len(text.encode()) for text in texts])  # for the least padding
        parts = []
        for start in range(0, len(texts), _BATCH):
            batch = self._tokenizer(
                [texts[at] for at in order[start : start + _BATCH]],
                padding=True,
                truncation=True,
                max_length=_MAX_TOKENS,
                return_tensors="pt",
            ).to(self._model.device)
            with self._torch.inference_mode():
                states = self._model(**batch).last_hidden_state.float()
            total = (states * batch["attention_mask"][..., None]).sum(1)
            parts.append(self._torch.nn.functional.normalize(total).cpu().numpy())
        vectors: Vectors = np.concatenate(parts)[order.argsort()]
        return vectors


class VectorPool:
    """Keeps each vector that is close to no kept one of its group."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold - 1e-6  # equal vectors must reach 1
        self._blocks: list[tuple[Vectors, NDArray[np.int64], list[str]]] = []

    def admit(
        self, vectors: Vectors, groups: NDArray[np.int64], keys: Sequence[str]
    ) -> list[tuple[str, float] | None]:
        """For each, the key and cosine of the kept vector that it repeats; None if it is kept."""
        matches: list[tuple[str, float] | None] = [None] * len(keys)

        def note(at: int, cosines: Vectors, alike: NDArray[np.bool_], names: Sequence[str]) -> None:
            cosines = np.where(alike, cosines, -1)
            best, old = int(cosines.argmax()), matches[at]
            if cosines[best] >= (old[1] if old else self._threshold):
                matches[at] = names[best], float(cosines[best])

        for old_vectors, old_groups, old_keys in self._blocks:
            cosines = vectors @ old_vectors.T
            for at in np.flatnonzero(cosines.max(1) >= self._threshold):
                note(int(at), cosines[at], old_groups == groups[at], old_keys)
        kept = np.zeros(len(keys), bool)
        for place, cosines in enumerate(vectors @ vectors.T):
            note(place, cosines, kept & (groups == groups[place]), keys)
            kept[place] = matches[place] is None
        if kept.any():
            self._blocks.append((vectors[kept], groups[kept], list(compress(keys, kept))))
        return matches


def deduplicated(
    rows: Iterator[Example | Rejection], embed: Callable[[Sequence[str]], Vectors], threshold: float
) -> Iterator[Example | Rejection]:
    pool = VectorPool(threshold)
    while block := list(islice(rows, _BLOCK)):
        examples = [row for row in block if isinstance(row, Example)]
        texts = ["\n".join(example.said_by("user")) for example in examples]
        # Embeddings hardly tell numbers apart, and do not see pictures.
        groups = [
            hash((frozenset(_NUMBER.findall(text)), *example.images, *example.videos))
            for example, text in zip(examples, texts, strict=True)
        ]
        keys = [f"{example.id}: {text[:80]}" for example, text in zip(examples, texts, strict=True)]
        matches = iter(
            pool.admit(embed(list(map(_ends, texts))), np.array(groups), keys) if texts else ()
        )
        for row in block:
            if isinstance(row, Example) and (match := next(matches)):
                detail = f"cosine {match[1]:.3f} with {match[0]}"
                yield Rejection(
                    stage="filter", reason="semantic_duplicate", detail=detail, record=row
                )
            else:
                yield row


def _ends(text: str) -> str:
    """A long request has its question at one end or the other."""
    size = int(_END_CHARS * profile(guess_language(text[:200])).length_scale)
    return text if len(text) <= 2 * size else f"{text[:size]}\n{text[-size:]}"
