"""A paragraph of Markdown as a site shows it. Emphasis, code and formulas stay as they are."""

import re
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.myst_role import myst_role_plugin
from rich.emoji import Emoji

from synth.io.documents.formulas import scripted
from synth.io.documents.sites.directives import role_text
from synth.io.documents.sites.markdown_rules import BLOCK_TAGS
from synth.io.documents.sites.tags import Tag, tag_at
from synth.io.documents.writing import backticked, label

_SIGNS = re.compile(r"[\[<&\\{]|:[\w+-]+:|\+\+|\s\n|\n\s")
_MARK = re.compile(
    r"""(?P<unseen><!--(?s:.){0,5000}?-->|\{/\*(?s:.){0,5000}?\*/\}
      | \{(?::\ *[\w\#.]|\ *[\#.][^\W\d])[^{}\n]{0,200}\}(?=\ *$)
      | (?<=[)\]`*])\{:?\ *(?:[\#.][^\W\d]|[\w-]+=)[^{}\n]{0,200}\} )
    | (?P<verbatim>\\\((?s:.){1,500}?\\\)|\[\^[^\]\s]{1,50}\])
    | (?<![A-Za-z\d_\]!])\[(?!\d+\])(?P<reference>[^][!<]{0,200})\]\[(?!\d+\])[\w. -]{0,99}\]
    | (?<![A-Za-z\d:]):(?P<icon>[a-z+][\w+-]{1,60}):(?![A-Za-z\d])(?:\{[^{}\n]{0,99}\})?
    | (?<![\w+])\+\+(?P<keys>[\w-]+(?:\+[\w-]+){0,4})\+\+
    | \{(?P<quote>["'])(?P<string>[^"'\n]{0,99})(?P=quote)\}""",
    re.X | re.M,
)
_ICON_SETS = ("material-", "fontawesome-", "octicons-", "simple-", "lucide-")
_HIDING = ("del", "s", "strike", "script", "style", "svg", "rt")
_CELLS = ("td", "th")  # of a table inside a paragraph or another table
_STILL_ESCAPED = "`#|$[]()\\"  # these would be taken for Markdown, or belong to LaTeX
_LONGEST = 10_000  # characters parsed at once; some of the parser's steps are quadratic


def shown_inline(text: str, env: dict[str, Any], in_cell: bool = False) -> str:
    """`env` is the parser's for the whole page. It has the page's `source` and `titles` too."""
    if not _SIGNS.search(text):
        return text
    if len(text) > _LONGEST:
        half = len(text) // 2
        at = next((x for gap in "\n " if (x := text.rfind(gap, half // 2, half)) > 0), half)
        gap = text[at] if text[at].isspace() else ""
        return shown_inline(text[:at], env) + gap + shown_inline(text[at + len(gap) :], env)
    tokens: list[Token] = []
    _parser().inline.parse(text, _parser(), env, tokens)
    # A picture in a sentence or a cell stands for a word. One by itself is a figure.
    has_words = in_cell or any(
        x.type == "text" and any(map(str.isalnum, x.content)) for x in tokens
    )
    lines = _joined(tokens, env, has_words).split("\n")
    return "\n".join(filter(None, (line.strip(" \t") for line in lines)))


def _joined(tokens: list[Token], env: dict[str, Any], has_words: bool) -> str:
    parts: list[str] = []
    opened: list[tuple[Tag, int]] = []  # each element, and where in `parts` it starts
    for token in tokens:
        if token.type != "tag":
            parts.append(_token_text(token, env, has_words))
        elif not (tag := token.meta["tag"]).closes:
            parts.append(_opening(tag, has_words))
            opened += [] if tag.is_empty else [(tag, len(parts))]
        elif own := [at for at, (x, _) in enumerate(opened) if x.name == tag.name]:
            tag, start = opened[own[-1]]
            del opened[own[-1] :]
            parts[start:] = [_element(tag, "".join(parts[start:]))]
    return "".join(parts)


def _token_text(token: Token, env: dict[str, Any], has_words: bool) -> str:
    match token.type:
        case "softbreak" | "hardbreak":
            return "\n"
        case "code_inline":
            return backticked(token.content)
        case "math_inline" | "math_inline_double":
            return f"{token.markup}{token.content}{token.markup}"
        case "myst_role":
            return role_text(token.meta["name"], token.content, env["titles"])
        case "image":
            return token.content if has_words else ""
        case "text_special" if token.info == "escape" and token.content in _STILL_ESCAPED:
            return token.markup
    return token.content


def _opening(tag: Tag, has_words: bool) -> str:
    name = tag.name.lower()
    if name == "li":
        return "\n- "
    if name in _CELLS:
        return " "
    if name == "br" or name in BLOCK_TAGS:
        return "\n"
    if name == "img":
        return tag.text_of("alt") if has_words else ""
    if badge := tag.text_of("text", "data-text"):
        return f"({badge})"
    is_titled = tag.is_component and not tag.is_empty and tag.text_of("label", "title")
    return f"\n{label(tag.title)} " if is_titled else ""


def _element(tag: Tag, text: str) -> str:
    name = tag.name.lower()
    if name in _HIDING or not text.strip():
        return ""
    if tag.variant:
        return f"({tag.variant}: {text.strip()})"
    if name in _CELLS:
        return f"{text},"
    if name == "tr":
        return text.removesuffix(",")
    if name in ("sup", "sub"):
        return scripted(text, "^" if name == "sup" else "_")
    if name in ("code", "tt", "samp") and "`" not in text:
        return backticked(text)
    return f"{label(text)}\n" if name == "summary" else f"{text}\n" if name in BLOCK_TAGS else text


@cache
def _parser() -> MarkdownIt:
    rules = ["newline", "escape", "backticks", "link", "image", "autolink", "entity"]
    parser = MarkdownIt("zero", {"maxNesting": 8}).enable(rules)
    vars(parser)["validateLink"] = bool
    parser.use(myst_role_plugin)
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, double_inline=True)
    parser.inline.ruler.before("escape", "early_mark", _mark)
    parser.inline.ruler.push("tag", _tag)
    return parser


def _mark(state: StateInline, silent: bool) -> bool:
    if not (found := _MARK.match(state.src, state.pos, state.posMax)):
        return False
    text = found["verbatim"] or ""
    if found["reference"]:  # a link whose address may be in another file, or known to the build
        text = "" if silent else shown_inline(found["reference"], dict(state.env))
    elif found["keys"]:
        text = "+".join(key.title() for key in found["keys"].split("+"))
    elif found["icon"]:
        text = _icon(found["icon"], found[0])
    elif found["quote"]:
        text = found["string"] if state.env.get("is_mdx") else found[0]
    state.pending += "" if silent else text
    state.pos = found.end()
    return True


def _icon(name: str, written: str) -> str:
    """An emoji, or one of MkDocs' icons. Of those, only ticks, crosses and arrows say something."""
    if not name.startswith(_ICON_SETS):
        return Emoji.replace(written)
    words = set(name.split("-"))
    if words >= {"arrow", "right"}:
        return "→"
    return "✓" if "check" in words else "✗" if words & {"close", "x", "xmark", "cancel"} else ""


def _tag(state: StateInline, silent: bool) -> bool:
    tag = tag_at(state.src, state.pos)
    if not tag or tag.end > state.posMax or not tag.is_markup(state.env["source"]):
        return False
    if not silent:
        state.push("tag", "", 0).meta = {"tag": tag}
    state.pos = tag.end
    return True
