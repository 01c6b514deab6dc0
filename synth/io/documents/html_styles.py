"""Turns what a page says through styles into the tags that say the same: sup, sub and del."""

import re
from collections import defaultdict
from itertools import chain
from typing import Any

from synth.io.documents.symbols import in_font

_TELLING = re.compile(r"vertical-align:(super|sub)\b|(line-through)|font-family:\W?(symbol)\b")
_HINTS = (":su", ": su", "line-through", "ymbol")  # far quicker to look for than the above
_LONGEST_RULE = 1000
_TAGS = {"super": "sup", "sub": "sub", "line-through": "del"}
_ONE_CLASS = re.compile(r"\w*\.([\w-]+)")
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.S)


def apply_styles(tree: Any, sheet: str = "") -> None:
    """From style attributes, and from rules for one class in the page's own styles or `sheet`."""
    by_class = _telling_classes("\n".join([sheet, *tree.xpath("//style/text()")]))
    styled = (x for x in tree.xpath("//@style|//font/@face") if _may_tell(x))
    names = tree.xpath("//@class") if by_class else ()
    classed = (x for x in names if not by_class.keys().isdisjoint(x.split()))
    for node in dict.fromkeys(x.getparent() for x in chain(styled, classed)):
        looks = _looks(f"{node.get('style', '')};font-family:{node.get('face', '')}")
        looks = looks.union(*(by_class.get(name, ()) for name in node.get("class", "").split()))
        if "symbol" in looks and node.text:
            node.text = in_font(node.text, "Symbol")
        is_inline = node.tag in ("span", "a", "font", "small", "i", "em", "b", "strong")
        for look in sorted(looks - {"symbol"}, reverse=True):
            if is_inline or look == "line-through":
                wrap_content(node, _TAGS[look])


def _may_tell(css: str) -> bool:
    return any(map(css.lower().__contains__, _HINTS))


def _looks(declarations: str) -> set[str]:
    found = _TELLING.findall("".join(declarations.lower().split()))
    return {"".join(groups) for groups in found}


def _telling_classes(css: str) -> dict[str, set[str]]:
    """It reads only the rules around a hint, since a page may have thousands."""
    classes, css = defaultdict[str, set[str]](set), _COMMENT.sub("", css)
    for found in (x for hint in _HINTS for x in re.finditer(hint, css)):
        before = css[max(0, found.start() - _LONGEST_RULE) : found.start()].rpartition("}")[2]
        rule = before + css[found.start() : found.start() + _LONGEST_RULE].partition("}")[0]
        for selector in rule.rpartition("{")[0].split(",") if (looks := _looks(rule)) else ():
            if named := _ONE_CLASS.fullmatch(selector.strip()):
                classes[named[1]] |= looks
    return classes


def wrap_content(node: Any, tag: str) -> None:
    """Move all that `node` holds into one new child element."""
    inner = node.makeelement(tag)
    inner.extend(list(node))
    inner.text, node.text = node.text, None
    node.append(inner)
