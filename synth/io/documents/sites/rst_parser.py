"""Parses reStructuredText with docutils, which here opens no file and knows Sphinx's directives."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from docutils import frontend, nodes, utils
from docutils.parsers import rst
from docutils.parsers.rst import directives, roles, states
from docutils.statemachine import string2lines

from synth.io.documents.sites.directives import Directive
from synth.io.documents.sites.page import Page
from synth.io.documents.writing import NOTICES

_SETTINGS = {
    "file_insertion_enabled": False,
    "raw_enabled": False,
    "report_level": 5,  # a fault is a node of the tree, and is not printed
    "halt_level": 5,
    "line_length_limit": 10**9,
    "syntax_highlight": "none",
}
_LEFT_TO_DOCUTILS = ("replace", "unicode")
_LONGEST_INLINE = 10_000  # characters; docutils takes quadratic time on unclosed marks
_LOCK = threading.Lock()


class DirectiveNode(nodes.General, nodes.Element):
    """Has the attributes `directive` and `page`. Its children are the parsed body."""


class RoleNode(nodes.Inline, nodes.TextElement):
    """Has the attribute `role`."""


def parse(page: Page, text: str) -> nodes.document:
    settings = frontend.get_default_settings(rst.Parser)
    vars(settings).update(_SETTINGS, pages={"page": page})  # each by its name as a source
    document = utils.new_document("page", settings)
    inliner: Any = states.Inliner()
    parse_inline = inliner.parse
    inliner.parse = lambda text, *rest: (
        parse_inline(text, *rest) if len(text) < _LONGEST_INLINE else ([nodes.Text(text)], [])
    )
    with _own_markup():
        rst.Parser(inliner=inliner).parse(text, document)
    return document


@contextmanager
def _own_markup() -> Iterator[None]:
    """Swaps docutils' look-ups for a while, as Sphinx does: the whole process shares them."""
    with _LOCK:
        find_directive, find_role = directives.directive, roles.role

        def directive(name: str, *rest: Any) -> Any:
            return find_directive(name, *rest) if name in _LEFT_TO_DOCUTILS else (_AnyDirective, [])

        vars(directives)["directive"], vars(roles)["role"] = directive, lambda *_: (_any_role, [])
        try:
            yield
        finally:
            directives.directive, roles.role = find_directive, find_role


def _any_role(name: str, raw: str, text: str, *_: Any) -> tuple[list[nodes.Node], list[Any]]:
    is_verbatim = name.lower() in ("math", "code")
    return [RoleNode(raw, utils.unescape(text, is_verbatim), role=name or "code")], []


class _AnyDirective(rst.Directive):
    has_content = True  # and nothing else, so that docutils hands over all of its lines

    def run(self) -> list[nodes.Node]:
        pages = self.state.document.settings.pages
        page: Page = pages[self.state_machine.get_source_and_line(self.lineno)[0] or "page"]
        directive, body = self._read()
        if directive.includes_markup or (directive.name == "only" and not directive.is_for_print):
            is_standard = directive.argument.startswith("<")  # docutils' own lists of characters
            if directive.name == "only":
                self._insert(directive.body, page)
            elif not is_standard and (found := page.include(directive.argument, directive.excerpt)):
                self._insert(found.text, found)
            return []
        node = DirectiveNode(directive=directive, page=page)
        if directive.holds_markup:
            self.state.nested_parse(body, self.content_offset, node)
        if isinstance(self.state, states.SubstitutionDef):  # such as a picture in a sentence
            return [nodes.Text(directive.options.get("alt", ""))]
        return [node]

    def _read(self) -> tuple[Directive, Any]:
        """The directive, and its body with the source of each line."""
        first, _, rest = self.block_text.partition("\n")
        lines, argument = self.content, ""
        if first.partition("::")[2].strip() and lines:
            # An argument runs on to an option or an empty line.
            is_code = not Directive.of(self.name, "", []).holds_markup and self.name != "math"
            ends = (
                at
                for at, x in enumerate(lines)
                if at and (is_code or not x.strip() or x.lstrip().startswith(":"))
            )
            count = next(ends, len(lines))
            if self.name.lower() in NOTICES and not any(x.startswith(":class:") for x in lines[:3]):
                return Directive(self.name.lower(), "", {}, ""), lines
            argument, lines = " ".join(map(str.strip, lines[:count])), lines[count:]
        elif not rest.partition("\n")[0].strip():  # after an empty line, ":name:" is no option
            return Directive.of(self.name, "", ["", *lines]), lines
        directive = Directive.of(self.name, argument, list(lines))
        body = lines[directive.skipped :]
        body.disconnect()
        # Options may be indented less than the body.
        if margin := min((len(x) - len(x.lstrip()) for x in body if x.strip()), default=0):
            body.trim_left(margin)
            directive.body = "\n".join(body)
        return directive, body

    def _insert(self, text: str, page: Page) -> None:
        """Read on in `text`, so that its headings take their place among the page's."""
        pages = self.state.document.settings.pages
        pages[name := f"page {len(pages)}"] = page
        self.state_machine.insert_input(string2lines(text, convert_whitespace=True), name)
