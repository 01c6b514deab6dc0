"""The names that an example's parts go by in other people's files."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from synth.core.errors import unknown

# For each field, the commonest name first. Case, spaces and underscores do not count.
NAMES = {
    "messages": "messages conversations conversation dialogue dialog chat turns 对话",
    "instruction": "instruction instructions prompt question questions query problem user human "
    "q 指令 问题 問題 题目 提问 问 提示词",
    "input": "input inputs context 输入 輸入",
    "output": "output outputs response completion answer answers reply assistant solution target "
    "targets chosen correctanswer expectedanswer referenceanswer groundtruth "
    "输出 輸出 答案 正确答案 参考答案 标准答案 回答 回复 答 a",
    "reasoning": "reasoningcontent",
    "system": "system systemprompt systemmessage systeminstruction 系统 系统提示 系统提示词",
    "history": "history 历史",
    "instances": "instances",
    "is_classification": "isclassification",
    "tools": "tools functions availabletools tooldefinitions toolconfig",
    "images": "images image",
    "videos": "videos video",
    "audios": "audios audio",
}
_FIELDS = {name: field for field, names in NAMES.items() for name in names.split()}
# Fields whose names also serve for other things, so they do not show where a table's header is.
_OTHER_NAMES = {
    "label": "ktotag label train loss weight chosen",
    "short_answer": "shortanswer",
    "rejected": "rejected",
    "passage": "",  # these two only by --columns
    "reference": "",
}
_PROMPT_PARTS = {"context": ("context", "上下文"), "question": ("question", "query", "问题")}
_LONG_ANSWERS = ("output", "outputs", "response", "completion")
_DECORATION = re.compile(r"[\s_:：\ufeff-]+")

Renames = tuple[tuple[str, str], ...]  # field and column


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    return _DECORATION.sub("", name).lower()


def is_known(name: str) -> bool:
    """Whether a table's cell names a field. Single letters are too common in data to tell."""
    return 1 < len(name) < 40 and plain(name) in _FIELDS


def field_named(name: str) -> str:
    return _FIELDS.get(plain(name), "")


def renames_of(columns: Mapping[str, str] | None) -> Renames:
    """Check a user's --columns. A field may be called by any of its names."""
    fields = _FIELDS | {plain(name): name for name in _OTHER_NAMES}
    for field in columns or {}:
        if plain(field) not in fields:
            raise unknown("--columns field", field, NAMES | _OTHER_NAMES)
    return tuple((fields[plain(field)], column) for field, column in (columns or {}).items())


@lru_cache(maxsize=1024)
def fields_of(keys: tuple[str, ...], renames: Renames = ()) -> dict[str, str]:
    """Map each field to the row's key that holds it. `renames` take priority.

    A field that is renamed to "" is left without a column.
    """
    free = {plain(key): key for key in reversed(keys)}
    found = {field: free.pop(plain(name)) for field, name in renames if plain(name) in free}
    off = {field for field, name in renames if not name}

    if "b" in free:  # then "A" is a choice or an operand, and no answer
        free.pop("a", None)

    def take(field: str, names: Iterable[str]) -> None:
        name = next((name for name in names if name in free), None)
        if name and field not in found and field not in off:
            found[field] = free.pop(name)

    if "solution" in free and free.keys().isdisjoint(_LONG_ANSWERS) and "output" not in found:
        take("output", ["solution"])
        take("short_answer", ["shortanswer", "answer"])
    for field, names in (NAMES | _OTHER_NAMES).items():
        take(field, names.split())
    mapped = {field for field, _ in renames}
    if mapped.isdisjoint(("instruction", "input")):
        if "instruction" in found:
            take("context", _PROMPT_PARTS["context"])
        if plain(found.get("instruction", "")) in ("instruction", "instructions", "指令"):
            take("question", _PROMPT_PARTS["question"])
    return found
