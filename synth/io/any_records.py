"""Reads an input that may hold examples, documents or both."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from synth.core.errors import SynthError
from synth.core.options import Source
from synth.core.records import Ids, Record, Rejection
from synth.io.documents.document_reader import document_of_row, read_document_file, rejecting_damage
from synth.io.documents.from_rows import text_column, text_names
from synth.io.documents.reading import Reading
from synth.io.documents.sites.survey import survey
from synth.io.examples.batch_files import Batches
from synth.io.examples.choices import with_choices
from synth.io.examples.columns import Renames, fields_of, renames_of
from synth.io.examples.example_reader import check_columns, refuse_if_unreadable
from synth.io.examples.log_rows import is_log
from synth.io.examples.logs import log_columns
from synth.io.examples.row_examples import examples_of
from synth.io.examples.shapes import plain_rows
from synth.io.runs.run_records import read_run
from synth.io.sources.paths import expand
from synth.io.sources.rows import JSON_FORMATS, ROW_FORMATS, Row, read_rows
from synth.io.sources.typed_text import row_format
from synth.io.tables.header import DataAboveHeader
from synth.io.text import format_of


def read_records(
    source: Source,
    columns: Mapping[str, str] | None = None,
    reading: Reading | None = None,
    *,
    must_have_columns: bool = True,
) -> Iterator[Record | Rejection]:
    """The input's records, with ids.

    A file's first rows decide which kind its rows are, but for those that can only be the other.
    """
    ids, reading = Ids(), reading or Reading()
    items, folders, _ = survey(expand(source), source, reading)
    if must_have_columns:
        check_columns(items, columns)
    batches = Batches(items)
    for item in items:
        for record in _read_item(item, renames_of(columns), reading, batches, folders):
            yield record if isinstance(record, Rejection) else ids.stamp(record)


def _read_item(
    item: Path | str, renames: Renames, reading: Reading, batches: Batches, folders: Sequence[Path]
) -> Iterator[Record | Rejection]:
    if isinstance(item, Path) and item.is_dir():
        return read_run(item)
    if _holds_examples(item, bool(renames), reading):
        records = _among_examples(item, renames, reading, batches)
        return refuse_if_unreadable(with_choices(records), item, batches)
    if isinstance(item, str):
        return _among_documents(item, reading)
    if format_of(item) in (*JSON_FORMATS, ".parquet"):
        return rejecting_damage(_among_documents(item, reading), item)
    return read_document_file(item, reading, folders)


def _among_examples(
    item: Path | str, renames: Renames, reading: Reading, batches: Batches
) -> Iterator[Record | Rejection]:
    column = reading.text_column or "text"
    rows = read_rows(item, (name for _, name in renames if name), count_title=True)
    for row in batches.joined(rows):
        if isinstance(row, Rejection):
            yield row
        elif isinstance(row.data, dict) and row.data.get(column) and not _fields(row.data, renames):
            yield document_of_row(row, reading)
        else:
            yield from examples_of(row, renames)


def _among_documents(item: Path | str, reading: Reading) -> Iterator[Record | Rejection]:
    for row in read_rows(item, text_names(reading)):
        if isinstance(row, Row) and isinstance(row.data, dict):
            has_text = row.data.get("text") or text_column(_filled(row.data), reading)
            fields = set() if has_text else _fields(row.data)
            if "messages" in fields or {"instruction", "output"} <= fields:
                yield from examples_of(row)
                continue
        yield document_of_row(row, reading)


def _filled(data: Mapping[str, object]) -> tuple[str, ...]:
    """The columns that have a value. A table of both kinds has every column in every row."""
    return tuple(name for name, value in data.items() if value)


def _fields(data: Mapping[str, object], renames: Renames = ()) -> set[str]:
    return fields_of(_filled(data), renames).keys() & {"messages", "instruction", "input", "output"}


def _holds_examples(item: Path | str, renamed: bool, reading: Reading) -> bool:
    try:
        if isinstance(item, Path) and row_format(item) not in set(ROW_FORMATS) - {".txt"}:
            return False
        if renamed or reading.text_column:
            return renamed
        rows = [row.data for row in islice(read_rows(item), 20) if isinstance(row, Row)]
    except DataAboveHeader:
        raise
    except SynthError:
        return False  # the document reader turns the same error into a rejection
    if any(log_columns(row) or is_log(row) for row in rows if isinstance(row, dict)):
        return True
    unnested = (one for row in rows if isinstance(row, dict) for one in plain_rows(row, str(item)))
    names = tuple({name: None for row in unnested for name in row})
    column = text_column(names, reading)
    fields = fields_of(tuple(name for name in names if name != column)).keys()
    asks = not fields.isdisjoint({"instruction", "input"})
    # Alpaca's own files have a `text` column too, and a document may have a `prompt`.
    answers = "instruction" in fields and not fields.isdisjoint({"output", "instances"})
    return "messages" in fields or answers or (asks and column is None)
