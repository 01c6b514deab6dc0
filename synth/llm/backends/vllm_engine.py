"""vLLM in this process, stepped so that new requests join the running batch."""

import math
import os
import sys
from contextlib import redirect_stdout
from typing import Any

from synth.errors import require
from synth.llm.request import TOP_TOKENS, Reply, Request


class VllmEngine:
    def __init__(self, name: str, options: dict[str, Any], sampling: dict[str, Any]) -> None:
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
        with redirect_stdout(sys.stderr):
            self._vllm = require("vllm", "vllm")
            self._vllm.SamplingParams(**sampling)  # a bad field fails before the weights load
            self._llm = self._vllm.LLM(model=name, **options)
        self._sampling = sampling
        self.tokenizer = self._llm.get_tokenizer()
        self.context_length: int = self._llm.llm_engine.model_config.max_model_len

    def add(self, key: str, prompt: list[int], request: Request, seed: int) -> None:
        settings = {
            "max_tokens": min(request.max_tokens, self.context_length - len(prompt)),
            "temperature": request.temperature,
            "top_p": request.top_p or 1.0,
            "logprobs": TOP_TOKENS if request.logprobs else None,
            "seed": seed,
            "output_kind": self._vllm.sampling_params.RequestOutputKind.FINAL_ONLY,
        }
        parameters = self._vllm.SamplingParams(**settings | self._sampling)
        self._llm.llm_engine.add_request(key, self._vllm.inputs.tokens_input(prompt), parameters)

    def step(self) -> dict[str, Reply]:
        engine = self._llm.llm_engine
        results = engine.step() if engine.has_unfinished_requests() else []
        return {result.request_id: _reply(result) for result in results if result.finished}

    def close(self) -> None:
        self._llm.llm_engine.engine_core.shutdown()


def _reply(result: Any) -> Reply:
    output = result.outputs[0]
    likeliest = output.logprobs[0].values() if output.logprobs else ()
    return Reply.of(
        output.text,
        finish="stop" if output.finish_reason == "stop" else "length",
        input_tokens=len(result.prompt_token_ids),
        output_tokens=len(output.token_ids),
        first_token={top.decoded_token: math.exp(top.logprob) for top in likeliest},
    )
