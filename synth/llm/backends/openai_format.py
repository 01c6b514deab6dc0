"""Requests and replies as OpenAI-compatible servers write them."""

import base64
import math
from dataclasses import replace
from typing import Any

import orjson

from synth.io.media.image_files import Image
from synth.llm.backends.complaints import Complaint
from synth.llm.backends.cut_prompts import unless_cut_by_ollama
from synth.llm.backends.schema_variants import is_strict
from synth.llm.backends.tool_call_text import split_calls, tool_call
from synth.llm.request import TOP_TOKENS, Reply, Request

_ENDINGS = {
    "stop": "stop tool_calls function_call tool_use end_turn stop_sequence eos eos_token",
    "length": "length max_tokens model_length model_context_window_exceeded repetition",
    "refused": "content_filter sensitive safety refusal recitation blocklist prohibited_content",
}
_FINISHES = {ending: finish for finish, names in _ENDINGS.items() for ending in names.split()}
_BROKEN_OFF = ("abort", "error", "network_error", "insufficient_system_resource")
_USAGE_COUNTS = ("prompt_tokens", "input_tokens", "total_tokens")
_USUAL_FIELDS = ("id", "object", "created", "model", "choices", "usage")
_HALF = "\ufffd"


class NoScores(Exception):
    """The server answered a request to score a text, but without usable scores."""

    def __init__(self, billed: Reply) -> None:
        super().__init__("its answer has no prompt_logprobs")
        self.billed = billed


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


def read_response(status: int, payload: Any, request: Request) -> Reply:
    """A reply that is known to have ended. Anything else raises a `Complaint`."""
    fields = payload if isinstance(payload, dict) else {}
    if status == 200 and not _is_error(fields.get("error")):
        return parse_completion(payload, request)
    complaint = Complaint.of(status, payload, request)
    if fields.get("usage"):
        complaint.billed, complaint.may_pass = _bill(fields, request, ""), True
    raise complaint


def _is_error(field: Any) -> bool:
    """Whether a body's "error" field holds one. Some gateways send the field with every reply."""
    if isinstance(field, dict):
        return any(field.values()) and str(field.get("code")) not in ("0", "200")
    return bool(field)


def parse_completion(completion: Any, request: Request) -> Reply:
    try:
        reply, ending = _reply_in(completion, request)
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
        raise _unreadable(completion, request) from None
    if ending in _BROKEN_OFF:
        text = f"the server broke off a reply ({ending})"
        raise Complaint(text=text, status=200, billed=reply)
    if not reply.finish:
        text = f"a reply ended with finish_reason '{ending}', which is not known to mean whole"
        raise Complaint(text=text, status=200, billed=reply, retries=1)
    if completion.get("system_fingerprint") == "fp_ollama":
        reply = unless_cut_by_ollama(reply)
    if request.scored is not None:
        scores = _answer_logprobs(completion.get("prompt_logprobs"), request.scored, reply)
        if scores:
            return replace(reply.as_failure("stop", ""), token_logprobs=scores)
        return reply.as_failure("failed", "the server's tokens do not spell the text")
    if reply.finish == "stop" and _has_half_a_character(reply, request):
        return reply.as_failure("failed", "the reply holds half a character")
    if reply.finish == "stop" and not (reply.text or reply.reasoning or reply.tool_calls):
        _refuse_if_unread(completion)
    return reply


def _refuse_if_unread(completion: dict[str, Any]) -> None:
    """Raise `Complaint` for an empty reply that cost no tokens: the model never read it."""
    if not any(_count(completion.get("usage"), name) for name in _USAGE_COUNTS):
        rest = {name: value for name, value in completion.items() if name not in _USUAL_FIELDS}
        text = f"an empty reply, with no tokens counted {rest or ''}".rstrip()
        raise Complaint(text=text, status=200, may_pass=False)


def _reply_in(completion: Any, request: Request) -> tuple[Reply, str]:
    """The reply, and the server's finish reason. If that is not known, `finish` is empty."""
    choice = completion["choices"][0]
    ending = str(choice.get("finish_reason") or "null").lower()
    finish = _FINISHES.get(ending.partition(":")[0], "")
    message = choice["message"] if finish == "stop" else choice.get("message") or {}
    content = message.get("content") or ""
    reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
    if isinstance(content, list):
        reasoning = reasoning or _text_of([part.get("thinking", "") for part in content])
        content = _text_of(content)
    reasoning = reasoning and _text_of(reasoning)
    error = str(message.get("refusal") or "")
    if error or finish == "refused":
        finish, error = "refused", error or f"the server ended the reply ({ending})"
    # Some servers say "stop" even when the limit ended the reply.
    written = (completion.get("usage") or {}).get("completion_tokens")
    finish = "length" if finish == "stop" and written == request.max_tokens else finish
    bill = _bill(completion, request, content + reasoning)
    reply = Reply.of(
        content.rstrip(_HALF) if finish == "length" else content,
        reasoning,
        finish=finish,
        error=error,
        input_tokens=bill.input_tokens,
        output_tokens=bill.output_tokens,
        cached_tokens=bill.cached_tokens,
    )
    if positions := (choice.get("logprobs") or {}).get("content"):
        likeliest = positions[0].get("top_logprobs") or []
        # Where JSON lacks minus infinity, some servers write null.
        known = (top for top in likeliest if top["logprob"] is not None)
        reply.first_token = {top["token"]: math.exp(top["logprob"]) for top in known}
        written = [position.get("logprob") for position in positions]
        if request.logprobs and reply.text and None not in written:
            reply.token_logprobs = list(map(float, written))
    if request.tools:
        _add_calls(reply, message.get("tool_calls") or [], request.tools)
    return reply, ending


def _bill(completion: dict[str, Any], request: Request, written: str) -> Reply:
    """The tokens that the server counted or, if it reports none, an estimate of them."""
    usage = completion.get("usage")
    inputs = _count(usage, "prompt_tokens") or _count(usage, "input_tokens")
    outputs = _count(usage, "completion_tokens") or _count(usage, "output_tokens")
    # Reasoning may be inside that count, beside it, or only in the total.
    reasoning = _count(usage, "completion_tokens_details", "reasoning_tokens")
    outputs += reasoning if reasoning > outputs else 0
    cached = _count(usage, "prompt_tokens_details", "cached_tokens")
    cached = cached or _count(usage, "prompt_cache_hit_tokens") or _count(usage, "cached_tokens")
    inputs = inputs + cached if cached > inputs else inputs or request.input_bound() // 3
    outputs = max(outputs, _count(usage, "total_tokens") - inputs)
    outputs = outputs or min(len(written.encode()) // 3, request.max_tokens)
    return Reply(input_tokens=inputs, output_tokens=outputs, cached_tokens=cached)


def _count(usage: Any, *path: str) -> int:
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return int(usage) if isinstance(usage, int | float) and 0 < usage < 1e12 else 0


def _unreadable(payload: Any, request: Request) -> Complaint:
    complaint = Complaint(text=f"the answer is not a chat completion: {payload}", status=200)
    if isinstance(payload, dict) and payload.get("usage"):
        complaint.billed, complaint.retries = _bill(payload, request, ""), 1
    elif isinstance(payload, str) and '"choices"' in payload:  # cut off on its way
        complaint.billed = _bill({}, request, payload)
    return complaint


def _has_half_a_character(reply: Reply, request: Request) -> bool:
    written = f"{reply.text}{reply.tool_calls}" if reply.tool_calls else reply.text
    return _HALF in written and _HALF not in str(request.messages)


def _add_calls(reply: Reply, sent: list[Any], tools: list[dict[str, Any]]) -> None:
    for call in sent:
        name, arguments = call["function"]["name"], call["function"].get("arguments", {})
        reply.tool_calls.append(tool_call(name, arguments, call.get("id")))
    if not sent:  # a server that does not know a model's form leaves its calls in the text
        reply.text, reply.tool_calls = split_calls(reply.text, tools)


def _answer_logprobs(positions: Any, answer: str, billed: Reply) -> list[float]:
    """The scores of the prompt's last tokens, which spell the answer."""
    try:
        tokens = [next(iter(position.values())) for position in positions[1:]]
        pieces = [(token["decoded_token"], float(token["logprob"])) for token in tokens]
    except (LookupError, TypeError, AttributeError, StopIteration):
        raise NoScores(billed) from None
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
