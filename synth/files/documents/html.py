"""HTML: the main text as Markdown, found by trafilatura."""

import logging
import re
import warnings
from collections.abc import Iterator
from typing import Any

from synth.errors import require
from synth.files.documents.plain import decode
from synth.files.documents.reading import Reading
from synth.files.tables.table_text import table_as_text
from synth.records import Document, Meta, Reject

_MAX_ELEMENTS = 200_000  # trafilatura's time and memory grow faster than a page does
_EDIT_LINKS = "//span[@class='mw-editsection']|//a[@class='headerlink']"  # inside headings
_SHORT_PAGE = 20_000
_BLOCKS = {"head", "p", "list", "table", "quote", "div"}


def extract(data: bytes, reading: Reading) -> Document:
    with warnings.catch_warnings(action="ignore"):  # about its downloader, which is not used
        trafilatura = require("trafilatura", "clean")
    logging.getLogger("trafilatura").setLevel(logging.CRITICAL)
    page = decode(data)
    if page.count("<") - page.count("</") > _MAX_ELEMENTS:
        raise Reject("too_large", f"It has over {_MAX_ELEMENTS:,} elements. Split it.")
    # trafilatura takes a fragment for something other than HTML.
    tree = trafilatura.load_html(page if "<html" in page[:5000].lower() else f"<html>{page}</html>")
    if tree is None:
        return Document(text="")
    headlines = [" ".join(node.text_content().split()) for node in tree.iter("h1")]
    title = " ".join(tree.findtext(".//title", "").split()) or "".join(headlines[:1])
    _mark_article(tree)
    options = trafilatura.settings.Extractor(fast=True, comments=False, formatting=True)
    if short := len(page) < _SHORT_PAGE:  # else it takes a short result for a failure
        options.min_extracted_size = min(options.min_extracted_size, len(tree.text_content()) // 4)
    found = trafilatura.bare_extraction(tree, options=options, prune_xpath=_EDIT_LINKS)
    text = "\n\n".join(filter(None, _blocks(found.body, reading))) if found else ""
    # A short page needs its headline. An h1 that does not open the title is the site's name.
    headline = max(filter(title.startswith, headlines), key=len, default="")
    if short and text and headline and f"# {headline}" not in text:
        text = f"# {headline}\n\n" + text.removeprefix(f"{headline}\n").lstrip("\n")
    return Document(text=text, meta=Meta(extra={"title": title} if title else {}))


def _mark_article(tree: Any) -> None:
    """Wrap a plain page's content in <article>, or trafilatura would keep only its paragraphs."""
    if tree.xpath("//article or //main or count(//div) > count(//p) + 10"):
        return  # marked, or no plain page
    path = "(//h1|//h2|//h3)[following-sibling::p|following-sibling::ul|following-sibling::ol]"
    headings = tree.xpath(path)
    if headings and 2 * tree.xpath(f"count({path}/../p)") >= tree.xpath("count(//p)"):
        around = set(headings[-1].iterancestors())
        holder = next(node for node in headings[0].iterancestors() if node in around)
        article = holder.makeelement("article")
        article.extend(list(holder))
        article.text, holder.text = holder.text, None
        holder.append(article)


def _blocks(parent: Any, reading: Reading) -> Iterator[str]:
    """Markdown blocks from trafilatura's tree. Its own Markdown would add emphasis and escapes."""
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
