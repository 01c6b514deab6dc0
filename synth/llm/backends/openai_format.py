"""Requests, replies and refusals as OpenAI-compatible servers write them."""

import math
import re
from typing import Any

import orjson

from synth.llm.request import TOP_TOKENS, Reply, Request

_FAILURES = {
    "too_long": r"context.{0,12}(length|size|window)|too (long|large)|max_model_len|input length",
    "refused": r"content.{0,12}(filter|policy)|moderat|safety|inappropriate|data_inspection|敏感",
}
_FINISHES = {"length": "length", "repetition": "length", "content_filter": "refused"}


def request_body(request: Request, model: str) -> dict[str, Any]:
    body: dict[str, Any] = {
        "model": model,
        "messages": [_wire_message(message) for message in request.messages],
        "max_tokens": request.max_tokens,
        "temperature": request.temperature,
    }
    if request.top_p is not None:
        body["top_p"] = request.top_p
    if request.logprobs:
        body |= {"logprobs": True, "top_logprobs": TOP_TOKENS}
    return body


def _wire_message(message: dict[str, Any]) -> dict[str, Any]:
    if "tool_calls" not in message:
        return message
    calls = []
    for call in message["tool_calls"]:
        arguments = orjson.dumps(call["function"]["arguments"]).decode()
        calls.append(call | {"function": call["function"] | {"arguments": arguments}})
    return message | {"tool_calls": calls}


def parse_completion(completion: Any, request: Request) -> Reply:
    """Raises `ValueError` for anything but a finished chat completion."""
    try:
        choice = completion["choices"][0]
        message, ending = choice["message"], choice.get("finish_reason")
        content = message.get("content") or ""
        reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
        if isinstance(content, list):
            reasoning = reasoning or _text_of([part.get("thinking", "") for part in content])
            content = _text_of(content)
        positions = (choice.get("logprobs") or {}).get("content") or [{}]
        likeliest = positions[0].get("top_logprobs") or []
        usage = completion.get("usage") or {}
        reply = Reply.of(
            content,
            _text_of(reasoning),
            finish="refused" if message.get("refusal") else _FINISHES.get(ending, "stop"),
            error=message.get("refusal") or "",
            # A server that reports no usage must still use up the budget.
            input_tokens=usage.get("prompt_tokens") or request.input_bound() // 3,
            output_tokens=usage.get("completion_tokens")
            or min(len(f"{content}{reasoning}".encode()) // 3, request.max_tokens),
            first_token={top["token"]: math.exp(top["logprob"]) for top in likeliest},
        )
    except (LookupError, TypeError, AttributeError):
        raise ValueError("the answer is not a chat completion") from None
    if ending in ("abort", "error", "insufficient_system_resource"):
        raise ValueError(f"the server broke off a reply ({ending})")
    # Some servers say "stop" even when the limit ended the reply.
    if reply.finish == "stop" and (usage.get("completion_tokens") or 0) == request.max_tokens:
        reply.finish = "length"
    return reply


def _text_of(part: Any) -> str:
    if isinstance(part, list):
        return "".join(map(_text_of, part))
    return str(part.get("text", "") if isinstance(part, dict) else part)


def failure_kind(message: str) -> str | None:
    """Whether a server's complaint is plainly about this request's content."""
    return next((kind for kind, cue in _FAILURES.items() if re.search(cue, message, re.I)), None)
