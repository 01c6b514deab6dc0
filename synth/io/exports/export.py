"""`synth export`: examples as a file for other trainers."""

import json
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import orjson

from synth.core.command import Command
from synth.core.errors import SynthError
from synth.core.input_log import input_notes
from synth.core.options import Columns, Incidental, Input, Location, Source, as_list
from synth.core.records import Document, Example, Record, Reject, Rejection, sensor_files
from synth.io.any_records import read_records
from synth.io.examples.example_reader import read_examples
from synth.io.exports.dataset_card import DatasetCard, card_place
from synth.io.exports.export_formats import FORMATS, ExportRow, Format, needs_sharegpt
from synth.io.exports.openai_rows import OPENAI
from synth.io.exports.preference_formats import FOR_FACTORY, PREFERENCE_FORMATS, every_pair
from synth.io.runs.jsonl_writer import TYPES_FIXED_AFTER, json_line
from synth.io.runs.manifest import Counts
from synth.io.runs.recipe_records import record_runs
from synth.io.runs.review_notes import rerun_notes
from synth.io.runs.run_state import refuse_own_file, run_folder
from synth.io.runs.swap import Swap
from synth.io.sources.paths import expand
from synth.io.text import read_text

RowFormat = Literal["messages", "openai", "alpaca", "sharegpt", "dpo", "kto", "text"]
_INFO = "dataset_info.json"
_CHAT_COLUMNS = {"messages", "prompt", "completion", "chosen", "rejected"}
_FORMATS = FORMATS | PREFERENCE_FORMATS | {"openai": OPENAI}


@dataclass
class Export:
    """An exported file. `str` gives the summary."""

    path: Path
    kept: int
    reasons: Counter[str]
    notes: list[str]

    @property
    def rejected(self) -> int:
        return self.reasons.total()

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return "\n".join(
            [f"{self.path}: kept {self.kept:,}, rejected {self.rejected:,}", *self.notes]
        )


class ExportRows(Command):
    """The part of `synth export` that writes rows. `training.exporting` adds models to it."""

    name = "export"
    example = "runs/good --format sharegpt --out train.json"
    output = "file"
    must_keep_rows = True

    source: Input
    format: RowFormat
    out: Incidental[Location]
    all_pairs: bool = False
    """for dpo: pair each of a row's ranked answers with each worse one"""
    columns: Columns = None

    def check(self) -> None:
        if self.all_pairs and self.format != "dpo":
            raise SynthError("--all-pairs is for --format dpo.")

    def _read(self) -> Iterator[Record | Rejection]:
        source = [found for item in as_list(self.source) for found in _with_records(item)]
        if self.format == "text":
            return read_records(source, self.columns)
        rows = read_examples(source, self.columns)
        if not self.all_pairs:
            return rows
        return (x for row in rows for x in (every_pair(row) if isinstance(row, Example) else [row]))

    def execute(self) -> Export:
        path = Path(self.out)
        info = _checked_target(path, self.source)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export", dir=path.parent) as staging:
            main = _File(Path(staging, path.name), _FORMATS[self.format])
            main.write(self._read())
            if main.reasons["no_pair"] and not main.kept:
                raise SynthError(
                    "No row has a rejected answer. Name it with --columns rejected=NAME."
                )
            for_factory = main
            if self.format in FOR_FACTORY or main.needs_sharegpt:
                other = FOR_FACTORY.get(self.format, FORMATS["sharegpt"])
                for_factory = _File(_companion(main.path), other)
                for_factory.write(self._read())
            name, card = self._install(main, for_factory, info)
        runs = filter(Path.is_dir, map(run_folder, expand(self.source)))
        notes = [*main.notes(), *input_notes()]
        notes += dict.fromkeys(note for run in runs for note in rerun_notes(run))
        if for_factory is not main:
            notes.append(
                "LLaMA-Factory would misread this file, so its entry names "
                f"{for_factory.path.name}, which has {for_factory.kept:,} of the rows as ShareGPT."
            )
        notes.append("Ids and meta are not part of this format.")
        if name:
            notes.append(f"For LLaMA-Factory: dataset_dir: {path.parent}, dataset: {name}")
        edited = "The dataset card was edited, so it is left as it is."
        notes.append(f"Dataset card: {card}" if card else edited)
        return Export(path, main.kept, main.reasons, notes)

    def _install(
        self, main: "_File", for_factory: "_File", info: dict[str, Any]
    ) -> tuple[str, Path | None]:
        """Swap the staged files in. Gives LLaMA-Factory's name for them, and the card's path."""
        path = Path(self.out)
        # The file goes first and comes last, so that nothing of another export lies beside it.
        old = [path, path.with_name(main.drops.name)]
        if _companion(path).name in map(_file_name, info.values()):
            old.append(_companion(path))
        staged = [] if for_factory is main else [for_factory.path]
        if main.reasons:
            staged.append(main.drops)
        name = _register(info, path, for_factory)
        if info or path.with_name(_INFO).exists():
            staged.append(main.path.with_name(_INFO))
            staged[-1].write_text(json.dumps(info, ensure_ascii=False, indent=2) + "\n", "utf-8")
        if card := card_place(path):
            facts = [f"{main.kept:,} rows in the {self.format} format.", *main.notes()]
            configs = [{"config_name": "default", "data_files": path.name}]
            old.append(card)
            staged.append(main.path.with_name(card.name))
            staged[-1].write_text(main.card.text(path.name, configs, facts), "utf-8")
        swap = Swap(old, {path.with_name(file.name): file for file in [*staged, main.path]})
        swap.sync()
        swap.carry_out()
        return name, card


class _File:
    """One file in one format, with the figures of its rows."""

    def __init__(self, path: Path, format: Format) -> None:
        self.path, self.format = path, format
        self.drops = path.with_name(f"{path.name}.rejected.jsonl")
        self.kept, self.reasons, self.changes = 0, Counter[str](), Counter[str]()
        self.card, self.needs_sharegpt = DatasetCard(), False
        self.optional: ExportRow = {}  # the optional columns in use, each with its empty value

    def write(self, records: Iterable[Record | Rejection]) -> None:
        """The rows wait on disk until it is known which columns they use."""
        is_jsonl, fields = self.path.suffix == ".jsonl", set[str]()
        late: dict[int, bytes] = {}  # by number: the first rows to have some field
        draft = self.path.with_name(f"{self.path.name}.draft")
        with draft.open("wb", buffering=1 << 18) as held:
            for number, row in enumerate(self._rows(records)):
                if not (own := _fields(row)) <= fields:
                    if is_jsonl and held.tell() > TYPES_FIXED_AFTER // 2:
                        late[number] = json_line(row)
                    fields |= own
                held.write(json_line(row))
        self.optional = {k: v for k, v in self.format.optional_columns.items() if k in fields}
        if is_jsonl and not (late or self.optional):
            draft.replace(self.path)
            return
        with draft.open("rb") as held:
            others = (line for number, line in enumerate(held) if number not in late)
            _save(chain(late.values(), others), self.optional, self.path)
        draft.unlink()
        if late:
            self.changes["Moved to the top, so that `datasets` sees every field early"] = len(late)

    def notes(self) -> list[str]:
        """What was rejected or altered, for the summary and the card."""
        notes = []
        if causes := Counts(reasons=self.reasons).commonest():
            notes.append(f"Rejected for: {causes}. They are in {self.drops.name}.")
        for what, count in self.changes.items():
            notes.append(f"{what}: {count:,} {'row' if count == 1 else 'rows'}.")
        return notes

    def _rows(self, records: Iterable[Record | Rejection]) -> Iterator[ExportRow]:
        with self.drops.open("wb") as drops:
            for record in records:
                rows = record if isinstance(record, Rejection) else self._converted(record)
                if isinstance(rows, Rejection):
                    self.reasons[rows.reason] += 1
                    drops.write(json_line(rows.to_row()))
                else:
                    self.kept += len(rows)
                    yield from rows

    def _converted(self, example: Record) -> list[ExportRow] | Rejection:
        if isinstance(example, Document):
            self.card.add(example)
            return [{"text": example.text}]
        changed: set[str] = set()
        try:
            rows = as_list(self.format.convert(example, changed))
        except Reject as error:
            return error.located("export", example)
        for turn in example.messages:
            if turn.role == "assistant" and not (turn.tool_calls or turn.content.strip()):
                changed.add("Kept with a blank answer, which a trainer would learn")
        if sensor_files(example):
            changed.add("Written without its depth, thermal or IMU file, which has no place")
        if example.rejected and self.format not in PREFERENCE_FORMATS.values():
            changed.add("Only the chosen answer was written; see --format dpo")
        for change in sorted(changed):
            self.changes[change] += 1
        self.card.add(example)
        if self.format is FORMATS["messages"]:
            self.needs_sharegpt = self.needs_sharegpt or needs_sharegpt(example)
        return rows


def _with_records(item: Location) -> Sequence[Location]:
    """An input as it is, or for a recipe that ends in tokens, the runs that were encoded."""
    folder = Path(os.path.expanduser(item))  # noqa: PTH111
    runs = record_runs(folder) if os.path.isdir(folder) else [folder]  # noqa: PTH112
    return [item] if runs == [folder] else runs


def _fields(row: ExportRow) -> set[str]:
    """A row's columns, and the keys of the turns in them."""
    fields = set(row)
    for name in _CHAT_COLUMNS.intersection(row):
        if isinstance(row[name], list):
            fields.update([f"{name}.{key}" for key in set().union(*row[name])])
    return fields


def _save(lines: Iterable[bytes], defaults: ExportRow, path: Path) -> None:
    """Write JSON Lines or an array, by the suffix. A row gets the `defaults` that it lacks."""
    if defaults:
        rows = map(orjson.loads, lines)
        lines = (json_line(x | {k: v for k, v in defaults.items() if k not in x}) for x in rows)
    with path.open("wb") as file:
        if path.suffix == ".jsonl":
            file.writelines(lines)
            return
        file.write(b"[")
        for number, line in enumerate(lines):
            file.write((b",\n" if number else b"\n") + line[:-1])
        file.write(b"\n]\n")


def _companion(path: Path) -> Path:
    """The file for LLaMA-Factory, where it would misread the one at `path`."""
    return path.with_stem(f"{path.stem}.llamafactory")


def _file_name(entry: Any) -> Any:
    return entry.get("file_name") if isinstance(entry, dict) else None


def _checked_target(path: Path, source: Source) -> dict[str, Any]:
    """Refuse an unsuitable --out, and return the content of the dataset_info.json beside it."""
    if path.suffix not in (".json", ".jsonl") or path.is_dir() or path.name == _INFO:
        raise SynthError(f"--out takes a .json or .jsonl file other than {_INFO}, not {path}.")
    if path.resolve() in (Path(item).resolve() for item in expand(source)):
        raise SynthError(f"{path} is both an input and --out. Use another --out.")
    refuse_own_file(path)
    file = path.with_name(_INFO)
    try:
        info = json.loads(read_text(file).strip() or "{}") if file.exists() else {}
    except ValueError:
        info = None
    if not isinstance(info, dict):
        raise SynthError(f"{file} is not a JSON object. Mend it, or export to another folder.")
    return info


def _register(info: dict[str, Any], path: Path, file: _File) -> str:
    """Add the file's entry under a name that no other dataset has, and return that name.

    A format that LLaMA-Factory would misread loses any entry that it had, and gets no name.
    """
    base = path.stem.replace(",", "_")  # LLaMA-Factory splits names at commas
    name, number = base, 1
    while name in info and _file_name(info[name]) not in (path.name, _companion(path).name):
        name = f"{base}_{(number := number + 1)}"
    if not file.format.formatting:
        info.pop(name, None)
        return ""
    entry = {key: x for key, x in info.get(name, {}).items() if key not in ("tags", "ranking")}
    entry |= {"file_name": file.path.name, "formatting": file.format.formatting}
    entry["columns"] = file.format.columns | {column: column for column in file.optional}
    optional = {"ranking": file.format.ranking, "tags": file.format.tags}
    info[name] = entry | {key: value for key, value in optional.items() if value}
    return name
