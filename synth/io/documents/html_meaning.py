"""Rewrites what a page says through markup as text, before extraction would lose or garble it."""

import re
from collections import defaultdict
from typing import Any

from lxml import etree

from synth.io.documents.formulas import Script, delimited, from_mathml, local_name, scripted
from synth.io.documents.html_styles import apply_styles
from synth.io.documents.writing import backticked

_FORMULA_FRAME = re.compile(r"katex|MathJax|mwe-math|mjx-", re.I)
_FOLDING = re.compile(r"accordion|faq|collaps", re.I)
_NOTICE = re.compile(r"\b(?:admonition|callout|warning|caution|danger|important|note|tip)\b", re.I)
_ALERT = re.compile(r"\b(?:alert|notice)-(?:warning|danger|info)\b")
_TOGGLES = "//a[@aria-expanded or @data-toggle]"
_AROUND = ("nav", "header", "footer", "form")
_SCRIPTS: dict[str, Script] = {"sup": "^", "sub": "_"}
_FORMULA_PICTURE = re.compile(r"\b(?:la)?tex\b|\bmath\b", re.I)
_TICKS, _CROSSES = {"check", "checkmark", "tick", "yes"}, {"times", "xmark", "cross", "close"}
_LONGEST_MERGED, _LONGEST_SIGN, _WIDEST_SPAN = 200, 30, 64


def keep_meaning(tree: Any, style_sheet: str | None = None) -> None:
    """Rewrite `tree` in place. Only a book comes with a `style_sheet`."""
    apply_styles(tree, style_sheet or "")
    _write_formulas(tree)
    roles, hidden = _by_role(tree, style_sheet is not None), hidden_in(tree)
    unseen = [node for node in hidden if node.tag == "span"]
    for node in [*tree.iter("del", "s", "strike"), *unseen, *roles["pagebreak"]]:
        _replace(node, "")
    for mark in roles["noteref"]:
        _replace(mark, f"[{mark.text_content().strip().strip('[]')}]")
    for raised in list(tree.iter("sup")):
        is_fraction = (raised.tail or "").strip() in ("/", "⁄")
        if is_fraction and getattr(raised.getnext(), "tag", "") == "sub":  # as in 1 1/2
            raised.tag = raised.getnext().tag = "span"
            raised.text = f" {raised.text or ''}"
    _write_pictures(tree)
    for node in reversed(list(tree.iter(*_SCRIPTS))):  # the inner ones first
        _replace(node, _script(node))
    for node in tree.xpath("//code[not(ancestor::code)]"):
        text = node.text_content()
        if "\n" not in text and text.strip():
            node.clear(keep_tail=True)
            node.tag, node.text = "span", backticked(text.strip())
    _unfold(tree, hidden)
    for button in tree.iter("button"):
        around = button.getparent()
        if around.tag in ("p", "li") and (around.text or "").strip():  # named in a sentence
            button.tag = "span"
    for panel in [*roles["tabpanel"], *roles["alert"]]:
        if _is_content(panel) and panel.xpath("ancestor::article|ancestor::main"):
            _reveal(panel)
    for listed in list(tree.iter("ol")):
        _number(listed)
    for node in tree.iter("aside", "div", "section", "p"):
        name = f"{node.get('class', '')} {node.get('role', '')}"
        if len(name) > 1 and (_NOTICE.search(name) or _ALERT.search(name)) and _is_content(node):
            _reveal(node)
    for table in list(tree.iter("table")):
        _simplify(table)


def hidden_in(tree: Any) -> list[Any]:
    styles = (x for x in tree.xpath("//@style") if "display:none" in x.replace(" ", ""))
    return [attribute.getparent() for attribute in (*tree.xpath("//@hidden"), *styles)]


def _by_role(tree: Any, is_book: bool) -> dict[str, list[Any]]:
    """The elements for each ARIA role or, in a book, each epub:type too."""
    nodes = defaultdict(list)
    for roles in tree.xpath("//@*[name()='role' or name()='epub:type']" if is_book else "//@role"):
        for role in roles.split():
            nodes[role.removeprefix("doc-")].append(roles.getparent())
    return nodes


def _replace(node: Any, text: str) -> None:
    if node.getparent() is not None:
        node.clear(keep_tail=True)
        node.text = text
        node.drop_tag()


def _write_formulas(tree: Any) -> None:
    for source in [x for x in tree.iter("script") if x.get("type", "").startswith("math/tex")]:
        while (drawn := source.getprevious()) is not None and not (drawn.tail or "").strip():
            if not _FORMULA_FRAME.search(drawn.get("class") or ""):
                break
            drawn.drop_tree()
        _replace(source, delimited(source.text or "", "display" in source.get("type")))
    for formula in list(tree.iter("math", "mml:math", "m:math")):
        text = delimited(from_mathml(formula), formula.get("display") == "block")
        # KaTeX, MathJax and Wikipedia put a drawing of the formula beside its hidden MathML.
        frames = [formula]
        for outer in formula.iterancestors():
            name = f"{local_name(outer)} {outer.get('class', '')}"
            is_frame = _FORMULA_FRAME.search(name) and outer.tag not in ("p", "div", "body")
            if not is_frame or len(outer.findall(f".//{formula.tag.rpartition(':')[2]}")) > 1:
                break
            frames.append(outer)
        _replace(frames[-1], text)


def _write_pictures(tree: Any) -> None:
    """A picture's alternative text may be a formula, or all that a table's cell holds."""
    for picture in [x for x in tree.iter("img") if x.get("alt", "").strip()]:
        text, cell = picture.get("alt").strip(), next(picture.iterancestors("td"), None)
        if _FORMULA_PICTURE.search(picture.get("class", "")) or re.search(r"\\[a-z]{2}", text):
            _replace(picture, delimited(text.strip("$"), is_block=False))
        elif cell is not None and len(text) < _LONGEST_SIGN and not cell.text_content().strip():
            _replace(picture, text)
    for cell in [x for x in tree.iter("td") if len(x)]:
        for drawing in list(cell.iter("svg")):
            drawing.set("title", drawing.get("title") or drawing.findtext("title") or "")
            del drawing[:]
        if not cell.text_content().strip():
            cell.text = next(filter(None, map(_sign, cell.iter(etree.Element))), "")


def _sign(icon: Any) -> str:
    """What an icon says to a screen reader, or else what its name shows it to be."""
    if words := (icon.get("aria-label") or icon.get("title") or "").strip()[:_LONGEST_SIGN]:
        return str(words)
    if icon.get("type") == "checkbox":
        return "✗" if icon.get("checked") is None else "✓"
    names = set(re.split(r"[\W_]+", f"{icon.get('class', '')} {icon.get('src', '')}".lower()))
    return "✓" if names & _TICKS else "✗" if names & _CROSSES else ""


def _number(listed: Any) -> None:
    """A list that goes on from an earlier one keeps its numbers."""
    if (start := listed.get("start", "1")) != "1" and start.isdecimal() and len(start) < 6:
        for number, item in enumerate(listed.findall("li"), int(start)):
            _reveal(item)
            opening = item if item.tag == "p" or (item.text or "").strip() else item[0]
            opening.text = f"{number}. {(opening.text or '').lstrip()}"
        listed.tag = "div"


def _script(node: Any) -> str:
    text = str(node.text_content())
    links = [*node.iter("a"), *node.iterancestors("a")]
    if node.tag == "sup" and any("#" in link.get("href", "") for link in links):
        return f"[{text.strip()}]" if text.strip().isalnum() else text  # a note's mark
    return scripted(text, _SCRIPTS[node.tag], node.tail or "")


def _unfold(tree: Any, hidden: list[Any]) -> None:
    """Open accordions and tabs. A question is often a button, and its answer is hidden."""
    for opener in [*tree.iter("button", "summary"), *tree.xpath(_TOGGLES)]:
        around = [opener, *opener.iterancestors()][:3]
        is_folding = any(_FOLDING.search(node.get("class") or "") for node in around)
        asks = opener.text_content().strip().endswith(("?", "？"))
        is_menu = "nav" in (opener.get("class") or "") or not opener.text_content().strip()
        if is_menu or not (asks or is_folding) or not _is_content(opener):
            continue
        # The panel follows the opener, or the heading that holds it.
        panels = (x for node in around for x in node.itersiblings(etree.Element))
        if (panel := next(panels, None)) is not None:
            for node in [panel, *panel.iterfind("div"), *around[1:]]:
                if node.tag in ("div", "section", "details", "dd"):
                    _reveal(node)
            opener.attrib.clear()
            opener.tag = "span" if re.fullmatch(r"h\d|p|dt", around[1].tag) else "p"
    for panel in (node for node in hidden if node.tag in ("div", "dd") and _is_content(node)):
        names = " ".join(node.get("class") or "" for node in (panel, panel.getparent()))
        if _FOLDING.search(names) and "nav" not in names:
            _reveal(panel)


def _is_content(node: Any) -> bool:
    return next(node.iterancestors(*_AROUND), None) is None and node.getparent() is not None


def _reveal(node: Any) -> None:
    node.attrib.clear()
    is_text = not any(inner.tag in ("p", "div", "ul", "ol", "table", "pre") for inner in node)
    node.tag = "p" if is_text else "div"


def _simplify(table: Any) -> None:
    """Give each row all its cells, and make a cell's list its lines."""
    if table.find(".//table") is not None and not table.xpath("tr/th|*/tr/th"):
        return  # a layout
    for inner in reversed(table.findall(".//table")):
        rows = (" ".join(cell.text_content().strip() for cell in row) for row in inner.iter("tr"))
        _replace(inner, f" {'; '.join(rows)} ")
    is_data = bool(table.xpath(".//tr[2] and .//tr/*[2]"))  # else it may frame a menu
    pending: dict[int, tuple[str, int]] = {}  # by column: a text, and the rows that still lack it
    for row in table.iter("tr"):
        cells, rebuilt = [cell for cell in row if cell.tag in ("td", "th")], list[Any]()
        while cells or len(rebuilt) in pending:
            if held := pending.pop(column := len(rebuilt), None):
                rebuilt.append(_cell(row, held[0]))
                pending |= {column: (held[0], held[1] - 1)} if held[1] > 1 else {}
                continue
            cell = _with_lines(cells.pop(0)) if is_data else cells.pop(0)
            across, down = (_span(cell, name) for name in ("colspan", "rowspan"))
            text = cell.text_content().strip() if across * down > 1 else ""
            text = text if len(text) <= _LONGEST_MERGED else ""
            is_caption = not (rebuilt or cells)
            rebuilt += [cell, *(_cell(row, "" if is_caption else text) for _ in range(across - 1))]
            pending |= {column + at: (text, down - 1) for at in range(across if down > 1 else 0)}
        if len(rebuilt) > len(row):
            row[:] = rebuilt


def _span(cell: Any, name: str) -> int:
    value = cell.attrib.pop(name, "").strip()
    return min(max(int(value), 1), _WIDEST_SPAN) if value.isdecimal() and len(value) < 9 else 1


def _cell(row: Any, text: str) -> Any:
    cell = row.makeelement("td")
    cell.text = text
    return cell


def _with_lines(cell: Any) -> Any:
    if cell.find(".//li") is not None and len(cell.text_content()) < 2000:
        for item in list(cell.iter("li")):
            item.append(item.makeelement("br"))
        etree.strip_tags(cell, "ul", "ol", "li", "div", "a")
    return cell
