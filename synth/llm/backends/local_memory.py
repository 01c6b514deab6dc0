"""What a local model's weights and requests take of its device's memory."""

from math import inf
from typing import Any

import torch

from synth.core.errors import SynthError
from synth.core.memory import free_memory, gigabytes, return_freed_memory
from synth.llm.backends.local_attention import GROWTH

_MARGIN = 600_000_000  # bytes for the libraries' buffers, and for the rest of the process


def free_on(device: Any, enough: float = inf) -> int:
    """Bytes that the model may still take on `device`. From `enough` on, there may be more."""
    if device.type != "cuda":
        if (free := free_memory() - _MARGIN) >= enough:
            return free
        return_freed_memory()
        return free_memory() - _MARGIN
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(torch.cuda.mem_get_info(device)[0] + cached) - _MARGIN


class Weights:
    """The size of a model that is not loaded yet. `model_class` is one of the Auto classes."""

    def __init__(self, model_class: Any, config: Any, trust_remote_code: bool) -> None:
        with torch.device("meta"):
            model = model_class.from_config(config, trust_remote_code=trust_remote_code)
        self.count: int = model.num_parameters()
        embedding = model.get_input_embeddings().weight  # an output layer may share it
        linears = [x.weight for x in model.modules() if type(x) is torch.nn.Linear]
        self._linear = sum(weight.numel() for weight in linears)
        self._others = self.count - sum(x.numel() for x in linears if x is not embedding)

    def size_with_linears_in(self, linear_bytes: int) -> int:
        """In bytes, when all but the linear layers are float32."""
        return int(self._linear * linear_bytes + self._others * 4)


def refuse_if_too_large(name: str, size: int, device: Any) -> None:
    if size > (free := free_on(device)):
        other = "quantization=int8" if device.type == "cpu" else "device_map=auto"
        raise SynthError(
            f"{name} needs {gigabytes(size)} for its weights, and {gigabytes(max(free, 0))} can be "
            f"had on the {device.type}. Free some memory, try --engine {other} or a smaller "
            "--model, or ask a server with --base-url."
        )


def copy_out_of_file(model: Any) -> None:
    """Copy the weights out of their mapped file, whose pages would count as free memory."""
    for weight in model.parameters():
        if weight.is_cpu and type(weight) is torch.nn.Parameter:
            weight.data = weight.data.clone()


class RequestSizes:
    """Upper estimates, in bytes, for the requests to a loaded model."""

    def __init__(self, model: Any) -> None:
        config = model.config.get_text_config()
        width, heads = config.hidden_size, getattr(config, "num_attention_heads", 1)
        cached_heads = getattr(config, "num_key_value_heads", None) or heads
        head_width = getattr(config, "head_dim", None) or width // heads
        numbers = 2 * config.num_hidden_layers * cached_heads * head_width  # keys and values
        self._cached_token: int = numbers * model.dtype.itemsize
        # The widest point of a layer holds about 24 floats for each of the model's channels.
        self._passing_token: int = 24 * 4 * width
        self._logits: int = 4 * config.vocab_size

    def cache(self, tokens: int) -> int:
        """What a request holds until it ends, for that many tokens of prompt and reply."""
        return (tokens + GROWTH) * self._cached_token

    def first_pass(self, tokens: int, scored: int) -> int:
        """What reading a prompt takes for a moment, with its attention mask."""
        return tokens * self._passing_token + 5 * tokens**2 + scored * self._logits
