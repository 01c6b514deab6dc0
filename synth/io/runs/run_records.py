"""Reads back the records that a run folder holds, with review decisions applied."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from synth.core.errors import SynthError
from synth.core.records import Document, Example, Meta, Record, digest
from synth.io.runs.decisions import REVIEW, Decision, read_decisions
from synth.io.runs.drops import content_id, drop_id
from synth.io.runs.manifest import Manifest
from synth.io.runs.recipe_records import record_runs
from synth.io.runs.run_state import (
    DATA,
    MIXED,
    RECORD_FILES,
    RECORD_KINDS,
    REJECTED,
    UNUSED,
    is_run,
    records_held,
    run_kind,
)

_RECORD = b',"record":'
# Finds most ids several times faster than parsing does.
_ID_BEFORE = {
    kind: re.compile(rb'\{"id":"([^"\\]+)","' + field)
    for kind, field in zip(RECORD_KINDS, (b"messages", b"text", b"(?:messages|text)"), strict=True)
}


class Place(NamedTuple):
    file: str
    offset: int


def read_run(folder: Path, whole: bool = True) -> Iterator[Record]:
    """A run's kept records, with review decisions applied. Restored records come last.

    Unless `whole`, the decisions that its recipe handed down are left out, but for those on
    unused records, which a recipe's folder does not hold.
    """
    manifest = Manifest.load(folder)
    if (held := records_held(folder, manifest)) < manifest.counts.kept:
        raise SynthError(
            f"{folder / DATA} has {held:,} of the run's {manifest.counts.kept:,} records. Run the "
            "command that made it again, which buys nothing. To take it as it is, name the file."
        )
    kind = manifest.outputs.get(DATA, "")
    if kind not in RECORD_KINDS:
        steps = [step for step in sorted(folder.glob("steps/*")) if is_run(step)]
        usable = " or ".join(str(step) for step in steps if run_kind(step) in RECORD_KINDS)
        remedy = f" Give {usable}." if usable else ""
        raise SynthError(f"The run {folder} holds no examples or documents.{remedy}")
    decisions = read_decisions(folder)
    places = locate(folder, decisions)
    decided = {
        place: decisions[id]
        for id, place in places.items()
        if whole or place.file == UNUSED or not decisions[id].from_recipe
    }
    for offset, line in lines_of(folder, DATA):
        record = parse_record(folder, place := Place(DATA, offset), line, kind)
        if not (decision := decided.get(place)):
            yield record
        elif decision.verdict == "accept":
            yield decision.applied_to(record)
    for place in sorted(decided, key=lambda place: (RECORD_FILES.index(place.file), place.offset)):
        if place.file != DATA and (decision := decided[place]).verdict == "accept":
            record = record_at(folder, place)
            record.id, record.meta.extra["restored"] = decision.id, True
            yield decision.applied_to(record)
    if gone := idle_decisions(folder, decisions, places):
        _warn_once(gone_note(folder, len(gone)))


def lines_of(folder: Path, name: str) -> Iterator[tuple[int, bytes]]:
    """Each line with its offset."""
    offset = 0
    with (folder / name).open("rb", buffering=1 << 20) as lines:
        for line in lines:
            yield offset, line
            offset += len(line)


def parse_record(folder: Path, place: Place, line: bytes, kind: str) -> Record:
    """A line as a record of the run's kind, with an id. Raw text becomes a draft of one."""
    try:
        row = orjson.loads(line)
        found = row["record"] if place.file == REJECTED else row
        if place.file == REJECTED and not is_whole(found, kind):
            draft = _draft(found, row["detail"], kind)
            return draft.model_copy(update={"id": drop_id(draft.id, row)})
        fields = {key: value for key, value in found.items() if value != {}}
        is_example = "messages" in fields if kind == MIXED else kind == "example"
        record = (Example if is_example else Document).model_validate(fields)
    except (ValueError, AttributeError, KeyError, TypeError):
        raise damaged(folder, place) from None
    if not record.id:
        record.id = digest(record.content())  # what it would be, had it been kept
        record.id = drop_id(record.id, row) if place.file == REJECTED else record.id
    return record


def record_at(folder: Path, place: Place) -> Record:
    with (folder / place.file).open("rb") as file:
        file.seek(place.offset)
        return parse_record(folder, place, file.readline(), run_kind(folder))


def is_whole(rejected: dict[str, Any] | str, kind: str) -> bool:
    """Whether what a rejection holds could stand in data.jsonl."""
    if not isinstance(rejected, dict):
        return False
    return kind == MIXED or ("messages" in rejected) == (kind == "example")


def damaged(folder: Path, place: Place) -> SynthError:
    number = sum(offset <= place.offset for offset, _ in lines_of(folder, place.file))
    return SynthError(
        f"{folder / place.file}, line {number}, is damaged. Rerun the command that made it."
    )


def locate(folder: Path, ids: Collection[str]) -> dict[str, Place]:
    """Where these records are now. Those that are gone are left out.

    A drop's id also finds the record once a rerun keeps it, and its content's id finds the drop.
    """
    kind, exact, alike = run_kind(folder), dict[str, Place](), dict[str, Place]()
    wanted = set(ids) if kind in _ID_BEFORE else set()
    of_drops = {content_id(id): id for id in ids if content_id(id) != id}
    for name in RECORD_FILES:
        if not (wanted and (folder / name).is_file()):
            continue
        find_id = _ID_BEFORE[kind].match
        for offset, line in lines_of(folder, name):
            quick = find_id(line, line.find(_RECORD) + len(_RECORD) if name == REJECTED else 0)
            if quick:
                id = quick[1].decode()
            else:
                id = parse_record(folder, Place(name, offset), line, kind).id
            if id in wanted:
                exact[id] = Place(name, offset)
                wanted.remove(id)
                if not wanted:
                    break
            elif (other := of_drops.get(id) or content_id(id)) in wanted:
                alike.setdefault(other, Place(name, offset))
    return alike | exact


def idle_decisions(
    folder: Path, decisions: Mapping[str, Decision], places: Mapping[str, Place]
) -> list[Decision]:
    """The run's own decisions that have no effect, given the `places` that `locate` found.

    A recipe's decision whose record its folder lacks is not idle while a step applies it.
    """
    lost = {id for id, x in decisions.items() if id not in places and not x.from_recipe}
    if lost:
        for log in folder.glob(f"steps/**/{REVIEW}"):
            handed = {id for id, x in read_decisions(log.parent).items() if x.from_recipe}
            if is_run(log.parent):
                lost -= locate(log.parent, lost & handed).keys()
        with suppress(SynthError):  # these get theirs at the recipe's next run
            for step in set(record_runs(folder)) - {folder}:
                lost -= locate(step, lost).keys()
    return [decision for id, decision in decisions.items() if id in lost]


def gone_note(folder: Path, count: int) -> str:
    """What to say of `count` decisions whose records the run no longer has."""
    return (
        f"Review decisions whose record is gone from {folder}: {count:,}. "
        "They have no effect; 'synth review' lists them."
    )


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("synth").warning(message)


def _draft(found: dict[str, Any] | str, detail: str, kind: str) -> Record:
    id = digest(found or detail) if isinstance(found, str) else digest(found.get("text", found))
    if kind == "document":
        return Document(id=id, text=found if isinstance(found, str) else "")
    if isinstance(found, str):
        return Example.of(found).model_copy(update={"id": id})
    meta = Meta.model_validate(found["meta"])
    meta.parent, meta.extra["passage"] = found["id"], found["text"]
    return Example.of("").model_copy(update={"id": id, "meta": meta})
