"""One forward pass over sequences of unequal length, with no padding and shared prefixes."""

import inspect
from itertools import accumulate
from typing import Any

import torch
from rapidfuzz.distance import Prefix
from transformers import AttentionInterface, DynamicCache

from synth.llm.backends.local_attention import Sequence, attend, decoding_groups, grown
from synth.llm.backends.local_linear import lay_out_for_cpu

_KEPT_PREFIXES = 8
_COPY_TOKENS = 4  # to compute this many again is quicker than to copy a cache


class PackedForward:
    """Lays every sequence's new tokens in one row; attention alone takes them apart again."""

    free_tokens = 8  # a pass of so few takes about as long as reading the weights does

    def __init__(self, model: Any) -> None:
        self._model = model
        self._known: list[Sequence] = []  # running, or kept for their prefix
        self._finished: list[Sequence] = []
        self._scratch = torch.empty(0, dtype=torch.float32)
        self._cache_dtype = getattr(model, "cache_dtype", model.dtype)

    def start(self, tokens: list[int], wanted: int = 1) -> Sequence:
        """Begin from the longest prefix that another sequence has computed."""
        head = tokens[:-wanted]
        shares = {x: Prefix.similarity(x.tokens[: x.computed], head) for x in self._known}
        spare = [x for x in self._finished if shares[x] > x.computed // 3]
        donor = max(shares, key=lambda x: shares[x] + _COPY_TOKENS * (x in spare), default=None)
        sequence = Sequence(tokens, shared := shares[donor] if donor else 0, wanted=wanted)
        if donor in spare:  # the newcomer takes over its cache, and so carries that prefix
            sequence.layers = donor.layers
            self._forget(donor)
        elif donor:
            sequence.layers = {n: grown(kv, shared, len(tokens)) for n, kv in donor.layers.items()}
        self._known.append(sequence)
        return sequence

    def finish(self, sequence: Sequence) -> None:
        self._finished.append(sequence)
        if len(self._finished) > _KEPT_PREFIXES:
            self.forget_a_prefix()

    def forget_a_prefix(self) -> bool:
        """Free the least useful cache of a finished sequence. Gives whether there was one."""
        if not self._finished:
            return False
        self._forget(max(self._finished, key=self._redundancy))
        return True

    def _redundancy(self, sequence: Sequence) -> float:
        others = (other.tokens for other in self._known if other is not sequence)
        shared = max((Prefix.similarity(sequence.tokens, tokens) for tokens in others), default=0)
        return shared / len(sequence.tokens) - self._finished.index(sequence) / 100

    def _forget(self, sequence: Sequence) -> None:
        self._finished.remove(sequence)
        self._known.remove(sequence)

    def __call__(self, batch: list[Sequence]) -> Any:
        """The next-token logits at each sequence's `wanted` positions, in order."""
        ids = [token for row in batch for token in row.tokens[row.computed :]]
        positions = [n for row in batch for n in range(row.computed, len(row.tokens))]
        ends = accumulate(len(row.tokens) - row.computed for row in batch)
        kept = [
            n for row, end in zip(batch, ends, strict=True) for n in range(end - row.wanted, end)
        ]
        device = self._model.device
        with torch.inference_mode():
            output = self._model(
                torch.tensor([ids], device=device),
                position_ids=torch.tensor([positions], device=device),
                logits_to_keep=torch.tensor(kept, device=device),
                use_cache=False,
                sequences=batch,
                groups=decoding_groups(batch) if device.type == "cpu" else (),
                scratch=self._scratch,
                cache_dtype=self._cache_dtype,
            )
        for row in batch:
            row.computed = len(row.tokens)
        return output.logits[0]


class SingleForward:
    """For any other architecture: each sequence on its own, with the model's own cache."""

    free_tokens = 0  # such a cache may be unable to take a wrong guess back

    def __init__(self, model: Any) -> None:
        self._model = model
        self._can_skip_logits = "logits_to_keep" in inspect.signature(model.forward).parameters

    def start(self, tokens: list[int], wanted: int = 1) -> Sequence:
        return Sequence(tokens, wanted=wanted, native_cache=DynamicCache(config=self._model.config))

    def finish(self, sequence: Sequence) -> None:
        pass

    def forget_a_prefix(self) -> bool:
        return False

    def __call__(self, batch: list[Sequence]) -> Any:
        return torch.cat([self._advance(row) for row in batch])

    def _advance(self, row: Sequence) -> Any:
        model, inputs = self._model, {}
        ids = torch.tensor([row.tokens[row.computed :]], device=model.device)
        if row.image_inputs and not row.computed:
            inputs = row.image_inputs.to(model.device, dtype=model.dtype)
        if self._can_skip_logits:
            inputs = {**inputs, "logits_to_keep": row.wanted}
        # Qwen-VL and its like keep, on the model, how far a sequence's images shift its positions.
        model.base_model.rope_deltas = row.rope_deltas
        with torch.inference_mode():
            output = model(
                input_ids=ids, past_key_values=row.native_cache, use_cache=True, **inputs
            )
        row.computed, row.rope_deltas = len(row.tokens), model.base_model.rope_deltas
        return output.logits[0, -row.wanted :]


# Architectures whose only mixing across positions is plain, maybe windowed, attention.
PACKABLE = {"gemma", "gemma3_text", "granite", "llama", "mistral", "olmo2", "qwen2", "qwen3"}
PACKABLE |= {"qwen3_moe", "smollm3"}


def choose_forward(model: Any) -> PackedForward | SingleForward:
    if model.config.model_type not in PACKABLE:
        return SingleForward(model)
    AttentionInterface.register("synth_packed", attend)
    model.set_attn_implementation("synth_packed")
    lay_out_for_cpu(model)
    return PackedForward(model)
