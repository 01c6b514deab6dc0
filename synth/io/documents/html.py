"""HTML: the main text as Markdown, found by trafilatura."""

import logging
import re
import warnings
from typing import Any

from lxml import etree, html

from synth.core.errors import require
from synth.core.records import Document, Meta, Reject
from synth.io.documents.html_meaning import hidden_in, keep_meaning
from synth.io.documents.html_styles import wrap_content
from synth.io.documents.markdown import markdown
from synth.io.documents.plain import decode
from synth.io.documents.reading import Reading

_MAX_ELEMENTS = 200_000  # trafilatura's time and memory grow faster than a page does
_EDIT_LINKS = "//span[@class='mw-editsection']|//a[@class='headerlink']"  # inside headings
_SHORT_PAGE = 20_000
_AS_TRAFILATURA = {"ul": "list", "ol": "list", "br": "lb", "pre": "code", "code": "span"}
_AS_TRAFILATURA |= dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6"), "head")
_AS_TRAFILATURA |= dict.fromkeys(("section", "article", "main", "aside", "blockquote"), "div")
_AS_TRAFILATURA |= dict.fromkeys(("header", "footer", "figure", "figcaption", "center"), "div")
_AS_TRAFILATURA |= dict.fromkeys(("dl", "dt", "dd", "details", "summary", "hr"), "div")
_EMPTY_TAG = re.compile(r"<(?!(?:br|hr|img|col|link|meta)\b)([\w:]+)((?:\s[^<>]*)?)/>")


def extract(data: bytes, reading: Reading) -> Document:
    with warnings.catch_warnings(action="ignore"):  # about its downloader, which is not used
        trafilatura = require("trafilatura", "clean")
    logging.getLogger("trafilatura").setLevel(logging.CRITICAL)
    page = decode(data)
    _check_size(page)
    # trafilatura takes a fragment for something other than HTML.
    tree = trafilatura.load_html(page if "<html" in page[:5000].lower() else f"<html>{page}</html>")
    if tree is None:
        return Document(text="")
    headlines = [" ".join(node.text_content().split()) for node in tree.iter("h1")]
    title = " ".join(tree.findtext(".//title", "").split()) or "".join(headlines[:1])
    keep_meaning(tree)
    _mark_article(tree)
    options = trafilatura.settings.Extractor(fast=True, comments=False, formatting=True)
    if short := len(page) < _SHORT_PAGE:  # else it takes a short result for a failure
        options.min_extracted_size = min(options.min_extracted_size, len(tree.text_content()) // 4)
    found = trafilatura.bare_extraction(tree, options=options, prune_xpath=_EDIT_LINKS)
    text = markdown(found.body, reading) if found else ""
    # A short page needs its headline. An h1 that does not open the title is the site's name.
    headline = max(filter(title.startswith, headlines), key=len, default="")
    if short and text and headline and f"# {headline}" not in text:
        text = f"# {headline}\n\n" + text.removeprefix(f"{headline}\n").lstrip("\n")
    return Document(text=text, meta=Meta(extra={"title": title} if title else {}))


def whole_page(page: str, reading: Reading, style_sheet: str | None = None) -> str:
    """All of a page as Markdown, for a chapter or a message, which has no site around it."""
    _check_size(page)
    # In XHTML, <a/> is an empty element. An HTML parser would leave it open.
    page = _EMPTY_TAG.sub(r"<\1\2></\1>", page)
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    tree = html.document_fromstring(f"<html>{page}</html>".encode(), parser)
    keep_meaning(tree, style_sheet)
    unseen = tree.iter("head", "title", "script", "style", "nav", "rt", "rp", "colgroup")
    for node in [*unseen, *hidden_in(tree)]:
        if node.getparent() is not None:
            node.drop_tree()
    for caption in tree.xpath("//table/caption"):
        caption.tag = "p"
        caption.getparent().addprevious(caption)
    etree.strip_tags(tree, "thead", "tbody", "tfoot", "body")
    for node in tree.iter():
        node.set("rend", node.tag)
        node.tag = _AS_TRAFILATURA.get(node.tag, node.tag)
    tree.tag = "body"
    return markdown(tree, reading)


def _check_size(page: str) -> None:
    if page.count("<") - page.count("</") > _MAX_ELEMENTS:
        raise Reject("too_large", f"It has over {_MAX_ELEMENTS:,} elements. Split it.")


def _mark_article(tree: Any) -> None:
    """Wrap a plain page's content in <article>, or trafilatura would keep only its paragraphs."""
    if tree.xpath("//article or //main or count(//div) > count(//p) + 10"):
        return  # marked, or no plain page
    path = "(//h1|//h2|//h3)[following-sibling::p|following-sibling::ul|following-sibling::ol]"
    headings = tree.xpath(path)
    if headings and 2 * tree.xpath(f"count({path}/../p)") >= tree.xpath("count(//p)"):
        around = set(headings[-1].iterancestors())
        holder = next(node for node in headings[0].iterancestors() if node in around)
        wrap_content(holder, "article")
