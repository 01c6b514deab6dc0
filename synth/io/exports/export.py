"""`synth export`: examples as a file for other trainers."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal

import orjson

from synth.core.command import Command, as_function
from synth.core.errors import SynthError
from synth.core.input_log import input_notes
from synth.core.options import Columns, Incidental, Input, Location, Source, as_list
from synth.core.records import Document, Example, Record, Reject, Rejection, sensor_files
from synth.io.any_records import read_records
from synth.io.examples.example_reader import read_examples
from synth.io.exports.dataset_card import DatasetCard, card_place
from synth.io.exports.export_formats import FORMATS, ExportRow, Format, needs_sharegpt
from synth.io.exports.openai_rows import OPENAI
from synth.io.exports.preference_formats import PREFERENCE_FORMATS, every_pair
from synth.io.runs.jsonl_writer import TYPES_FIXED_AFTER, json_line
from synth.io.runs.run_records import DATA, refuse_own_file, rerun_notes
from synth.io.runs.swap import Swap
from synth.io.sources.paths import expand
from synth.io.text import read_text

_INFO = "dataset_info.json"
_COMPANION = ".llamafactory"
_CHAT_COLUMNS = ("messages", "prompt", "completion", "chosen", "rejected")
_CHAT_FORMATS = FORMATS | {"openai": OPENAI}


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


class ExportRows(Command):
    """Write examples as messages, OpenAI, Alpaca, ShareGPT, DPO or KTO rows, or documents as text.

    Beside it go an entry in LLaMA-Factory's dataset_info.json, a dataset card, and
    FILE.rejected.jsonl with any rows that the format cannot hold.
    """

    name = "export"
    example = "runs/good --format sharegpt --out train.json"
    output = "file"
    must_keep_rows = True

    source: Input
    format: Literal["messages", "openai", "alpaca", "sharegpt", "dpo", "kto", "text"]
    """the shape of a row; text is for documents"""
    out: Incidental[Location]
    """the .json or .jsonl file to write"""
    all_pairs: bool = False
    """for dpo: pair each of a row's ranked answers with each worse one"""
    columns: Columns = None

    def check(self) -> None:
        if self.all_pairs and self.format != "dpo":
            raise SynthError("--all-pairs is for --format dpo.")

    def _read(self) -> Iterator[Record | Rejection]:
        if self.format == "text":
            yield from read_records(self.source, self.columns)
            return
        for row in read_examples(self.source, self.columns):
            yield from every_pair(row) if self.all_pairs and isinstance(row, Example) else [row]

    def execute(self) -> Export:
        own, other = PREFERENCE_FORMATS.get(self.format) or (
            _CHAT_FORMATS[self.format],
            FORMATS["sharegpt"],
        )
        path, info = Path(self.out), _checked_target(Path(self.out), self.source)
        rejected = path.with_name(f"{path.name}.rejected.jsonl")
        companion = path.with_name(f"{path.stem}{_COMPANION}{path.suffix}")
        entries = (entry for entry in info.values() if isinstance(entry, dict))
        is_listed = any(entry.get("file_name") == companion.name for entry in entries)
        old_companions = [companion] if is_listed else []
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export", dir=path.parent) as staging:
            main = for_factory = _File(Path(staging, path.name), own)
            main.write(self._read())
            if main.reasons.get("no_pair") and not main.kept:
                raise SynthError(
                    "No row has a rejected answer. Name it with --columns rejected=NAME."
                )
            result = Export(path, main.kept, main.reasons)
            if self.format in PREFERENCE_FORMATS or (
                self.format == "messages" and main.needs_sharegpt
            ):
                for_factory = _File(Path(staging, companion.name), other)
                for_factory.write(self._read())
            name = _register(info, (path.name, companion.name), for_factory)
            files = {} if for_factory is main else {companion: for_factory.path}
            if main.reasons:
                files[rejected] = main.drops
                result.notes.append(f"Rejected for: {main.causes()}. They are in {rejected.name}.")
            for what, count in main.changes.items():
                result.notes.append(f"{what}: {count:,} {'row' if count == 1 else 'rows'}.")
            texts = {}
            if info or path.with_name(_INFO).exists():
                texts[path.with_name(_INFO)] = json.dumps(info, ensure_ascii=False, indent=2) + "\n"
            if saved := card_place(path):
                facts = [f"{result.kept:,} rows in the {self.format} format.", *result.notes]
                configs = [{"config_name": "default", "data_files": path.name}]
                texts[saved] = main.card.text(path.name, configs, facts)
            for place, text in texts.items():
                files[place] = Path(staging, place.name)
                files[place].write_text(text, "utf-8")
            # The file goes first and comes last, so that nothing of another export lies beside it.
            old = [path, *old_companions, rejected, *filter(None, [saved])]
            swap = Swap(old, files | {path: main.path})
            swap.sync()
            swap.carry_out()
        result.notes += input_notes()
        runs = (
            Path(item).parent if Path(item).name == DATA else Path(item)
            for item in expand(self.source)
        )
        result.notes += dict.fromkeys(x for run in runs if run.is_dir() for x in rerun_notes(run))
        if for_factory is not main:
            result.notes.append(
                f"LLaMA-Factory would misread this file, so its entry names {companion.name}, "
                f"which has {for_factory.kept:,} of the rows as ShareGPT."
            )
        result.notes.append("Ids and meta are not part of this format.")
        if name:
            result.notes.append(f"For LLaMA-Factory: dataset_dir: {path.parent}, dataset: {name}")
        edited = "The dataset card was edited, so it is left as it is."
        result.notes.append(f"Dataset card: {saved}" if saved else edited)
        return result


export = as_function(ExportRows, "export")


class _File:
    """One file in one format, with the figures of its rows."""

    def __init__(self, path: Path, chosen: Format) -> None:
        self.path, self.drops, self.format = path, path.with_name(f".{path.name}.drops"), chosen
        self.kept, self.reasons, self.changes = 0, Counter[str](), Counter[str]()
        self.card, self.needs_sharegpt = DatasetCard(), False
        self.optional: ExportRow = {}

    def write(self, records: Iterable[Record | Rejection]) -> None:
        with tempfile.TemporaryFile(dir=self.path.parent) as kept, self.drops.open("wb") as drops:
            pending = _PendingRows(kept)
            for record in records:
                rows = record if isinstance(record, Rejection) else self._converted(record)
                if isinstance(rows, Rejection):
                    self.reasons[rows.reason] += 1
                    drops.write(json_line(rows.to_row()))
                    continue
                for row in rows:
                    self.kept += 1
                    pending.add(row)
            optional = self.format.optional_columns.items()
            self.optional = {name: empty for name, empty in optional if name in pending.fields}
            pending.save(self.path, self.optional, as_array=self.path.suffix == ".json")
        if pending.late and self.path.suffix == ".jsonl":
            moved = "Moved to the top, so that `datasets` sees every field early"
            self.changes[moved] = len(pending.late)

    def causes(self) -> str:
        return ", ".join(f"{why} {count:,}" for why, count in self.reasons.most_common())

    def _converted(self, example: Record) -> list[ExportRow] | Rejection:
        if isinstance(example, Document):
            self.card.add(example)
            return [{"text": example.text}]
        changed: set[str] = set()
        try:
            rows = as_list(self.format.convert(example, changed))
        except Reject as error:
            return error.located("export", example)
        answers = (message for message in example.messages if message.role == "assistant")
        if not all(answer.tool_calls or answer.content.strip() for answer in answers):
            changed.add("Kept with a blank answer, which a trainer would learn")
        if sensor_files(example):
            changed.add("Written without its depth, thermal or IMU file, which has no place")
        if example.rejected and self.format in _CHAT_FORMATS.values():
            changed.add("Only the chosen answer was written; see --format dpo")
        self.changes.update(sorted(changed))
        self.card.add(example)
        self.needs_sharegpt |= needs_sharegpt(example)
        return rows


class _PendingRows:
    """Holds rows on disk until it is known which columns they use."""

    def __init__(self, file: IO[bytes]) -> None:
        self.late: dict[int, ExportRow] = {}  # by offset: the first rows to have some field
        self._file = file
        self.fields: set[str] = set()

    def add(self, row: ExportRow) -> None:
        chats = (name for name in _CHAT_COLUMNS if isinstance(row.get(name), list))
        fields = {*row, *(f"{name}.{key}" for name in chats for turn in row[name] for key in turn)}
        if not fields <= self.fields and self._file.tell() > TYPES_FIXED_AFTER // 2:
            self.late[self._file.tell()] = row
        self.fields |= fields
        self._file.write(json_line(row))

    def save(self, path: Path, optional: ExportRow, as_array: bool) -> None:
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
    refuse_own_file(path)
    file = path.with_name(_INFO)
    try:
        info = json.loads(read_text(file).strip() or "{}") if file.exists() else {}
    except ValueError:
        info = None
    if not isinstance(info, dict):
        raise SynthError(f"{file} is not a JSON object. Mend it, or export to another folder.")
    return info


def _register(info: dict[str, Any], own_names: tuple[str, str], file: _File) -> str:
    """Add the file's entry under a name that no other dataset has, and return that name.

    A format that LLaMA-Factory would misread loses any entry that it had, and gets no name.
    """
    base = Path(own_names[0]).stem.replace(",", "_")  # LLaMA-Factory splits names at commas
    name, number = base, 1
    while name in info and not (
        isinstance(info[name], dict) and info[name].get("file_name") in own_names
    ):
        name = f"{base}_{(number := number + 1)}"
    if not file.format.formatting:
        info.pop(name, None)
        return ""
    entry = info.setdefault(name, {})
    entry |= {"file_name": file.path.name, "formatting": file.format.formatting}
    entry["columns"] = file.format.columns | {column: column for column in file.optional}
    entry.pop("tags", None)
    entry.pop("ranking", None)
    entry |= file.format.entry
    if file.format.tags:
        entry["tags"] = file.format.tags
    return name
