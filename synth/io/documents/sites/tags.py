"""HTML and JSX tags in Markdown. An HTML parser would garble `a={b}`, and code between tags."""

import html
import re
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from synth.io.documents.writing import NOTICES, notice
from synth.text.blocks import between, code_spans

_BRACES = r"\{[^{}]*+\}"
for _ in range(6):  # as deep as a prop's value goes
    _BRACES = rf"\{{(?:[^{{}}]++|{_BRACES})*+\}}"
_NAME, _VALUE = r"""[^\s"'<>/={}`]++""", rf""""[^"]*+"|'[^']*+'|{_BRACES}|[^\s"'<>`]+?(?=\s|/?>)"""
_ATTRIBUTE = re.compile(rf"({_NAME})\s*+=\s*+({_VALUE})")
_TAG = re.compile(
    rf"<(/?)([A-Za-z][A-Za-z\d]*+(?:[.-][A-Za-z\d]++)*+|(?=>))"
    rf"((?:\s++(?:{_NAME}(?:\s*+=\s*+(?:{_VALUE}))?|{_BRACES}))*+)\s*+(/?)>"
)
_EMPTY = ("br", "hr", "img", "wbr", "input", "source", "col", "link", "meta", "embed", "track")
_RAW = ("script", "style")
# Classes by which a site shows a part to only some readers: "options-api", "linux-only".
_VARIANT = re.compile(
    r"(?!(?:sr|print|screen|mobile|desktop|light|dark|read|icon|text)-)"
    r"(?:([a-z\d-]+-(?:api|sdk|edition))|([a-z\d-]+)-only)"
    r"|(?:only|platform|os|edition)-(?!light|dark|print|screen)([a-z\d-]+)"
)
_ACRONYMS = {"api": "API", "sdk": "SDK", "macos": "macOS", "ios": "iOS", "cli": "CLI"}


class Tag(NamedTuple):
    name: str
    attributes: dict[str, str]  # an expression keeps its braces
    start: int
    end: int
    closes: bool
    is_empty: bool  # it needs no closing tag

    @property
    def is_component(self) -> bool:
        return (
            not self.name
            or (self.name[0].isupper() and not self.name.isupper())
            or "-" in self.name
        )

    @property
    def classes(self) -> list[str]:
        return (self.attributes.get("class") or self.attributes.get("className", "")).split()

    @property
    def variant(self) -> str:
        """Whom the element is for, if not for every reader."""
        for found in filter(None, map(_VARIANT.fullmatch, self.classes)):
            words = found[found.lastindex or 0].split("-")
            return " ".join(_ACRONYMS.get(word, word.title()) for word in words)
        return ""

    @property
    def title(self) -> str:
        """What the site shows above the element's content: a tab's label, or a note's kind."""
        names = ["label", "title", "header", "summary", "data-label"]
        names += [] if self.is_empty else ["name", "value", "path"]
        title = self.text_of(*names) if self.is_component else self.text_of("data-label")
        kinds = [self.name.lower()] if self.is_component else []
        kinds += [self.text_of("type"), *(x.rpartition("-")[2] for x in self.classes)]
        kind = next((x for x in kinds if x in NOTICES and x not in ("details", "summary")), "")
        return notice(kind, title)

    def text_of(self, *names: str) -> str:
        """The first of these attributes that is text, and no expression."""
        values = (self.attributes.get(name, "") for name in names)
        return next((x for x in values if x and not x.startswith("{")), "")

    def is_markup(self, source: str) -> bool:
        """Not so the `<name>` of "ssh <name>", or the `<T>` of "List<T>"."""
        return bool(
            self.closes or self.is_empty or self.attributes
        ) or self.name.lower() in _closed_names(source)


def tag_at(text: str, position: int) -> Tag | None:
    if not (found := _TAG.match(text, position)):
        return None
    attributes = {name: _plain(value) for name, value in _ATTRIBUTE.findall(f"{found[3]} ")}
    is_empty = bool(found[4]) or found[2] in _EMPTY
    return Tag(found[2], attributes, *found.span(), bool(found[1]), is_empty)


def _plain(value: str) -> str:
    if (
        value[0] == "{"
        and (inner := value[1:-1].strip())[:1] in ("'", '"')
        and inner[0] == inner[-1]
    ):
        value = inner
    return html.unescape(value[1:-1]) if value[0] in "'\"" else value


@lru_cache(8)
def closing_tags(text: str) -> dict[int, Tag]:
    """Each element's closing tag, by where the element starts. Tags in code do not count."""
    closing, opened = {}, defaultdict[str, list[int]](list)
    position = 0
    for start, end in between(code_spans(text, inline=True, indented=False), len(text)):
        position = max(position, start)
        while (at := text.find("<", position, end)) >= 0:
            position = at + 1
            if tag := tag_at(text, at):
                position, name = tag.end, tag.name.lower()
                if tag.closes and opened[name]:
                    closing[opened[name].pop()] = tag
                elif not (tag.closes or tag.is_empty or (name in _RAW and opened[name])):
                    opened[name].append(at)
    return closing


@lru_cache(8)
def _closed_names(text: str) -> set[str]:
    return {"p", "li", *(name.lower() for name in re.findall(r"</([\w.-]*)>", text))}
