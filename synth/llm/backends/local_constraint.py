"""Keeps what a local model writes within a JSON Schema, through llguidance."""

from typing import Any

import orjson
import torch

from synth.core.errors import require
from synth.llm.backends.schema_variants import for_llguidance

_THINK, _END_THINK = "<think>", "</think>"


class SchemaCompiler:
    """Indexes one model's vocabulary, which takes about a second, for any number of schemas."""

    def __init__(self, tokenizer: Any, vocabulary_size: int, stops: list[int]) -> None:
        self._matcher = require("llguidance", "local").LLMatcher
        self._tokenizer = tokenizer
        self._vocabulary = require("llguidance.hf", "local").from_tokenizer(
            tokenizer, max(vocabulary_size, len(tokenizer)), stops
        )

    def constraint(self, schema: dict[str, Any], prompt: str) -> "SchemaConstraint":
        body = orjson.dumps(for_llguidance(schema)).decode()
        grammar = f"start: /[ \\n]{{1,2}}/? value\nvalue: %json {body}"
        matcher = self._matcher(self._vocabulary, grammar, log_level=0)
        return SchemaConstraint(matcher, self._tokenizer, prompt.rstrip().endswith(_THINK))


class SchemaConstraint:
    """One reply's progress through its schema.

    A model may think first, freely, if the prompt or its own first token opens a thought.
    A schema that llguidance cannot compile or follow constrains nothing: replies are validated.
    """

    def __init__(self, matcher: Any, tokenizer: Any, thinking: bool) -> None:
        self._matcher, self._tokenizer = matcher, tokenizer
        self._thought: str | None = "" if thinking else None
        self._opener = None if thinking else tokenizer.added_tokens_encoder.get(_THINK)

    def mask(self, logits: Any) -> None:
        """Rule out, in place, the tokens that cannot come next."""
        if self._thought is not None:
            return
        allowed = bytearray(self._matcher.compute_logit_bias())
        if self._matcher.is_error():
            return
        if self._opener is not None:
            allowed[self._opener] = 1
        forbidden = torch.frombuffer(allowed, dtype=torch.uint8)[: len(logits)] == 0
        logits.masked_fill_(forbidden.to(logits.device), -torch.inf)

    def advance(self, token: int) -> None:
        if token == self._opener:
            self._thought = ""
        elif self._thought is None:
            self._matcher.consume_token(token)
        else:
            self._thought = self._thought[-len(_END_THINK) :] + self._tokenizer.decode([token])
            if _END_THINK in self._thought:
                self._thought = None
        self._opener = None
