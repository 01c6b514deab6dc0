"""The two sides of a split, and what each gets of a record."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from synth.core.records import Document, Record, Rejection
from synth.curate.splitting.held_passages import HeldPassages

Records = Iterable[Record | Rejection]


@dataclass
class Sides:
    """Records by id. Those in neither set are for training, once they have been `placed`."""

    test: set[str] = field(default_factory=set)
    neither: set[str] = field(default_factory=set)  # they have something of both sides
    remarks: list[str] = field(default_factory=list)
    passages: HeldPassages | None = None
    cuts_documents: bool = False
    unnamed: int = 0  # examples that lack what the rule groups by
    _exchanged: set[str] = field(default_factory=set)
    _cut: set[str] = field(default_factory=set)

    def takes_whole(self, id: str) -> bool:
        """Whether a side gets this record as it is, whatever it holds."""
        return id not in self.neither and (id in self.test or not self.passages)

    def placed(self, record: Record) -> Record | None:
        """The record as its side gets it, or None if it is for neither."""
        if self.takes_whole(record.id):
            return record
        if record.id in self.neither or not self.passages:
            return None
        trained: Record | None = record
        if not isinstance(record, Document):
            trained = self.passages.taken_from(record)
        elif self.cuts_documents:
            trained = self.passages.cut_from(record)
        if trained is None:
            self.neither.add(record.id)
        elif trained is not record:
            (self._cut if isinstance(record, Document) else self._exchanged).add(record.id)
        return trained

    @property
    def notes(self) -> list[str]:
        """For the summary, once all records have been placed."""
        counts = {
            "Training rows whose held-out distractors were exchanged": self._exchanged,
            "Training documents that held-out passages were cut from": self._cut,
            "Tied to both sides by a prompt, passage or parent, and so left in unused.jsonl": (
                self.neither
            ),
        }
        return [*self.remarks, *(f"{what}: {len(ids):,}." for what, ids in counts.items() if ids)]
