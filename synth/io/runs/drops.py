"""The id of a dropped record that never got one: its content's, and a mark of where it is from.

A decision under the content's id alone finds it too, as when a rerun drops a record that was kept.
"""

from collections.abc import Mapping
from typing import Any

from synth.core.records import digest

_JOINT = "@"


def origin_key(rejection: Mapping[str, Any]) -> str:
    """A hash of where a drop is from. It avoids the detail, which a rerun may word otherwise."""
    record = rejection["record"]
    meta = record.get("meta") or {} if isinstance(record, dict) else {}
    origin = [meta.get(key) for key in ("source", "place", "parent")]
    said = "" if any(origin) or record else rejection["detail"]
    return digest([origin, said, rejection.get("repeat", 1)], 4)


def drop_id(content_id: str, rejection: Mapping[str, Any]) -> str:
    return f"{content_id}{_JOINT}{origin_key(rejection)}"


def content_id(id: str) -> str:
    before, joint, mark = id.rpartition(_JOINT)
    return before if joint and len(mark) == 8 else id


class Repeats:
    """Numbers the drops that nothing else tells apart."""

    def __init__(self) -> None:
        self._seen: dict[str, int] = {}

    def number(self, rejection: dict[str, Any]) -> dict[str, Any]:
        record = rejection["record"]
        content = record if isinstance(record, str) else record.get("text", record.get("messages"))
        if isinstance(record, dict) and record["id"] and "messages" in record:
            return rejection
        key = digest([content, origin_key(rejection)])
        self._seen[key] = count = self._seen.get(key, 0) + 1
        return rejection | {"repeat": count} if count > 1 else rejection
