"""Takes a page's blocks of code out before extraction, which would reflow them."""

import re
from collections.abc import Iterator
from typing import Any

MARK = re.compile(r"⟦(\d+):x*⟧")
Code = tuple[str, str]  # the text, and its language
_LINE_NUMBERS = re.compile(
    r"(?:^|\s)(?:linenos?|linenodiv|lnt?|line-?num(?:ber)?|line-numbers-(?:rows|wrapper)|gutter|rouge-gutter"
    r"|hljs-ln-numbers|blob-num|copybtn|code-annotation-anchor)(?:\s|$)|[lL]ineNumber_|react-syntax-highlighter-line-number"
)
_LINE = re.compile(r"(?:^|\s)(?:line|token-line|code-line|cm-line|ec-line)(?:\s|$)")
_LANGUAGE = re.compile(
    r"(?:\b(?:language|lang|highlight(?:-source)?)-|brush: *)(?!default|none)([A-Za-z][\w+#-]*)"
)
_FRAME = re.compile(r"highlight|code|language-|listing|literal|content|preformatted", re.I)
_LONGEST_STAND_IN = 2000


def take_code(tree: Any) -> list[Code]:
    """Put a mark in the place of each `pre`. It is as long as the code, which extraction weighs."""
    for table in [x for x in tree.iter("table") if x.find(".//pre") is not None]:
        cells = table.findall(".//td")
        if len(cells) == 2 and _are_line_numbers(cells[0].text_content()):
            cells[0].drop_tree()
            for node in (table, *table.iter("tbody", "tr", "td")):
                node.tag = "div"
    codes: list[Code] = []
    for block in tree.xpath("//pre[not(ancestor::pre)]"):
        code = "".join(_text(block)).replace("\xa0", " ").replace("\r\n", "\n").strip("\n").rstrip()
        frames = [block, *_frames(block)]
        named = " ".join(_names(x) for x in (*block.iter("code"), *frames))
        for frame in frames[1:]:
            frame.attrib.clear()  # a class such as "code-toolbar" would be taken for a menu
        block.clear(keep_tail=True)
        block.tag = "p"
        if code:
            block.text = f"⟦{len(codes)}:{'x' * min(len(code), _LONGEST_STAND_IN)}⟧"
            codes.append((code, found[1] if (found := _LANGUAGE.search(named)) else ""))
    return codes


def _are_line_numbers(text: str) -> bool:
    return bool(numbers := text.split()) and all(map(str.isdecimal, numbers))


def _names(node: Any) -> str:
    language = node.get("data-lang") or node.get("data-language")
    settings = node.get("data-syntaxhighlighter-params", "")
    return f"{f'lang-{language}' if language else ''} {node.get('class', '')} {settings}"


def _frames(block: Any) -> Iterator[Any]:
    """The elements that only wrap the code. Their buttons and line numbers are removed."""
    for _, frame in zip(range(4), block.iterancestors(), strict=False):
        is_wrapper = frame.tag in ("div", "figure") and _FRAME.search(frame.get("class", ""))
        if not is_wrapper or len(frame) > 5 or frame.xpath("count(.//pre|.//p|.//h1|.//h2)") > 1:
            return
        for node in list(frame):
            name = node.get("class", "") if isinstance(node.tag, str) else ""
            if (
                node.tag == "button"
                or name == "lang"
                or (
                    _LINE_NUMBERS.search(name) and node.find(".//pre") is None and node is not block
                )
            ):
                node.drop_tree()
        yield frame


def _text(node: Any) -> Iterator[str]:
    """Some highlighters make each line an element, with no line break after it."""
    yield node.text or ""
    for child in node:
        name = child.get("class", "") if isinstance(child.tag, str) else "lineno"
        if child.tag == "br":
            yield "\n"
        elif child.tag not in ("button", "script", "style") and not _LINE_NUMBERS.search(name):
            yield (text := "".join(_text(child)))
            is_line = child.tag in ("div", "p", "li", "tr") or _LINE.search(name)
            if is_line and not text.endswith("\n") and not (child.tail or "").startswith("\n"):
                yield "\n"
        yield child.tail or ""
