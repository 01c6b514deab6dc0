"""Sentence embeddings, as each model's makers compute them, and what their cosines mean."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from synth.core.errors import SynthError, require
from synth.text.languages import LANGUAGES, guess_language, profile

DEFAULT_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
Vectors = NDArray[np.float32]
_MOST_TOKENS = 256
_END_CHARS = 1.7  # for each token that the model reads, so that both ends of a text fit
# The prompts that models declare for comparing two texts of one kind, best first.
_PROMPT_NAMES = ("STS", "sts", "sts_query", "Clustering", "clustering")
# E5 is trained with this prefix, but only its card says so.
_E5, _E5_PREFIX = re.compile(r"(?i)\be5-(?:small|base|large)(?!-instruct)"), "query: "


class Probes(BaseModel):
    """profiles/<code>/similarity.toml, where it is explained."""

    probes: list[tuple[str, str, str]]


class Scale(NamedTuple):
    """A model's cosines in one language."""

    unrelated: float  # between requests on different subjects
    repeat: float  # above nearly all requests that ask something else on one subject


class Embedder:
    """Gives vectors of length 1, with the model's own pooling, layers and prompt."""

    def __init__(self, name: str) -> None:
        library = require("sentence_transformers", "embed")
        require("transformers", "embed").logging.disable_progress_bar()
        try:
            self._model = library.SentenceTransformer(name, trust_remote_code=False)
        except Exception as error:  # the hub client raises many unrelated types
            raise SynthError(
                f"The embedding model '{name}' could not be loaded ({type(error).__name__}). "
                "Give --embedding-model a folder, or a name on the Hugging Face Hub."
            ) from error
        prompts = self._model.prompts
        is_e5 = _E5.search(name) or prompts.get("query") == _E5_PREFIX
        declared = (prompts[key] for key in _PROMPT_NAMES if prompts.get(key))
        self._prompt = next(declared, _E5_PREFIX if is_e5 else None)
        self._end_chars = _END_CHARS * min(self._model.max_seq_length or _MOST_TOKENS, _MOST_TOKENS)

    def __call__(self, texts: Sequence[str]) -> Vectors:
        vectors = self._model.encode(
            list(map(self._ends, texts)),
            prompt=self._prompt,
            normalize_embeddings=True,
            show_progress_bar=False,
        )
        return np.asarray(vectors, np.float32)

    @cached_property
    def scales(self) -> dict[str, Scale]:
        """For each language in which the model tells a rewording from another request."""
        scales = {}
        for code in LANGUAGES:
            probes = profile(code).topic("similarity", Probes).probes
            first, reworded, other = map(self, zip(*probes, strict=True))
            same, different = (first * reworded).sum(1), (first * other).sum(1)
            if np.median(same) > np.quantile(different, 0.75):
                repeat = float(np.quantile(different, 0.95))
                scales[code] = Scale(float(np.median(first @ first.T)), repeat)
        return scales

    def _ends(self, text: str) -> str:
        """Both ends of a text that is too long for the model, since the question is at one."""
        size = int(self._end_chars * profile(guess_language(text[:200])).length_scale)
        return text if len(text) <= 2 * size else f"{text[:size]}\n{text[-size:]}"
