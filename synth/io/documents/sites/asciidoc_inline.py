"""A paragraph of AsciiDoc as Markdown, in the order of Asciidoctor's substitutions."""

import html
import re
from collections.abc import Callable

from synth.io.documents.formulas import delimited, scripted
from synth.io.documents.sites.asciidoc_lines import Attributes, settings_of
from synth.io.documents.writing import backticked, unwrapped

_HELD = re.compile("\0(\\d+)\0")
_WITHIN = r"(?:\\\]|[^\]]){0,1000}+"


def _marked(mark: str) -> str:
    """Text between double marks anywhere, or between single ones at the edges of words."""
    mark = re.escape(mark)
    single = rf"(?<![A-Za-z\d_;:}}\\{mark}]){mark}(\S|\S.{{0,500}}?\S){mark}"
    single += rf"(?![A-Za-z\d_{mark}])"
    role = r"(?:\[[.#]?[\w. #-]{1,50}\])?"
    return rf"(?<!\\){role}(?:{mark}{mark}(?=\S)(.{{1,500}}?){mark}{mark}|{single})"


_PASSTHROUGH = re.compile(
    rf"`\+(?P<code>.{{1,500}}?)\+`|\+\+\+(?P<html>.{{1,500}}?)\+\+\+|\bpass:[a-z,]*\[(?P<passed>{_WITHIN})\]"
    rf"|\b(?:stem|latexmath|asciimath):\[(?P<formula>{_WITHIN})\]"
    r"|(?<![\w+])\+\+(?P<both>\S.{0,500}?)\+\+|(?<![\w+\\`])\+(?P<plain>[^\s+`](?:[^+`]{0,500}?[^\s+`])?)\+(?![\w+])",
    re.S,
)
_MACRO = re.compile(
    r"(?<![A-Za-z\\])(?P<name>https?|ftp|link|mailto|xref|image|icon|kbd|btn|menu|footnote(?:ref)?|anchor|indexterm2?)"
    rf":(?P<target>[^\s\[]{{0,1000}}+)\[(?P<text>{_WITHIN})\]"
    r"|(?<!\\)<<(?P<id>[\w#./:][^<>,]{0,200})(?:, *(?P<words>[^<>]{1,300}))?>>"
    r"|\[\[\[(?P<cited>[\w:.-]{1,99})(?:,[^\]]{0,99})?\]\]\]"
    r"|\[\[[A-Za-z_:][\w:.-]{0,99}(?:,[^\]]{0,99})?\]\]|\(\(\([^()]{1,200}\)\)\)"
)
_UNKNOWN_LINK = re.compile(
    r"(?<!\S)(\{[\w-]+\}[^\s\[]{0,300}\[)"
)  # its address is set in the build
_ADDRESS = re.compile(r"(?:https?|ftp)://[^\s\0]+")
_CODE, _BOLD, _ITALIC, _STRESSED = (re.compile(_marked(mark), re.S) for mark in "`*_#")
_STRUCK = re.compile(r"\[\.?line-through\](#{1,2})[^#]{1,500}\1")
_SCRIPT = re.compile(r"(?<!\\)([\^~])([^\s^~/]{1,50})\1")
_CURLY = re.compile(r"""(["'])`(\S[^`]{0,500})`\1""")
_ENTITY = re.compile(r"&#?\w{1,20};")
_SIGNS = {"(C)": "©", "(R)": "®", "(TM)": "™", "`'": "’"}


def shown_inline(text: str, attributes: Attributes, titles: dict[str, str]) -> str:
    """`titles` are the sections by their ids."""
    held: list[str] = []  # finished pieces, which later steps must not touch

    def holding(shown: Callable[[re.Match[str]], str]) -> Callable[[re.Match[str]], str]:
        def hold(found: re.Match[str]) -> str:
            held.append(released(shown(found)))
            return f"\0{len(held) - 1}\0"

        return hold

    def released(text: str) -> str:
        return _HELD.sub(lambda found: held[int(found[1])], text)

    text = "\n".join(map(unwrapped, re.split(r" \+\n", text.replace("\0", "").removesuffix(" +"))))
    text = attributes.filled(_PASSTHROUGH.sub(holding(_passed), text))
    text = _CURLY.sub(r"\1\2\1", _PASSTHROUGH.sub(holding(_passed), text))
    text = _CODE.sub(holding(lambda found: backticked(released(found[1] or found[2]))), text)
    text = _UNKNOWN_LINK.sub(r"link:\1", text)
    text = _MACRO.sub(lambda found: _macro(found, titles), _STRUCK.sub("", text))
    text = _ADDRESS.sub(holding(lambda found: found[0]), text)
    for pattern, mark in ((_BOLD, "**"), (_ITALIC, "*"), (_STRESSED, "")):
        text = pattern.sub(rf"{mark}\1\2{mark}", text)
    text = _SCRIPT.sub(lambda found: scripted(found[2], "^" if found[1] == "^" else "_"), text)
    for written, sign in _SIGNS.items():
        text = text.replace(written, sign)
    text = _ENTITY.sub(lambda found: html.unescape(found[0]), text)
    return released(re.sub(r"\\(?=[*_+^~<']|https?:)", "", text)).strip()


def _passed(found: re.Match[str]) -> str:
    text = found[found.lastgroup or 0].replace("\\]", "]")
    if found["code"]:
        return backticked(
            found["code"].removeprefix("++").removesuffix("++")
            if text.startswith("++")
            else found["code"]
        )
    if found["formula"]:
        return delimited(text, is_block=False)
    is_html = (found["html"] or found["passed"]) and re.search(r"</\w+>|<br", text)
    return re.sub(r"</?[a-z]\w*(?:\s[^<>]*)?/?>", "", text) if is_html else text


def _macro(found: re.Match[str], titles: dict[str, str]) -> str:
    name, target, text = found["name"], found["target"], (found["text"] or "").replace("\\]", "]")
    if found["id"] or name == "xref":
        page, _, anchor = (found["id"] or target).rpartition("#")
        key = (anchor or page).strip()
        words = re.sub("[-_]+", " ", re.split("[/:]", key.removesuffix(".adoc"))[-1]).strip()
        return (found["words"] or text).strip('"') or titles.get(key) or words
    if found["cited"]:
        return f"[{found['cited']}]"
    if name in (None, "anchor", "indexterm"):
        return ""
    if name == "icon":
        return {"check": "✓", "times": "✗", "close": "✗"}.get(target, "")
    if name == "menu":
        return f"{target} > {text}" if text else target
    if name.startswith("footnote"):
        return text and f" ({text})"
    if name in ("kbd", "btn", "indexterm2"):
        return text
    if name == "image" or re.search(r", *[\w-]+=|^[\w-]+=|^\"", text):
        text = settings_of(text).get("1", "")
    address = (
        "" if name == "image" else target if name in ("link", "mailto") else f"{name}:{target}"
    )
    return text.removesuffix("^") or address
