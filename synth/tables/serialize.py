"""`synth table serialize`: tables as documents, for Self-QA."""

from collections.abc import Iterator
from typing import Annotated

from synth.core.options import Out, Source, about, command
from synth.core.records import Ids
from synth.io.runs.folder import RunWriter, open_run
from synth.io.runs.run import Run
from synth.io.sources.paths import fingerprint
from synth.io.tables.delimited import Line
from synth.io.tables.sheet import Names, Sheet, no_rows, tables_in
from synth.io.tables.table_text import TableForm, table_documents
from synth.text.language_detection import detect_language


@command
def table_serialize(
    source: Annotated[Source, about("CSV, TSV, spreadsheet or Parquet files")],
    *,
    out: Out,
    table_form: Annotated[TableForm, about("how rows are written")] = "markdown",
    template: Annotated[
        str | None, about('a sentence for each row, as in "{name} costs {price}."')
    ] = None,
    column: Annotated[Names, about("the columns to keep (default: all)")] = None,
    sheet: Annotated[str | None, about("one sheet of a workbook (default: all)")] = None,
    max_chars: Annotated[int, about("about this many characters of cells a document", ge=1)] = 2000,
) -> Run:
    """Turn tables into documents, each with the title and the header. No model is used.

    Give the run to 'synth generate self-qa --corpus'.
    """
    settings, ids = dict(locals()), Ids()
    with open_run(out, "table serialize", settings, kind="document", inputs=source) as run:
        run.manifest.hashes["source"] = fingerprint(source)
        for path, table in tables_in(source, sheet, column):
            whole = Sheet(path, table.name, table.header, {}, table.delimiter)
            kept = whole.indices(column)
            table.header = [table.header[index] for index in kept]
            table.rows = _narrowed(table.rows, whole, kept, run)
            for document in table_documents(table, str(path), table_form, template, max_chars):
                document.meta.lang = detect_language(document.text)
                run.keep(ids.stamp(document))
        if not run.manifest.counts.kept:
            raise no_rows(source)
    return Run(out)


def _narrowed(
    rows: Iterator[Line], sheet: Sheet, kept: list[int], run: RunWriter
) -> Iterator[Line]:
    for line, row in rows:
        if len(row) > len(sheet.header):  # its values would stand under the wrong names
            run.reject(sheet.rejection(line, row))
        elif row != sheet.header:
            yield line, [row[index] for index in kept]
