"""Continuous batching on a transformers model."""

import random
from collections import deque
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any

from synth.core.errors import StoppedEarly, SynthError, require
from synth.core.memory import gigabytes, keep_freed_memory
from synth.llm.backends.chat_format import ChatFormat, EnginePrompt
from synth.llm.backends.local_drafts import draft
from synth.llm.request import LOWEST_LOGPROB, TOP_TOKENS, Reply, Request
from synth.llm.weights import hub_options

_PROMPT_TOKENS_A_STEP = 128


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
    logprobs: list[float] = field(default_factory=list)  # of what is written, if asked for


class LocalEngine:
    def __init__(self, name: str, options: dict[str, Any], sampling: dict[str, Any]) -> None:
        self._top_k = sampling.pop("top_k", 100)
        if sampling:
            raise SynthError(
                f"The local backend has no '{next(iter(sampling))}'. "
                "Its --extra-body takes top_k and chat_template_kwargs."
            )
        require("torch", "local")
        transformers = require("transformers", "local")
        from synth.llm.backends.local_forward import choose_forward
        from synth.llm.backends.local_loading import load_model, takes_images
        from synth.llm.backends.local_memory import RequestSizes, copy_out_of_file

        transformers.logging.disable_progress_bar()
        hub = hub_options(options)
        keep_freed_memory()
        model = load_model(name, options)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(
            name, trust_remote_code=False, **hub
        )
        self.takes_images = takes_images(model.config)
        config = model.config.get_text_config()
        self.context_length: int = getattr(config, "max_position_embeddings", 1 << 17)
        self._vocabulary_size: int = config.vocab_size
        stops = model.generation_config.eos_token_id
        stops = [self.tokenizer.eos_token_id, *(stops if isinstance(stops, list) else [stops])]
        self._stops = [stop for stop in dict.fromkeys(stops) if stop is not None]
        self._forward = choose_forward(model.eval())
        copy_out_of_file(model)
        self._device, self._sizes = model.device, RequestSizes(model)
        self._queue: deque[_Row] = deque()
        self._batch: list[_Row] = []
        self._is_full = False  # memory has no room for another row until one ends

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
        while self._takes_another() and self._make_room(self._queue[0]):
            row = self._queue.popleft()
            if row.prompt.scored_tokens:
                return {row.key: (self._score(row.prompt), [])}
            self._start(row)
        if not self._batch:
            return {}
        self._advance()
        ended = {}
        for row in filter(self._has_ended, self._batch):
            ended[row.key] = self._reply(row), row.written
            self._forward.finish(row.sequence)
            self._is_full = False
        self._batch = [row for row in self._batch if row.key not in ended]
        return ended

    def _advance(self) -> None:
        """One pass, in which each row writes a token, and one more for each right guess.

        A guess only saves time: every token is chosen from the model's own logits.
        """
        spare = (self._forward.free_tokens - len(self._batch)) // len(self._batch)
        guesses = {x: draft(x.sequence.tokens, spare) if spare > 0 else [] for x in self._batch}
        for row, guessed in guesses.items():
            row.sequence.tokens += guessed
            row.sequence.wanted = len(guessed) + 1
        logits = self._logits([row.sequence for row in self._batch])
        starts = accumulate((row.sequence.wanted for row in self._batch), initial=0)
        places = dict(zip(self._batch, starts, strict=False))
        for row in self._batch:
            del row.sequence.tokens[len(row.prompt.tokens) + len(row.written) :]
        while places:
            self._write_each(list(places), logits[list(places.values())].float())
            places = {
                row: place + 1
                for row, place in places.items()
                if guesses[row] and guesses[row].pop(0) == row.written[-1]
                if not self._has_ended(row)
            }
        for row in self._batch:
            row.sequence.computed = len(row.sequence.tokens) - 1

    def _write_each(self, rows: list[_Row], logits: Any) -> None:
        for row, own in zip(rows, logits, strict=True):
            if row.constraint:  # before top-k, which might leave no allowed token
                row.constraint.mask(own)
        top = logits.log_softmax(-1).topk(min(self._top_k, logits.shape[-1]))
        for row, scores, ids in zip(rows, top.values.cpu(), top.indices.tolist(), strict=True):
            self._write(row, scores, ids)

    def _has_ended(self, row: _Row) -> bool:
        return row.written[-1] in self._stops or len(row.written) >= self._longest_reply(row)

    def _takes_another(self) -> bool:
        """Not beside a long prompt that is yet to be read, whose prefix the next might reuse."""
        unread = sum(len(x.sequence.tokens) - x.sequence.computed - 1 for x in self._batch)
        return bool(self._queue) and not self._is_full and unread < _PROMPT_TOKENS_A_STEP

    def _make_room(self, row: _Row) -> bool:
        """Whether memory holds this row beside the running ones, if all write as much as they may.

        It looks at what is free now, so it also yields to other programs.
        """
        from synth.llm.backends.local_memory import free_on

        sizes, length = self._sizes, len(row.prompt.tokens)
        needed = sizes.first_pass(length, row.prompt.scored_tokens)
        needed += sizes.cache(length + self._longest_reply(row))
        needed += sum(sizes.cache(self._longest_reply(x) - len(x.written)) for x in self._batch)
        needed += sum(sizes.cache(len(x.prompt.tokens)) for x in self._batch if not x.written)
        while needed > (free := free_on(self._device, needed)):
            if self._forward.forget_a_prefix():
                continue
            if self._batch:
                self._is_full = True
                return False
            raise StoppedEarly(
                f"A request of {length:,} tokens and its reply need {gigabytes(needed)} beside the "
                f"model, and {gigabytes(max(free, 0))} can be had. Free some memory, or use a "
                "lower --max-tokens or a smaller model."
            )
        return True

    def _longest_reply(self, row: _Row) -> int:
        return min(row.request.max_tokens, self.context_length - len(row.prompt.tokens))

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

    def _write(self, row: _Row, scores: Any, ids: list[int]) -> None:
        """Add one token, chosen among the likeliest."""
        if row.request.logprobs and not row.written:
            for token, score in zip(ids[:TOP_TOKENS], scores.exp().tolist(), strict=False):
                row.first_token.setdefault(self.tokenizer.decode([token]), score)
        token = ids[chosen := _sample(scores, row)]
        if row.request.logprobs:
            row.logprobs.append(float(scores[chosen]))
        row.written.append(token)
        row.sequence.tokens.append(token)
        if row.constraint:
            row.constraint.advance(token)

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
            token_logprobs=row.logprobs,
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
