"""The keys and speakers of a turn, however a file spells them.

A turn that holds something which Synth would lose raises ValueError, which names the key.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from synth.core.input_log import note_input
from synth.core.records import Role
from synth.io.examples.columns import plain

Turn = dict[str, Any]
# Under these keys OpenAI, ms-swift, Axolotl and KTO's sets say whether to train on an answer.
MARKS = (
    *("kto_tag", "label", "weight", "loss", "loss_mask", "loss_scale"),
    *("train", "training", "trainable"),
)
# For each field, the surest name first. Case, spaces, hyphens and underscores do not count.
KEYS = {
    "role": "role from speaker 角色",
    "content": "content value text parts refusal 内容",
    "calls": "toolcalls toolcall functioncall functioncalls tooluse tooluses calls 工具调用",
    "call_id": "toolcallid tooluseid callid",
    "reasoning": "reasoningcontent reasoning reasoningtext thinking thought thoughts think "
    "scratchpad 思考 思考过程 推理 推理过程",
    "name": "name toolname",
    "tools": "tools functions availabletools",
    "channel": "channel 通道",
    "recipient": "recipient",
    "finish": "finishreason stopreason donereason",
    **{mark: plain(mark) for mark in (*MARKS, "masked", "train_detail")},
}
_FIELDS = {name: field for field, names in KEYS.items() for name in names.split()}
_RANKS = {name: at for at, name in enumerate(_FIELDS)}
THINKERS = ("reasoning", "thinking", "thought", "think", "analysis", "scratchpad", "思考", "推理")
CALLERS = ("functioncall", "toolcall", "toolcalls", "tooluse")
_SPEAKERS: dict[Role, str] = {
    "system": "system developer 系统 系統",
    "user": "user human prompter customer 用户 用戶 客户 顾客",
    "assistant": "assistant bot chatbot model ai agent 助手 助理 客服 机器人 "
    + " ".join((*THINKERS, *CALLERS)),
    "tool": "tool observation function functionresponse functionresult toolresponse toolresult "
    "ipython 工具",
}
_ROLES = {name: role for role, names in _SPEAKERS.items() for name in names.split()}
_MODEL = re.compile(
    r"(?:(?:chat)?(?:gpt|glm)|bard|bing|claude|gemini|llama|qwen|vicuna|yayi)(?:\d.*)?"
)
_TYPED_ROLES = ("human", "ai", "system", "tool")  # LangChain's
_TOOL_KEY = re.compile(
    r"(?:tool|function|calls$|observation|工具|函数|调用)(?!.*(?:ids?|name|type|choice|status)$)"
    r"|^(?:attachments?|files?|(?:image|video|audio)s?(?:urls?)?|附件|图片)$"
)
_GIVEN_KEY = re.compile(r"(?:context|document|input|output|result|answer|response)s?|上下文|回答")
_BOOKKEEPING = re.compile(r"id|.*(?:type|status|time|timestamp|edat)|index|model|object|usage")
_UNSEEN = ("internal", "private", "hidden", "isinternal", "isprivate", "ishidden", "内部")
_ASIDE = re.compile("note|internal|private|hidden|whisper|内部|备注")
_UNREAD = "Keys of turns that were not read: {}. To train on one, put its text in the content."


def role_of(speaker: Any) -> Role | None:
    """The role that a speaker's name stands for, if it is a known one."""
    name = plain(speaker) if isinstance(speaker, str) else ""
    return _ROLES.get(name) or ("assistant" if _MODEL.fullmatch(name) else None)


def is_turn_key(key: str) -> bool:
    return plain(key) in _FIELDS


def speaker_of(turn: Any) -> Any:
    """Who a message says that it is from. None if it is no message."""
    if not isinstance(turn, dict):
        return None
    found = {_FIELDS.get(plain(key)): x for key, x in _untyped(turn).items() if x is not None}
    return found.get("role") if found.keys() & {"content", "calls", "reasoning"} else None


def is_blank(value: Any) -> bool:
    """Whether it is what a table pads with: null, NaN, no text, or a list or object of these."""
    if isinstance(value, list | dict):
        return all(map(is_blank, value.values() if isinstance(value, dict) else value))
    return value is None or value == "" or value != value


def role_and_text(raw: Turn) -> tuple[Role, str] | None:
    """Of a turn that has nothing else, as most have. None for any other."""
    if len(raw) != 2:
        return None
    speaker, text = raw.get("role") or raw.get("from"), raw.get("content") or raw.get("value")
    if not (isinstance(speaker, str) and isinstance(text, str)):
        return None
    return (role, text) if (role := _role_if_spoken(speaker)) else None


@lru_cache(maxsize=1024)
def _role_if_spoken(speaker: str) -> Role | None:
    return None if plain(speaker) in (*THINKERS, *CALLERS) else role_of(speaker)


def turn_of(raw: Turn) -> tuple[Turn, Turn]:
    """The turn's values by the fields of `KEYS`, and the others by their own keys."""
    raw = _untyped(raw)
    turn: Turn = {}
    others: Turn = {}
    for key in sorted(raw, key=lambda key: _RANKS.get(plain(key), 0)):
        field, value = _FIELDS.get(plain(key)), raw[key]
        if is_blank(value):
            if field == "content" and value is not None:
                turn.setdefault(field, value)
        elif field and is_blank(turn.get(field)):
            turn[field] = value
        elif not field or turn[field] != value:
            others[key] = value
    return turn, others


def check_unread(others: Mapping[str, Any], role: Role) -> None:
    """Refuse a turn whose other keys hold a part of the chat. The summary names the rest."""
    for key, value in others.items():
        name = plain(key)
        is_unseen = (name in _UNSEEN and value is True) or (name == "public" and value is False)
        is_kind = name.endswith(("type", "kind", "visibility", "类型")) and isinstance(value, str)
        if is_unseen or (is_kind and _ASIDE.search(plain(value))):
            raise ValueError(f"a turn's '{key}' says that it is no part of the chat; remove it")
        if not isinstance(value, str | list | dict):
            continue
        is_given = role != "assistant" and _GIVEN_KEY.fullmatch(name)
        if is_given or _TOOL_KEY.search(name) or _holds_call(value):
            raise ValueError(
                f"a turn has '{key}', which would be lost; move it to 'content' or 'tool_calls'"
            )
        if not _BOOKKEEPING.fullmatch(name):
            note_input(_UNREAD, [key])


def _holds_call(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_holds_call, value))
    if not isinstance(value, dict):
        return False
    has_arguments = not value.keys().isdisjoint(("arguments", "args", "parameters", "input"))
    return ("name" in value and has_arguments) or _holds_call(list(value.values()))


def _untyped(raw: Turn) -> Turn:
    """LangChain's messages and the Responses API's items have a type in place of a role."""
    if "type" not in raw or raw.get("role") or raw.get("from"):
        return raw
    match raw:
        case {"type": "function_call", "name": str()}:
            call = {key: raw.get(key) for key in ("name", "arguments", "call_id")}
            return {"role": "function_call", "content": call}
        case {"type": "function_call_output", "output": output}:
            return {"role": "tool", "content": output, "call_id": raw.get("call_id")}
        case {"type": "reasoning", "summary": summary}:
            return {"role": "reasoning", "content": raw.get("content") or summary or ""}
        case {"type": kind, **rest} if kind in _TYPED_ROLES:
            own = rest["data"] if isinstance(rest.get("data"), dict) else rest
            more = own.get("additional_kwargs")
            own = {k: v for k, v in own.items() if k != "additional_kwargs" and v != []}
            return (more if isinstance(more, dict) else {}) | own | {"role": kind}
    return raw
