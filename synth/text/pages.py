"""Maps character spans to PDF pages. `meta.extra["page_starts"]` holds each page's offset."""

from bisect import bisect_right

from rapidfuzz.distance import Levenshtein

from synth.core.records import Document

PAGE_STARTS = "page_starts"


def pages_of(document: Document, start: int, end: int) -> tuple[int, int] | None:
    """The first and last page of `document.text[start:end]`, counted from 1."""
    starts = document.meta.extra.get(PAGE_STARTS)
    if not starts:
        return None
    return bisect_right(starts, start), bisect_right(starts, max(start, end - 1))


def place_of(document: Document, start: int, end: int) -> str:
    """Where a span lies in its source, as `meta.place` words it."""
    within = document.meta.place
    if pages := pages_of(document, start, end):
        within = f"page {pages[0]}" if pages[0] == pages[1] else f"pages {pages[0]}-{pages[1]}"
    return ", ".join(filter(None, [within, f"chars {start}-{end}"]))


def move_pages(document: Document, old_text: str) -> None:
    """Carry the page offsets over from `old_text` to the document's edited text."""
    starts = document.meta.extra.get(PAGE_STARTS)
    if not starts or old_text == document.text:
        return
    edits = list(Levenshtein.opcodes(old_text, document.text, score_hint=64))
    moved = [0]
    for start in starts[1:]:
        edit = edits[bisect_right(edits, start, key=lambda edit: edit.src_start) - 1]
        moved.append(min(edit.dest_start + start - edit.src_start, edit.dest_end))
    document.meta.extra[PAGE_STARTS] = moved
