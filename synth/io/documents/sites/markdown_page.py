"""Markdown and MDX as their site shows them, written as plain Markdown."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from textwrap import dedent
from typing import Any

from markdown_it.tree import SyntaxTreeNode

from synth.core.records import Document, Meta, Reject
from synth.io.documents.html import whole_page
from synth.io.documents.sites.directives import Directive, shown
from synth.io.documents.sites.markdown_code import shown_code
from synth.io.documents.sites.markdown_includes import included_block, included_code, with_includes
from synth.io.documents.sites.markdown_inline import shown_inline
from synth.io.documents.sites.markdown_rules import DEEPEST, block_parser
from synth.io.documents.sites.page import Page
from synth.io.documents.sites.tags import Tag
from synth.io.documents.writing import (
    code_block,
    heading,
    item,
    label,
    labelled,
    notice,
    paragraphs,
    table_text,
)
from synth.text.blocks import ANCHOR
from synth.text.front_matter import front_matter

_PLAIN = ("paragraph", "heading", "bullet_list", "ordered_list", "list_item", "fence", "formula")
_DIRECTIVE = re.compile(r"\{([\w:-]+)\}(.*)")
_CHUNKS = ("r", "python", "julia", "bash", "sh", "sql", "js", "ojs", "dot")  # R Markdown's {r}
_IS_MYST = re.compile(r"(?:```|:::)\{[a-z-]{4,}\}|^\([\w-]+\)=$", re.M)
_LABELLED = re.compile(r"^\(([\w:./-]+)\)=\s+#+ +(.+)", re.M)
_IMPORTED = re.compile(r"""import\s+(\w+)[^"'\n]*["'](?:!*raw-loader!)?([^"'?]+)""")
_ALERT = re.compile(r"\[!(\w+)\][+-]? *([^\n]*)\n?")
_CELL = re.compile(r"(?:\\.?|``.{1,300}?``|`[^`]{1,300}`|[^|])*+")
_UNSEEN = {
    "script",
    "style",
    "head",
    "svg",
    "iframe",
    "video",
    "audio",
    "object",
    "noscript",
    "nav",
    "form",
}
_CONTROLS = re.compile(r"<(?:button|input|select|textarea)\b|\{\{")


def read(page: Page) -> Document:
    title = front_matter(page.text).title
    text = paragraphs(_page_blocks(page))
    text += "\n" if text and page.text.endswith("\n") else ""
    return Document(text=text, meta=Meta(extra={"title": title} if title else {}))


def _page_blocks(page: Page, depth: int = 0) -> list[str]:
    source = with_includes(page)
    source = source[front_matter(source).end :]
    is_mdx = ".mdx" in page.path.name.lower()
    env = {"source": source, "is_mdx": is_mdx, "is_myst": bool(_IS_MYST.search(source))}
    env["titles"] = {name.lower(): title for name, title in _LABELLED.findall(source)}
    return _Writer(page, env, depth=depth, has_indented_code=not is_mdx).blocks(source)


@dataclass(frozen=True)
class _Writer:
    page: Page
    env: dict[str, Any]  # the parser's, with the page's link definitions
    imports: dict[str, str] = field(default_factory=dict)  # MDX's files, by name
    depth: int = 0
    has_indented_code: bool = True
    is_terminal: bool = False
    lines: Sequence[str] = ()  # of the text that is being read

    def blocks(self, source: str) -> list[str]:
        tokens = block_parser(self.has_indented_code).parse(source, self.env)
        for token in tokens:
            if token.map and self.depth + token.level >= DEEPEST - 1:
                opening = source.split("\n")[token.map[0]].strip()[:60]
                raise Reject(
                    "too_large", f"It is nested {DEEPEST} deep at {opening!r}. Flatten it."
                )
        inner = replace(self, depth=self.depth + 1, lines=source.split("\n"))
        return inner._sequence(SyntaxTreeNode(tokens).children)

    def _text(self, source: str) -> str:
        return paragraphs(self.blocks(source))

    def _inline(self, source: str) -> str:
        return shown_inline(source.strip(), self.env)

    def _sequence(self, nodes: Sequence[SyntaxTreeNode]) -> list[str]:
        """Plain blocks with no empty line between them stay so."""
        found: list[str] = []
        was_plain, open_tab = False, -1
        for node in nodes:
            if node.type == "marker" and not node.meta["kind"] and open_tab == len(found):
                found.pop()  # the label of a tab with nothing in it
            parts = [part for part in self._block(node) if part]
            is_plain = (
                node.type in _PLAIN
                and bool(parts)
                and not (node.type == "fence" and parts[0][0] != "`")
            )
            if was_plain and is_plain and node.map and self.lines[node.map[0] - 1].strip(" \t>"):
                found[-1] += f"\n{parts.pop(0)}"
            found += parts
            was_plain = is_plain
            open_tab = len(found) if parts and node.meta.get("kind") == "tab" else -1
        return found

    def _inside(self, node: SyntaxTreeNode) -> str:
        return paragraphs(self._sequence(node.children))

    def _block(self, node: SyntaxTreeNode) -> Iterator[str]:
        match node.type:
            case "paragraph" | "dt":
                yield self._inline(node.children[0].content)
            case "heading":
                name = self._inline(ANCHOR.sub("", node.children[0].content))
                yield name if "\n" in node.children[0].content else heading(int(node.tag[1]), name)
            case "list_item":
                yield item(node.info + node.markup, self._inside(node))
            case "dl":
                yield from self._definitions(node)
            case "blockquote":
                yield self._quotation(node)
            case "footnote_reference":
                yield f"[^{node.meta['label']}]: {self._inside(node)}"
            case "hr":
                yield node.markup[0] * 3
            case "code_block":
                yield code_block(node.content)
            case "fence":
                yield self._fence(node.content.removesuffix("\n"), node.info.strip())
            case "formula":
                yield node.content.strip()
            case "rows":
                header, _, *rows = node.content.split("\n")
                yield table_text(
                    [self._cells(x) for x in (header, *rows)], self.page.reading.table_form
                )
            case "marker":
                yield label(self._inline(node.meta["title"]))
            case "box":
                body = self.blocks(node.meta["body"])
                yield from (
                    [label(self._inline(node.meta["title"])), *body]
                    if body or not node.meta["is_tab"]
                    else ()
                )
            case "generated":
                self.page.note_generated(node.meta["name"])
            case "script":
                self.imports.update(_IMPORTED.findall(node.content))
            case "include":
                found = included_block(node.meta["mark"], self.page)
                yield from (
                    _page_blocks(found, self.depth) if isinstance(found, Page) else [found or ""]
                )
            case "element":
                inside = replace(self, has_indented_code=False)
                yield from inside._element(node.meta["tag"], node.meta["inner"], node.meta["whole"])
                yield from inside.blocks(node.meta["rest"])
            case _:
                yield self._inside(node)

    def _definitions(self, node: SyntaxTreeNode) -> Iterator[str]:
        for part in node.children:
            yield label(next(self._block(part))) if part.type == "dt" else self._inside(part)

    def _quotation(self, node: SyntaxTreeNode) -> str:
        text = self._inside(node)
        if alert := _ALERT.match(text):  # GitHub's "> [!NOTE]"
            return labelled(notice(alert[1], alert[2]), text[alert.end() :].strip("\n"))
        return text and "\n".join(f"> {line}" if line else ">" for line in text.split("\n"))

    def _cells(self, row: str) -> list[str]:
        row, cells = row.strip(), []
        position = int(row.startswith("|"))
        while position < len(row) and (cell := _CELL.match(row, position)):
            cells.append(shown_inline(cell[0].strip().replace("\\|", "|"), self.env, in_cell=True))
            position = cell.end() + 1
        return cells or [""]

    def _fence(self, code: str, info: str) -> str:
        if info == "mdx-code-block":
            self.env["is_mdx"] = True
            return replace(self, has_indented_code=False)._text(code)
        named = _DIRECTIVE.fullmatch(info)
        if info in ("eval_rst", "{eval-rst}"):
            from synth.io.documents.sites.rst import as_markdown

            return as_markdown(self.page, code)
        if not named or named[1] in _CHUNKS:
            return shown_code(code, info, self.page, self.is_terminal)
        lines = code.split("\n")
        if lines[0] == "---" and "---" in lines[1:]:  # options in YAML
            end = lines.index("---", 1)
            lines[: end + 1] = [x if x.startswith(" ") else f":{x}" for x in lines[1:end] if x]
        directive = Directive.of(named[1], named[2], lines)
        if directive.includes_markup:
            found = self.page.include(directive.argument, directive.excerpt)
            return paragraphs(_page_blocks(found, self.depth)) if found else ""
        if directive.name == "list-table":
            body = self._list_table(directive.body)
        else:
            body = self._text(directive.body) if directive.holds_markup else ""
        return shown(directive, body, self._inline, self.page)

    def _list_table(self, source: str) -> str:
        tree = SyntaxTreeNode(block_parser(True).parse(source, self.env))
        rows = [row.children for listed in tree.children for row in listed.children]
        if not rows or any([x.type for x in row] != ["bullet_list"] for row in rows):
            return self._text(source)
        inner = replace(self, depth=self.depth + 1, lines=source.split("\n"))
        cells = [[inner._inside(cell) for cell in row[0].children] for row in rows]
        return table_text(cells, self.page.reading.table_form)

    def _element(self, tag: Tag, inner: str, whole: str) -> list[str]:
        name, has_code = tag.name.lower(), "```" in inner or "~~~" in inner
        is_widget = not has_code and "demo" in tag.classes and _CONTROLS.search(inner)
        if tag.closes or name in _UNSEEN or is_widget:
            return []
        if (address := self.imports.get(tag.name, "")).endswith((".md", ".mdx")):
            return _page_blocks(found, self.depth) if (found := self.page.include(address)) else []
        if tag.name in ("CodeBlock", "Code"):
            return [self._code_component(tag, inner)]
        if re.fullmatch("h[1-6]", name):
            return [heading(int(name[1]), self._inline(inner))]
        if tag.name == "summary":
            return [label(self._inline(inner))]
        if inner and not has_code and tag.name in ("table", "ul", "ol", "dl", "pre"):
            text = whole_page(whole, self.page.reading)
            return self.blocks(text) if "](" in text and name != "pre" else [text]
        body = replace(self, is_terminal=self.is_terminal or "termy" in tag.classes).blocks(inner)
        body = body or [self._inline(tag.text_of("description", "text"))]
        title = self._inline(tag.title)
        if tag.variant:
            return list(_for_variant(tag.variant, body))
        return [label(title), *body] if any(body) or not tag.is_empty else [title]

    def _code_component(self, tag: Tag, inner: str) -> str:
        language, title = tag.text_of("language", "lang"), tag.text_of("title")
        code = tag.attributes.get("code") or inner.strip()
        expression = code[1:-1].strip() if code.startswith("{") and code.endswith("}") else ""
        if address := self.imports.get(expression):
            return included_code(self.page, address, None, language, title)
        if len(expression) > 1 and expression[0] == expression[-1] in "`'\"":
            return code_block(re.sub(r"\\([`$\\])", r"\1", expression[1:-1]), language, title)
        return self._text(inner) if "```" in inner else code_block(dedent(inner), language, title)


def _for_variant(name: str, blocks: list[str]) -> Iterator[str]:
    """Each paragraph says whom it is for, since a passage may start or end at any of them."""
    is_said = False
    for block in filter(None, blocks):
        first, gap, rest = block.partition("\n")
        if re.match(r"#+ ", block):
            yield f"{re.sub(r' [*]+$', '', first)} ({name}){gap}{rest}"  # a star referred to it
        elif is_structure := bool(re.match(r"```|[|>]|\$\$|[-*+] |\d+[.)] ", block)):
            yield block if is_said else labelled(name, block)
        else:
            yield f"({name}) {block}"
        is_said = block.startswith("#") or not is_structure
