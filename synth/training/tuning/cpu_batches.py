"""A step's rows on a CPU: end to end with no padding, and logits only where there is a label.

Every pass through the model reads all weights and writes all gradients. For short rows that
costs more than the arithmetic, so a step takes as few passes as memory allows. A system prompt that
all its rows begin with is computed once in each pass.
"""

import inspect
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise
from typing import Any

import torch
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from synth.training.encoding.samples import IGNORED
from synth.training.tuning.options import PASS_TOKENS

_ROUNDING = {torch.float32: 1e-4, torch.bfloat16: 0.03}  # of the largest logit


def can_join_rows(model: Any) -> bool:
    """Whether rows that lie end to end cannot see each other."""
    named = inspect.signature(model.forward).parameters.keys()
    if not named >= {"position_ids", "logits_to_keep", "kwargs"}:
        return False
    if "output_router_logits" in model.config.get_text_config().to_dict():
        return False  # a mixture of experts has a second loss
    positions = torch.tensor([[0, 1, 2, 0, 1, 2]])
    with torch.no_grad():
        one, other = (
            model(torch.tensor([[*first, 7, 8, 9]]), position_ids=positions, use_cache=False).logits
            for first in ((1, 2, 3), (4, 5, 6))
        )
    return bool(one[:, 3:].equal(other[:, 3:]))


def attend_row_by_row() -> None:
    """Spare this process the attention between joined rows, which the mask would only discard."""
    AttentionInterface.register("sdpa", _attention)


def can_share_prefix(model: Any, longest: int) -> bool:
    """Whether rows of up to `longest` tokens learn the same if their common start is laid once."""
    config = model.config.get_text_config()
    windows = (getattr(config, x, None) for x in ("sliding_window", "attention_chunk_size"))
    if config._attn_implementation != "sdpa" or any(x and x < longest for x in windows):
        return False
    ids = torch.tensor([[*range(1, 9), 9, 10, 11], [*range(1, 9), 12, 13, 14]])
    rows = {"input_ids": ids, "labels": ids.where(ids > 9, IGNORED), "attention_mask": ids > 0}
    with torch.no_grad():
        apart, shared = (_logits(model, *passes(rows, x))[0].float() for x in (False, True))
    return bool((apart - shared).abs().max() <= _ROUNDING[model.dtype] * apart.abs().max())


def _attention(module: Any, query: Any, key: Any, value: Any, mask: Any, **named: Any) -> Any:
    starts, shared = named.pop("row_starts", ()), named.pop("shared_prefix", 0)
    if len(starts) < 2 or mask is None or named.get("position_bias") is not None:
        return sdpa_attention_forward(module, query, key, value, mask, **named)
    spans = list(pairwise([*starts, query.shape[2]]))
    rows = (x.split([end - start for start, end in spans], dim=2) for x in (query, key, value))
    outputs = []
    for (start, end), asking, *seen in zip(spans, *rows, strict=True):
        allowed = mask[..., start:end, start:end]
        if start and shared:
            seen = [
                torch.cat([x[:, :, :shared], y], 2) for x, y in zip((key, value), seen, strict=True)
            ]
            allowed = torch.cat([allowed.new_ones(*allowed.shape[:3], shared), allowed], 3)
        outputs.append(_attended(asking[0], seen[0][0], seen[1][0], allowed[0], **named))
    return torch.cat(outputs)[None], None


def _attended(
    query: Any,
    key: Any,
    value: Any,
    allowed: Any,
    scaling: float | None = None,
    dropout: float = 0.0,
    **_: Any,
) -> Any:
    """One row, by two plain products. On a short row, torch's fused kernel is much slower."""
    (heads, length, width), groups = query.shape, len(key)
    query = (query * (scaling or width**-0.5)).reshape(groups, -1, width)
    scores = torch.bmm(query, key.mT).view(heads, length, -1)
    scores = scores + torch.where(allowed, 0.0, -torch.inf).to(scores.dtype)
    shares = torch.nn.functional.dropout(scores.softmax(-1), dropout)
    mixed = torch.bmm(shares.view(groups, -1, key.shape[1]), value)
    return mixed.view(heads, length, -1).transpose(0, 1)


def passes(padded: Mapping[str, Any], may_share: bool) -> Iterator[dict[str, Any]]:
    """A padded batch as sequences of whole rows. Only the first of each has their common start."""
    mask = padded["attention_mask"].bool()
    rows = [
        (padded["input_ids"][at][own], padded["labels"][at][own]) for at, own in enumerate(mask)
    ]
    shared, start = _common_start(rows) if may_share else 0, 0
    for end in range(1, len(rows) + 1):
        size = shared + sum(len(ids) - shared for ids, _ in rows[start : end + 1])
        if end == len(rows) or size > PASS_TOKENS:
            yield _joined(rows[start:end], shared)
            start = end


def _common_start(rows: list[tuple[Any, Any]]) -> int:
    """How many tokens all rows begin with, before any that foretells a trained one."""
    first = rows[0][0]
    most = min(len(ids) for ids, _ in rows) - 1
    same = torch.stack([(x[:most] == first[:most]) & (y[1 : most + 1] == IGNORED) for x, y in rows])
    return int(same.all(0).cumprod(0).sum())


def _joined(rows: list[tuple[Any, Any]], shared: int) -> dict[str, Any]:
    skipped = [0] + [shared] * (len(rows) - 1)
    own = [
        (x[at:], y[at:], torch.arange(at, len(x))) for at, (x, y) in zip(skipped, rows, strict=True)
    ]
    ids, labels, positions = (torch.cat(part)[None] for part in zip(*own, strict=True))
    starts = [0, *accumulate(len(x) for x, *_ in own[:-1])]
    labels[0, starts] = IGNORED  # the row before must not learn it
    found = {"input_ids": ids, "labels": labels, "position_ids": positions}
    return found | {"row_starts": starts, "shared_prefix": shared}


def summed_loss(model: Any, joined: Mapping[str, Any]) -> Any:
    logits, targets = _logits(model, joined)
    return torch.nn.functional.cross_entropy(logits.float(), targets, reduction="sum")


def _logits(model: Any, joined: Mapping[str, Any]) -> tuple[Any, Any]:
    """Those that foretell a trained token, and these tokens."""
    inputs = dict(joined)
    targets = inputs.pop("labels")[0, 1:]
    (trained,) = (targets != IGNORED).nonzero(as_tuple=True)
    return model(**inputs, logits_to_keep=trained, use_cache=False).logits[0], targets[trained]
