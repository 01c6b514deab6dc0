"""vLLM in this process, stepped so that new requests join the running batch."""

import math
import os
import sys
from contextlib import redirect_stdout, suppress
from typing import Any

from synth.core.errors import SynthError, require
from synth.llm.backends.chat_format import ChatFormat, EnginePrompt
from synth.llm.backends.schema_variants import for_llguidance
from synth.llm.request import LOWEST_LOGPROB, TOP_TOKENS, Reply, Request


class VllmEngine:
    def __init__(self, name: str, options: dict[str, Any], sampling: dict[str, Any]) -> None:
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
        options.setdefault("structured_outputs_config", {"backend": "guidance"})
        with redirect_stdout(sys.stderr):
            self._vllm = require("vllm", "vllm")
            self._vllm.SamplingParams(**sampling)  # a bad field fails before the weights load
            self._llm = self._vllm.LLM(model=name, **options)
        self._sampling = sampling
        self.tokenizer = self._llm.get_tokenizer()
        config = self._llm.llm_engine.model_config
        self.context_length: int = config.max_model_len
        self.takes_images: bool = config.is_multimodal_model
        self._scored: dict[str, int] = {}  # by key: how many of the prompt's last tokens

    def add_images(self, prompt: EnginePrompt, chat: ChatFormat) -> None:
        inputs = {"prompt_token_ids": prompt.tokens, "multi_modal_data": {"image": prompt.images}}
        try:
            (prompt.image_inputs,) = self._llm.llm_engine.renderer.render_cmpl([inputs])
        except self._vllm.exceptions.VLLMValidationError as error:
            raise SynthError(f"vLLM refuses the images ({error}). Check --engine.") from error
        prompt.tokens = prompt.image_inputs["prompt_token_ids"]

    def add(self, key: str, prompt: EnginePrompt, request: Request, seed: int) -> None:
        settings = {
            "max_tokens": min(request.max_tokens, self.context_length - len(prompt.tokens)),
            "temperature": request.temperature,
            "top_p": request.top_p or 1.0,
            "logprobs": TOP_TOKENS if request.logprobs else None,
            "seed": seed,
            "output_kind": self._vllm.sampling_params.RequestOutputKind.FINAL_ONLY,
        } | self._sampling
        if prompt.scored_tokens:
            settings["prompt_logprobs"] = 0
            self._scored[key] = prompt.scored_tokens
        inputs = prompt.image_inputs or self._vllm.inputs.tokens_input(prompt.tokens)
        # With tools, the model must stay free to write a call instead.
        if request.schema is not None and not request.tools:
            # A schema that does not compile constrains nothing: replies are validated.
            with suppress(ValueError, self._vllm.exceptions.VLLMValidationError):
                schema = for_llguidance(request.schema)
                shape = self._vllm.sampling_params.StructuredOutputsParams(json=schema)
                self._submit(key, inputs, settings | {"structured_outputs": shape})
                return
        self._submit(key, inputs, settings)

    def _submit(self, key: str, inputs: Any, settings: dict[str, Any]) -> None:
        self._llm.llm_engine.add_request(key, inputs, self._vllm.SamplingParams(**settings))

    def step(self) -> dict[str, tuple[Reply, list[int]]]:
        engine, ended = self._llm.llm_engine, {}
        for result in engine.step() if engine.has_unfinished_requests() else []:
            if result.finished:
                count = self._scored.pop(result.request_id, 0)
                reply = _scores(result, count) if count else _reply(result)
                ended[result.request_id] = reply, list(result.outputs[0].token_ids)
        return ended

    def close(self) -> None:
        self._llm.llm_engine.engine_core.shutdown()


def _scores(result: Any, count: int) -> Reply:
    tokens = result.prompt_token_ids
    positions = zip(result.prompt_logprobs[-count:], tokens[-count:], strict=True)
    scores = [max(position[token].logprob, LOWEST_LOGPROB) for position, token in positions]
    return Reply(input_tokens=len(tokens), token_logprobs=scores)


def _reply(result: Any) -> Reply:
    output = result.outputs[0]
    likeliest = output.logprobs[0].values() if output.logprobs else ()
    written = zip(output.logprobs or (), output.token_ids, strict=False)
    return Reply.of(
        output.text,
        finish="stop" if output.finish_reason == "stop" else "length",
        input_tokens=len(result.prompt_token_ids),
        output_tokens=len(output.token_ids),
        first_token={top.decoded_token: math.exp(top.logprob) for top in likeliest},
        token_logprobs=[position[token].logprob for position, token in written],
    )
