"""Reads back the records that a run folder holds, with review decisions applied."""

import logging
import re
from collections import Counter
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
from synth.io.runs.journal_file import JOURNAL, journal_folder
from synth.io.runs.manifest import MANIFEST, Manifest
from synth.io.runs.swap import finish_swap

DATA = "data.jsonl"
REJECTED = "rejected.jsonl"
UNUSED = "unused.jsonl"
RECORD_FILES = (DATA, UNUSED, REJECTED)  # an id that is in two of them belongs to the first
MIXED = "mixed"  # the kind of a file that holds both examples and documents
RECORD_KINDS = ("example", "document", MIXED)
_RECORD = b',"record":'
# Finds most ids several times faster than parsing does.
_ID_BEFORE = {
    kind: re.compile(rb'\{"id":"([^"\\]+)","' + field)
    for kind, field in zip(RECORD_KINDS, (b"messages", b"text", b"(?:messages|text)"), strict=True)
}


class Place(NamedTuple):
    file: str
    offset: int


def is_run(path: Path) -> bool:
    finish_swap(path)
    manifest = path / MANIFEST
    if manifest.is_file() and b'"format_version"' in manifest.read_bytes()[:100]:
        return True
    if path.is_dir() and journal_folder(path):  # it may have lost its manifest
        with suppress(SynthError):
            return bool(Manifest.load(path))
    return (path / JOURNAL).is_file() and (path / REJECTED).is_file()


def run_folder(item: Path | str) -> Path:
    """The folder of a data.jsonl, which stands for its run. Any other path stays as it is."""
    return Path(item).parent if Path(item).name == DATA else Path(item)


def run_kind(folder: Path) -> str:
    """What data.jsonl holds: one of RECORD_KINDS, another kind, or "" if there is none."""
    return Manifest.load(folder).outputs.get(DATA, "")


def records_held(folder: Path, manifest: Manifest) -> int:
    """How many of the kept records data.jsonl still has."""
    if manifest.outputs.get(DATA) not in RECORD_KINDS:
        return manifest.counts.kept
    if not (folder / DATA).is_file():
        return 0
    lines, block = 0, b""
    with (folder / DATA).open("rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            lines += block.count(b"\n")
    return min(lines + block.endswith(b"}"), manifest.counts.kept)


def is_finished(folder: Path, manifest: Manifest) -> bool:
    """Whether a run is done, and it and the runs inside it still have all that they wrote."""
    inner = ((step, Manifest.load(step)) for step in folder.glob("steps/*") if is_run(step))
    return manifest.status == "done" and all(
        records_held(path, own) == own.counts.kept and all((path / x).exists() for x in own.outputs)
        for path, own in [(folder, manifest), *inner]
    )


def stored_manifest(folder: Path) -> Manifest | None:
    """The manifest of the run in `folder`, or None if it has none that can be read."""
    with suppress(SynthError):
        return Manifest.load(folder) if is_run(folder) else None
    return None


def finished_manifest(folder: Path) -> Manifest | None:
    """The manifest of the run in `folder`, or None unless the run `is_finished`."""
    manifest = stored_manifest(folder)
    return manifest if manifest and is_finished(folder, manifest) else None


def refuse_own_file(path: Path) -> None:
    """For a command that writes a single file: it must be none that a run keeps."""
    folder, name = path.resolve().parent, path.resolve().name.lower()
    own = (*RECORD_FILES, REVIEW, MANIFEST, JOURNAL)
    if is_run(folder) and (name in own or name in Manifest.load(folder).outputs):
        raise SynthError(f"{path} belongs to a run. Use another --out.")


def refuse_mixed(item: Path | str, wanted: str) -> None:
    """For a reader of one kind: refuse a run of both, or its data.jsonl."""
    if is_run(folder := run_folder(item)) and run_kind(folder) == MIXED:
        raise SynthError(
            f"The run {folder} holds both examples and documents, and only {wanted} are taken "
            f"here. Give the {wanted} that it was made from."
        )


def run_if_reviewed(path: Path) -> Path:
    """The run's folder for a reviewed run's data.jsonl, so that decisions apply; else `path`."""
    if path.name == DATA and path.with_name(REVIEW).is_file() and is_run(path.parent):
        return path.parent
    return path


def run_files(folder: Path) -> list[Path]:
    """The files that decide what `read_run` gives."""
    names = (*RECORD_FILES, REVIEW) if (folder / REVIEW).is_file() else (DATA,)
    return [folder / name for name in names if (folder / name).is_file()]


def read_run(folder: Path, whole: bool = True) -> Iterator[Record]:
    """A run's kept records, with review decisions applied. Restored records come last.

    Unless `whole`, the decisions that its recipe handed down are left out.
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
    decisions = {k: v for k, v in read_decisions(folder).items() if whole or not v.from_recipe}
    decided = {place: decisions[id] for id, place in locate(folder, decisions).items()}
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
    if gone := len(decisions) - len(decided):
        _warn_once(_gone_note(folder, gone))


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


def status_of(decision: Decision | None, place: Place | None) -> str:
    """What a decision does to its record. Rejecting what the run dropped does nothing."""
    if decision is None or place is None:
        return "gone" if decision else ""
    if decision.verdict == "reject":
        return {DATA: "rejected", UNUSED: "ruled out"}.get(place.file, "")
    return "restored" if place.file != DATA else "edited" if decision.is_edit else "accepted"


def tally(decisions: Mapping[str, Decision], places: Mapping[str, Place]) -> Counter[str]:
    return Counter(filter(None, (status_of(d, places.get(id)) for id, d in decisions.items())))


def review_notes(folder: Path) -> list[str]:
    """Lines for a run's summary. There are none if it has no decisions."""
    if not (decisions := read_decisions(folder)):
        return rerun_notes(folder)
    counts = tally(decisions, locate(folder, decisions))
    gone = counts.pop("gone", 0)
    done = ", ".join(f"{status} {count:,}" for status, count in sorted(counts.items()))
    notes = [f"In review: {done}."] if done else []
    if gone:
        notes.append(_gone_note(folder, gone))
    return notes + rerun_notes(folder)


def decisions_hash(recipe: Path) -> str:
    """A hash of the decisions in force on a recipe and its steps. Empty if there are none."""
    files = [recipe / REVIEW, *sorted(recipe.glob(f"steps/**/{REVIEW}"))]
    made = (x for file in files for x in read_decisions(file.parent).values())
    found = sorted(decision.model_dump_json(exclude={"time"}) for decision in made)
    return digest(found) if found else ""


def rerun_notes(folder: Path) -> list[str]:
    """A note if `folder` is a recipe, or a step of one, that has not run since a decision."""
    recipe = folder
    while not (is_run(recipe) and Manifest.load(recipe).command == "run"):
        if (recipe := recipe.resolve()).parent.name != "steps":
            return []
        recipe = recipe.parent.parent
    if Manifest.load(recipe).stats.get("decisions", "") == decisions_hash(recipe):
        return []
    return [f"Review decisions have not reached every step of {recipe}. Run its recipe again."]


def _gone_note(folder: Path, count: int) -> str:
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
