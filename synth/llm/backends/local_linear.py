"""Faster linear layers on a CPU: weights laid out for its kernels, and in 16 or 8 bits."""

from functools import cache
from math import gcd
from typing import Any

import torch

from synth.core.errors import SynthError

_BLOCK = 64  # channels that are rotated together
_WIDENED = 1 << 19  # weights that are made float32 at a time, so that they stay in the CPU's cache


def lay_out_for_cpu(model: Any) -> None:
    """Reorder the weights once, not at every call: small batches run up to twice as fast."""
    native = {
        torch.float32: torch.cpu._is_avx2_supported(),
        torch.bfloat16: torch.cpu._is_avx512_bf16_supported(),
    }
    if model.device.type == "cpu" and native.get(model.dtype):
        for linear in _linears(model):
            _lay_out(linear)


def compute_in_float32(model: Any) -> None:
    """Leave the linear layers' weights in 16 bits, and make all else float32.

    It takes half the memory of float32, for a CPU on which bfloat16 arithmetic is slow.
    """
    for linear in _linears(model):
        _widen_on_use(linear)
    model.float()


def quantize(model: Any) -> None:
    """Give every linear layer 8-bit weights and inputs. The rest of the model is float32."""
    if model.device.type != "cpu" or not torch.cpu._is_avx2_supported():
        raise SynthError("quantization=int8 needs an x86 CPU with AVX2. Leave it out of --engine.")
    inputs = _Inputs()
    for linear in _linears(model):
        _quantize(linear, inputs)
    model.float()


def _linears(model: Any) -> list[Any]:
    return [x for x in model.modules() if type(x) is torch.nn.Linear and x.weight.numel()]


def _take_weight(linear: Any) -> Any:
    weight = linear.weight.data
    linear.weight = torch.nn.Parameter(weight.new_empty(0))
    return weight


def _lay_out(linear: Any) -> None:
    kernels = torch.ops.mkldnn
    weight, bias = kernels._reorder_linear_weight(_take_weight(linear), 16), linear.bias
    linear.forward = lambda x: kernels._linear_pointwise(x, weight, bias, "none", [], "")


def _widen_on_use(linear: Any) -> None:
    weight = _take_weight(linear).clone()  # see `copy_out_of_file`
    blocks = weight.split(max(_WIDENED // weight.shape[1], 16))

    def forward(x: Any) -> Any:
        y = torch.cat([torch.nn.functional.linear(x, block.float()) for block in blocks], dim=-1)
        return y if linear.bias is None else y + linear.bias

    linear.forward = forward


def _quantize(linear: Any, inputs: "_Inputs") -> None:
    # Without VNNI, the CPU adds pairs of products in 16 bits, which full weights would overflow.
    weight, scales = _rounded(_take_weight(linear), 127 if torch.cpu._is_vnni_supported() else 63)
    packed = torch.ops.onednn.qlinear_prepack(weight.to(torch.int8), [64, weight.shape[1]])
    weights = packed, scales.flatten(), torch.zeros(len(scales), dtype=torch.long)
    output: tuple[Any, ...] = None, 1.0, 0, torch.float32, "none", [], ""

    def forward(x: Any) -> Any:
        rounded, sizes = inputs.rounded(x)
        y = torch.ops.onednn.qlinear_pointwise(rounded, 1.0, 128, *weights, *output).mul_(sizes)
        return (y if linear.bias is None else y + linear.bias).view(*x.shape[:-1], -1)

    linear.forward = forward


class _Inputs:
    """Rounds an input once for the layers that share it."""

    def __init__(self) -> None:
        self._last: Any = None
        self._rounded: tuple[Any, Any]

    def rounded(self, x: Any) -> tuple[Any, Any]:
        if x is not self._last:
            values, scales = _rounded(x, 127)
            self._last, self._rounded = x, (values.add_(128).to(torch.uint8), scales)
        return self._rounded


def _rounded(rows: Any, most: int) -> tuple[Any, Any]:
    """Whole numbers up to `most`, and a scale for each row, so that no row affects another.

    A few channels are far larger than the rest. Rotating inputs and weights alike spreads them
    out and leaves their product as it was (QuaRot, arXiv 2404.00456).
    """
    width = rows.shape[-1]
    block = gcd(width, _BLOCK)
    rotated = (rows.float().reshape(-1, block) @ _hadamard(block)).view(-1, width)
    scales = rotated.abs().amax(-1, keepdim=True).clamp_(min=1e-12).div_(most)
    return rotated.div_(scales).round_(), scales


@cache
def _hadamard(size: int) -> Any:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5, _hadamard(size // 2))
