"""Sentence embeddings of requests."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from synth.errors import SynthError, require
from synth.records import Example
from synth.text.languages import guess_language, profile

DEFAULT_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
Vectors = NDArray[np.float32]
_BATCH = 32
_END_CHARS, _MAX_TOKENS = 400, 256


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


def embedded_text(example: Example) -> str:
    """The user's turns. A long request has its question at one end or the other."""
    text = "\n".join(example.said_by("user"))
    size = int(_END_CHARS * profile(guess_language(text[:200])).length_scale)
    return text if len(text) <= 2 * size else f"{text[:size]}\n{text[-size:]}"
