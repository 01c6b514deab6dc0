"""Rows of JSON, Parquet, datasets and tables as documents."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import orjson

from synth.core.records import Document, Meta, Reject, Rejection
from synth.io.documents.reading import Reading
from synth.io.sources.rows import Row, table_rows
from synth.io.tables.table_reader import read_tables
from synth.io.tables.table_text import table_documents

_TEXT_COLUMNS = ("text", "content", "body", "raw_content", "article", "document", "markdown")
TEXT_COLUMNS = (*_TEXT_COLUMNS, "page_content", "passage", "正文", "文本", "内容")
_ALIASES = {"title": "title", "标题": "title", "url": "url", "网址": "url"}
_PROSE_BYTES = 120  # a table's "content" column with shorter cells is a column like any other


def text_names(reading: Reading) -> tuple[str, ...]:
    return (reading.text_column.strip().lower(),) if reading.text_column else TEXT_COLUMNS


def text_column(names: Iterable[str], reading: Reading) -> str | None:
    spelled = {name.strip().lower(): name for name in names}
    return next((spelled[name] for name in text_names(reading) if name in spelled), None)


def row_document(row: Row, reading: Reading) -> Document:
    """A row as a document, its other columns in `meta.extra`. Synth's rows keep id and meta."""
    meta = Meta(source=row.source, place=row.place)
    if isinstance(row.data, str):
        return Document(text=row.data, meta=meta)
    column = text_column(row.data, reading)
    if row.data.get("messages") and not (column and row.data[column]):
        raise Reject("no_text", "It is a chat, and only documents are taken here.")
    if column is None:
        raise _no_column(row.data)
    fields = dict(row.data)
    text = fields.pop(column) or ""
    if isinstance(text, list) and all(isinstance(part, str) for part in text):
        text = "\n\n".join(text)
    if not isinstance(text, str):
        raise Reject("no_text", f"Its '{column}' is not text. Name another --text-column.")
    reading.check_size(len(text))
    if isinstance(own := fields.get("meta"), dict) and own.keys() == Meta.model_fields.keys():
        meta, own_id = Meta(**fields.pop("meta")), str(fields.pop("id", None) or "")
        meta.extra |= {name: value for name, value in fields.items() if value is not None}
        return Document(id=own_id, text=text, meta=meta)
    nested = [fields.pop(key) for key in ("meta", "metadata") if isinstance(fields.get(key), dict)]
    for name, value in chain.from_iterable(each.items() for each in [*nested, fields]):
        known = _ALIASES.get(name.strip().lower())
        if value is not None and (not known or (isinstance(value, str) and value.strip())):
            meta.extra[known or name] = value
    orjson.dumps(meta.extra, default=str)  # refuse now what could not be written later
    return Document(text=text, meta=meta)


def table_items(path: Path, reading: Reading) -> Iterator[Row | Document | Rejection]:
    """A table's rows if a column holds whole texts, or else documents of the table itself."""
    wanted = text_names(reading)[0]
    for table in read_tables(path, lambda name: name.strip().lower() == wanted, as_shown=True):
        column = text_column(table.header, reading)
        head = list(islice(table.rows, 20))
        table.rows = chain(head, table.rows)
        if reading.text_column and column is None:
            raise _no_column(table.header)
        if column and not reading.text_column and column.strip().lower() != "text":
            at = table.header.index(column)
            size = sum(len("".join(cells[at : at + 1]).encode()) for _, cells in head)
            column = column if size >= _PROSE_BYTES * len(head) else None
        if column is None:
            yield from table_documents(table, str(path), reading.table_form)
        else:
            yield from table_rows(table, str(path))


def _no_column(names: Iterable[str]) -> Reject:
    listed = ", ".join(names)[:200] or "none"
    return Reject("no_text", f"No text column among: {listed}. Name one with --text-column.")
