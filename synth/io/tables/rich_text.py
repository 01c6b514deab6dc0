"""Spells out a workbook's raised and lowered text, and drops struck words."""

import re
import zipfile
from typing import Any

from lxml import etree

from synth.io.documents.formulas import OFFICE_SCRIPTS, Piece, joined

_WITH_TEXT = re.compile(r"xl/(?:sharedStrings|worksheets/[^/]+)\.xml")
_FORMATTED = re.compile(rb"<(?:\w+:)?(?:vertAlign|strike)\b")
LARGEST_PART = 50_000_000  # bytes; its tree takes about ten times that


def plain_parts(archive: zipfile.ZipFile) -> dict[str, bytes]:
    """The parts of an .xlsx workbook that have text in such a format, rewritten."""
    texts = (x for x in archive.infolist() if _WITH_TEXT.fullmatch(x.filename))
    small = ((x.filename, archive.read(x)) for x in texts if x.file_size <= LARGEST_PART)
    return {name: _rewritten(part) for name, part in small if _FORMATTED.search(part)}


def parsed(part: bytes) -> Any:
    return etree.fromstring(part, etree.XMLParser(resolve_entities=False, recover=True))


def _rewritten(part: bytes) -> bytes:
    root = parsed(part)
    for text in root.iter("{*}si", "{*}is"):
        runs = text.findall("{*}r[{*}t]")
        whole = joined([_piece(run) for run in runs if not _is_struck(run)])
        for run in runs:
            run.find("{*}t").text, whole = whole, ""
            run.find("{*}t").set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
    return bytes(etree.tostring(root))


def _is_struck(run: Any) -> bool:
    strike = run.find("{*}rPr/{*}strike")
    return strike is not None and strike.get("val") not in ("0", "false")


def _piece(run: Any) -> Piece:
    setting = run.find("{*}rPr/{*}vertAlign")
    return run.findtext("{*}t"), None if setting is None else OFFICE_SCRIPTS.get(setting.get("val"))
