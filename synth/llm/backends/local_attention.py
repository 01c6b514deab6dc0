"""Attention for sequences that lie end to end in one row, each with a cache of its own."""

from dataclasses import dataclass, field
from typing import Any

import torch
from rapidfuzz.distance import Prefix
from torch.nn.functional import scaled_dot_product_attention

GROWTH = 128  # tokens by which a cache is longer than it need be
_SHORTEST_SHARED = 128  # tokens; a shorter prefix is not worth a call of its own


@dataclass(eq=False)
class Sequence:
    tokens: list[int]  # the engine appends to it
    computed: int = 0
    layers: dict[int, Any] = field(default_factory=dict)  # [key or value, head, position, dim]
    wanted: int = 1  # how many of the last positions' logits a pass gives
    native_cache: Any = None
    image_inputs: Any = None  # a processor's tensors, for the first pass
    rope_deltas: Any = None


@dataclass
class Group:
    """Sequences that each add one token, and whose first `shared` tokens are the same."""

    rows: list[Sequence]
    shared: int


def decoding_groups(batch: list[Sequence]) -> list[Group]:
    groups: list[Group] = []
    decoding = (row for row in batch if len(row.tokens) - row.computed == 1)
    for row in sorted(decoding, key=lambda row: row.tokens):
        if groups:
            last = groups[-1]
            alike = Prefix.similarity(last.rows[0].tokens, row.tokens)
            shared = min(alike, last.shared, row.computed)
            lost = (last.shared - shared) * (len(last.rows) - 1)  # by those already in it
            if shared >= _SHORTEST_SHARED and lost < shared:
                last.rows.append(row)
                last.shared = shared
                continue
        groups.append(Group([row], row.computed))
    return groups


def grown(cache: Any, filled: int, needed: int) -> Any:
    """A copy of a layer's first `filled` positions, with room for over `needed`."""
    copy = cache.new_empty(2, cache.shape[1], needed + GROWTH, cache.shape[3])
    copy[:, :, :filled] = cache[:, :, :filled]
    return copy


def attend(module: Any, query: Any, key: Any, value: Any, _mask: Any, **options: Any) -> Any:
    """For transformers' `AttentionInterface`. `PackedForward` gives it the `options`."""
    fresh, layer, offset = torch.cat([key, value]).to(options["cache_dtype"]), module.layer_idx, 0
    scale, window = options.get("scaling"), options.get("sliding_window")
    groups = () if window else options["groups"]
    grouped = {row for group in groups for row in group.rows}
    output, places = torch.empty_like(query), {}
    for row in options["sequences"]:
        start, end = row.computed, len(row.tokens)
        places[row], span = offset, slice(offset, offset := offset + end - start)
        stored = row.layers.get(layer, fresh[:, :, :0])
        if stored.shape[2] < end:
            stored = row.layers[layer] = grown(stored, start, end)
        stored[:, :, start:end] = fresh[:, :, span]
        if row in grouped:
            continue
        mask = None
        if end - start > 1 or window:
            mask = query.new_ones(end - start, end, dtype=torch.bool).tril(start)
            mask = mask.triu(start - window + 1) if window else mask
        seen = stored[:, :, :end].to(query.dtype).split(1)
        output[:, :, span] = scaled_dot_product_attention(
            query[:, :, span], *seen, mask, scale=scale, enable_gqa=True
        )
    for group in groups:
        at = [places[row] for row in group.rows]
        mixed = _decode_on_cpu(query[:, :, at].float(), group, layer, scale, options["scratch"])
        output[:, :, at] = mixed.to(output.dtype)
    return output.transpose(1, 2).contiguous(), None


def _decode_on_cpu(queries: Any, group: Group, layer: int, scale: Any, scratch: Any) -> Any:
    """Reading the cache is most of a CPU's work, so a shared prefix is read once for all."""

    def over(asking: Any, cache: Any) -> Any:
        """The result, and the log of its softmax's denominator."""
        # The kernel is slow on 16 bits, and on memory that the CPU has not cached.
        cache = scratch.resize_(cache.shape).copy_(cache)
        folded = asking.reshape(1, cache.shape[1], -1, cache.shape[3])  # heads that share keys
        kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        mixed, weight = kernel(folded, *cache.split(1), scale=scale)
        return mixed.reshape(asking.shape), weight.reshape(*asking.shape[:3], 1)

    shared = group.shared if len(group.rows) > 1 else 0
    parts = [
        over(asking, row.layers[layer][:, :, shared : len(row.tokens)])
        for asking, row in zip(queries.split(1, dim=2), group.rows, strict=True)
    ]
    own, own_weight = (torch.cat(part, dim=2) for part in zip(*parts, strict=True))
    if not shared:
        return own
    common, common_weight = over(queries, group.rows[0].layers[layer][:, :, :shared])
    return own.lerp(common, (common_weight - own_weight).sigmoid())
