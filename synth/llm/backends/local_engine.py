"""Continuous batching on a transformers model."""

import random
from collections import deque
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from synth.errors import SynthError, require
from synth.llm.backends.chat_format import ChatFormat, EnginePrompt
from synth.llm.request import LOWEST_LOGPROB, TOP_TOKENS, Reply, Request
from synth.llm.weights import hub_options, overflows_in_float16


@dataclass(eq=False)
class _Row:
    key: str
    request: Request
    prompt: EnginePrompt
    rng: random.Random
    sequence: Any = None
    constraint: Any = None
    written: list[int] = field(default_factory=list)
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
        from synth.llm.backends.local_linear import quantize

        transformers.logging.disable_progress_bar()
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        device = torch.device(options.pop("device", accelerator or "cpu"))
        if (quantization := options.pop("quantization", None)) not in (None, "int8"):
            raise SynthError(f"The local backend's only quantization is int8, not {quantization}.")
        hub = hub_options(options)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(
            name, trust_remote_code=False, **hub
        )
        remote = options.setdefault("trust_remote_code", False)
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=remote, **hub)
        fastest = _fastest_dtype(torch, device, config.model_type)
        options.setdefault("dtype", "auto" if quantization else fastest)
        self.takes_images = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        kind = "AutoModelForImageTextToText" if self.takes_images else "AutoModelForCausalLM"
        model = getattr(transformers, kind).from_pretrained(name, **options)
        model = model if "device_map" in options else model.to(device)
        if quantization:
            quantize(model)
        config = model.config.get_text_config()
        self.context_length: int = getattr(config, "max_position_embeddings", 1 << 17)
        self._vocabulary_size: int = config.vocab_size
        stops = model.generation_config.eos_token_id
        stops = [self.tokenizer.eos_token_id, *(stops if isinstance(stops, list) else [stops])]
        self._stops = [stop for stop in dict.fromkeys(stops) if stop is not None]
        self._forward = choose_forward(model.eval())
        self._queue: deque[_Row] = deque()
        self._batch: list[_Row] = []

    def add_images(self, prompt: EnginePrompt, chat: ChatFormat) -> None:
        inputs = chat.processor(
            text=[prompt.text],
            images=[prompt.images],
            add_special_tokens=False,
            return_tensors="pt",
        )
        prompt.tokens = inputs.pop("input_ids")[0].tolist()
        prompt.image_inputs = inputs

    def add(self, key: str, prompt: EnginePrompt, request: Request, seed: int) -> None:
        self._queue.append(_Row(key, request, prompt, random.Random(seed)))

    def step(self) -> dict[str, tuple[Reply, list[int]]]:
        if self._queue:  # one at a time, so that the next can reuse this one's prefix
            row = self._queue.popleft()
            if row.prompt.scored_tokens:
                return {row.key: (self._score(row.prompt), [])}
            self._start(row)
        if not self._batch:
            return {}
        logits = self._logits([row.sequence for row in self._batch]).float().clone()
        for row, own in zip(self._batch, logits, strict=True):
            if row.constraint:  # before top-k, which might leave no allowed token
                row.constraint.mask(own)
        top = logits.log_softmax(-1).topk(min(self._top_k, logits.shape[-1]))
        ended = {}
        for row, scores, ids in zip(
            self._batch, top.values.cpu(), top.indices.tolist(), strict=True
        ):
            if self._write(row, scores, ids):
                ended[row.key] = self._reply(row), row.written
                self._forward.finish(row.sequence)
        self._batch = [row for row in self._batch if row.key not in ended]
        return ended

    def _logits(self, sequences: list[Any]) -> Any:
        logits = self._forward(sequences)
        if not logits.amax(-1).isfinite().all():
            raise SynthError(
                "The model's output is not a number, as when it overflows in float16. "
                "Add --engine dtype=bfloat16, or dtype=float32."
            )
        return logits

    def _start(self, row: _Row) -> None:
        row.sequence = self._forward.start(list(row.prompt.tokens))
        row.sequence.image_inputs = row.prompt.image_inputs
        # With tools, the model must stay free to write a call instead.
        if row.request.schema is not None and not row.request.tools and self._schemas:
            row.constraint = self._schemas.constraint(row.request.schema, row.prompt.text)
        self._batch.append(row)

    @cached_property
    def _schemas(self) -> Any:
        from synth.llm.backends.local_constraint import SchemaCompiler

        try:
            return SchemaCompiler(self.tokenizer, self._vocabulary_size, self._stops)
        except ValueError:  # a kind of tokenizer that llguidance cannot read
            return None

    def _write(self, row: _Row, scores: Any, ids: list[int]) -> bool:
        """Add one token, chosen among the likeliest. Gives whether the reply has ended."""
        if row.request.logprobs and not row.written:
            for token, score in zip(ids[:TOP_TOKENS], scores.exp().tolist(), strict=False):
                row.first_token.setdefault(self.tokenizer.decode([token]), score)
        token = ids[_sample(scores, row)]
        row.written.append(token)
        row.sequence.tokens.append(token)
        if row.constraint:
            row.constraint.advance(token)
        room = min(row.request.max_tokens, self.context_length - len(row.prompt.tokens))
        return token in self._stops or len(row.written) >= room

    def _score(self, prompt: EnginePrompt) -> Reply:
        count = prompt.scored_tokens
        sequence = self._forward.start(prompt.tokens, wanted=count + 1)
        sequence.image_inputs = prompt.image_inputs
        logits = self._logits([sequence])[:-1]  # each position foretells the next one's token
        self._forward.finish(sequence)
        scores = [
            max(row.float().log_softmax(-1)[token].item(), LOWEST_LOGPROB)
            for row, token in zip(logits, prompt.tokens[-count:], strict=True)
        ]
        return Reply(input_tokens=len(prompt.tokens), token_logprobs=scores)

    def _reply(self, row: _Row) -> Reply:
        return Reply.of(
            self.tokenizer.decode(row.written, skip_special_tokens=True),
            finish="stop" if row.written[-1] in self._stops else "length",
            input_tokens=len(row.prompt.tokens),
            output_tokens=len(row.written),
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


def _fastest_dtype(torch: Any, device: Any, model_type: str) -> Any:
    if device.type == "cuda":
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return torch.bfloat16
        return torch.float32 if overflows_in_float16(model_type) else torch.float16
    # Emulated bfloat16 is several times slower than float32.
    native = device.type != "cpu" or torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
