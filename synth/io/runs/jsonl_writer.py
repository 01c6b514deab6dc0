"""Writes records as JSON Lines that `datasets` loads whole."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple

import orjson

# `datasets` fixes a file's types on its first 10 MB, and fails on a field that comes later.
TYPES_FIXED_AFTER = 8 << 20
# An empty object makes it treat the column as free-form JSON; an empty list would not.
_PLACEHOLDERS: dict[str, Any] = {"tools": "[]", "text": ""}
_PLACEHOLDERS |= {name: {} for name in ("images", "videos", "audios", "rejected")}


def json_line(row: dict[str, Any]) -> bytes:
    return orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY)


class Line(NamedTuple):
    """A row as it is written, and the fields that it uses."""

    data: bytes
    fields: frozenset[str]

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Line":
        fields = frozenset(row).union(*row.get("messages", ()))
        if "rejected" in row:
            fields |= {f"rejected {key}" for turn in row["rejected"] for key in turn}
        return cls(json_line(row), fields)


class JsonlWriter:
    """When an optional field first appears late, the first row is given an empty one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("wb", buffering=1 << 18)
        self._size = 0
        self._early: set[str] = set()
        self._late: set[str] = set()

    def write(self, row: dict[str, Any]) -> None:
        self.write_line(Line.of(row))

    def write_line(self, line: Line) -> None:
        (self._early if self._size < TYPES_FIXED_AFTER else self._late).update(line.fields)
        self._size += self._file.write(line.data)

    def close(self) -> None:
        self._file.close()
        late, self._late = self._late - self._early, set()
        if not late:
            return
        draft = self.path.with_suffix(".draft")
        with self.path.open("rb") as old, draft.open("wb") as new:
            first = orjson.loads(old.readline())
            first |= {key: value for key, value in _PLACEHOLDERS.items() if key in late}
            if any(key.startswith("rejected ") for key in late):
                if first.get("rejected"):
                    first["rejected"][0].setdefault("tool_call_id", "")
                else:
                    first["rejected"] = {}
            if late - _PLACEHOLDERS.keys() and "messages" in first:
                # Messages with unequal keys are loaded as free-form JSON too.
                first["messages"][0].setdefault("reasoning_content", "")
            elif "messages" in late | self._early and "text" in first:  # a document leads chats
                first.setdefault("messages", {})
            new.write(json_line(first))
            shutil.copyfileobj(old, new)
        draft.replace(self.path)
