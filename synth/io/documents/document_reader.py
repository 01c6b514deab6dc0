"""Reads any corpus as documents. A file or row that cannot be read becomes a rejection."""

import importlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from synth.core.errors import InputChanged, SynthError
from synth.core.options import Source
from synth.core.records import Document, Ids, Meta, Reject, Rejection, digest
from synth.io.documents.formats import module_for
from synth.io.documents.from_rows import row_document, table_items, text_names
from synth.io.documents.reading import Reading
from synth.io.documents.sites.survey import read_page, survey
from synth.io.documents.warc import captures
from synth.io.runs.run_records import read_run
from synth.io.runs.run_state import refuse_mixed, run_kind
from synth.io.sources.paths import expand
from synth.io.sources.rows import JSON_FORMATS, Row, read_rows
from synth.io.tables.table_reader import TABLE_FORMATS
from synth.io.text import format_of, open_bytes, read_text
from synth.text.chunks import title_of

__all__ = [
    "Reading",
    "Unread",
    "read_document_file",
    "read_documents",
    "read_unnumbered",
    "scan_documents",
]

T = TypeVar("T")
_EMPTY = Reject("empty", "It holds no text.")


@dataclass
class Unread:
    """A document whose text is costly to extract. It can be sent to another process."""

    format: str  # a module of this package
    content: Path | bytes
    meta: Meta
    reading: Reading
    folders: Sequence[Path] = ()  # in which a page's includes may lie

    @property
    def size(self) -> int:
        return self.content.stat().st_size if isinstance(self.content, Path) else len(self.content)

    def read(self) -> Document | Rejection:
        try:
            document = self._extract()
        except Exception as error:  # parsers raise every type there is
            return _rejection(error, self.meta)
        extra = self.meta.extra | document.meta.extra
        document.meta = self.meta.model_copy(update={"extra": extra})
        return _finished(document)

    def _extract(self) -> Document:
        self.reading.check_size(self.size)
        data = self.content
        if isinstance(data, Path):
            with open_bytes(data) as file:
                data = file.read(self.reading.max_bytes + 1)
            self.reading.check_size(len(data))
        if not data:
            return Document(text="")
        if self.format == "plain" and isinstance(self.content, Path):
            return Document(text=read_text(self.content))
        if self.format.startswith("sites.") and isinstance(self.content, Path):
            return read_page(self.format, self.content, self.folders, self.reading)
        module = importlib.import_module(f"{__package__}.{self.format}")
        document: Document = module.extract(data, self.reading)
        return document


def read_documents(
    source: Source, reading: Reading | None = None
) -> Iterator[Document | Rejection]:
    """The documents in files, folders, globs, run folders or datasets, each with its own id."""
    ids = Ids()
    for found in read_unnumbered(source, reading):
        yield ids.stamp(found) if isinstance(found, Document) else found


def read_unnumbered(
    source: Source, reading: Reading | None = None
) -> Iterator[Document | Rejection]:
    """Like `read_documents`, but equal texts have equal ids."""
    items, folders, _ = survey(expand(source), source, reading)
    for item in items:
        yield from read_document_file(item, reading, folders)


def read_document_file(
    item: Path | str, reading: Reading | None = None, folders: Sequence[Path] = ()
) -> Iterator[Document | Rejection]:
    """The documents in one item of a `survey`, whose `folders` these are."""
    for found in scan_documents(item, reading, folders):
        yield found.read() if isinstance(found, Unread) else found


def scan_documents(
    item: Path | str, reading: Reading | None = None, folders: Sequence[Path] = ()
) -> Iterator[Document | Unread | Rejection]:
    """Like `read_document_file`, but slow extraction is left as `Unread`, to skip or hand out."""
    reading = reading or Reading()
    refuse_mixed(item, "documents")
    if isinstance(item, str):
        yield from (document_of_row(row, reading) for row in read_rows(item))
    elif item.is_dir():
        if run_kind(item) == "example":
            raise SynthError(f"The run {item} holds examples. Give a run of documents.")
        yield from (record for record in read_run(item) if isinstance(record, Document))
    else:
        yield from rejecting_damage(_scan_file(item, reading, folders), item)


def rejecting_damage(found: Iterator[T], path: Path) -> Iterator[T | Rejection]:
    """Passes on what a file gives. If it is empty or damaged, a rejection says so."""
    try:
        yield next(found, None) or _rejection(_EMPTY, Meta(source=str(path)))
        yield from found
    except Exception as error:  # what came before the damage has been read
        yield _rejection(error, Meta(source=str(path)))


def _scan_file(
    path: Path, reading: Reading, folders: Sequence[Path]
) -> Iterator[Document | Unread | Rejection]:
    form = format_of(path)
    if form in (*JSON_FORMATS, ".parquet"):
        yield from (document_of_row(row, reading) for row in read_rows(path, text_names(reading)))
    elif form in TABLE_FORMATS:
        yield from (document_of_row(row, reading) for row in table_items(path, reading))
    elif form in (".warc", ".wet"):
        for number, capture in enumerate(captures(path, reading), 1):
            meta = Meta(source=str(path), place=f"record {number}", extra={"url": capture.url})
            unread = Unread(capture.format, capture.data, meta, reading)
            yield _rejection(capture.problem, meta) if capture.problem else unread
    elif form == ".mbox":
        from synth.io.documents.mail import mailbox_messages

        for number, data in enumerate(mailbox_messages(path, reading), 1):
            yield Unread("mail", data, Meta(source=str(path), place=f"message {number}"), reading)
    else:
        yield Unread(module_for(path), path, Meta(source=str(path)), reading, folders)


def document_of_row(row: Row | Document | Rejection, reading: Reading) -> Document | Rejection:
    """A row as a document with its id and title, or as a rejection if it holds no text."""
    if not isinstance(row, Row):
        return _finished(row) if isinstance(row, Document) else row
    try:
        document = row_document(row, reading)
    except Reject as error:
        return row.rejected(error.reason, error.detail)
    except (ValueError, TypeError) as error:
        return row.rejected("malformed_row", str(error))
    return _finished(document)


def _finished(document: Document) -> Document | Rejection:
    if not document.text or document.text.isspace():
        return _rejection(_EMPTY, document.meta)
    if "title" not in document.meta.extra and (title := title_of(document.text)):
        document.meta.extra["title"] = title
    document.id = document.id or digest(document.content())
    return document


def _rejection(error: Exception, meta: Meta) -> Rejection:
    lacks_extra = isinstance(error, SynthError) and isinstance(error.__cause__, ModuleNotFoundError)
    if lacks_extra or isinstance(error, InputChanged):
        raise error  # no fault of the file's content
    where = meta.where
    reason, cause = "unreadable", str(error)
    if isinstance(error, Reject):
        reason, cause = error.reason, error.detail
    if not isinstance(error, SynthError):
        cause = f"It cannot be read, and may be damaged ({cause.rstrip('.') or repr(error)})."
    detail = cause if meta.source in cause else f"{where}: {cause}"
    record = Document(text="", meta=meta)
    return Rejection(stage="read", reason=reason, detail=detail, record=record)
