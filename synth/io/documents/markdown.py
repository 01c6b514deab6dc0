"""Markdown from a tree with trafilatura's tags. Its own would add emphasis and escapes."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from synth.io.documents.html_code import MARK, Code
from synth.io.documents.reading import Reading
from synth.io.documents.writing import code_block, heading, item, paragraphs, table_text

_BLOCKS = {"head", "p", "list", "table", "quote", "div", "pre"}
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def markdown(tree: Any, reading: Reading, codes: Sequence[Code] = ()) -> str:
    """`codes` take the places of their marks."""
    for node in list(tree.iter()) if codes else ():
        if node.text and MARK.search(node.text):
            node.text, *parts = MARK.split(node.text)
            node[:0] = list(_code_nodes(node, parts, codes))
        if node.tail and MARK.search(node.tail) and node is not tree:
            tail, *parts = MARK.split(node.tail)
            node.tail = None
            for code in reversed(list(_code_nodes(node, parts, codes))):
                node.addnext(code)
            node.tail = tail
    return paragraphs(_blocks(tree, reading))


def _code_nodes(beside: Any, parts: list[str], codes: Sequence[Code]) -> Iterator[Any]:
    for number, after in zip(parts[::2], parts[1::2], strict=True):
        node = beside.makeelement("pre")
        text, language = codes[int(number)] if int(number) < len(codes) else ("", "")
        node.text, node.tail = _NOT_XML.sub("", text), after
        node.set("language", language)
        yield node


def _blocks(parent: Any, reading: Reading) -> Iterator[str]:
    loose = parent.text or ""
    for node in parent:
        is_code = node.tag == "code" and (parent.tag == "body" or "\n" in _verbatim(node))
        holds_blocks = any(inner.tag in _BLOCKS for inner in node.iterdescendants())
        if node.tag not in _BLOCKS and not is_code and not holds_blocks:
            loose += _inline(node) + (node.tail or "")
            continue
        yield _tidy(loose)
        loose = node.tail or ""
        if is_code or node.tag == "pre":
            yield code_block(_verbatim(node), node.get("language", ""))
        elif node.tag == "head":
            level = node.get("rend", "h2")[1:]
            yield heading(int(level) if level.isdigit() else 2, " ".join(_inline(node).split()))
        elif node.tag == "list":
            items = filter(None, ("\n".join(filter(None, _blocks(x, reading))) for x in node))
            ordered = node.get("rend") == "ol"
            yield "\n".join(item(f"{at}." if ordered else "-", x) for at, x in enumerate(items, 1))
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
        yield table_text(rows, reading.table_form)


def _inline(node: Any) -> str:
    if node.tag == "lb":
        return "\0"
    return (node.text or "") + "".join(_inline(child) + (child.tail or "") for child in node)


def _verbatim(node: Any) -> str:
    return _inline(node).replace("\0", "\n").strip("\n").rstrip()


def _tidy(text: str) -> str:
    return re.sub(r"(?: ?\x00)+ ?", "\n", re.sub(r"[ \t\r\n]+", " ", text)).strip()
