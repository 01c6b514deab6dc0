"""HTML: the main text as Markdown, found by trafilatura."""

import copy
import logging
import re
import warnings
from typing import Any

from lxml import etree, html

from synth.core.errors import require
from synth.core.records import Document, Meta, Reject
from synth.io.documents import confluence
from synth.io.documents.html_code import Code, take_code
from synth.io.documents.html_meaning import hidden_in, keep_meaning
from synth.io.documents.html_sites import drop_anchors, keep_sections, label_tabs, main_part
from synth.io.documents.html_styles import wrap_content
from synth.io.documents.markdown import markdown
from synth.io.documents.plain import decode
from synth.io.documents.reading import Reading
from synth.io.documents.writing import label

_MAX_ELEMENTS = 200_000  # trafilatura's time and memory grow faster than a page does
_EDIT_LINKS = "//span[@class='mw-editsection']|//a[@class='headerlink']"  # inside headings
_ONLY_LISTS = "not(//p|//article|//main) and (//h1|//h2|//h3) and (//dd|//li[not(.//a)]|//pre)"
_SHORT_PAGE = 20_000
_AS_TRAFILATURA = {"ul": "list", "ol": "list", "br": "lb", "code": "span"}
_AS_TRAFILATURA |= dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6"), "head")
_AS_TRAFILATURA |= dict.fromkeys(("section", "article", "main", "aside", "blockquote"), "div")
_AS_TRAFILATURA |= dict.fromkeys(("header", "footer", "figure", "figcaption", "center"), "div")
_AS_TRAFILATURA |= dict.fromkeys(("dl", "dt", "dd", "details", "summary", "hr"), "div")
_EMPTY_TAG = re.compile(r"<(?!(?:br|hr|img|col|link|meta)\b)([\w:-]+)((?:\s[^<>]*)?)/>")


def extract(data: bytes, reading: Reading) -> Document:
    with warnings.catch_warnings(action="ignore"):  # about its downloader, which is not used
        trafilatura = require("trafilatura", "clean")
    logging.getLogger("trafilatura").setLevel(logging.CRITICAL)
    page = decode(data)
    _check_size(page)
    is_fragment = "<html" not in page[:5000].lower()
    if is_stored := confluence.is_storage_format(page):
        page = _with_closing_tags(confluence.without_cdata(page))
    # trafilatura takes a fragment for something other than HTML.
    tree = trafilatura.load_html(f"<html>{page}</html>" if is_fragment else page)
    if tree is None:
        return Document(text="")
    if is_stored:
        confluence.expand_macros(tree)
    drop_anchors(tree)
    main = tree if is_stored and is_fragment else main_part(tree, page)
    headlines = [" ".join(node.text_content().split()) for node in tree.iter("h1")]
    title = " ".join(tree.findtext(".//title", "").split()) or "".join(headlines[:1])
    if main is not None:
        text = _all_of(_alone(main), reading)
    else:
        text = _main_text(trafilatura, tree, len(page) < _SHORT_PAGE, reading)
    # A short page needs its headline. An h1 that does not open the title is the site's name.
    headline = max(filter(title.startswith, headlines), key=len, default="")
    if (
        len(page) < _SHORT_PAGE
        and text
        and headline
        and f"# {headline}" not in text.replace("`", "")
    ):
        text = f"# {headline}\n\n" + text.removeprefix(f"{headline}\n").lstrip("\n")
    return Document(text=text, meta=Meta(extra={"title": title} if title else {}))


def _main_text(trafilatura: Any, tree: Any, is_short: bool, reading: Reading) -> str:
    is_outline = is_short and tree.xpath(_ONLY_LISTS)  # trafilatura would run it into one line
    if is_outline:
        for node in tree.xpath("//header|//footer|//aside"):
            node.drop_tree()
        return _all_of(tree, reading)
    codes = _prepared(tree)
    keep_sections(tree)
    _mark_article(tree)
    options = trafilatura.settings.Extractor(fast=True, comments=False, formatting=True)
    if is_short:  # else it takes a short result for a failure
        options.min_extracted_size = min(options.min_extracted_size, len(tree.text_content()) // 4)
    found = trafilatura.bare_extraction(tree, options=options, prune_xpath=_EDIT_LINKS)
    return markdown(found.body, reading, codes) if found else ""


def whole_page(page: str, reading: Reading, style_sheet: str | None = None) -> str:
    """All of a page as Markdown, for a chapter or a message, which has no site around it."""
    _check_size(page)
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    tree = html.document_fromstring(f"<html>{_with_closing_tags(page)}</html>".encode(), parser)
    return _all_of(tree, reading, style_sheet)


def _with_closing_tags(page: str) -> str:
    """In XHTML, <a/> is an empty element. An HTML parser would leave it open."""
    return _EMPTY_TAG.sub(r"<\1\2></\1>", page)


def _alone(node: Any) -> Any:
    """A tree of its own for an element."""
    tree = html.Element("html")
    node.tail = None
    tree.append(copy.deepcopy(node))
    tree[0].tag = "div"
    return tree


def _prepared(tree: Any, style_sheet: str | None = None) -> list[Code]:
    """Rewrite what the tree says through markup as text, and take its code out."""
    confluence.open_exported_macros(tree)
    label_tabs(tree)
    codes = take_code(tree)
    keep_meaning(tree, style_sheet)
    return codes


def _all_of(tree: Any, reading: Reading, style_sheet: str | None = None) -> str:
    codes = _prepared(tree, style_sheet)
    unseen = tree.iter(
        "head", "title", "script", "style", "nav", "rt", "rp", "colgroup", "svg", "button"
    )
    for node in [*unseen, *hidden_in(tree)]:
        if node.getparent() is not None:
            node.drop_tree()
    for caption in tree.xpath("//table/caption"):
        caption.tag = "p"
        caption.getparent().addprevious(caption)
    for terms in list(tree.iter("dl")):
        _as_list(terms)
    etree.strip_tags(tree, "thead", "tbody", "tfoot", "body")
    for node in tree.iter():
        node.set("rend", node.tag)
        node.tag = _AS_TRAFILATURA.get(node.tag, node.tag)
    tree.tag = "body"
    return markdown(tree, reading, codes)


def _as_list(terms: Any) -> None:
    """Terms with a short meaning each become items such as "Jib: the small sail"."""
    pairs = list(zip(terms[::2], terms[1::2], strict=False))
    if 2 * len(pairs) == len(terms) and all(
        (term.tag, meaning.tag) == ("dt", "dd") and len(meaning.xpath(".//p|.//li|.//dd|.//tr")) < 2
        for term, meaning in pairs
    ):
        terms.tag = "ul"
        for term, meaning in pairs:
            etree.strip_tags(meaning, "p")
            meaning.text = f"{label(term.text_content())} {meaning.text or ''}"
            meaning.tag = "li"
            terms.remove(term)
    else:
        for term in terms.iterfind("dt"):
            term[:], term.text = [], label(term.text_content())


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
