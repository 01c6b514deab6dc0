"""Turns what a page says through styles into the tags that say the same: sup, sub and del."""

import re
from collections import defaultdict
from typing import Any

from synth.files.documents.symbols import in_font

_TELLING = re.compile(r"vertical-align:(super|sub)\b|(line-through)|font-family:\W?(symbol)\b")
_TAGS = {"super": "sup", "sub": "sub", "line-through": "del"}
_ONE_CLASS = re.compile(r"\w*\.([\w-]+)")
_COMMENT = re.compile(r"/\*(?:[^*]|\*(?!/))*+(?:\*/)?")


def apply_styles(tree: Any, sheet: str = "") -> None:
    """From style attributes, and from rules for one class in the page's own styles or `sheet`."""
    by_class = _telling_classes("\n".join([sheet, *tree.xpath("//style/text()")]))
    for node in tree.xpath("//*[@style or @face" + " or @class" * bool(by_class) + "]"):
        looks = _looks(f"{node.get('style', '')};font-family:{node.get('face', '')}")
        looks = looks.union(*(by_class.get(name, ()) for name in node.get("class", "").split()))
        if "symbol" in looks and node.text:
            node.text = in_font(node.text, "Symbol")
        is_inline = node.tag in ("span", "a", "font", "small", "i", "em", "b", "strong")
        for look in sorted(looks - {"symbol"}, reverse=True):
            if is_inline or look == "line-through":
                _wrap_content(node, _TAGS[look])


def _looks(declarations: str) -> set[str]:
    found = _TELLING.findall("".join(declarations.lower().split()))
    return {"".join(groups) for groups in found}


def _telling_classes(css: str) -> dict[str, set[str]]:
    classes = defaultdict(set)
    for rule in _COMMENT.sub("", css).split("}"):
        selectors, _, declarations = rule.rpartition("{")
        for selector in selectors.split(",") if (looks := _looks(declarations)) else ():
            if found := _ONE_CLASS.fullmatch(selector.strip()):
                classes[found[1]] |= looks
    return classes


def _wrap_content(node: Any, tag: str) -> None:
    inner = node.makeelement(tag)
    inner.extend(list(node))
    inner.text, node.text = node.text, None
    node.append(inner)
