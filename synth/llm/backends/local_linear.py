"""Faster linear layers on a CPU: weights laid out for its kernels, and in 16 or 8 bits."""

from functools import cache
from math import gcd
from typing import Any

import torch

from synth.core.errors import SynthError

_BLOCK = 64  # channels that are rotated together
_WIDENED = 1 << 19  # weights that are made float32 at a time, so that they stay in the CPU's cache
_ZERO = 128  # what stands for 0 in an 8-bit input
_TO_FLOATS: tuple[Any, ...] = 1.0, 0, torch.float32, "none", [], ""  # a kernel's output options


def lay_out_for_cpu(model: Any) -> None:
    """Reorder the weights once, not at every call: small batches run up to twice as fast."""
    native = {
        torch.float32: torch.cpu._is_avx2_supported(),
        torch.bfloat16: torch.cpu._is_avx512_bf16_supported(),
    }
    if model.device.type == "cpu" and native.get(model.dtype):
        for linear in _linears(model):
            linear.forward = _laid_out(_take_weight(linear), linear.bias)


def compute_in_float32(model: Any) -> None:
    """Leave the linear layers' weights in 16 bits, and make all else float32.

    It takes half the memory of float32, for a CPU on which bfloat16 arithmetic is slow.
    """
    for linear in _linears(model):
        _widen_on_use(linear)
    model.float()


def can_quantize(device: Any) -> bool:
    return bool(device.type == "cpu" and torch.cpu._is_avx2_supported())


def quantize(model: Any) -> None:
    """Give every linear layer 8-bit weights and inputs. The rest computes in float32."""
    if not can_quantize(model.device):
        raise SynthError("quantization=int8 needs an x86 CPU with AVX2. Leave it out of --engine.")
    inputs = _Inputs()
    for linear in _linears(model):
        _quantize(linear, inputs)
    model.float().cache_dtype = torch.bfloat16  # half as much to read for each token


def _linears(model: Any) -> list[Any]:
    return [x for x in model.modules() if type(x) is torch.nn.Linear and x.weight.numel()]


def _take_weight(linear: Any) -> Any:
    weight = linear.weight.data
    linear.weight = torch.nn.Parameter(weight.new_empty(0))
    return weight


def _blocks(weight: Any) -> Any:
    return weight.split(max(_WIDENED // weight.shape[1], 16))


def _laid_out(weight: Any, bias: Any = None) -> Any:
    """A linear layer's function."""
    kernels = torch.ops.mkldnn
    weight = kernels._reorder_linear_weight(weight, 16)
    return lambda x: kernels._linear_pointwise(x, weight, bias, "none", [], "")


def _widen_on_use(linear: Any) -> None:
    blocks = _blocks(_take_weight(linear).clone())  # see `copy_out_of_file`

    def forward(x: Any) -> Any:
        y = torch.cat([torch.nn.functional.linear(x, block.float()) for block in blocks], dim=-1)
        return y if linear.bias is None else y + linear.bias

    linear.forward = forward


def _quantize(linear: Any, inputs: "_Inputs") -> None:
    # Without VNNI, the CPU adds pairs of products in 16 bits, which full weights would overflow.
    most, kernel = (127, _product) if torch.cpu._is_vnni_supported() else (63, _convolution)
    parts = (_rounded(block, most) for block in _blocks(_take_weight(linear)))
    weight, scales = map(torch.cat, zip(*((x.to(torch.int8), y) for x, y in parts), strict=True))
    multiply = kernel(weight, scales.flatten(), torch.zeros(len(scales), dtype=torch.long))

    def forward(x: Any) -> Any:
        rounded, sizes = inputs.rounded(x)
        y = multiply(rounded).mul_(sizes)
        return (y if linear.bias is None else y + linear.bias).view(*x.shape[:-1], -1)

    linear.forward = forward


def _product(weight: Any, scales: Any, zeros: Any) -> Any:
    """A function from 8-bit rows to their float32 product with `weight`."""
    kernels = torch.ops.onednn
    weights = kernels.qlinear_prepack(weight, [64, weight.shape[1]]), scales, zeros, None
    return lambda x: kernels.qlinear_pointwise(x, 1.0, _ZERO, *weights, *_TO_FLOATS)


def _convolution(weight: Any, scales: Any, zeros: Any) -> Any:
    """The same, with each row as a pixel.

    Without VNNI, oneDNN's product lays its weights out anew at every call, and its convolution
    only once. That is 5 times as fast on 8 rows, and 2.6 times on 32.
    """
    kernels, pointwise = torch.ops.onednn, ([1, 1], [0, 0], [1, 1], 1)
    shape = [1, weight.shape[1], 1, 64]
    packed = kernels.qconv_prepack(weight[..., None, None], scales, 1.0, _ZERO, *pointwise, shape)
    rest = 1.0, _ZERO, packed, scales, zeros, None, *pointwise, *_TO_FLOATS
    return lambda x: kernels.qconv2d_pointwise(x[None, None].movedim(3, 1), *rest)[0, :, 0].T


class _Inputs:
    """Rounds an input once for the layers that share it."""

    def __init__(self) -> None:
        self._last: Any = None
        self._rounded: tuple[Any, Any]

    def rounded(self, x: Any) -> tuple[Any, Any]:
        if x is not self._last:
            values, scales = _rounded(x, 127)
            self._last, self._rounded = x, (values.add_(_ZERO).to(torch.uint8), scales)
        return self._rounded


def _rounded(rows: Any, most: int) -> tuple[Any, Any]:
    """Whole numbers up to `most`, and a scale for each row, so that no row affects another.

    A few channels are far larger than the rest. Rotating inputs and weights alike spreads them
    out and leaves their product as it was (QuaRot, arXiv 2404.00456).
    """
    width = rows.shape[-1]
    block = gcd(width, _BLOCK)
    rotated = _rotation(block)(rows.float().reshape(-1, block)).view(-1, width)
    scales = rotated.abs().amax(-1, keepdim=True).clamp_(min=1e-12).div_(most)
    return rotated.div_(scales).round_(), scales


@cache
def _rotation(size: int) -> Any:
    return _laid_out(_hadamard(size))


def _hadamard(size: int) -> Any:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5, _hadamard(size // 2))
