"""AsciiDoc as Asciidoctor and Antora show it, written as Markdown.

The parser is our own, and follows Asciidoctor's: a line decides which block starts there. Those
for Python are under the GPL, or not yet stable.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from textwrap import dedent

from synth.core.records import Document, Reject
from synth.io.documents.formulas import delimited
from synth.io.documents.html import whole_page
from synth.io.documents.sites.asciidoc_inline import shown_inline
from synth.io.documents.sites.asciidoc_lines import (
    DELIMITER,
    ENTRY,
    Attributes,
    Preprocessor,
    closing_of,
    settings_of,
    underlined_level,
)
from synth.io.documents.sites.asciidoc_tables import table_cells
from synth.io.documents.sites.page import Page
from synth.io.documents.writing import (
    backticked,
    code_block,
    heading,
    item,
    labelled,
    notice,
    paragraphs,
    table_text,
)

_HEADING = re.compile(r"(={1,6}|#{1,6})[ \t]+(\S.*)")
_SETTINGS = re.compile(r"\[(?:\[[\w:.-]+(?:,[^\]]*)?\]|([\w.#%{,\"'].*)?)\]")
_TITLE = re.compile(r"\.(\.?[^\s.].*)")
_NOTES = ("NOTE", "TIP", "IMPORTANT", "WARNING", "CAUTION")
_NOTE = re.compile(rf"({'|'.join(_NOTES)}):[ \t]+")
_ITEM = re.compile(
    r"[ \t]*+(?:(?P<marker>-|\*{1,5}|\.{1,5}|\d{1,9}\.|<(?:\d{1,3}|\.)>)[ \t]+(?=\S)"
    r"|(?!//)(?P<term>\S.{0,200}?)(?P<colons>:{2,4}|;;)(?:[ \t]+|$))(?P<text>.*)"
)
_UNSEEN = re.compile(r"(?:image|video|audio|toc)::.*\]|'{3,}|<<<|---|\*\*\*|\+")
_ANCHORED = re.compile(r"^\[(?:\[|#|id=\"?)([\w:-]+)[^\n]*\n=+ +(.+)", re.M)
_DEEPEST = 40


def read(page: Page) -> Document:
    lines = list(Preprocessor(page).lines(page))
    titles = dict(_ANCHORED.findall("\n".join(lines)))
    return Document(text=_Parser(lines, page, Attributes(page), titles).text())


@dataclass
class _Parser:
    lines: Sequence[str]
    page: Page
    attributes: Attributes
    titles: dict[str, str] = field(default_factory=dict)
    depth: int = 0
    at: int = 0

    def text(self) -> str:
        blocks = []
        while self.at < len(self.lines):
            blocks.append(self._block())
        return paragraphs(blocks)

    def _nested(self, lines: Sequence[str]) -> str:
        if self.depth > _DEEPEST:
            raise Reject(
                "too_large", f"It is nested {_DEEPEST} deep at {self._peek(-1)!r}. Flatten it."
            )
        return replace(self, lines=lines, depth=self.depth + 1, at=0).text()

    def _peek(self, ahead: int = 0) -> str:
        return self.lines[self.at + ahead].rstrip() if self.at + ahead < len(self.lines) else ""

    def _inline(self, text: str) -> str:
        return shown_inline(text, self.attributes, self.titles)

    def _block(self, markers: tuple[str, ...] = ()) -> str:
        """The next block, with the lines above it that set its title and style.

        `markers` are those of the lists that it is in.
        """
        title, settings = "", dict[str, str]()
        while self.at < len(self.lines):
            line = self._peek()
            if entry := ENTRY.fullmatch(line):
                self.attributes.enter(entry)
            elif found := _SETTINGS.fullmatch(line):
                own = settings_of(self.attributes.filled(found[1] or ""))
                own["1"] = re.split("[#.%]", own.get("1", ""))[0]
                settings |= {name: value for name, value in own.items() if value}
            elif found := _TITLE.fullmatch(line):
                title = found[1]
            elif line and not _is_comment(line):
                break
            self.at += 1
        body, style = self._body(settings, markers), settings.get("1", "")
        title = self._inline(title or settings.get("title", ""))
        if style in ("quote", "verse") and settings.get("2"):
            body += f"\n\n— {self._inline(settings['2'])}"
        return body and labelled(notice(style, title) if style in _NOTES else title, body)

    def _body(self, settings: dict[str, str], markers: tuple[str, ...]) -> str:
        line, style = self._peek(), settings.get("1", "")
        if not line or _UNSEEN.fullmatch(line):
            self.at += 1
            return ""
        if DELIMITER.fullmatch(line):
            return self._delimited(line, settings)
        if found := _HEADING.fullmatch(line):
            return self._heading(len(found[1]), found[2].removesuffix(f" {found[1]}"), 1)
        if level := underlined_level(line, self._peek(1)):
            return self._heading(level, line, 2)
        if style not in ("source", "listing", "literal") and _ITEM.fullmatch(line):
            return self._list(markers, settings.get("start", "1"))
        lines = self._paragraph(bool(markers))
        if style in ("source", "listing", "literal") or (line[0] in " \t" and style != "normal"):
            return self._code(dedent("\n".join(lines)), settings)
        text = "\n".join(x.strip() for x in lines if not _is_comment(x))
        if note := _NOTE.match(text):
            settings["1"], text = note[1], text[note.end() :]
        return "" if style == "comment" else self._inline(text)

    def _heading(self, level: int, name: str, length: int) -> str:
        is_first = self.depth == 0 and not any(
            x and x[0] not in ":/[" for x in self.lines[: min(self.at, 50)]
        )
        self.at += length
        text = heading(level + int(self.attributes["leveloffset"]), self._inline(name))
        for _ in range(2 if level == 1 and is_first else 0):  # the author, and the revision
            line = self._peek()
            self.at += line[:1].isalnum() and len(line) < 200 and not line.endswith((".", "。"))
        return text

    def _paragraph(self, in_list: bool) -> Sequence[str]:
        start = self.at
        self.at += 1
        while (
            (line := self._peek())
            and not DELIMITER.fullmatch(line)
            and not _SETTINGS.fullmatch(line)
        ):
            if in_list and (line == "+" or _ITEM.fullmatch(line)):
                break
            self.at += 1
        return self.lines[start : self.at]

    def _delimited(self, delimiter: str, settings: dict[str, str]) -> str:
        start, closing = self.at + 1, closing_of(delimiter)
        ends = (at for at in range(start, len(self.lines)) if self.lines[at].rstrip() == closing)
        self.at = next(ends, len(self.lines)) + 1
        lines, style = self.lines[start : self.at - 1], settings.get("1", "")
        if delimiter[0] == "/" or style == "comment":
            return ""
        if delimiter[1:4] == "===" and delimiter[0] != "=":
            rows = [
                [self._cell(*cell) for cell in row]
                for row in table_cells(lines, delimiter, settings)
            ]
            return table_text(rows, self.page.reading.table_form)
        if style in ("stem", "latexmath", "asciimath"):
            return delimited("\n".join(lines), is_block=True)
        if delimiter[0] == "+" or style == "pass":
            return whole_page("\n".join(lines), self.page.reading)
        if delimiter[0] == "`":
            settings["2"] = delimiter.lstrip("` ").partition(",")[0]
        if (delimiter[0] in "-.`" and delimiter != "--") or style in (
            "source",
            "listing",
            "literal",
        ):
            return self._code("\n".join(lines), settings)
        return self._nested(lines)

    def _code(self, code: str, settings: dict[str, str]) -> str:
        if re.search("attributes|normal", settings.get("subs", "")):
            code = self.attributes.filled(code)
        default = (
            self.attributes.get("source-language", "") if settings.get("1") == "source" else ""
        )
        return code_block(code, settings.get("2") or settings.get("language") or default)

    def _cell(self, text: str, style: str) -> str:
        if style in ("l", "m"):
            return backticked(" ".join(text.strip("`+").split("\n")))
        if style == "a" or "\n" in text:
            return self._nested([x if style == "a" else x.strip() for x in text.split("\n")])
        return self._inline(text)

    def _list(self, outer: tuple[str, ...], start: str = "1") -> str:
        if len(outer) > _DEEPEST:
            raise Reject(
                "too_large", f"It is nested {_DEEPEST} deep at {self._peek()!r}. Flatten it."
            )
        marker, items = _marker_of(self._peek()), []
        number = int(start) if start.isdecimal() and len(start) < 9 else 1
        while _marker_of(self._peek()) == marker and (found := _ITEM.fullmatch(self._peek())):
            rest = [x.strip() for x in self._paragraph(in_list=True)[1:] if not _is_comment(x)]
            text = self._inline("\n".join(filter(None, [found["text"], *rest])))
            more = list(self._attached((*outer, marker), needs_text=not text))
            is_tight = len(more) == 1 and bool(re.match(r"(?:-|\d+\.) ", more[0]))
            body = "\n".join([text, *more]).strip() if is_tight else paragraphs([text, *more])
            if found["term"]:
                term = self._inline(found["term"])
                items.append(
                    labelled(term, body) if more or not text else item("-", f"{term}: {text}")
                )
            else:
                items.append(item("-" if marker[0] in "-*" else f"{number}.", body))
            number += 1
        return ("\n\n" if any("\n\n" in x for x in items) else "\n").join(filter(None, items))

    def _attached(self, markers: tuple[str, ...], needs_text: bool) -> Iterator[str]:
        """The blocks and inner lists that belong to the item that was just read."""
        while self.at < len(self.lines):
            if not (line := self._peek()):
                self.at += 1
                continue
            if line == "+":
                self.at += 1
            elif marker := _marker_of(line):
                if marker in markers:
                    return
            elif line[0] not in " \t" and not (needs_text and line[0].isalnum()):
                return
            elif needs_text:  # a term's meaning may be indented
                yield self._inline("\n".join(x.strip() for x in self._paragraph(in_list=True)))
                needs_text = False
                continue
            needs_text = False
            if block := self._block(markers):
                yield block


def _is_comment(line: str) -> bool:
    return line.startswith("//") and not line.startswith("///")


def _marker_of(line: str) -> str:
    """What all items of one list have in common, or nothing for a line that is no item."""
    found = (
        None
        if _HEADING.fullmatch(line) or _TITLE.fullmatch(line) or ENTRY.fullmatch(line)
        else _ITEM.fullmatch(line)
    )
    return re.sub(r"\d+", "1", found["marker"] or found["colons"]) if found else ""
