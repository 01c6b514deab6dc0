"""Markdown from a tree with trafilatura's tags. Its own would add emphasis and escapes."""

import re
from collections.abc import Iterator
from typing import Any

from synth.io.documents.reading import Reading
from synth.io.tables.table_text import table_as_text

_BLOCKS = {"head", "p", "list", "table", "quote", "div"}


def fenced(code: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", code))])
    return f"{fence}{language}\n{code}\n{fence}"


def markdown(tree: Any, reading: Reading) -> str:
    return "\n\n".join(filter(None, _blocks(tree, reading)))


def _blocks(parent: Any, reading: Reading) -> Iterator[str]:
    loose = parent.text or ""
    for node in parent:
        is_code = node.tag == "code" and (parent.tag == "body" or "\n" in _verbatim(node))
        holds_blocks = any(inner.tag in _BLOCKS for inner in node)
        if node.tag not in _BLOCKS and not is_code and not holds_blocks:
            loose += _inline(node) + (node.tail or "")
            continue
        yield _tidy(loose)
        loose = node.tail or ""
        if is_code:
            yield fenced(_verbatim(node))
        elif node.tag == "head":
            level = node.get("rend", "h2")[1:]
            name = " ".join(_inline(node).split())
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
    if sum(sum(map(bool, row)) > 1 for row in rows) < 2 or max(map(len, cells)) > 2000:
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
