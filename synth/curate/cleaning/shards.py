"""What a worker does with a shard, about 1 MB of input. Workers communicate only through files.

A shard keeps its rejections in place, so a row has the same number in every pass.
"""

import os
import pickle
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from synth.core.errors import SynthError
from synth.core.records import Document, Meta, Reject, Rejection, digest
from synth.curate.cleaning.draft import Draft
from synth.curate.cleaning.duplicates import Comparison, Repeat
from synth.curate.cleaning.mappers import Pii
from synth.curate.cleaning.operators import Filter, Mapper, Measure, Operator
from synth.curate.cleaning.stats import StepStats
from synth.io.batching import batches
from synth.io.documents.document_reader import Reading, Unread, scan_documents
from synth.text.languages import LANGUAGES
from synth.text.pages import move_pages

SHARD_BYTES = 1 << 20
ShardItem = Path | str | Document | Unread | Rejection
StoredRow = dict[str, Any]


@dataclass
class Pass:
    """Applies one deduplicator's matches to all shards, then runs the steps up to the next one."""

    folder: Path
    previous: Path | None
    compared: tuple[str, Comparison] | None  # the deduplicator that ended the previous pass
    steps: list[tuple[str, Operator]]  # only the last may be a deduplicator
    reading: Reading
    pii_steps: list[Pii]  # for what is rejected before it reaches them
    only_measures: bool = False  # then no filter drops a document
    folders: Sequence[Path] = ()  # in which a page's includes may lie


@dataclass
class Summary:
    """A shard's counts. Its file is written last, so it also marks the shard as finished."""

    kept: int = 0
    text_bytes: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    stats: defaultdict[str, StepStats] = field(default_factory=lambda: defaultdict(StepStats))
    labels: list[tuple[str, str]] = field(default_factory=list)  # each row's id and place


def save(path: Path, content: bytes) -> None:
    """Write the file whole or not at all, even if the process is killed or the disk fills."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def load(path: Path) -> Any:
    return (orjson if path.suffix == ".json" else pickle).loads(path.read_bytes())


def weight(item: ShardItem) -> int:
    """An estimate of the item's cost, in bytes of text, so that shards take similar times."""
    if isinstance(item, Document):
        return 2 * len(item.text) + 200
    if isinstance(item, Rejection):
        return 1000
    if isinstance(item, Unread):
        return weight(item.content) if isinstance(item.content, Path) else item.size + 1000
    if isinstance(item, str) or item.is_dir():
        return SHARD_BYTES
    return item.stat().st_size * (8 if item.suffix.lower() == ".pdf" else 1) + 4000


@lru_cache(1)
def _plan(path: Path) -> Pass:
    if not path.is_file():
        raise SynthError(f"A worker cannot see {path}. Put --out on storage that all nodes share.")
    plan: Pass = load(path)
    return plan


def split(plan_path: Path, name: str, item: Path | str) -> None:
    """Cut one large input into shards, leaving the costly extraction to them."""
    plan = _plan(plan_path)
    found = scan_documents(item, plan.reading, plan.folders)
    for part, batch in enumerate(batches(found, weight, SHARD_BYTES)):
        if not (plan.folder / f"{name}-{part:08}.done").exists():
            save(plan.folder / f"{name}-{part:08}.todo", pickle.dumps(batch))
    save(plan.folder / f"{name}.split", b"")


def items_of(plan: Pass, name: str) -> list[ShardItem | StoredRow]:
    path = plan.previous / f"{name}.json" if plan.previous else plan.folder / f"{name}.todo"
    return list(load(path))


def process(
    plan_path: Path,
    name: str,
    matches: dict[int, list[Repeat]],
    crashed: list[int],
    only: int | None = None,
) -> None:
    """Run a pass over a shard, rejecting the items at `crashed` unopened.

    With `only`, run just that item and save nothing, to learn whether it kills the worker.
    """
    plan = _plan(plan_path)
    shard = _ShardPass(plan)
    for index, item in enumerate(items_of(plan, name)):
        if only in (None, index):
            for found in [crash_rejection(item)] if index in crashed else _opened(item, plan):
                shard.add(found, matches.get(index))
    if only is None:
        shard.finish(plan.folder / name)


def _opened(item: ShardItem | StoredRow, plan: Pass) -> Iterator[Document | Rejection | StoredRow]:
    if isinstance(item, dict):
        yield item if "reason" in item else Document.model_validate(item)
        return
    for found in (
        scan_documents(item, plan.reading, plan.folders) if isinstance(item, Path | str) else [item]
    ):
        yield found.read() if isinstance(found, Unread) else found


def crash_rejection(item: ShardItem | StoredRow) -> Rejection:
    item = Document.model_validate(item) if isinstance(item, dict) else item
    meta = item.meta if isinstance(item, Document | Unread) else Meta(source=str(item))
    detail = "It killed its worker. It may be damaged, or need too much memory."
    record = item if isinstance(item, Document) else Document(text="", meta=meta)
    return Reject("crashed", detail).located("worker", record)


def _where(meta: Meta) -> str:
    return f"{meta.source}, {meta.place}" if meta.place else meta.source


class _ShardPass:
    def __init__(self, plan: Pass) -> None:
        self.plan = plan
        self.summary = Summary()
        self.rows: list[StoredRow] = []
        self.keys: dict[int, NDArray[Any]] = {}

    def add(self, found: Document | Rejection | StoredRow, matches: list[Repeat] | None) -> None:
        if not self.plan.previous:
            label = (found.id, _where(found.meta)) if isinstance(found, Document) else ("", "")
            self.summary.labels.append(label)
        if isinstance(found, Document):
            found = self._clean(found, matches)
        if isinstance(found, Rejection):
            self._replace_pii(found)
        row = found if isinstance(found, dict) else found.to_row()
        if "reason" in row:
            self.summary.reasons[row["reason"]] += 1
        else:
            self.summary.kept += 1
            self.summary.text_bytes += len(row["text"].encode())
        self.rows.append(row)

    def _clean(self, document: Document, matches: list[Repeat] | None) -> Document | Rejection:
        old_text, meta, compared = document.text, document.meta, self.plan.compared
        draft = Draft(old_text, meta, meta.lang if self.plan.previous else "")
        verdict = None
        for name, step in [compared, *self.plan.steps] if compared and matches else self.plan.steps:
            stats = self.summary.stats[name]
            try:
                if compared and matches and name == compared[0]:
                    text = compared[1].settle(draft, matches)
                else:
                    stats.seen += 1
                    text = self._apply(step, draft, stats, document.id)
                if not text or text.isspace():
                    raise Reject("empty", "No text is left after this step")
            except Reject as error:  # before SynthError, of which it is a subclass
                verdict = str(error.reason), str(error.detail)
            except (SynthError, MemoryError):
                raise
            except Exception as error:
                verdict = "operator_error", f"{type(error).__name__}: {error}"
            if verdict:
                stats.dropped += 1
                break
            if text != draft.text:
                stats.edited(_where(meta), draft.text, text)
                draft = Draft(text, meta, draft._lang)
        document.text, meta.lang = draft.text, draft.lang
        move_pages(document, old_text)
        if verdict:
            return Rejection(stage=name, reason=verdict[0], detail=verdict[1], record=document)
        return document

    def _apply(self, step: Operator, draft: Draft, stats: StepStats, id: str) -> str:
        if isinstance(step, Mapper):
            columns = dict(draft.meta.extra)
            if not isinstance(text := step.map(draft), str):
                raise SynthError(f"{type(step).__name__}.map() must return the document's text.")
            stats.changed += text == draft.text and columns != draft.meta.extra
            return text
        if isinstance(step, Comparison):
            self.keys[len(self.rows)] = step.keys(draft)
        elif isinstance(step, Filter):
            self._measure(step, draft, stats, id)
        return draft.text

    def _measure(self, step: Filter, draft: Draft, stats: StepStats, id: str) -> None:
        """The first limit that is broken names the rejection, and its detail lists them all."""
        broken: list[Measure] = []
        try:
            for measure in step.measure(draft):
                if self.plan.only_measures:
                    stats.values.setdefault(digest(id), {})[measure.name] = measure.value
                elif measure.problem():
                    broken.append(measure)
                lang = draft.lang if draft.lang in LANGUAGES else "other"
                stats.measured(measure, lang, is_dropped=measure in broken[-1:])
        except Exception:
            if not broken:  # else a plug-in relied on stopping at its first limit
                raise
        if broken:
            raise Reject(broken[0].name, "; ".join(map(Measure.problem, broken)))

    def _replace_pii(self, rejection: Rejection) -> None:
        for pii in self.plan.pii_steps:
            if isinstance(record := rejection.record, Document):
                record.text = pii.map(Draft(record.text, record.meta))
            elif isinstance(record, str):
                rejection.record = pii.replace_raw(record)

    def finish(self, stem: Path) -> None:
        save(stem.with_suffix(".json"), orjson.dumps(self.rows))
        if self.keys:
            counts = list(map(len, self.keys.values()))
            keys = np.concatenate(list(self.keys.values())), np.array(list(self.keys)), counts
            save(stem.with_suffix(".keys"), pickle.dumps(keys))
        save(stem.with_suffix(".done"), pickle.dumps(self.summary))
        stem.with_suffix(".todo").unlink(missing_ok=True)
