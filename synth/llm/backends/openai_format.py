"""Requests and replies as OpenAI-compatible servers write them."""

import base64
import math
from dataclasses import replace
from typing import Any

import orjson

from synth.llm.backends.schema_variants import is_strict
from synth.llm.backends.tool_call_text import split_calls, tool_call
from synth.llm.request import TOP_TOKENS, Image, Reply, Request

_FINISHES = {"length": "length", "repetition": "length", "content_filter": "refused"}


class NoScores(Exception):
    """The server answered a request to score a text, but without usable scores."""


def request_body(request: Request, model: str) -> dict[str, Any]:
    body: dict[str, Any] = {
        "model": model,
        "messages": [_wire_message(message) for message in request.conversation()],
        "max_tokens": request.max_tokens,
        "temperature": request.temperature,
    }
    if request.top_p is not None:
        body["top_p"] = request.top_p
    if request.logprobs:
        body |= {"logprobs": True, "top_logprobs": TOP_TOKENS}
    if request.schema is not None:
        shape = {"name": "reply", "schema": request.schema, "strict": is_strict(request.schema)}
        body["response_format"] = {"type": "json_schema", "json_schema": shape}
    if request.tools:
        body["tools"] = request.tools
    if request.images:
        turn = request.image_turn()
        message = body["messages"][turn]
        parts = [*map(_image_part, request.images), {"type": "text", "text": message["content"]}]
        body["messages"][turn] = message | {"content": parts}
    if request.scored is not None:  # vLLM's fields
        body["prompt_logprobs"] = 0
        body |= {"continue_final_message": True, "add_generation_prompt": False}
    return body


def _image_part(image: Image) -> dict[str, Any]:
    url = f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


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
        if request.tools:
            _add_calls(reply, message.get("tool_calls") or [], request.tools)
    except (LookupError, TypeError, AttributeError):
        raise ValueError("the answer is not a chat completion") from None
    if ending in ("abort", "error", "insufficient_system_resource"):
        raise ValueError(f"the server broke off a reply ({ending})")
    if request.scored is not None:
        scores = _answer_logprobs(completion.get("prompt_logprobs"), request.scored)
        scored = Reply("", "", "stop", "", reply.input_tokens, reply.output_tokens)
        if scores:
            return replace(scored, token_logprobs=scores)
        return replace(scored, finish="failed", error="the server's tokens do not spell the text")
    # Some servers say "stop" even when the limit ended the reply.
    if reply.finish == "stop" and (usage.get("completion_tokens") or 0) == request.max_tokens:
        reply.finish = "length"
    return reply


def _add_calls(reply: Reply, sent: list[Any], tools: list[dict[str, Any]]) -> None:
    for call in sent:
        name, arguments = call["function"]["name"], call["function"].get("arguments", {})
        reply.tool_calls.append(tool_call(name, arguments, call.get("id")))
    if not sent:  # a server that does not know a model's form leaves its calls in the text
        reply.text, reply.tool_calls = split_calls(reply.text, tools)


def _answer_logprobs(positions: Any, answer: str) -> list[float]:
    """The scores of the prompt's last tokens, which spell the answer."""
    try:
        tokens = [next(iter(position.values())) for position in positions[1:]]
        pieces = [(token["decoded_token"], float(token["logprob"])) for token in tokens]
    except (LookupError, TypeError, AttributeError, StopIteration):
        raise NoScores("its answer has no prompt_logprobs") from None
    # Spaces are not compared, since a token that is decoded alone may lose its own.
    wanted, spelled, scores = "".join(answer.split()), "", []
    # All but the last of the tokens that share one character decode to nothing.
    while pieces and (len(spelled) < len(wanted) or not pieces[-1][0]):
        piece, score = pieces.pop()
        spelled = "".join(piece.split()) + spelled
        scores.append(score)
    return scores[::-1] if spelled.endswith(wanted) else []


def _text_of(part: Any) -> str:
    if isinstance(part, list):
        return "".join(map(_text_of, part))
    return str(part.get("text", "") if isinstance(part, dict) else part)
