"""PDF: lines from the text layer, or from OCR where a page is a scan."""

import ctypes
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from synth.errors import require
from synth.files.formats import Reading, Unreadable, ocr
from synth.files.formats.page_layout import Line, Page, body_lines, reading_order
from synth.files.formats.page_text import flow
from synth.files.pages import PAGE_STARTS
from synth.records import Document, Meta

_WORD = re.compile(r"[^\s\x02]+\x02?")  # PDFium marks a hyphen at a line's end with \x02
_GARBLED = re.compile("[\x00\x01\x03-\x08\x0e-\x1f\ufffd-\uffff]")
_MACHINE_TITLE = re.compile(r"(?i)^(untitled|microsoft |powerpoint)|\.[a-z]{2,4}$")
_CELL_GAP = 1.5  # in ems: wider than a justified space


def extract(data: bytes, reading: Reading) -> Document:
    pdfium = require("pypdfium2", "clean")
    try:
        pdf = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise Unreadable("encrypted", "It needs a password. Save a copy without one.") from None
        raise
    pages, scans, size = [], [], 0
    can_ocr = reading.ocr and ocr.installed()
    with closing(pdf):
        for number, page in enumerate(pdf, 1):
            found = _text_layer(page, pdfium.raw)
            if _is_scan(page, found, pdfium.raw):
                scans.append(number)
                found = ocr.read_page(page) if can_ocr else found
            page.close()
            pages.append(found)
            reading.check_size(size := size + sum(len(line.text) for line in found.lines))
        title = pdf.get_metadata_value("Title").strip()
    if not can_ocr and len(scans) * 2 > len(pages):
        remedy = "Leave out --no-ocr." if not reading.ocr else ocr.INSTALL
        raise Unreadable("needs_ocr", f"{len(scans)} of {len(pages)} pages are scans. {remedy}")
    text, starts = flow([reading_order(lines) for lines in body_lines(pages)])
    extra: dict[str, Any] = {PAGE_STARTS: starts}
    if scans:
        extra["ocr_pages" if can_ocr else "unread_pages"] = scans
    if title and not _MACHINE_TITLE.search(title):
        extra["title"] = title
    return Document(text=text, meta=Meta(extra=extra))


def _is_scan(page: Any, found: Page, raw: Any) -> bool:
    text = "".join(line.text for line in found.lines)
    if len(text) > 100:  # more than a scanner's stamp, unless the font has no character map
        return text.count("\ufffd") > len(text) / 3
    objects = list(page.get_objects())
    boxes = [each.get_bounds() for each in objects if each.type == raw.FPDF_PAGEOBJ_IMAGE]
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    if not text:
        return bool(boxes) or len(objects) > 100  # letters may be drawn as outlines
    return bool(covered > math.prod(page.get_size()) / 2)


def _text_layer(page: Any, raw: Any) -> Page:
    with closing(page.get_textpage()) as layer:
        handle, count = layer.raw, layer.count_chars()
        # Character by character, as get_text_range's indices drift from those of the boxes.
        text = "".join(chr(min(raw.FPDFText_GetUnicode(handle, i), 0x10FFFF)) for i in range(count))
        sample = [word.start() for word in _WORD.finditer(text)][::5] or [0]
        angles = Counter(_matrix(handle, i, raw)[1] for i in sample)
        turn = 1j ** -angles.most_common(1)[0][0]  # sets the page upright
        lines = list(_lines(handle, text, turn, raw))
    _, top, _, bottom = _upright(*page.get_bbox(), turn)
    return Page(lines, top, bottom)


def _lines(handle: Any, text: str, turn: complex, raw: Any) -> Iterator[Line]:
    """Runs of words on one baseline, cut where a gap parts cells or columns."""
    rect = raw.FS_RECTF()

    def box(index: int) -> tuple[float, float, float, float]:
        raw.FPDFText_GetLooseCharBox(handle, index, rect)
        return _upright(rect.left, rect.bottom, rect.right, rect.top, turn)

    def line(start: int, end: int) -> Line:
        middle = start + len(text[start : (start + end) // 2 + 1].rstrip()) - 1
        scale, angle = _matrix(handle, middle, raw)
        words = text[start:end].replace("\r\n", "")
        words = words.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        _, top, _, bottom = box(middle)
        return Line(
            text=_GARBLED.sub("\ufffd", words).replace("\x02", "-"),
            left=box(start)[0],
            right=box(end - 1)[2],
            top=top,
            bottom=bottom,
            size=round(abs(raw.FPDFText_GetFontSize(handle, middle)) * scale, 1) or bottom - top,
            bold=all(_is_bold(handle, index, raw) for index in (start, middle, end - 1)),
            sideways=1j**angle * turn != 1,
        )

    start = end = 0
    for word in _WORD.finditer(text):
        if end:
            (_, top, right, bottom), (left, next_top, _, next_bottom) = (
                box(end - 1),
                box(word.start()),
            )
            height = max(bottom - top, next_bottom - next_top)
            level = next_top < bottom - height / 4 and top < next_bottom - height / 4
            if level and -height < left - right < _CELL_GAP * height:
                end = word.end()
                continue
            yield line(start, end)
        start, end = word.span()
    if end:
        yield line(start, end)


def _matrix(handle: Any, index: int, raw: Any) -> tuple[float, int]:
    """A character's scale, and its direction in quarter turns."""
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(handle, index, matrix)
    quarters = round(math.atan2(matrix.b, matrix.a) / (math.pi / 2)) % 4
    return math.hypot(matrix.c, matrix.d), quarters


def _is_bold(handle: Any, index: int, raw: Any) -> bool:
    name = ctypes.create_string_buffer(128)
    raw.FPDFText_GetFontInfo(handle, index, name, len(name), None)
    return bool(re.search(rb"(?i)bold|black|CMBX", name.value))


def _upright(
    left: float, bottom: float, right: float, top: float, turn: complex
) -> tuple[float, float, float, float]:
    """Left, top, right and bottom, with y growing down the page."""
    a, b = complex(left, bottom) * turn, complex(right, top) * turn
    return min(a.real, b.real), -max(a.imag, b.imag), max(a.real, b.real), -min(a.imag, b.imag)
