"""How likely a passage is to entail a text, by a small NLI model."""

import threading

from synth.core.errors import SynthError, require

LEAST_ENTAILMENT = 0.9  # set on half of BEGIN; see docs/judges.md
_MAX_TOKENS, _OVERLAP = 512, 64


class Entailment:
    def __init__(self, name: str) -> None:
        self._torch, transformers = require("torch", "local"), require("transformers", "local")
        transformers.logging.disable_progress_bar()
        try:
            self._tokenizer, model = (
                loader.from_pretrained(name, trust_remote_code=False)
                for loader in (
                    transformers.AutoTokenizer,
                    transformers.AutoModelForSequenceClassification,
                )
            )
        except Exception as error:  # the hub client raises many unrelated types
            raise SynthError(
                f"The entailment model '{name}' could not be loaded ({type(error).__name__}). "
                "Give a folder, or a name on the Hugging Face Hub."
            ) from error
        labels = {label.lower(): at for at, label in model.config.id2label.items()}
        if "entailment" not in labels:
            raise SynthError(f"{name} has no label 'entailment'. Name a model trained for NLI.")
        self._label, self._lock = labels["entailment"], threading.Lock()
        device = "cuda" if self._torch.cuda.is_available() else "cpu"
        self._model = model.to(device).float().eval()

    def support(self, title: str, passage: str, answer: str) -> float:
        return float(f"{self(f'{title}. {passage}' if title else passage, answer):.3g}")

    def __call__(self, passage: str, text: str) -> float:
        """Of a long passage's parts the best counts, and of a long text's the worst."""
        with self._lock, self._torch.inference_mode():
            if len(self._tokenizer(text)["input_ids"]) <= _MAX_TOKENS // 2:
                parts = self._tokenizer(
                    passage,
                    text,
                    truncation="only_first",
                    max_length=_MAX_TOKENS,
                    stride=_OVERLAP,
                    return_overflowing_tokens=True,
                    padding=True,
                    return_tensors="pt",
                ).to(self._model.device)
                parts.pop("overflow_to_sample_mapping", None)
                return float(self._model(**parts).logits.softmax(-1)[:, self._label].max())
        middle = len(text) // 2
        cut = max(text.rfind(mark, middle // 2, middle * 3 // 2) for mark in ".。\n") + 1 or middle
        return min(self(passage, text[:cut]), self(passage, text[cut:]))
