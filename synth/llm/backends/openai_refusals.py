"""What a server's complaint is about: the row, one feature of a request, or all requests."""

import base64
import re

from synth.llm.request import Image, Request

_FAILURES = {
    "too_long": r"context.{0,12}(length|size|window)|too (long|large)|max_model_len|input length",
    "refused": r"content.{0,12}(filter|policy)|moderat|safety|inappropriate|data_inspection|敏感",
}
_FEATURE_WORDS = {
    "schema": r"response_format|schema|grammar|structured",
    "tools": r"tool|function",
    "images": r"image|vision|multi-?modal",
    "scored": r"prompt_logprobs|continue_final_message|add_generation_prompt",
}
_REMEDIES = {
    "tools": "takes no tools ({}). Choose a model that calls tools, or start the server with them.",
    "images": "takes no images ({}). Choose a vision model.",
    "scored": "cannot score a given text ({}). Use vLLM's server, or --backend local or vllm.",
}
_PROBE_TOOL = {
    "type": "function",
    "function": {
        "name": "greet",
        "description": "Greets someone.",
        "parameters": {"type": "object", "properties": {"name": {"type": "string"}}},
    },
}
# Black, and 64 pixels square: some vision models refuse a smaller one.
_PROBE_PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAEAAAABAAQAAAACCEkxzAAAAD0lEQVR42mNg"
    "GAWjgHwAAAJAAAHgTR1EAAAAAElFTkSuQmCC"
)


def failure_kind(complaint: str) -> str | None:
    """Whether a complaint is plainly about this request's content."""
    return next((kind for kind, cue in _FAILURES.items() if re.search(cue, complaint, re.I)), None)


def features_named(complaint: str, request: Request) -> set[str]:
    """Those of the request's schema, tools, images and scored text that a complaint mentions."""
    return {name for name in request.extras() if re.search(_FEATURE_WORDS[name], complaint, re.I)}


def says_unsupported(complaint: str, request: Request) -> bool:
    """Tells a missing feature from a passing fault, which llama.cpp gives the same status."""
    named = features_named(complaint, request)
    return "schema" in named or bool(named and re.search("support|requires", complaint, re.I))


def needs(request: Request) -> set[str]:
    """What a server must be able to do for the request. It may do without the schema."""
    return {"chat", *request.extras()} - {"schema"}


def lacking(url: str, features: set[str], complaint: str) -> str | None:
    """The sentence for a server that refuses one of these features, if they go beyond chat."""
    beyond = [name for name in _REMEDIES if name in features]
    named = [name for name in beyond if re.search(_FEATURE_WORDS[name], complaint, re.I)]
    return f"{url} {_REMEDIES[(named or beyond)[0]].format(complaint)}" if beyond else None


def probe_for(refused: Request) -> Request:
    """A tiny request with the same settings and features, and nothing of the row's own."""
    return Request(
        [{"role": "user", "content": "Hi"}],
        16,
        refused.temperature,
        refused.top_p,
        refused.logprobs,
        tools=[_PROBE_TOOL] if refused.tools else None,
        images=(Image("image/png", _PROBE_PNG, ""),) if refused.images else (),
        scored=None if refused.scored is None else "Hello",
    )
