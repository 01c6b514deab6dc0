"""The options for reading documents. Each format's module takes them in its `extract`."""

from pydantic import Field

from synth.core.options import Free, Options
from synth.core.records import Reject
from synth.io.tables.table_text import TableForm


class Reading(Options):
    """How files become documents."""

    shown_in_help = ()

    text_column: str | None = None
    """the column that holds each row's text, if it is not text, content or the like"""
    table_form: TableForm = "markdown"
    """how tables are written as text"""
    ocr: Free[bool] = True
    """read scanned PDF pages, with the 'ocr' extra"""
    max_document_mb: Free[float] = Field(default=100, gt=0)
    """reject a document larger than this, unpacked; a file of rows may have any size"""

    @property
    def max_bytes(self) -> int:
        return int(self.max_document_mb * 1e6)

    def check_size(self, size: int) -> None:
        if size > self.max_bytes:
            raise Reject(
                "too_large",
                f"It is over {self.max_document_mb:g} MB. Split it, or raise --max-document-mb.",
            )
