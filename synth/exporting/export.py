"""`synth export`: examples as a file for other trainers."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Annotated, Any, Literal

import orjson

from synth.errors import SynthError
from synth.exporting.dataset_card import DatasetCard
from synth.exporting.export_formats import FORMATS, OPTIONAL_COLUMNS, ExportRow, Format
from synth.files.examples.example_reader import read_examples
from synth.files.sources.paths import expand
from synth.files.text import read_text
from synth.options import Columns, Input, Location, Source, about, command
from synth.records import Example, Reject, Rejection
from synth.runs.jsonl_writer import TYPES_FIXED_AFTER, json_line
from synth.runs.run_records import is_run

_INFO = "dataset_info.json"


@dataclass
class Export:
    """An exported file. `str` gives the summary."""

    path: Path
    kept: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    @property
    def rejected(self) -> int:
        return self.reasons.total()

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return "\n".join(
            [f"{self.path}: kept {self.kept:,}, rejected {self.rejected:,}", *self.notes]
        )


@command
def export(
    source: Input,
    *,
    format: Annotated[Literal["messages", "alpaca", "sharegpt"], about("the shape of a row")],
    out: Annotated[Location, about("the .json or .jsonl file to write")],
    columns: Columns = None,
) -> Export:
    """Write examples as a messages, Alpaca or ShareGPT file.

    Beside it go an entry in LLaMA-Factory's dataset_info.json, a dataset card, and
    FILE.rejected.jsonl with any rows that the format cannot hold.
    """
    result, chosen = Export(Path(out)), FORMATS[format]
    path, info = result.path, _checked_target(result.path, source)
    rejected = path.with_name(f"{path.name}.rejected.jsonl")
    card, changes = DatasetCard(), Counter[str]()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export", dir=path.parent) as folder:
        with Path(folder, "rows").open("w+b") as kept, Path(folder, "drops").open("wb") as drops:
            pending = _PendingRows(kept)
            for record in read_examples(source, columns):
                row = _converted(record, chosen, changes, card)
                if isinstance(row, Rejection):
                    result.reasons[row.reason] += 1
                    drops.write(json_line(row.to_row()))
                else:
                    result.kept += 1
                    pending.add(row)
            pending.save(Path(folder, "data"), as_array=path.suffix == ".json")
        name = _register(info, path, chosen, pending.optional)
        Path(folder, _INFO).write_text(
            json.dumps(info, ensure_ascii=False, indent=2) + "\n", "utf-8"
        )
        Path(folder, "data").replace(path)
        Path(folder, _INFO).replace(path.with_name(_INFO))
        rejected.unlink(missing_ok=True)
        if result.reasons:
            Path(folder, "drops").replace(rejected)
            reasons = ", ".join(f"{why} {count:,}" for why, count in result.reasons.most_common())
            result.notes.append(f"Rejected for: {reasons}. They are in {rejected.name}.")
    if pending.late and path.suffix == ".jsonl":
        changes["Moved to the top, so that `datasets` sees every field early"] = len(pending.late)
    result.notes += [
        f"{what}: {count:,} row{'s' * (count > 1)}." for what, count in changes.items()
    ]
    saved = card.save(path, [f"{result.kept:,} rows in the {format} format.", *result.notes])
    result.notes += [
        "Ids and meta are not part of this format.",
        f"For LLaMA-Factory: dataset_dir: {path.parent}, dataset: {name}",
        f"Dataset card: {saved}"
        if saved
        else "The dataset card was edited, so it is left as it is.",
    ]
    return result


def _converted(
    record: Example | Rejection, chosen: Format, changes: Counter[str], card: DatasetCard
) -> ExportRow | Rejection:
    if isinstance(record, Rejection):
        return record
    changed: set[str] = set()
    try:
        row = chosen.convert(record, changed)
    except Reject as error:
        return error.located("export", record)
    answers = (message for message in record.messages if message.role == "assistant")
    if not all(answer.tool_calls or answer.content.strip() for answer in answers):
        changed.add("Kept with a blank answer, which a trainer would learn")
    changes.update(sorted(changed))
    card.add(record)
    return row


class _PendingRows:
    """Holds rows on disk until it is known which columns they use."""

    def __init__(self, file: IO[bytes]) -> None:
        self.late: dict[int, ExportRow] = {}  # by offset: the first rows to have some field
        self._file = file
        self._fields: set[str] = set()

    @property
    def optional(self) -> ExportRow:
        return {name: empty for name, empty in OPTIONAL_COLUMNS.items() if name in self._fields}

    def add(self, row: ExportRow) -> None:
        fields = set(row).union(*row.get("messages", ()))
        if not fields <= self._fields and self._file.tell() > TYPES_FIXED_AFTER // 2:
            self.late[self._file.tell()] = row
        self._fields |= fields
        self._file.write(json_line(row))

    def save(self, path: Path, as_array: bool) -> None:
        optional = self.optional
        with path.open("wb") as file:
            file.write(b"[" * as_array)
            for i, row in enumerate(self._rows({} if as_array else self.late)):
                line = json_line(row | {k: v for k, v in optional.items() if k not in row})
                file.write((b",\n" if i else b"\n") + line[:-1] if as_array else line)
            file.write(b"\n]\n" * as_array)

    def _rows(self, first: dict[int, ExportRow]) -> Iterator[ExportRow]:
        yield from first.values()
        offset = self._file.seek(0)
        for line in self._file:
            if offset not in first:
                yield orjson.loads(line)
            offset += len(line)


def _checked_target(path: Path, source: Source) -> dict[str, Any]:
    """Refuse an unsuitable --out, and return the content of the dataset_info.json beside it."""
    if path.suffix not in (".json", ".jsonl") or path.is_dir() or path.name == _INFO:
        raise SynthError(f"--out takes a .json or .jsonl file other than {_INFO}, not {path}.")
    if path.resolve() in (Path(item).resolve() for item in expand(source)):
        raise SynthError(f"{path} is both an input and --out. Use another --out.")
    if is_run(path.parent) and path.name in ("data.jsonl", "rejected.jsonl", "manifest.json"):
        raise SynthError(f"{path} belongs to a run. Use another --out.")
    file = path.with_name(_INFO)
    try:
        info = json.loads(read_text(file).strip() or "{}") if file.exists() else {}
    except ValueError:
        info = None
    if not isinstance(info, dict):
        raise SynthError(f"{file} is not a JSON object. Mend it, or export to another folder.")
    return info


def _register(info: dict[str, Any], path: Path, chosen: Format, optional: ExportRow) -> str:
    """Add the file's entry under a name that no other dataset has, and return that name."""
    name, number = path.stem.replace(",", "_"), 1  # LLaMA-Factory splits names at commas
    base = name
    while name in info and not (
        isinstance(info[name], dict) and info[name].get("file_name") == path.name
    ):
        name = f"{base}_{(number := number + 1)}"
    entry = info.setdefault(name, {"file_name": path.name})
    entry["formatting"] = chosen.formatting
    entry["columns"] = chosen.columns | {column: column for column in optional}
    entry.pop("tags", None)
    if chosen.tags:
        entry["tags"] = chosen.tags
    return name
