"""A workbook's numbers as its cells show them: 3.50%, 00420, $1,200.00 or 40 kg."""

import re
import zipfile
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Context, Decimal, InvalidOperation
from functools import lru_cache
from typing import Any

from lxml import etree

from synth.io.tables.rich_text import LARGEST_PART, parsed

# ECMA-376, part 1, 18.8.30. Dates and fractions are left out: those keep their plain form.
_BUILT_IN = {
    "1": "0",
    "2": "0.00",
    "3": "#,##0",
    "4": "#,##0.00",
    "9": "0%",
    "10": "0.00%",
    "5": "$#,##0;($#,##0)",
    "6": "$#,##0;($#,##0)",
    "7": "$#,##0.00;($#,##0.00)",
    "8": "$#,##0.00;($#,##0.00)",
    "11": "0.00E+00",
    "37": "#,##0;(#,##0)",
    "38": "#,##0;(#,##0)",
    "39": "#,##0.00;(#,##0.00)",
    "40": "#,##0.00;(#,##0.00)",
}
_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|(?i:general|G/通用格式|e[+-]0+)|.')
_DIGITS = ("0", "#", "?")
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_WIDE = Context(prec=400, rounding=ROUND_HALF_UP)


def shown_parts(archive: zipfile.ZipFile, changed: dict[str, bytes]) -> dict[str, bytes]:
    """The parts of an .xlsx or .ods file in which formatted numbers have become text.

    `changed` are parts that take the place of the archive's own.
    """
    parts = {x.filename for x in archive.infolist() if x.file_size <= LARGEST_PART}
    if "content.xml" in parts:
        return {"content.xml": _shown_in_ods(parsed(archive.read("content.xml")))}
    if "xl/styles.xml" not in parts or not (codes := _codes(parsed(archive.read("xl/styles.xml")))):
        return {}
    sheets = (x for x in parts if re.fullmatch(r"xl/worksheets/[^/]+\.xml", x))
    return {x: _shown_in_xlsx(parsed(changed.get(x) or archive.read(x)), codes) for x in sheets}


def _codes(styles: Any) -> dict[str, str]:
    """The format of each style that has one for numbers."""
    own = styles.iterfind("{*}numFmts/{*}numFmt")
    known = _BUILT_IN | {x.get("numFmtId"): x.get("formatCode", "") for x in own}
    codes = (known.get(x.get("numFmtId"), "") for x in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(at): code for at, code in enumerate(codes) if _sections(code)}


def _shown_in_xlsx(sheet: Any, codes: dict[str, str]) -> bytes:
    for cell in sheet.iter("{*}c"):
        code, value = codes.get(cell.get("s", "0")), cell.find("{*}v")
        if code and value is not None and cell.get("t", "n") == "n" and value.text:
            value.text = formatted(value.text, code)
            cell.set("t", "str")
    return bytes(etree.tostring(sheet))


def _shown_in_ods(content: Any) -> bytes:
    """Each cell holds its shown text already."""
    for cell in content.iter("{*}table-cell"):
        if cell.get(f"{_OFFICE}value-type") in ("float", "percentage", "currency") and len(cell):
            cell.attrib.pop(f"{_OFFICE}value", None)
            cell.set(f"{_OFFICE}value-type", "string")
    return bytes(etree.tostring(content))


@lru_cache(256)
def _sections(code: str) -> list[list[str]]:
    """The tokens for positive numbers, negative ones and zero. None for a date or a condition."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code[:255]):
        if token.lower() in ("y", "m", "d", "h", "s", "/") or re.match(
            r"\[[<>=hms]+[\]\d-]", token
        ):
            return []
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return [] if code.lower() in ("", "general", "@") else sections[:3]


def formatted(value: str, code: str) -> str:
    """The number in this format, or as it is if the format is not one for numbers."""
    try:
        number = Decimal(f"{float(value):.15g}")  # the digits that a spreadsheet keeps
        if not (sections := _sections(code)):
            return value
        at = 1 if number < 0 and len(sections) > 1 else 2 if not number and len(sections) > 2 else 0
        text = "".join(_written(abs(number), sections[at])).strip()
    except (ValueError, InvalidOperation):
        return value
    is_told_by_colour = at == 1 and not re.search("[-−(▼]", text)
    return f"-{text}" if number < 0 and (at == 0 or is_told_by_colour) and text else text


def _written(number: Decimal, tokens: list[str]) -> Iterator[str]:
    places = [at for at, token in enumerate(tokens) if token in _DIGITS]
    point = tokens.index(".") if "." in tokens and places else len(tokens)
    whole, fraction = [at for at in places if at < point], [at for at in places if at > point]
    commas = [at for at, token in enumerate(tokens) if token == "," and places and at > places[0]]
    # A comma after the last digit divides by a thousand. One among the digits groups them.
    number = number.scaleb(2 * tokens.count("%") - 3 * sum(at > places[-1] for at in commas))
    exponent = next((x for x in tokens if x[:2].lower() in ("e+", "e-")), "")
    power = Decimal(f"{number:.{len(fraction)}e}").adjusted() if exponent and number else 0
    rounded = number.scaleb(-power).quantize(Decimal(1).scaleb(-len(fraction)), context=_WIDE)
    before, _, after = f"{rounded:f}".partition(".")
    before = before.lstrip("0").zfill(sum(tokens[at] == "0" for at in whole))
    after = after.rstrip("0").ljust(sum(tokens[at] == "0" for at in fraction), "0")
    digits = dict(zip(fraction, after, strict=False)) | dict(
        zip(whole[::-1], before[::-1], strict=False)
    )
    if whole and any(at < whole[-1] for at in commas):
        digits = dict(zip(fraction, after, strict=False)) | {
            whole[0]: before and f"{int(before):,}"
        }
    elif whole and len(before) > len(whole):
        digits[whole[0]] = before[: len(before) - len(whole) + 1]
    for at, token in enumerate(tokens):
        if token in _DIGITS or at in commas:
            yield digits.get(at, "")
        elif at == point:
            yield ("" if whole else before) + ("." if after else "")
        elif token == exponent:
            yield f"E{power:+0{len(exponent) - 1}}"
        elif token.lower() in ("general", "g/通用格式", "@"):
            yield f"{number.normalize():f}"
        else:
            yield _literal(token)


def _literal(token: str) -> str:
    """Nothing for padding and colours. `[$€-407]` is a currency's sign."""
    if token[0] == "[":
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    return {'"': token[1:-1], "\\": token[1:], "_": "", "*": ""}.get(token[0], token)
