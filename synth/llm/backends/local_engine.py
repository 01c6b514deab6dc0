"""Continuous batching on a transformers model."""

import random
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from synth.errors import SynthError, require
from synth.llm.request import TOP_TOKENS, Reply, Request


@dataclass(eq=False)
class _Row:
    key: str
    request: Request
    tokens: list[int]
    prompt_length: int
    rng: random.Random
    cache: Any = None
    first_token: dict[str, float] = field(default_factory=dict)


class LocalEngine:
    def __init__(self, name: str, options: dict[str, Any], sampling: dict[str, Any]) -> None:
        self._top_k = sampling.pop("top_k", 100)
        if sampling:
            raise SynthError(
                f"The local backend has no '{next(iter(sampling))}'. "
                "Its --extra-body takes top_k and chat_template_kwargs."
            )
        torch, transformers = require("torch", "local"), require("transformers", "local")
        from synth.llm.backends.local_forward import choose_forward

        transformers.logging.disable_progress_bar()
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        device = torch.device(options.pop("device", accelerator or "cpu"))
        options.setdefault("dtype", _fastest_dtype(torch, device))
        hub = {key: options[key] for key in ("revision", "token") if key in options}
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(
            name, trust_remote_code=False, **hub
        )
        options.setdefault("trust_remote_code", False)
        model = transformers.AutoModelForCausalLM.from_pretrained(name, **options)
        model = model if "device_map" in options else model.to(device)
        config = model.config.get_text_config()
        self.context_length: int = getattr(config, "max_position_embeddings", 1 << 17)
        stops = model.generation_config.eos_token_id
        self._stops = {
            self.tokenizer.eos_token_id,
            *(stops if isinstance(stops, list) else [stops]),
        }
        self._forward = choose_forward(model.eval())
        self._queue: deque[_Row] = deque()
        self._batch: list[_Row] = []

    def add(self, key: str, prompt: list[int], request: Request, seed: int) -> None:
        self._queue.append(_Row(key, request, prompt, len(prompt), random.Random(seed)))

    def step(self) -> dict[str, Reply]:
        if self._queue:  # one at a time, so that the next can reuse this one's prefix
            row = self._queue.popleft()
            row.cache = self._forward.start(row.tokens)
            self._batch.append(row)
        if not self._batch:
            return {}
        logits = self._forward([row.cache for row in self._batch])
        top = logits.float().log_softmax(-1).topk(min(self._top_k, logits.shape[-1]))
        ended = {}
        for row, scores, ids in zip(
            self._batch, top.values.cpu(), top.indices.tolist(), strict=True
        ):
            if row.request.logprobs and len(row.tokens) == row.prompt_length:
                for token, score in zip(ids[:TOP_TOKENS], scores.exp().tolist(), strict=False):
                    row.first_token.setdefault(self.tokenizer.decode([token]), score)
            row.tokens.append(ids[_sample(scores, row)])
            limit = min(row.prompt_length + row.request.max_tokens, self.context_length)
            if row.tokens[-1] in self._stops or len(row.tokens) >= limit:
                ended[row.key] = self._reply(row)
                self._forward.finish(row.cache)
        self._batch = [row for row in self._batch if row.key not in ended]
        return ended

    def _reply(self, row: _Row) -> Reply:
        written = row.tokens[row.prompt_length :]
        return Reply.of(
            self.tokenizer.decode(written, skip_special_tokens=True),
            finish="stop" if written[-1] in self._stops else "length",
            input_tokens=row.prompt_length,
            output_tokens=len(written),
            first_token=row.first_token,
        )

    def close(self) -> None:
        del self._forward, self._batch


def _sample(scores: Any, row: _Row) -> int:
    """An index into log-probabilities that are sorted from the likeliest down."""
    if row.request.temperature == 0:
        return 0
    cumulative = (scores / row.request.temperature).softmax(-1).cumsum(-1)
    last = min(int((cumulative < (row.request.top_p or 1)).sum()), len(cumulative) - 1)
    return int((cumulative[:last] < row.rng.random() * cumulative[last]).sum())


def _fastest_dtype(torch: Any, device: Any) -> Any:
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    # Emulated bfloat16 is several times slower than float32.
    native = device.type != "cpu" or torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
