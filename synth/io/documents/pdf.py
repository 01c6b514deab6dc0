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
        letters = _Letters(layer, raw)
        rules = Rulings(islice(_strokes(page, letters.turn, raw), _MAX_STROKES))
        lines = with_tables(list(letters.lines(rules)), rules)
    bounds: Box = page.get_bbox()
    _, top, _, bottom = _upright(*bounds, letters.turn)
    return Page(lines, top, bottom)


class _Letters:
    """The characters of a page's text layer. Each is known by its index in the text."""

    def __init__(self, layer: Any, raw: Any) -> None:
        self._handle, self._raw, self._rect = layer.raw, raw, raw.FS_RECTF()
        # Character by character, as get_text_range's indices drift from those of the boxes.
        codes = (raw.FPDFText_GetUnicode(self._handle, at) for at in range(layer.count_chars()))
        self._text = "".join(chr(min(code, 0x10FFFF)) for code in codes)
        sample = [found.start() for found in _NON_SPACE.finditer(self._text)][::25] or [0]
        angles = Counter(self._matrix(at)[1] for at in sample)
        self.turn: complex = 1j ** -angles.most_common(1)[0][0]  # sets the page upright

    def lines(self, rules: Rulings) -> Iterator[TextLine]:
        """Runs of text on one baseline, cut where a gap parts cells or columns."""
        start = end = 0
        top = right = bottom = 0.0
        borders: list[float] = []
        heights: dict[int, float] = {}
        for found in _NON_SPACE.finditer(self._text):
            left, next_top, next_right, next_bottom = self._box(found.start())
            heights[found.start()] = next_bottom - next_top
            height = max(bottom - top, next_bottom - next_top)
            level = next_top < bottom - height / 4 and top < next_bottom - height / 4
            near = -2 * height < left - right < _CELL_GAP * height
            goes_on = level and near and not any(right - 1 < at < left + 1 for at in borders)
            if not goes_on and self._is_sideways(found.start()):
                goes_on = self._is_sideways(start) and abs(next_right - right) < 2
            if not (end and goes_on):
                if end:
                    yield self._line(start, end, heights)
                start, borders = found.start(), rules.borders((next_top + next_bottom) / 2)
            end, top, right, bottom = found.end(), next_top, next_right, next_bottom
        if end:
            yield self._line(start, end, heights)

    def _line(self, start: int, end: int, heights: dict[int, float]) -> TextLine:
        # The median of a few letters, since any one may be a footnote's mark.
        visible = [found.start() for found in _NON_SPACE.finditer(self._text, start, end)]
        size, middle = median_high((self._size(at), at) for at in visible[:: len(visible) // 5 + 1])
        _, top, _, bottom = self._box(middle)
        words = self._text[start:end]
        small = (at for at in visible if heights[at] < 0.9 * (bottom - top))
        if shifted := {at: way for at in small if (way := self._script(at, middle, size))}:
            letters = enumerate(words, start)
            words = joined([(letter.strip("\r\n"), shifted.get(at)) for at, letter in letters])
        words = words.replace("\r\n", "")
        words = words.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return TextLine(
            text=_GARBLED.sub("\ufffd", words).replace("\x02", "-"),  # a line's last hyphen
            left=self._box(start)[0],
            right=self._box(end - 1)[2],
            top=top,
            bottom=bottom,
            size=size or bottom - top,
            bold=all(map(self._is_bold, (start, middle, end - 1))),
            sideways=self._is_sideways(middle),
        )

    def _script(self, index: int, usual: int, size: float) -> Script | None:
        """Whether a letter is smaller than the `usual` one, and raised or lowered."""
        if not 0 < self._size(index) < 0.9 * size or self._is_sideways(usual):
            return None
        rise = (self._baseline(index) - self._baseline(usual)) / size
        return "^" if rise > 0.2 else "_" if rise < -0.08 else None

    def _box(self, index: int) -> Box:
        self._raw.FPDFText_GetLooseCharBox(self._handle, index, rect := self._rect)
        return _upright(rect.left, rect.bottom, rect.right, rect.top, self.turn)

    def _baseline(self, index: int) -> float:
        x, y = ctypes.c_double(), ctypes.c_double()
        self._raw.FPDFText_GetCharOrigin(self._handle, index, x, y)
        return (complex(x.value, y.value) * self.turn).imag

    def _matrix(self, index: int) -> tuple[float, int]:
        """A character's scale, and its direction in quarter turns."""
        matrix = self._raw.FS_MATRIX()
        self._raw.FPDFText_GetMatrix(self._handle, index, matrix)
        quarters = round(math.atan2(matrix.b, matrix.a) / (math.pi / 2)) % 4
        return math.hypot(matrix.c, matrix.d), quarters

    def _size(self, index: int) -> float:
        nominal: float = self._raw.FPDFText_GetFontSize(self._handle, index)
        return round(abs(nominal) * self._matrix(index)[0], 1)

    def _is_sideways(self, index: int) -> bool:
        return 1j ** self._matrix(index)[1] * self.turn != 1

    def _is_bold(self, index: int) -> bool:
        name = ctypes.create_string_buffer(128)
        self._raw.FPDFText_GetFontInfo(self._handle, index, name, len(name), None)
        return bool(re.search(rb"(?i)bold|black|CMBX", name.value))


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


def _upright(left: float, bottom: float, right: float, top: float, turn: complex) -> Box:
    """A PDF box rotated by `turn`, as left, top, right and bottom with y growing down the page."""
    a, b = complex(left, bottom) * turn, complex(right, top) * turn
    return min(a.real, b.real), -max(a.imag, b.imag), max(a.real, b.real), -min(a.imag, b.imag)
