"""Reads back the records that a run folder holds."""

from collections.abc import Iterator
from pathlib import Path

import orjson

from synth.errors import SynthError
from synth.records import Document, Example, Record

DATA = "data.jsonl"
REVIEW = "review.jsonl"


def is_run(path: Path) -> bool:
    manifest = path / "manifest.json"
    return manifest.is_file() and b'"format_version"' in manifest.read_bytes()[:100]


def run_kind(folder: Path) -> str:
    """What data.jsonl holds: "example", "document", another kind, or "" if there is none."""
    return str(orjson.loads((folder / "manifest.json").read_bytes())["outputs"].get(DATA, ""))


def read_run(folder: Path) -> Iterator[Record]:
    """Every reader of a run folder comes through here."""
    kind = run_kind(folder)
    if kind not in ("example", "document"):
        raise SynthError(f"The run {folder} holds no examples or documents.")
    with (folder / DATA).open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                row = {key: value for key, value in orjson.loads(line).items() if value != {}}
                yield (Example if kind == "example" else Document).model_validate(row)
            except (ValueError, AttributeError):
                raise SynthError(
                    f"{folder / DATA}, line {number}, is damaged. Rerun the command that made it."
                ) from None


def run_files(folder: Path) -> list[Path]:
    """The files that decide what `read_run` gives."""
    return [path for path in (folder / DATA, folder / REVIEW) if path.is_file()]
