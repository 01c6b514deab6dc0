"""What a model to be tuned is like, from its config alone: no weight is fetched or loaded."""

import math
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from synth.core.errors import SynthError, require

RESTORED_ON_LOADING = ("fp8", "mxfp4")


@dataclass(frozen=True)
class Student:
    """The sizes that decide how much memory its training takes."""

    name: str
    model_type: str = ""
    parameters: int = 0
    adapter_parameters: int = 0  # of a LoRA adapter of rank 1
    activations: int = 0  # the inputs and outputs of every linear layer that a token passes
    layers: int = 1
    hidden_size: int = 0
    vocabulary: int = 0


def read_student(name: str) -> Student:
    """Build the model without weights, and count. Refuses one that cannot be tuned and saved."""
    torch, transformers = require("torch", "train"), require("transformers", "train")
    try:
        if "model_type" not in transformers.PreTrainedConfig.get_config_dict(name)[0]:
            return Student(name)  # nothing says how large it is
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        with torch.device("meta"):
            model = model_class(config).from_config(config, trust_remote_code=False)
    except Exception as error:  # the library raises many types
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise SynthError(
            f"{name} is no language model that transformers can build ({cause}). Choose another."
        ) from error
    text = config.get_text_config()
    method = quantisation(config)
    if method not in (None, "bitsandbytes", *RESTORED_ON_LOADING):
        raise SynthError(
            f"{name} is quantised by {method}, whose weights cannot be restored for training. Tune "
            "the model that it was made from, and quantise the result."
        )
    if method == "bitsandbytes" and not find_spec(method):
        raise SynthError(f"{name} is quantised by {method}. To tune it: pip install {method}")
    vocabulary, hidden_size = model.get_input_embeddings().weight.shape
    matrices = [x.shape for x in model.parameters() if x.ndim > 1 and x.shape[0] != vocabulary]
    experts_used = getattr(text, "num_experts_per_tok", None) or 1  # their matrices are stacked
    return Student(
        name=name,
        model_type=config.model_type,
        parameters=model.num_parameters(),
        adapter_parameters=sum(math.prod(x[:-2]) * sum(x[-2:]) for x in matrices),
        activations=sum(min(math.prod(x[:-2]), experts_used) * sum(x[-2:]) for x in matrices),
        layers=getattr(text, "num_hidden_layers", None) or 1,
        hidden_size=hidden_size,
        vocabulary=vocabulary,
    )


def quantisation(config: Any) -> str | None:
    """The name of the method that the stored weights are quantised by."""
    for part in (config, config.get_text_config()):
        if settings := getattr(part, "quantization_config", None):
            return str(settings.get("quant_method", "bitsandbytes"))  # which once gave no name
    return None


def takes_images(config: Any) -> bool:
    return type(config) in require("transformers", "train").MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING


def model_class(config: Any) -> Any:
    """A vision model is loaded whole, so that the tuned one still sees."""
    kind = "AutoModelForImageTextToText" if takes_images(config) else "AutoModelForCausalLM"
    return getattr(require("transformers", "train"), kind)
