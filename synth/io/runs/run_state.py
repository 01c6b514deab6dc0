"""What a folder holds: whether it is a run, of which kind, and whether it is finished."""

from contextlib import suppress
from pathlib import Path

from synth.core.errors import SynthError
from synth.io.runs.decisions import REVIEW
from synth.io.runs.journal_file import JOURNAL, journal_folder
from synth.io.runs.manifest import MANIFEST, Manifest
from synth.io.runs.swap import finish_swap

DATA = "data.jsonl"
REJECTED = "rejected.jsonl"
UNUSED = "unused.jsonl"
RECORD_FILES = (DATA, UNUSED, REJECTED)  # an id that is in two of them belongs to the first
MIXED = "mixed"  # the kind of a file that holds both examples and documents
RECORD_KINDS = ("example", "document", MIXED)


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
