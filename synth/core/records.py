"""The records that pass between stages, and their ids."""

import hashlib
import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import orjson
from pydantic import BaseModel, BeforeValidator, Field, PlainSerializer

from synth.core.errors import SynthError
from synth.core.extra import DESIRABLE


def _from_json(value: Any) -> Any:
    return orjson.loads(value) if isinstance(value, str) else value


def _to_json(value: Any) -> str:
    return orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS).decode()


# `datasets` fixes a file's types on its first rows, so whatever varies is stored as a string.
T = TypeVar("T")
JsonText = Annotated[T, BeforeValidator(_from_json), PlainSerializer(_to_json)]
Role = Literal["system", "user", "assistant", "tool"]
MEDIA = ("image", "video", "audio")  # each has a column, such as `images`, and a mark: <image>
_SENSORS = ("depth", "thermal", "imu")
# A turn that opens with its reasoning: the opening tag, the thought, the closing tag, the rest.
INLINE_REASONING = re.compile(r"(\s*<think>)(.*?)(</think>)(.*)", re.DOTALL)


class Meta(BaseModel):
    """Where a record came from. Every key is always written, and never null.

    `extra` holds the user's columns, and the keys that `synth.core.extra` declares.
    """

    source: str = ""
    place: str = ""  # within the source: "line 3", "page 2", "chars 120-900"
    lang: str = ""
    strategy: str = ""
    model: str = ""
    parent: str = ""  # the id of the example or passage that this one was made from
    extra: JsonText[dict[str, Any]] = Field(default_factory=dict)

    @property
    def where(self) -> str:
        """The source and the place in it, as in "a.csv, line 3"."""
        source, place = self.source, self.place
        return f"{source}, {place}" if source and place else source or place

    def to_row(self) -> dict[str, Any]:
        return vars(self) | {"extra": _to_json(self.extra)}


class Message(BaseModel):
    """One turn, in the shape that chat templates take."""

    role: Role
    content: str
    reasoning_content: str = ""
    # Each is {"type": "function", "function": {"name": str, "arguments": dict}}, maybe with "id".
    tool_calls: list[dict[str, Any]] = Field(default_factory=list)
    tool_call_id: str = ""
    name: str = ""
    weight: Literal[0, 1] = 1  # 0 for an answer that is not to be trained

    def with_calls(self) -> str:
        """Its text, and then each of its calls as a line of JSON."""
        calls = (orjson.dumps(call["function"]).decode() for call in self.tool_calls)
        return "\n".join(filter(None, [self.content, *calls]))

    def to_row(self) -> dict[str, Any]:
        """Only the fields in use: templates test for a key's presence."""
        row: dict[str, Any] = {"role": self.role, "content": self.content}
        if self.reasoning_content or self.tool_calls or self.tool_call_id or self.name:
            row |= {key: value for key, value in vars(self).items() if value and key != "weight"}
        return row if self.weight else row | {"weight": 0}


class Example(BaseModel):
    """A conversation. It may lack its answer."""

    id: str = ""
    messages: list[Message]
    # In a preference pair, the worse turns that might have followed the last user turn.
    rejected: list[Message] = Field(default_factory=list)
    tools: JsonText[list[dict[str, Any]]] = Field(default_factory=list)
    images: list[str] = Field(default_factory=list)
    videos: list[str] = Field(default_factory=list)
    audios: list[str] = Field(default_factory=list)
    meta: Meta = Field(default_factory=Meta)

    @classmethod
    def of(cls, prompt: str, answer: str | None = None, **extra: Any) -> "Example":
        """A single exchange. Keyword arguments go to `meta.extra`."""
        messages = [Message(role="user", content=prompt)]
        if answer is not None:
            messages.append(Message(role="assistant", content=answer))
        return cls(messages=messages, meta=Meta(extra=extra))

    def said_by(self, role: Role) -> list[str]:
        return [message.content for message in self.messages if message.role == role]

    @property
    def prompt(self) -> str:
        """The first user turn."""
        for message in self.messages:
            if message.role == "user":
                return message.content
        return ""

    @property
    def answer(self) -> str:
        """The first assistant turn that has text, or an empty string if that is marked as bad."""
        first = next((x for x in self.messages if x.role == "assistant" and x.content), None)
        return first.content if first and first.weight else ""

    @property
    def media(self) -> list[tuple[str, str]]:
        """Each file's kind and path: the images, then the videos, then the sounds."""
        if not (self.images or self.videos or self.audios):
            return []
        return [(kind, path) for kind in MEDIA for path in getattr(self, f"{kind}s")]

    @property
    def files(self) -> dict[str, list[str]]:
        """Those of `images`, `videos` and `audios` that are in use."""
        return {f"{x}s": getattr(self, f"{x}s") for x, _ in media} if (media := self.media) else {}

    def with_media(self, kind: str, path: str) -> "Example":
        return self.model_copy(update={f"{kind}s": [*getattr(self, f"{kind}s"), path]})

    def content(self) -> dict[str, Any]:
        row: dict[str, Any] = {"messages": [message.to_row() for message in self.messages]}
        if self.rejected:
            row["rejected"] = [message.to_row() for message in self.rejected]
        if self.tools:
            row["tools"] = _to_json(self.tools)
        return row | files if (files := self.files) else row

    def to_row(self) -> dict[str, Any]:
        return {"id": self.id, **self.content(), "meta": self.meta.to_row()}


class Document(BaseModel):
    """A text. Its title, URL and the like are in `meta.extra`."""

    id: str = ""
    text: str
    meta: Meta = Field(default_factory=Meta)

    def content(self) -> dict[str, Any]:
        return {"text": self.text}

    def to_row(self) -> dict[str, Any]:
        return {"id": self.id, "text": self.text, "meta": self.meta.to_row()}


Record = Example | Document


def split_at_answer(chat: list[Message]) -> tuple[list[Message], list[Message]]:
    """The turns up to the last user turn, and those after it."""
    at = max((at + 1 for at, turn in enumerate(chat) if turn.role == "user"), default=0)
    return chat[:at], chat[at:]


def sides_of(pair: Example) -> tuple[list[Message], list[Message], list[Message]]:
    """The turns that a pair's two chats share, then the rest of the chosen and the rejected."""
    (shared, chosen), rejected = split_at_answer(pair.messages), pair.rejected
    while chosen[1:] and rejected[1:] and chosen[0] == rejected[0]:
        shared, chosen, rejected = [*shared, chosen[0]], chosen[1:], rejected[1:]
    return shared, chosen, rejected


def swapped(pair: Record) -> Example:
    """A copy of a pair whose rejected answer is the chosen one."""
    if not (isinstance(pair, Example) and pair.rejected):
        raise SynthError("This record is no pair, so there is nothing to swap.")
    asked, chosen = split_at_answer(pair.messages)
    return pair.model_copy(update={"messages": asked + pair.rejected, "rejected": chosen})


def has_equal_sides(pair: Example) -> bool:
    """Whether a pair's chosen and rejected answers differ in spacing at most."""
    chosen, rejected = (
        [(turn.content.split(), turn.reasoning_content.split(), turn.tool_calls) for turn in side]
        for side in sides_of(pair)[1:]
    )
    return chosen == rejected


def longer_side(pair: Example) -> str:
    """Which answer has more characters: "chosen", "rejected" or "neither"."""
    chosen, rejected = (sum(len(turn.content) for turn in side) for side in sides_of(pair)[1:])
    return "chosen" if chosen > rejected else "rejected" if rejected > chosen else "neither"


def sensor_files(example: Example) -> list[tuple[str, str]]:
    """The kind and path of each that its columns name. No trainer's format has a place for them."""
    if example.meta.extra.keys().isdisjoint(_SENSORS):
        return []
    named = ((kind, example.meta.extra.get(kind)) for kind in _SENSORS)
    return [(kind, x) for kind, x in named if isinstance(x, str) and Path(x).suffix[1:].isalpha()]


def preference_of(example: Example) -> str:
    """What it says of its answer: "pair", KTO's "good" or "bad", or nothing."""
    if example.rejected:
        return "pair"
    if DESIRABLE not in example.meta.extra:
        return ""
    return "good" if example.messages[-1].weight else "bad"


def document_of(record: Record) -> str:
    """The name of the document that a record is, or was made from: its title, or else its file."""
    extra = record.meta.extra
    # An example's title goes on to the headings above its passage.
    title = str(extra.get("title") or "").partition(" > ")[0]
    return str(extra.get("document") or title or record.meta.source)


class Rejection(BaseModel):
    """One drop: a stable `reason`, the evidence in `detail`, and the record or raw text."""

    stage: str
    reason: str
    detail: str = ""
    record: Example | Document | str = ""
    reply: str = ""  # what the model last wrote for it, if the drop named no record of its own

    def to_row(self) -> dict[str, Any]:
        record = self.record if isinstance(self.record, str) else self.record.to_row()
        row = {"stage": self.stage, "reason": self.reason, "detail": self.detail, "record": record}
        return row | {"reply": self.reply} if self.reply else row


class Reject(SynthError):
    """Raise it to drop the record in hand, in any stage. The run goes on with the next one.

    `reason` is a stable name to count by, and `detail` is the evidence for this record.
    """

    def __init__(self, reason: str, detail: str = "", record: Record | str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.detail, self.record = reason, detail, record

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason, self.detail, self.record)

    def rejection(self, stage: str, record: Record | str) -> Rejection:
        """The row for rejected.jsonl. `record` is shown unless the exception names its own."""
        shown: Any = self.record or record
        if not isinstance(shown, Example | Document | str):  # such as a typed reply
            shown = shown.model_dump_json() if isinstance(shown, BaseModel) else _to_json(shown)
        return Rejection(stage=stage, reason=self.reason, detail=self.detail, record=shown)

    def located(self, stage: str, record: Record) -> Rejection:
        """The same, with the record's file and line before the detail."""
        detail = f"{record.meta.where}: {self.detail}" if record.meta.where else self.detail
        return Rejection(stage=stage, reason=self.reason, detail=detail, record=record)


class Surplus(Exception):
    """Raised of a good record that is not needed. It is saved as unused."""


def digest(value: Any, size: int = 8) -> str:
    """A short, stable hash of a JSON value."""
    encoded = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    return hashlib.blake2b(encoded, digest_size=size).hexdigest()


R = TypeVar("R", bound=Example | Document)


class Ids:
    """Gives records ids that depend on content and occurrence, never on position."""

    def __init__(self) -> None:
        self._seen: dict[str, int] = {}

    def stamp(self, record: R) -> R:
        """Hash a record that has no id yet, and number the repeats of any id."""
        if (id := self.unique(record.id or digest(record.content()))) != record.id:
            record.id = id
        return record

    def unique(self, id: str) -> str:
        candidate = id
        while candidate in self._seen:
            self._seen[id] += 1
            candidate = f"{id}-{self._seen[id]}"
        self._seen[candidate] = 1
        return candidate
