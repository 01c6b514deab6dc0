"""reStructuredText as Sphinx shows it: docutils' tree, written as Markdown."""

from collections.abc import Iterator
from typing import Any

from docutils import nodes

from synth.core.records import Document
from synth.io.documents.sites.directives import role_text, shown
from synth.io.documents.sites.merged_cells import unmerged
from synth.io.documents.sites.page import Page
from synth.io.documents.sites.rst_parser import DirectiveNode, RoleNode, parse
from synth.io.documents.writing import (
    backticked,
    code_block,
    heading,
    item,
    labelled,
    paragraphs,
    table_text,
    unwrapped,
)

_PAGE_SETTINGS = ("orphan", "tocdepth", "nosearch", "nocomments", "no-search")
_ERROR = 3  # from this level on, the text that a message quotes is nowhere else in the tree


def read(page: Page) -> Document:
    return Document(text=as_markdown(page, page.text))


def as_markdown(page: Page, text: str) -> str:
    return _Writer(page, parse(page, text)).text()


class _Writer:
    def __init__(self, page: Page, document: Any) -> None:
        self._page, self._document = page, document
        self._language = ""  # of a block after "::"
        self._substituted: dict[str, str] = {}
        self._titles: dict[str, str] = {}
        labels: list[str] = []
        for node in document.findall(nodes.Element):
            if isinstance(node, nodes.title) and labels:
                self._titles |= dict.fromkeys(labels, self._inline(node))
            if isinstance(node, nodes.target):
                labels += node["names"]
            elif not isinstance(node, nodes.section):
                labels = []

    def text(self) -> str:
        return self._blocks(self._document, 0)

    def _blocks(self, parent: Any, depth: int = 6) -> str:
        return paragraphs(self._block(node, depth) for node in parent.children)

    def _block(self, node: Any, depth: int) -> str:
        match node:
            case DirectiveNode():
                return self._directive(node)
            case nodes.section():
                return self._blocks(node, depth + 1)
            case nodes.title():
                return heading(depth, self._inline(node))
            case nodes.system_message():
                quoted = node.findall(nodes.literal_block) if node["level"] >= _ERROR else ()
                return paragraphs(code_block(x.astext(), "text") for x in quoted)
            case nodes.comment() | nodes.substitution_definition() | nodes.target() | nodes.label():
                return ""
            case nodes.literal_block():
                return code_block(node.astext(), self._language)
            case nodes.doctest_block():
                return code_block(node.astext(), "pycon")
            case nodes.table():
                rows = unmerged(_cells(node))
                has_header = node.next_node(nodes.thead) is not None
                return self._table(rows if has_header else [[], *rows])
            case nodes.footnote() | nodes.citation():
                return f"[^{_mark(node['names'])}]: {self._blocks(node)}"
            case nodes.line_block():
                return "\n".join(self._block(line, depth) for line in node.children)
            case nodes.TextElement() | nodes.Text():
                return self._inline(node).strip()
            case nodes.Sequential():
                items = [x for x in self._items(node) if x]
                return ("\n\n" if any("\n\n" in x for x in items) else "\n").join(items)
        return self._blocks(node, depth)

    def _items(self, listed: Any) -> Iterator[str]:
        for number, entry in enumerate(listed.children, listed.get("start", 1)):
            if isinstance(entry, nodes.list_item):
                marker = f"{number}." if isinstance(listed, nodes.enumerated_list) else "-"
                yield item(marker, self._blocks(entry))
                continue
            *terms, meaning = entry.children  # of a list of terms, fields or options
            name, *kinds = map(self._inline, terms)
            if isinstance(entry, nodes.option_list_item):
                name = backticked(terms[0].astext())
            name += f" ({', '.join(kinds)})" if kinds else ""
            text = self._blocks(meaning)
            if name not in _PAGE_SETTINGS:
                is_prose = meaning.children and isinstance(meaning[0], nodes.paragraph)
                yield item("-", f"{name}: {text}" if is_prose else labelled(name, text))

    def _directive(self, node: Any) -> str:
        directive = node["directive"]
        if directive.name == "highlight":
            self._language = directive.argument.replace("none", "text")
        rows = [
            row[0].children
            for listed in node.children[:1]
            for row in listed.children
            if _is_row(row)
        ]
        is_table = directive.name == "list-table" and rows and len(rows) == len(node[0])
        body = self._table(rows) if is_table else self._blocks(node)
        return shown(directive, body, self._line, node["page"])

    def _table(self, rows: list[list[Any]]) -> str:
        texts = [[self._blocks(cell) if cell else "" for cell in row] for row in rows]
        return table_text(texts, self._page.reading.table_form)

    def _line(self, text: str) -> str:
        """A directive's argument, which may have inline markup."""
        if not any(mark in text for mark in "`|*\\"):
            return text
        return (
            "".join(map(self._inline, parse(self._page, f"\\ {text}").findall(nodes.paragraph)))
            or text
        )

    def _inline(self, node: Any) -> str:
        match node:
            case nodes.Text():
                return unwrapped(node.astext())
            case RoleNode():
                return role_text(node["role"], unwrapped(node.astext()), self._titles)
            case nodes.literal():
                return backticked(node.astext().replace("\n", " "))
            case nodes.substitution_reference():
                return self._substitution(node)
            case nodes.footnote_reference() | nodes.citation_reference():
                return f"[^{_mark([node.get('refname', '')])}]"
            case nodes.system_message():
                return ""
        text = "".join(map(self._inline, node.children))
        mark = {"strong": "**", "emphasis": "*"}.get(node.tagname, "")
        return f"{mark}{text}{mark}"

    def _substitution(self, node: Any) -> str:
        """One that the site's build defines, such as |version|, stays as it is written."""
        key = node["refname"].lower()
        if key not in self._substituted:
            self._substituted[key] = f"|{node.astext()}|"  # it may refer to itself
            if name := self._document.substitution_names.get(key):
                self._substituted[key] = self._inline(self._document.substitution_defs[name])
        self._page.spend(len(self._substituted[key]))
        return self._substituted[key]


def _mark(names: list[str]) -> str:
    return "".join(names[:1]) or "*"


def _is_row(node: Any) -> bool:
    return (
        isinstance(node, nodes.list_item)
        and len(node) == 1
        and isinstance(node[0], nodes.bullet_list)
    )


def _cells(table: Any) -> Iterator[list[tuple[Any, int, int]]]:
    for part in (x for group in table.children for x in group.children):
        for row in part.children:
            yield [(x, x.get("morecols", 0) + 1, x.get("morerows", 0) + 1) for x in row.children]
