"""Loads a transformers model in the fastest form that its device has room for."""

from typing import Any

import torch
import transformers

from synth.core.errors import SynthError
from synth.llm.backends.local_linear import can_quantize, compute_in_float32, quantize
from synth.llm.backends.local_memory import Weights, free_on, refuse_if_too_large
from synth.llm.weights import hub_options, overflows_in_float16

_LEAST_TO_ROUND = 1_000_000_000  # weights; a smaller model loses more by 8 bits, and gains less


def load_model(name: str, options: dict[str, Any]) -> Any:
    """`options` are those of --engine. A model that cannot fit is refused before its download."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    device = torch.device(options.pop("device", accelerator or "cpu"))
    if (quantization := options.pop("quantization", None)) not in (None, "auto", "int8"):
        raise SynthError(f"The local backend's only quantization is int8, not {quantization}.")
    remote, hub = options.setdefault("trust_remote_code", False), hub_options(options)
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=remote, **hub)
    kind = transformers.AutoModelForCausalLM
    if takes_images(config):
        kind = transformers.AutoModelForImageTextToText
    weights, fastest = Weights(kind, config, remote), _fastest_dtype(device, config.model_type)
    dtype, convert = options.get("dtype", fastest), None
    size = weights.count * _bytes_of(dtype, config)
    may_halve = device.type == "cpu" and fastest == torch.float32 and "dtype" not in options
    is_packed = "quantization_config" in options or hasattr(config, "quantization_config")
    is_as_stored = is_packed or "device_map" in options  # so its size or its place is unknown
    if quantization == "auto":
        is_free = not (is_as_stored or "dtype" in options or takes_images(config))
        quantization = is_free and can_quantize(device) and weights.count >= _LEAST_TO_ROUND
    if quantization:
        dtype, convert, size = "auto", quantize, weights.size_with_linears_in(1)
    elif may_halve and size > free_on(device) / 2:  # the other half is for the requests
        dtype, convert, size = torch.bfloat16, compute_in_float32, weights.size_with_linears_in(2)
    if not is_as_stored:
        refuse_if_too_large(name, size, device)
    model = kind.from_pretrained(name, **{"dtype": dtype} | options)
    model = model if "device_map" in options else model.to(device)
    if convert:
        convert(model)
    return model


def takes_images(config: Any) -> bool:
    return type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING


def _bytes_of(dtype: Any, config: Any) -> int:
    if dtype == "auto":
        dtype = config.dtype or torch.float32
    if isinstance(dtype, str):
        dtype = getattr(torch, dtype, None)
    if not isinstance(dtype, torch.dtype):
        raise SynthError("--engine dtype takes auto, float32, bfloat16 or float16.")
    return int(dtype.itemsize)


def _fastest_dtype(device: Any, model_type: str) -> Any:
    if device.type == "cuda":
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return torch.bfloat16
        return torch.float32 if overflows_in_float16(model_type) else torch.float16
    # Emulated bfloat16 is several times slower than float32.
    native = device.type != "cpu" or torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
