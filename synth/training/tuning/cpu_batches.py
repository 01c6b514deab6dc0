"""A step's rows on a CPU: end to end with no padding, and logits only where there is a label.

Every pass through the model reads all weights and writes all gradients. For short rows that
costs more than the arithmetic, so a step takes as few passes as memory allows.
"""

import inspect
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import torch
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from synth.training.encoding.samples import IGNORED
from synth.training.tuning.options import PASS_TOKENS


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


def _attention(module: Any, query: Any, key: Any, value: Any, mask: Any, **named: Any) -> Any:
    starts = named.pop("row_starts", None)
    if not starts or mask is None or named.get("position_bias") is not None:
        return sdpa_attention_forward(module, query, key, value, mask, **named)
    spans = list(pairwise([*starts, query.shape[2]]))
    rows = (x.split([end - start for start, end in spans], dim=2) for x in (query, key, value))
    outputs = [
        sdpa_attention_forward(module, *row, mask[..., start:end, start:end], **named)[0]
        for (start, end), *row in zip(spans, *rows, strict=True)
    ]
    return torch.cat(outputs, dim=1), None


def passes(padded: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """A padded batch as sequences of whole rows."""
    mask, start = padded["attention_mask"].bool(), 0
    lengths = mask.sum(1).tolist()
    for end in range(1, len(lengths) + 1):
        if end == len(lengths) or sum(lengths[start : end + 1]) > PASS_TOKENS:
            rows = {
                name: padded[name][start:end][mask[start:end]] for name in ("input_ids", "labels")
            }
            rows["position_ids"] = torch.cat([torch.arange(size) for size in lengths[start:end]])
            rows["labels"][rows["position_ids"] == 0] = IGNORED  # the row before must not learn it
            yield {name: values[None] for name, values in rows.items()}
            start = end


def summed_loss(model: Any, joined: Mapping[str, Any]) -> Any:
    targets = joined["labels"][0, 1:]
    (trained,) = (targets != IGNORED).nonzero(as_tuple=True)
    logits = model(
        input_ids=joined["input_ids"],
        position_ids=joined["position_ids"],
        logits_to_keep=trained,
        row_starts=(joined["position_ids"][0] == 0).nonzero().flatten().tolist(),
        use_cache=False,
    ).logits
    return torch.nn.functional.cross_entropy(logits[0].float(), targets[trained], reduction="sum")
