"""How likely a passage is to entail or to contradict a text, by a small NLI model."""

from functools import cached_property
from typing import Any, NamedTuple

from synth.core.errors import SynthError, require
from synth.core.torch_thread import torch_thread

_MAX_TOKENS, _OVERLAP = 512, 64


class Chances(NamedTuple):
    entailed: float
    contradicted: float


class Entailment:
    """The model is loaded when first needed, so a run that its journal answers needs none."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, passage: str, text: str) -> Chances:
        """Of a long passage's parts the best counts, and of a long text's the worst."""
        return torch_thread().submit(self._chances, passage, text).result()

    def load(self) -> None:
        torch_thread().submit(lambda: self._loaded).result()

    def _chances(self, passage: str, text: str) -> Chances:
        with require("torch", "local").inference_mode():
            tokenizer, model, labels = self._loaded
            if len(tokenizer(text)["input_ids"]) <= _MAX_TOKENS // 2:
                parts = tokenizer(
                    passage,
                    text,
                    truncation="only_first",
                    max_length=_MAX_TOKENS,
                    stride=_OVERLAP,
                    return_overflowing_tokens=True,
                    padding=True,
                    return_tensors="pt",
                ).to(model.device)
                parts.pop("overflow_to_sample_mapping", None)
                chances = model(**parts).logits.softmax(-1)
                named = {label: chances[:, at].tolist() for label, at in labels.items()}
                return Chances(max(named["entailment"]), min(named.get("contradiction", [0])))
        middle = len(text) // 2
        cut = max(text.rfind(mark, middle // 2, middle * 3 // 2) for mark in ".。\n") + 1 or middle
        halves = self._chances(passage, text[:cut]), self._chances(passage, text[cut:])
        return Chances(min(x.entailed for x in halves), max(x.contradicted for x in halves))

    @cached_property
    def _loaded(self) -> tuple[Any, Any, dict[str, int]]:
        """The tokenizer, the model, and the index of each of its labels."""
        torch, transformers = require("torch", "local"), require("transformers", "local")
        from synth.llm.backends.local_linear import lay_out_for_cpu

        transformers.logging.disable_progress_bar()
        loaders = transformers.AutoTokenizer, transformers.AutoModelForSequenceClassification
        try:
            tokenizer, model = (
                x.from_pretrained(self._name, trust_remote_code=False) for x in loaders
            )
        except Exception as error:  # the hub client raises many unrelated types
            raise SynthError(
                f"The entailment model '{self._name}' could not be loaded "
                f"({type(error).__name__}). Give --entailment-model a folder, a name on the "
                "Hugging Face Hub, or 'judge'."
            ) from error
        labels = {label.lower(): at for at, label in model.config.id2label.items()}
        if "entailment" not in labels:
            raise SynthError(
                f"{self._name} has no label 'entailment'. Name a model trained for NLI."
            )
        device = "cuda" if torch.cuda.is_available() else "cpu"
        lay_out_for_cpu(model := _computing_in_float32(model.to(device).eval()))
        return tokenizer, model, labels


def _computing_in_float32(model: Any) -> Any:
    """Widen all but the table of words, whose rows are widened as they are looked up.

    It is two thirds of a multilingual model, and stays in its mapped file.
    """
    words = model.get_input_embeddings().weight
    stored, words.data = words.data, words.data[:0]
    model.float()
    words.data = stored
    for module in model.modules():
        if getattr(module, "weight", None) is words:
            module.register_forward_hook(lambda _module, _ids, rows: rows.float())
    return model
