"""A fenced block as a site shows it: the code, its language and its title."""

import html
import re
from functools import partial

from synth.io.documents.sites.excerpts import numbered_lines
from synth.io.documents.sites.markdown_includes import included_code, settings_in
from synth.io.documents.sites.page import Page
from synth.io.documents.writing import fenced, labelled

_LANGUAGE = re.compile(r"(?:\{ *\.?)?([A-Za-z][\w+#-]*+)(?!=)")
_TAB_TITLE = re.compile(r"(?:^|[ }])\[([^\]]+)\]")
# Comments that tell the highlighter which lines to stress. No reader of the site sees them.
_STRESS = re.compile(
    r" (?://|#|<!--|/\*|--) ?\[!code (?:focus|highlight|hl|error|warning|word)[^\]\n]{0,50}\]"
    r"(?: ?(?:-->|\*/))?$"
    r"|^[ \t]*+(?://|#|<!--|\{?/\*) ?highlight-(?:next-line|start|end) ?(?:-->|\*/\}?)?(?:\n|\Z)",
    re.M,
)
_COLOURS = re.compile(r"</?(?:font|span|b|u|i)(?: [^<>]*)?>")


def shown_code(code: str, info: str, page: Page, is_terminal: bool = False) -> str:
    """`info` is the rest of the opening line. Termynal's terminals take HTML for their colours."""
    language = found[1] if (found := _LANGUAGE.match(info)) else ""
    settings, tab = settings_in(info), _TAB_TITLE.search(info[:500])
    title = settings.get("title") or settings.get("filename") or (tab[1] if tab else "")
    if settings.get("file") and not code.strip():  # remark-code-import
        address, _, ranges = settings["file"].removeprefix("<rootDir>").partition("#")
        excerpt = partial(numbered_lines, ranges=ranges) if ranges else None
        return included_code(page, address, excerpt, language, title)
    if is_terminal:
        code = html.unescape(_COLOURS.sub("", code))
    if language not in ("md", "markdown", "mdx"):  # which may show how to write them
        code = _STRESS.sub("", code)
    return labelled(title, fenced(code, language)) if code.strip() else ""
