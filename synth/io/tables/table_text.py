"""Tables as Markdown, as sentences, or as both."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from synth.core.errors import unknown
from synth.core.records import Document, Meta
from synth.io.batching import batches
from synth.io.tables.table_reader import Table
from synth.text.languages import guess_language, profile

TableForm = Literal["markdown", "sentences", "both"]
Cells = Sequence[str]
_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")


class _TablePhrases(BaseModel):
    clause: str
    joiner: str
    end: str
    unnamed: str


def markdown_table(rows: Sequence[Cells]) -> str:
    """The rows as a Markdown table. The first row is the header."""
    width = max(map(len, rows))
    lines = []
    for row in [rows[0], ["---"] * width, *rows[1:]]:
        cells = ["<br>".join(cell.strip().replace("|", r"\|").splitlines()) for cell in row]
        lines.append("| " + " | ".join(cells + [""] * (width - len(cells))) + " |")
    return "\n".join(lines)


def table_as_text(rows: Sequence[Cells], form: TableForm, template: str | None = None) -> str:
    """Rows, the header first, as text. A template is a sentence like "{name} costs {price}."."""
    parts = [markdown_table(rows)] if form != "sentences" or len(rows) == 1 else []
    if form != "markdown":
        fill, describe = _template_sentence(template or "", rows[0]), _default_sentence(rows)
        parts.append("\n".join(filter(None, (fill(row) or describe(row) for row in rows[1:]))))
    return "\n\n".join(filter(None, parts))


def table_documents(
    table: Table,
    source: str,
    form: TableForm = "markdown",
    template: str | None = None,
    max_chars: int = 2000,
) -> Iterator[Document]:
    """Pieces of about `max_chars` of cells, each with the table's title and header."""
    if template and form == "markdown":
        form = "sentences"
    title = " ".join(table.title.split())
    # A workbook's "Sheet1" says nothing, and a CSV file has no sheets.
    named = table.name and not table.name[-1].isdigit() and table.name != Path(source).stem
    title = title or (table.name if named else "")
    for piece in batches(table.rows, lambda row: sum(len(cell) + 3 for cell in row[1]), max_chars):
        text = table_as_text([table.header, *(cells for _, cells in piece)], form, template)
        place = f"{table.name}, rows {piece[0][0]}-{piece[-1][0]}".removeprefix(", ")
        meta = Meta(source=source, place=place, extra={"title": title} if title else {})
        yield Document(text=f"# {title}\n\n{text}" if title else text, meta=meta)


def _default_sentence(rows: Sequence[Cells]) -> Callable[[Cells], str]:
    language = profile(guess_language(" ".join(rows[0])))
    wording = language.topic("table_text", _TablePhrases)

    def describe(row: Cells) -> str:
        clauses = [
            wording.clause.format(column=name or wording.unnamed.format(number=number), value=cell)
            for number, (name, cell) in enumerate(zip_longest(rows[0], row, fillvalue=""), 1)
            if cell.strip()
        ]
        sentence = " ".join(wording.joiner.join(clauses).split())
        ended = not sentence or sentence[-1] in language.sentence_ends
        return sentence[:1].upper() + sentence[1:] + ("" if ended else wording.end)

    return describe


def _template_sentence(template: str, header: Cells) -> Callable[[Cells], str]:
    """A function that fills the template from a row, or gives "" if a cell it needs is empty.

    Not str.format: a column's name may hold dots or colons, and must not reach attributes.
    """
    columns = {name.strip().lower(): index for index, name in enumerate(header)}

    def fill(field: re.Match[str], row: Cells) -> str:
        if field[1] is None:
            return field[0][0]
        index = columns.get(field[1].strip().lower())
        if index is None:
            raise unknown("column", field[1], header)
        return row[index] if index < len(row) else ""

    def sentence(row: Cells) -> str:
        text = _FIELD.sub(lambda field: fill(field, row), template)
        return text if all(fill(field, row).strip() for field in _FIELD.finditer(template)) else ""

    return sentence
