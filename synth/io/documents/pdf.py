"""PDF: lines from the text layer, or from OCR where a page is a scan."""

import ctypes
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from statistics import median_high
from typing import Any

from synth.core.errors import require
from synth.core.records import Document, Meta, Reject
from synth.io.documents import ocr
from synth.io.documents.formulas import Script, joined
from synth.io.documents.page_layout import Page, TextLine, body_lines, reading_order
from synth.io.documents.page_notes import with_notes
from synth.io.documents.page_tables import THIN, Box, Rulings, with_tables
from synth.io.documents.page_text import pages_as_markdown
from synth.io.documents.reading import Reading
from synth.text.pages import PAGE_STARTS

_NON_SPACE = re.compile(r"\S")
_GARBLED = re.compile("[\x00\x01\x03-\x08\x0e-\x1f\ufffd-\uffff]")
_MACHINE_TITLE = re.compile(r"(?i)^(untitled|microsoft |powerpoint)|\.[a-z]{2,4}$")
_MAX_STROKES = 5000  # more is a drawing
_CELL_GAP = 1.5  # in ems: wider than a justified space


def extract(data: bytes, reading: Reading) -> Document:
    pdfium = require("pypdfium2", "clean")
    try:
        pdf = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise Reject("encrypted", "It needs a password. Save a copy without one.") from None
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
        raise Reject("needs_ocr", f"{len(scans)} of {len(pages)} pages are scans. {remedy}")
    ordered = [with_notes(reading_order(lines)) for lines in body_lines(pages)]
    text, starts = pages_as_markdown(ordered, reading.table_form)
    extra: dict[str, Any] = {PAGE_STARTS: starts}
    if scans:
        extra["ocr_pages" if can_ocr else "unread_pages"] = scans
    if title and not _MACHINE_TITLE.search(title):
        extra["title"] = title
    return Document(text=text, meta=Meta(extra=extra))


def _is_scan(page: Any, found: Page, raw: Any) -> bool:
    text = "".join(str(line.table or line.text) for line in found.lines)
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
        sample = [found.start() for found in _NON_SPACE.finditer(text)][::25] or [0]
        angles = Counter(_matrix(handle, i, raw)[1] for i in sample)
        turn = 1j ** -angles.most_common(1)[0][0]  # sets the page upright
        rules = Rulings(islice(_strokes(page, turn, raw), _MAX_STROKES))
        lines = with_tables(list(_lines(handle, text, turn, rules, raw)), rules)
    bounds: Box = page.get_bbox()
    _, top, _, bottom = _upright(*bounds, turn)
    return Page(lines, top, bottom)


def _lines(handle: Any, text: str, turn: complex, rules: Rulings, raw: Any) -> Iterator[TextLine]:
    """Runs of text on one baseline, cut where a gap parts cells or columns."""
    rect, x, y = raw.FS_RECTF(), ctypes.c_double(), ctypes.c_double()
    heights: dict[int, float] = {}

    def box(index: int) -> Box:
        raw.FPDFText_GetLooseCharBox(handle, index, rect)
        return _upright(rect.left, rect.bottom, rect.right, rect.top, turn)

    def is_sideways(index: int) -> bool:
        return 1j ** _matrix(handle, index, raw)[1] * turn != 1

    def baseline(index: int) -> float:
        raw.FPDFText_GetCharOrigin(handle, index, x, y)
        return (complex(x.value, y.value) * turn).imag

    def script(index: int, usual: int, size: float) -> Script | None:
        """Whether a letter is smaller than the `usual` one, and raised or lowered."""
        if not 0 < _size(handle, index, raw) < 0.9 * size or is_sideways(usual):
            return None
        rise = (baseline(index) - baseline(usual)) / size
        return "^" if rise > 0.2 else "_" if rise < -0.08 else None

    def line(start: int, end: int) -> TextLine:
        # The median of a few letters, since any one may be a footnote's mark.
        visible = [found.start() for found in _NON_SPACE.finditer(text, start, end)]
        sample = visible[:: len(visible) // 5 + 1]
        size, middle = median_high((_size(handle, at, raw), at) for at in sample)
        _, top, _, bottom = box(middle)
        words = text[start:end]
        small = (at for at in visible if heights[at] < 0.9 * (bottom - top))
        if shifted := {at: way for at in small if (way := script(at, middle, size))}:
            letters = range(start, end)
            words = joined([(text[at].strip("\r\n"), shifted.get(at)) for at in letters])
        words = words.replace("\r\n", "")
        words = words.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return TextLine(
            text=_GARBLED.sub("\ufffd", words).replace("\x02", "-"),  # a line's last hyphen
            left=box(start)[0],
            right=box(end - 1)[2],
            top=top,
            bottom=bottom,
            size=size or bottom - top,
            bold=all(_is_bold(handle, index, raw) for index in (start, middle, end - 1)),
            sideways=is_sideways(middle),
        )

    start = end = 0
    top = right = bottom = 0.0
    borders: list[float] = []
    for found in _NON_SPACE.finditer(text):
        left, next_top, next_right, next_bottom = box(found.start())
        heights[found.start()] = next_bottom - next_top
        height = max(bottom - top, next_bottom - next_top)
        level = next_top < bottom - height / 4 and top < next_bottom - height / 4
        near = -2 * height < left - right < _CELL_GAP * height
        goes_on = level and near and not any(right - 1 < at < left + 1 for at in borders)
        if not goes_on and is_sideways(found.start()):
            goes_on = is_sideways(start) and abs(next_right - right) < 2
        if not (end and goes_on):
            if end:
                yield line(start, end)
            start, borders = found.start(), rules.borders((next_top + next_bottom) / 2)
        end, top, right, bottom = found.end(), next_top, next_right, next_bottom
    if end:
        yield line(start, end)


def _strokes(page: Any, turn: complex, raw: Any) -> Iterator[Box]:
    """The page's thin shapes, and the segments of its outlined ones."""
    x, y, fill, stroked = ctypes.c_float(), ctypes.c_float(), ctypes.c_int(), ctypes.c_int()
    for path in page.get_objects([raw.FPDF_PAGEOBJ_PATH], max_depth=1):
        left, bottom, right, top = path.get_bounds()
        if min(right - left, top - bottom) < THIN:
            yield _upright(left, bottom, right, top, turn)
            continue
        raw.FPDFPath_GetDrawMode(path, fill, stroked)
        matrix, before = path.get_matrix(), (0.0, 0.0)
        for index in range(raw.FPDFPath_CountSegments(path) if stroked else 0):
            segment = raw.FPDFPath_GetPathSegment(path, index)
            raw.FPDFPathSegment_GetPoint(segment, x, y)
            point: tuple[float, float] = matrix.on_point(x.value, y.value)
            if raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_LINETO:
                yield _upright(*before, *point, turn)
            before = point


def _matrix(handle: Any, index: int, raw: Any) -> tuple[float, int]:
    """A character's scale, and its direction in quarter turns."""
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(handle, index, matrix)
    quarters = round(math.atan2(matrix.b, matrix.a) / (math.pi / 2)) % 4
    return math.hypot(matrix.c, matrix.d), quarters


def _size(handle: Any, index: int, raw: Any) -> float:
    nominal: float = raw.FPDFText_GetFontSize(handle, index)
    return round(abs(nominal) * _matrix(handle, index, raw)[0], 1)


def _is_bold(handle: Any, index: int, raw: Any) -> bool:
    name = ctypes.create_string_buffer(128)
    raw.FPDFText_GetFontInfo(handle, index, name, len(name), None)
    return bool(re.search(rb"(?i)bold|black|CMBX", name.value))


def _upright(left: float, bottom: float, right: float, top: float, turn: complex) -> Box:
    """A PDF box rotated by `turn`, as left, top, right and bottom with y growing down the page."""
    a, b = complex(left, bottom) * turn, complex(right, top) * turn
    return min(a.real, b.real), -max(a.imag, b.imag), max(a.real, b.real), -min(a.imag, b.imag)
