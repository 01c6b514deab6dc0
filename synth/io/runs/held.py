"""Records that wait on disk, so that a stage which must see them all reads its input once."""

import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self

from synth.core.errors import SynthError
from synth.core.records import Document, Example, R, Record, Rejection
from synth.io.runs.jsonl_writer import Line

_REJECTION = "rejection"


class Held(NamedTuple):
    """A record as a run writes it. A stage that does not change it need not parse it again."""

    id: str
    kind: str
    line: Line

    @classmethod
    def of(cls, record: Record) -> "Held":
        if not isinstance(record, Example | Document):
            kind = type(record).__name__.lower()
            raise SynthError(f"A {kind} was kept. Keep a synth.Example or a synth.Document.")
        kind = "example" if isinstance(record, Example) else "document"
        return cls(record.id, kind, Line.of(record.to_row()))

    def record(self) -> Any:
        return (Example if self.kind == "example" else Document).model_validate_json(self.line.data)


class Shelf:
    """Records in a scratch file, by their positions. Only their ids take memory."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=1 << 14)  # noqa: SIM115
        self._ids: list[str] = []
        self._ends = array("q", [0])
        self._shapes: list[tuple[str, frozenset[str]]] = []
        self._distinct: dict[Any, tuple[str, frozenset[str]]] = {}
        self._is_at_end = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._ids)

    def add(self, held: Held) -> None:
        id, kind, (data, fields) = held
        if not self._is_at_end:
            self._file.seek(self._ends[-1])
            self._is_at_end = True
        self._ids.append(id)
        self._ends.append(self._ends[-1] + self._file.write(data))
        self._shapes.append(self._distinct.setdefault((kind, fields), (kind, fields)))

    def __getitem__(self, at: int) -> Held:
        (kind, fields), self._is_at_end = self._shapes[at], False
        start = self._file.seek(self._ends[at])
        return Held(self._ids[at], kind, Line(self._file.read(self._ends[at + 1] - start), fields))


class ReadOnce(Shelf, Generic[R]):
    """An input that can be gone through many times, and is read only the first time."""

    def __init__(self, found: Iterable[R | Rejection], folder: Path) -> None:
        super().__init__(folder)
        self._found = iter(found)

    def read(self) -> Iterator[R | Rejection]:
        for held in map(self.__getitem__, range(len(self))):
            yield _rejection(held) if held.kind == _REJECTION else held.record()
        for record in self._found:
            if isinstance(record, Rejection):
                self.add(Held("", _REJECTION, Line.of(record.to_row())))
            else:
                self.add(Held.of(record))
            yield record

    def readable(self) -> Iterator[R]:
        return (record for record in self.read() if not isinstance(record, Rejection))

    def held(self, reject: Callable[[Rejection], None] | None = None) -> Iterator[Held]:
        """The records that have been read. Rows that could not be go to `reject`, in their turn."""
        for held in map(self.__getitem__, range(len(self))):
            if held.kind != _REJECTION:
                yield held
            elif reject:
                reject(_rejection(held))


def _rejection(held: Held) -> Rejection:
    return Rejection.model_validate_json(held.line.data)
