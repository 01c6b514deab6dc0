"""Which reader a file needs: by its suffix or, where that says nothing, by how it starts."""

import re
from pathlib import Path

from synth.core.records import Reject
from synth.io.text import format_of, open_bytes

_SUFFIXES = {
    "pdf": ".pdf",
    "docx": ".docx .docm .dotx .doc",
    "slides": ".pptx .pptm .ppsx .ppt",
    "html": ".html .htm .xhtml .shtml",
    "epub": ".epub",
    "notebook": ".ipynb",
    "subtitles": ".srt .vtt .ass .ssa",
    "mail": ".eml",
}
_MODULES = {suffix: module for module, listed in _SUFFIXES.items() for suffix in listed.split()}
# Some of these would pass for text.
_UNSUPPORTED = re.compile(
    r"\.(rtf|e?ps|svg|mht(ml)?|od[tp]|msg|zip|tar|tgz|png|jpe?g|tiff?|xml|rss|atom|opml|ics|vcf)"
)
_OPENINGS = {
    "pdf": r"%PDF-",
    "html": r"(?is)(?:<\?xml[^>]*>\s*)?(?:<!--.*?-->\s*)?<(?:!doctype html|html[\s>])",
    "subtitles": r"WEBVTT|\d+\s+\d+:\d\d:\d\d[,.]\d+ --> ",
    "notebook": r'\{\s*"cells"\s*:',
    "mail": r"(?i)(?:return-path|received|mime-version|delivered-to|message-id): ",
}
_MARKUP = {
    "XML": r"<\?xml|<(?:rss|feed|svg|[\w:]+ xmlns)\b",
    "RTF": r"\{\\rtf",
    "PostScript": r"%!PS",
    "LaTeX": r"(?:%[^\n]*\s+)*\\documentclass",
    "a calendar or an address card": r"BEGIN:V(?:CALENDAR|CARD)",
    "these subtitles": r"\d+:\d\d:\d\d\.\d+,\d|\{\d+\}\{\d+\}|(?i:<sami>)",
    "JSON": r'(?:\[\s*)?\{\s*"[^"\n]*"\s*:',
}


def module_for(path: Path) -> str:
    """The name of the module in this package whose `extract` reads the file."""
    if module := _MODULES.get(suffix := format_of(path)):
        return module
    if _UNSUPPORTED.fullmatch(suffix):
        raise _unsupported(f"{suffix} files")
    with open_bytes(path) as file:
        opening = file.read(2000).replace(b"\0", b"").decode("ascii", "ignore").lstrip()
    for markup, pattern in (_OPENINGS | _MARKUP).items():
        if re.match(pattern, opening):
            if markup in _OPENINGS:
                return markup
            raise _unsupported(f"{markup} as a document")
    return "plain"


def _unsupported(what: str) -> Reject:
    remedy = "Unpack it, or save it as PDF, docx, HTML or text. Name a file of rows .jsonl."
    return Reject("unsupported_format", f"Synth does not read {what}. {remedy}")
