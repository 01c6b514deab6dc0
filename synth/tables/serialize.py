"""`synth table serialize`: tables as documents, for Self-QA."""

from collections.abc import Iterator

from pydantic import Field

from synth.core.command import as_function
from synth.core.options import Positional, Source
from synth.core.records import Ids
from synth.io.runs.folder import RunWriter
from synth.io.runs.stage import Stage
from synth.io.tables.delimited import Line
from synth.io.tables.sheet import Names, Sheet, no_rows, tables_in
from synth.io.tables.table_text import TableForm, table_documents
from synth.text.language_detection import detect_language


class Serialize(Stage):
    """Turn tables into documents, each with the title and the header. No model is used.

    Give the run to 'synth generate self-qa --corpus'.
    """

    name = "table serialize"
    example = "stock.csv --table-form both --out runs/documents"
    output = "new rows"
    kind = "document"

    source: Positional[Source]
    """CSV, TSV, spreadsheet or Parquet files"""
    table_form: TableForm = "markdown"
    """how rows are written"""
    template: str | None = None
    """a sentence for each row, as in '{name} costs {price}.'"""
    column: Names = None
    """the columns to keep (default: all)"""
    sheet: str | None = None
    """one sheet of a workbook (default: all)"""
    max_chars: int = Field(2000, ge=1)
    """about this many characters of cells a document"""

    def write(self, run: RunWriter) -> None:
        ids = Ids()
        run.manifest.hashes = self.input_hashes()
        for path, table in tables_in(self.source, self.sheet, self.column):
            whole = Sheet(path, table.name, table.header, {}, table.delimiter)
            kept = whole.indices(self.column)
            table.header = [table.header[index] for index in kept]
            table.rows = _narrowed(table.rows, whole, kept, run)
            for document in table_documents(
                table, str(path), self.table_form, self.template, self.max_chars
            ):
                document.meta.lang = detect_language(document.text)
                run.keep(ids.stamp(document))
        if not run.manifest.counts.kept:
            raise no_rows(self.source)


table_serialize = as_function(Serialize, "table_serialize")


def _narrowed(
    rows: Iterator[Line], sheet: Sheet, kept: list[int], run: RunWriter
) -> Iterator[Line]:
    for line, row in rows:
        if len(row) > len(sheet.header):  # its values would stand under the wrong names
            run.reject(sheet.rejection(line, row))
        elif row != sheet.header:
            yield line, [row[index] for index in kept]
