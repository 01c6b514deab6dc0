"""Reads an input that may hold either examples or documents."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from synth.errors import SynthError
from synth.files.documents.document_reader import Reading, read_document_file
from synth.files.documents.from_rows import text_column
from synth.files.examples.columns import fields_of
from synth.files.examples.example_reader import check_columns, read_example_file
from synth.files.sources.paths import expand
from synth.files.sources.rows import ROW_FORMATS, Row, read_rows
from synth.files.text import format_of
from synth.options import Source
from synth.records import Ids, Record, Rejection
from synth.runs.run_records import run_kind


def read_records(
    source: Source, columns: Mapping[str, str] | None = None, reading: Reading | None = None
) -> Iterator[Record | Rejection]:
    """The input's records, with ids. Each file's first rows decide which kind it holds."""
    ids, items, reading = Ids(), expand(source), reading or Reading()
    check_columns(items, columns)
    for item in items:
        if _holds_examples(item, bool(columns), reading):
            records: Iterator[Record | Rejection] = read_example_file(item, columns)
        else:
            records = read_document_file(item, reading)
        for record in records:
            yield record if isinstance(record, Rejection) else ids.stamp(record)


def _holds_examples(item: Path | str, renamed: bool, reading: Reading) -> bool:
    if isinstance(item, Path) and item.is_dir():
        return run_kind(item) == "example"
    if isinstance(item, Path) and format_of(item) not in set(ROW_FORMATS) - {".txt"}:
        return False
    if renamed or reading.text_column:
        return renamed
    try:
        rows = [row.data for row in islice(read_rows(item), 20) if isinstance(row, Row)]
    except SynthError:
        return False  # the document reader turns the same error into a rejection
    names = tuple({name: None for row in rows if isinstance(row, dict) for name in row})
    column = text_column(names, reading)
    fields = fields_of(tuple(name for name in names if name != column)).keys()
    asks = not fields.isdisjoint({"instruction", "input"})
    # Alpaca's own files have a `text` column too, and a document may have a `prompt`.
    answers = "instruction" in fields and not fields.isdisjoint({"output", "instances"})
    return "messages" in fields or answers or (asks and column is None)
