"""Spells out a workbook's raised and lowered text, and drops struck words."""

import re
import shutil
import zipfile
from io import BytesIO
from typing import Any

from lxml import etree

from synth.io.documents.formulas import OFFICE_SCRIPTS, Piece, joined

_WITH_TEXT = re.compile(r"xl/(?:sharedStrings|worksheets/[^/]+)\.xml")
_FORMATTED = re.compile(rb"<(?:\w+:)?(?:vertAlign|strike)\b")
_LARGEST_PART = 50_000_000  # bytes; its tree takes about ten times that


def with_plain_text(archive: zipfile.ZipFile) -> BytesIO | None:
    """A rewritten copy of an .xlsx workbook, or None if no part of a cell has such a format."""
    texts = (x for x in archive.infolist() if _WITH_TEXT.fullmatch(x.filename))
    small = ((x.filename, archive.read(x)) for x in texts if x.file_size <= _LARGEST_PART)
    changed = {name: _rewritten(part) for name, part in small if _FORMATTED.search(part)}
    if not changed:
        return None
    with zipfile.ZipFile(copy := BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
        for name in archive.namelist():
            source = BytesIO(changed[name]) if name in changed else archive.open(name)
            with new.open(name, "w") as target:
                shutil.copyfileobj(source, target)
    return copy


def _rewritten(part: bytes) -> bytes:
    root = etree.fromstring(part, etree.XMLParser(resolve_entities=False, recover=True))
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
