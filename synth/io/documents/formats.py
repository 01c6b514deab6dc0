"""Which reader a file needs: by its suffix or, where that says nothing, by how it starts."""

import re
from pathlib import Path

from synth.core.errors import SynthError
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
    "sites.markdown_page": ".md .markdown .mdx .mdown .mkd .qmd .rmd",
    "sites.rst": ".rst .rest",
    "sites.asciidoc": ".adoc .asciidoc",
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
_CONFLUENCE = re.compile(r"(?s)(?:<\?xml[^>]*>\s*)?+(?!<hibernate)(?=<).*?<ac:[a-z]")
_SPHINX = re.compile(r"\.\. (?<![^\n]\.\. )(?:_[\w-]+:\r?\n|[\w:-]+::\s)")  # some sites use .txt
_SEARCHED = 20_000  # bytes


def module_for(path: Path) -> str:
    """The name of the module in this package that reads the file."""
    if module := _MODULES.get(suffix := format_of(path)):
        return module
    if suffix != ".xml" and _UNSUPPORTED.fullmatch(suffix):
        raise _unsupported(f"{suffix} files")
    with open_bytes(path) as file:
        start = file.read(_SEARCHED).replace(b"\0", b"").decode("ascii", "ignore").lstrip()
    if _CONFLUENCE.match(start):
        return "html"
    if suffix == ".xml":
        raise _unsupported(".xml files")
    opening = start[:2000]
    for markup, pattern in (_OPENINGS | _MARKUP).items():
        if re.match(pattern, opening):
            if markup in _OPENINGS:
                return markup
            raise _unsupported(f"{markup} as a document")
    return "sites.rst" if suffix == ".txt" and _SPHINX.search(start) else "plain"


def is_page(path: Path) -> bool:
    """Whether the file is the source of a documentation page, which may include others."""
    try:
        is_known = format_of(path) in (*_MODULES, ".txt")
        return is_known and not path.is_dir() and module_for(path).startswith("sites.")
    except SynthError:
        return False


def _unsupported(what: str) -> Reject:
    remedy = "Unpack it, or save it as PDF, docx, HTML or text. Name a file of rows .jsonl."
    return Reject("unsupported_format", f"Synth does not read {what}. {remedy}")
