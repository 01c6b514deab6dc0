"""Confluence's macros as plain HTML: those of its storage format, and of its exported pages."""

import html
import re
from typing import Any

from synth.io.documents.writing import NOTICES, label, notice

_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.S)
_SIGNS = {"tick": "✓", "cross": "✗", "warning": "⚠"}
_NAMES = ("ri:content-title", "ri:filename", "ri:username", "ri:space-key", "ri:value")
_UNSEEN = (
    "ac:placeholder",
    "ac:task-id",
    "ac:task-uuid",
    "ac:image",
    "ac:adf-fallback",
    "ac:adf-attribute",
)
_BLOCKS = (
    "ac:layout",
    "ac:layout-section",
    "ac:layout-cell",
    "ac:rich-text-body",
    "ac:adf-content",
)


def is_storage_format(page: str) -> bool:
    return "<ac:" in page


def without_cdata(page: str) -> str:
    """An HTML parser would take a macro's code for a comment."""
    return _CDATA.sub(lambda found: html.escape(found[1]), page)


def expand_macros(tree: Any) -> None:
    """Rewrite the storage format's elements in place, the inner ones first."""
    for node in reversed([x for x in tree.iter() if str(x.tag).startswith(("ac:", "time"))]):
        if node.tag in ("ac:structured-macro", "ac:macro"):
            _macro(node)
        elif node.tag == "ac:link":
            names = (x.get(name) for x in node.iter() for name in _NAMES if x.get(name))
            _become(
                node, "span", node.text_content().strip() or next(names, node.get("ac:anchor", ""))
            )
        elif node.tag == "ac:emoticon":
            _become(
                node, "span", _SIGNS.get(node.get("ac:name"), node.get("ac:emoji-fallback", ""))
            )
        elif node.tag == "time":
            _become(node, "span", node.text_content() or node.get("datetime", ""))
        elif node.tag == "ac:task-status":
            _become(node, "span", "[x] " if node.text == "complete" else "[ ] ")
        elif node.tag in _UNSEEN:
            _become(node, "span", "")
        elif node.tag in (*_BLOCKS, "ac:task-list", "ac:task"):
            node.tag = {"ac:task-list": "ul", "ac:task": "li"}.get(node.tag, "div")


def _macro(node: Any) -> None:
    name, settings = node.get("ac:name", ""), {}
    for setting in [x for x in node if x.tag in ("ac:parameter", "ac:default-parameter")]:
        settings[setting.get("ac:name", "")] = setting.text_content().strip()
        setting.drop_tree()
    title = settings.get("title", "")
    if name in ("status", "jira"):
        _become(node, "span", title or settings.get("key", ""))
    elif name in ("include", "excerpt-include"):  # the other page is a document of its own
        _become(node, "p", f'See "{settings.get("", "")}".')
    elif not len(node):  # a table of contents, an anchor, a list of pages
        _become(node, "span", "")
    else:
        for body in (x for x in node if x.tag == "ac:plain-text-body"):
            body.tag = "pre"
            body.set("data-lang", settings.get("language", "html" if name == "html" else ""))
        node.tag = "div"
        node.attrib.clear()
        _head(node, notice(name, title) if name in NOTICES else title or settings.get("label", ""))


def open_exported_macros(tree: Any) -> None:
    """Unfold what an exported page hides, and name the notes that it tells apart by colour."""
    for node in tree.xpath(
        "//div[contains(@class, 'expand-') or contains(@class, 'confluence-information-macro-')]"
    ):
        names = node.get("class").split()
        if "expand-control" in names:
            _become(node, "p", label(node.text_content()))
        elif "expand-content" in names or "expand-container" in names:
            node.attrib.clear()
        elif "confluence-information-macro" in names:
            kinds = (x.rpartition("-")[2].replace("information", "info") for x in names)
            node.attrib.clear()
            _head(node, notice(next((x for x in kinds if x in NOTICES), "")))


def _become(node: Any, tag: str, text: str) -> None:
    node.clear(keep_tail=True)
    node.tag, node.text = tag, text


def _head(node: Any, words: str) -> None:
    if words:
        node.insert(0, node.makeelement("p"))
        node[0].text, node[0].tail, node.text = label(words), node.text, None
