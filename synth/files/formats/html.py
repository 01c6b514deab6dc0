"""HTML: the main text as Markdown, found by trafilatura."""

import logging
import re
from collections.abc import Iterator
from typing import Any

from synth.errors import require
from synth.files.formats import Reading, Unreadable
from synth.files.formats.plain import decode
from synth.files.table_text import table_as_text
from synth.records import Document, Meta

_MAX_ELEMENTS = 200_000  # trafilatura's time and memory grow faster than a page does
_BLOCKS = {"head", "p", "list", "table", "quote", "div"}


def extract(data: bytes, reading: Reading) -> Document:
    trafilatura = require("trafilatura", "clean")
    logging.getLogger("trafilatura").setLevel(logging.CRITICAL)
    page = decode(data)
    if page.count("<") - page.count("</") > _MAX_ELEMENTS:
        raise Unreadable("too_large", f"It has over {_MAX_ELEMENTS:,} elements. Split it.")
    # trafilatura takes a fragment for something other than HTML.
    tree = trafilatura.load_html(page if "<html" in page[:5000].lower() else f"<html>{page}</html>")
    if tree is None:
        return Document(text="")
    title = " ".join((tree.findtext(".//title") or tree.xpath("string(//h1)")).split())
    found = trafilatura.bare_extraction(
        tree, fast=True, include_comments=False, include_formatting=True
    )
    text = "\n\n".join(filter(None, _blocks(found.body, reading))) if found else ""
    return Document(text=text, meta=Meta(extra={"title": title} if title else {}))


def _blocks(parent: Any, reading: Reading) -> Iterator[str]:
    """Walks trafilatura's tree. Its own Markdown would add emphasis marks and escapes."""
    loose = parent.text or ""
    for node in parent:
        is_code = node.tag == "code" and (parent.tag == "body" or "\n" in _verbatim(node))
        if node.tag not in _BLOCKS and not is_code:
            loose += _inline(node) + (node.tail or "")
            continue
        yield _tidy(loose)
        loose = node.tail or ""
        if is_code:
            yield f"```\n{_verbatim(node)}\n```"
        elif node.tag == "head":
            level = node.get("rend", "h2")[1:]
            name = " ".join(_inline(node).split()).rstrip("¶")
            yield name and "#" * (int(level) if level.isdigit() else 2) + " " + name
        elif node.tag == "list":
            items = filter(None, ("\n".join(filter(None, _blocks(x, reading))) for x in node))
            ordered = node.get("rend") == "ol"
            yield "\n".join(
                (f"{number}. " if ordered else "- ") + item.replace("\n", "\n  ")
                for number, item in enumerate(items, 1)
            )
        elif node.tag == "table":
            yield from _table(node, reading)
        else:
            yield from _blocks(node, reading)
    yield _tidy(loose)


def _table(table: Any, reading: Reading) -> Iterator[str]:
    rows = [["\n".join(filter(None, _blocks(cell, reading))) for cell in row] for row in table]
    rows = [row for row in rows if any(row)]
    cells = [cell for row in rows for cell in row]
    if len(rows) < 2 or max(map(len, rows)) < 2 or max(map(len, cells)) > 2000:
        yield from cells  # the page's layout, not data
    else:
        yield table_as_text(rows, reading.table_form)


def _inline(node: Any) -> str:
    if node.tag == "lb":
        return "\0"
    return (node.text or "") + "".join(_inline(child) + (child.tail or "") for child in node)


def _verbatim(node: Any) -> str:
    return _inline(node).replace("\0", "\n").strip("\n").rstrip()


def _tidy(text: str) -> str:
    return re.sub(r"(?: ?\x00)+ ?", "\n", re.sub(r"[ \t\r\n]+", " ", text)).strip()
