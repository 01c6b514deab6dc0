"""Data-Juicer's mappers for source files: code, HTML and LaTeX."""

import re
from typing import Literal

import lxml.html

from synth.curate.cleaning.draft import Draft
from synth.curate.cleaning.operators import Mapper

_OPENING_COMMENTS = re.compile(r"\A(?:(?://|#|--)[^\n]*(?:\n|\Z)|\n)+")
_BACK_MATTER = re.compile(r"\\(?:appendix|bibliography\{|begin\{(?i:references|thebibliography)\})")
_HEADING = re.compile(r"\\(?:chapter|part|(?:sub){0,2}section|(?:sub)?paragraph)\*?[\[{]")
_MACRO = re.compile(
    r"\\(?:newcommand\*?\{(\\[A-Za-z\d]+)\}|def\s*(\\[A-Za-z\d]+)\s*)\{(.*)\}$", re.M
)


class CleanCopyrightMapper(Mapper):
    """Cuts the first block comment if it is a copyright notice. With none, opening comments."""

    def map(self, draft: Draft) -> str:
        before, _, rest = draft.text.partition("/*")
        comment, is_closed, after = rest.partition("*/")
        if not is_closed:
            return _OPENING_COMMENTS.sub("", draft.text)
        return before + after if "copyright" in comment.lower() else draft.text


class CleanHtmlMapper(Mapper):
    def map(self, draft: Draft) -> str:
        marked = re.sub("<(?:li|ol)>", "\n*", draft.text)
        page = lxml.html.document_fromstring(f"<body>{marked}")
        for hidden in page.xpath("//script|//style"):
            hidden.drop_tree()
        return str(page.text_content())


class RemoveBibliographyMapper(Mapper):
    def map(self, draft: Draft) -> str:
        return _BACK_MATTER.split(draft.text, 1)[0]


class RemoveCommentsMapper(Mapper):
    doc_type: Literal["tex"] | list[Literal["tex"]] = "tex"
    inline: bool = True
    multiline: bool = True

    def map(self, draft: Draft) -> str:
        text = re.sub(r"(?m)^%.*\n?", "", draft.text) if self.multiline else draft.text
        return re.sub(r"(?<=[^\\\n])%.+", "", text) if self.inline else text


class RemoveHeaderMapper(Mapper):
    drop_no_head: bool = True

    def map(self, draft: Draft) -> str:
        if first := _HEADING.search(draft.text):
            return draft.text[first.start() :]
        return "" if self.drop_no_head else draft.text


class ExpandMacroMapper(Mapper):
    """Expands macros without arguments, in one pass, so that a recursive one cannot grow."""

    def map(self, draft: Draft) -> str:
        macros = {new or old: value for new, old, value in _MACRO.findall(draft.text)}
        return re.sub(r"\\[A-Za-z\d]+", lambda use: macros.get(use[0], use[0]), draft.text)
