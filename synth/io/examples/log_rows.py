"""A row of a log of model calls: where its request and response are, and whether the call worked.

A call that gave no whole answer raises `Reject`, with one of the reasons in `LEFT_OUT`.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic_core import from_json, to_json

from synth.core.records import Reject
from synth.io.examples.columns import Renames, plain
from synth.io.examples.logs import holds_turns, turns_in
from synth.io.examples.turns import is_blank, role_of, speaker_of
from synth.io.tables.table_reader import cell_text

Json = dict[str, Any]
LEFT_OUT = ("request_failed", "cut_off", "refused", "empty_reply", "not_a_call", "incomplete_log")
# Names of columns and values are as `plain` gives them.
_SURE_REQUESTS = ("request", "body")
_REQUESTS = (*_SURE_REQUESTS, "messages", "inputmessages", "input", "inputitems", "inputs")
_RESPONSES = ("response", "output", "outputs")
_OF_A_PAIR = {*_RESPONSES, *_SURE_REQUESTS, "errorstr"}
_OF_A_CALL = {*_OF_A_PAIR, "choices"}
_LITELLM = {"responsecost", "spend", "errorstr", "proxyserverrequest"}  # beside `call_type`
_LITELLM_KEPT = ("id", "requestid", "traceid", "sessionid", "model")  # others name keys and people
_LITELLM_CHATS = ("completion", "responses", "messages", "generatecontent")
_LANGFUSE = (  # an observation has all of one of the first two, and a trace of one of the others
    *({"traceid", "type", "starttime"}, {"type", "level", "statusmessage"}),
    *({"timestamp", "sessionid", "release"}, {"timestamp", "projectid", "sessionid"}),
)
_OBSERVATIONS = ("GENERATION", "SPAN", "EVENT")
_FAILED = ("failure", "failed", "error", "cancelled", "inprogress", "queued")
_CUT = ("length", "maxtokens", "maxoutputtokens", "incomplete")
_REFUSED = ("contentfilter", "safety", "refusal")
_GAPS = ("redacted-by-litellm", "litellm_truncated", "<truncated due to size exceeding limit>")


def is_log(row: Json) -> bool:
    """Whether it is plainly a logged call, or a half of one."""
    return is_batch_result(row) or _reader_of(row) is not None


def is_batch_result(row: Json) -> bool:
    match row:
        case {"custom_id": _, "response": {"body": _}} | {"custom_id": _, "error": {"message": _}}:
            return _names(tuple(row)).keys().isdisjoint(_REQUESTS)
    return False


def logged_call(row: Json, renames: Renames = ()) -> Json:
    """A log's row with its call in columns that the reader knows. Other rows pass unchanged.

    The columns in `renames` are kept in any case.
    """
    if (read := _reader_of(row)) is None:
        return row
    wanted = {plain(name) for _, name in renames}
    return {key: row[key] for key in row if plain(key) in wanted} | read(row)


def failure_of(row: Json) -> str:
    """What a row, or the response in it, says went wrong. Empty if nothing did."""
    response = _cell(row, *_RESPONSES)
    error = _cell(row, "error")
    if isinstance(error, str) and isinstance(response, str) and response:
        error = None  # it may be a remark on the answer
    said = error or _cell(row, "errorstr", "statusmessage")
    said = said.get("message") or said if isinstance(said, dict) else said
    status = cell_text(_cell(row, "statuscode", "status"))
    is_bad = plain(status) in _FAILED or (status.isdecimal() and int(status) >= 400)
    inner = next((x for x in (response, _cell(row, "body")) if _is_envelope(x)), None)
    if cause := inner and failure_of(inner):
        return str(cause)
    if is_bad or error or _cell(row, "errorstr") or _cell(row, "level") == "ERROR":
        return cell_text(said or f"status {status or 'ERROR'}")[:200]
    return ""


def _is_envelope(value: Any) -> bool:
    """Whether it is a server's reply, and not an answer in JSON, which may tell of any status."""
    if not isinstance(value, dict):
        return False
    is_error = isinstance(value.get("error"), dict) and "message" in value["error"]
    return is_error or value.keys() >= {"status_code", "body"} or value.get("object") == "response"


def _reader_of(row: Json) -> Callable[[Json], Json] | None:
    names = _names(tuple(row)).keys()
    if "calltype" in names and not names.isdisjoint(_LITELLM):
        return _litellm
    if "input" in names and any(columns <= names for columns in _LANGFUSE):
        return _langfuse
    if names.isdisjoint(_OF_A_CALL):
        return None
    match row:
        case {"object": "response", "output": _} | {"choices": [{"message": {"role": _}}, *_]}:
            return _stored
    if names.isdisjoint(_OF_A_PAIR):
        return None
    with suppress(ValueError):  # damaged turns, whose cause the reader gives
        turns = turns_in(_cell(row, *_REQUESTS))
        if turns and role_of(speaker_of(turns[-1])) in ("user", "tool"):
            return _langfuse if row.get("type") in _OBSERVATIONS else _pair
    return None


def _pair(row: Json) -> Json:
    """A request and its response, as a program of the user's own wrote them down."""
    names = _names(tuple(row))
    request, response = _cell(row, *_REQUESTS), _cell(row, *_RESPONSES)
    sure = [names[name] for name in _SURE_REQUESTS if holds_turns(_cell(row, name))][:1]
    _check(row, request, response, must_answer=bool(sure) and "response" in names)
    return row | dict.fromkeys(sure, request)


def _stored(row: Json) -> Json:
    """OpenAI's stored completion or response, to which its messages have been added."""
    request = _cell(row, *_REQUESTS)
    if isinstance(request, dict) and "data" in request:  # a page of them, as the API lists it
        request = request["data"]
    if not request:
        raise Reject(
            "unknown_columns",
            "it is a stored response, which lacks its request; fetch that too, "
            "and add it to the row as 'messages'",
        )
    if not (isinstance(request, dict) and holds_turns(request)):
        shared = ("instructions", "tools", "previous_response_id")
        request = {"model": "unnamed", "input": request} | {x: row.get(x) for x in shared}
    response = {key: value for key, value in row.items() if plain(key) not in _REQUESTS}
    _check(response, request, response)
    kept = {key: row[key] for key in ("id", "model", "metadata") if key in row}
    return kept | {"input": request, "output": turns_in(response)}


def _litellm(row: Json) -> Json:
    """Its StandardLoggingPayload, or a row of its spend logs."""
    kind = cell_text(_cell(row, "calltype"))
    if kind and not plain(kind).endswith(_LITELLM_CHATS):
        raise Reject("not_a_call", f"its call_type is '{kind}'")
    request, response = _cell(row, "messages", "proxyserverrequest"), _cell(row, "response")
    if not (request or failure_of(row)):
        raise Reject("incomplete_log", "it has no messages; set store_prompts_in_spend_logs")
    _check(row, request, response)
    sent = _cell(row, "modelparameters", "proxyserverrequest")
    tools = sent.get("tools") if isinstance(sent, dict) else None
    kept = {key: value for key, value in row.items() if plain(key) in _LITELLM_KEPT}
    return kept | {"input": request, "output": response, "tools": tools}


def _langfuse(row: Json) -> Json:
    """A trace or an observation."""
    if (kind := _cell(row, "type")) and kind != "GENERATION":
        raise Reject("not_a_call", f"its type is {kind}, not GENERATION")
    request, response = (_unquoted(_cell(row, name)) for name in ("input", "output"))
    match request:  # what its decorator notes of a function with one argument
        case {"args": list(given), "kwargs": dict(named)} if len(given) + len(named) == 1:
            (request,) = [*given, *named.values()]
    if isinstance(request, dict) and len(request) == 1 and not holds_turns(request):
        (request,) = request.values()
    _check(row, request, response)
    # It does not note why an answer ended.
    sent, usage = _cell(row, "modelparameters"), _cell(row, "usagedetails", "usage")
    if isinstance(sent, dict) and isinstance(usage, dict):
        most = cell_text(_cell(sent, "maxtokens", "maxcompletiontokens", "maxoutputtokens"))
        if most.isdecimal() and cell_text(usage.get("output")) == most:
            raise Reject("cut_off", f"the answer was cut short at {most} tokens")
    is_parts = isinstance(response, list) and all(_is_typed_text(x) for x in response)
    if isinstance(response, dict | list) and not (is_parts or turns_in(response)):
        response = cell_text(response)  # it parses an answer that was JSON
    used = ("input", "output", "tooldefinitions", "toolcalls")  # the last two repeat the first
    kept = {key: value for key, value in row.items() if plain(key) not in used}
    return kept | {"input": request, "output": response}


def _check(row: Json, request: Any, response: Any, must_answer: bool = True) -> None:
    if cause := failure_of(row):
        raise Reject("request_failed", f"its response is an error: {cause}")
    text = to_json([request, response], fallback=str).decode()
    for mark in _GAPS:
        if mark in text:
            raise Reject("incomplete_log", f"the log has '{mark}' in place of text")
    if isinstance(request, dict) and request.get("previous_response_id"):
        raise Reject("incomplete_log", "its earlier turns are only named, by previous_response_id")
    answers = [turn for turn in turns_in(response) or () if isinstance(turn, dict)]
    is_text = isinstance(response, str) and not answers
    if is_text and '"choices"' in response and '"finish_reason"' in response:
        raise ValueError("its response is damaged JSON")
    for answer in answers[-1:]:
        ending = cell_text(answer.get("finish_reason") or answer.get("stop_reason"))
        content = answer.get("content")
        parts = [answer, *(content if isinstance(content, list) else ())]
        refusal = next(
            (x["refusal"] for x in parts if isinstance(x, dict) and x.get("refusal")), ""
        )
        if refusal or plain(ending) in _REFUSED:
            raise Reject("refused", f"the call was refused: {refusal or ending!s:.200}")
        if plain(ending) in _CUT:
            raise Reject("cut_off", f"the answer was cut short: it ended with '{ending}'")
    said = [x.get(key) for x in answers for key in ("content", "tool_calls", "function_call")]
    is_silent = any("content" in x for x in answers) and is_blank(said)
    has_no_turn = not answers and (response is None or _is_response(response))
    if is_silent or (has_no_turn and must_answer):
        raise Reject("empty_reply", "the call has no answer")


def _is_response(value: Any) -> bool:
    """Whether it is an API's response, or a message, whatever that says."""
    if not isinstance(value, dict):
        return False
    return (
        _is_envelope(value) or value.get("role") == "assistant" or value.keys() >= {"id", "choices"}
    )


def _is_typed_text(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in ("text", "output_text")


@lru_cache(maxsize=1024)
def _names(keys: tuple[str, ...]) -> dict[str, str]:
    return {plain(key): key for key in keys}


def _cell(row: Json, *names: str) -> Any:
    """The first of these columns that is filled. Where a table holds a call as JSON, it is parsed.

    Other JSON stays text, since an answer may be just that.
    """
    keys = _names(tuple(row))
    for name in filter(keys.__contains__, names):
        value = row[keys[name]]
        if isinstance(value, str) and value.startswith(("{", "[", "null")):
            with suppress(ValueError):
                parsed = from_json(value)
                is_text = name in _RESPONSES and not (_is_response(parsed) or parsed in (None, {}))
                value = value if is_text or (name in _REQUESTS and _is_prompt(parsed)) else parsed
        is_answer = name in _RESPONSES and isinstance(value, dict) and value  # of nulls, perhaps
        if is_answer or not is_blank(value):
            return value
    return None


def _is_prompt(parsed: Any) -> bool:
    """Whether JSON in a request's column is what the model read, and no record of the call."""
    is_arguments = isinstance(parsed, dict) and parsed.keys() == {"args", "kwargs"}
    return not (is_blank(parsed) or is_arguments or holds_turns(parsed))


def _unquoted(value: Any) -> Any:
    """A text without the JSON quotes that an export puts round it."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            return _cell({"input": from_json(value)}, "input")
    return value
