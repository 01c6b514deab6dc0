"""A record's Markdown as HTML that runs nothing, fetches nothing and hides no word.

A reviewer judges the characters that a model will learn. So escapes and entities stay as written,
and the marks of headings and emphasis stay in sight, as does the address of each link.
"""

import re
from collections.abc import Sequence
from functools import cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

_LONGEST = 100_000  # characters; a longer text would hold up the page
_WORD = re.compile(r"[^\W_]+")
_PIPE = re.compile(r"(?<!\\)\|")
_CODE_OR_PIPES = (re.compile(r"(?<!`)(`+)(?!`).+?(?<!`)\1(?!`)"), re.compile(r"\|\|"))
_ROW = re.compile(r"([\s>]*\|?)(.*?)((?:(?<!\\)\|)?)")  # its opening, its cells and its closing


def markdown_html(text: str) -> str:
    """A text that Markdown cannot show whole becomes one plain paragraph."""
    if len(text) <= _LONGEST:
        parser = _parser()
        tokens = parser.parse(text)
        if mended := _with_mended_tables(text, tokens):
            tokens = parser.parse(mended)
        for token in tokens:
            _adjust(token)
        html: str = parser.renderer.render(tokens, parser.options, {})
        if set(_WORD.findall(text)) <= set(_WORD.findall(html)):
            return html
    return f"<p>{escape(text)}</p>"


def _with_mended_tables(text: str, tokens: list[Token]) -> str:
    """The text with its tables mended, or nothing if they need no mending.

    Markdown drops the cells that a row has too many of, and takes the prose under a table as a row.
    """
    lines, width, is_mended = re.split(r"\r\n?|\n", text), 0, False
    for token in tokens:
        if token.type == "th_open":
            width += 1
        elif token.type == "table_close":
            width = 0
        elif width and token.type == "tr_open" and token.map:
            row = lines[token.map[0]].rstrip()
            fitted, width = (_fitted(row, width), width) if "|" in row else (f"\n{row}", 0)
            lines[token.map[0]] = fitted
            is_mended |= fitted != row
    return "\n".join(lines) if is_mended else ""


def _fitted(row: str, width: int) -> str:
    """Pipes in code are the first to be taken as text, then `||`, and then the last ones."""
    parts = _ROW.fullmatch(row)
    assert parts
    opening, cells, closing = parts.groups()
    for pattern in _CODE_OR_PIPES:
        if len(_PIPE.findall(cells)) >= width:
            cells = pattern.sub(lambda found: _PIPE.sub(r"\\|", found[0]), cells)
    *first, last = _PIPE.split(cells, width - 1) if width > 1 else [cells]
    return opening + "|".join([*first, _PIPE.sub(r"\\|", last)]) + closing


def _adjust(token: Token) -> None:
    token.hidden = False  # a list's item gets a paragraph too, which keeps its line breaks
    if style := token.attrs.pop("style", None):  # the page's policy allows no inline style
        token.attrs["class"] = str(style).removeprefix("text-align:")
    if token.type == "list_item_open" and token.info:
        token.attrs["value"] = token.info


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://", "mailto:"))

    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


@cache
def _parser() -> MarkdownIt:
    parser = _Parser("js-default", {"html": False})
    parser.disable(["image", "reference", "entity", "escape", "newline", "lheading"])
    for name in ("em", "strong", "s"):
        parser.add_render_rule(f"{name}_open", _opening)
        parser.add_render_rule(f"{name}_close", _closing)
    rules = {"heading_open": _opening, "link_open": _link, "link_close": _address, "fence": _fence}
    for name, rule in rules.items():
        parser.add_render_rule(name, rule)
    return parser


def _syntax(text: str) -> str:
    return f'<span class="syntax">{escape(text)}</span>'


def _opening(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    token = tokens[at]
    return f"<{token.tag}>{_syntax(f'{token.markup} ' if token.block else token.markup)}"


def _closing(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    return f"{_syntax(tokens[at].markup)}</{tokens[at].tag}>"


def _link(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    address = escape(str(tokens[at].attrs["href"]))
    return f'<a href="{address}" target="_blank" rel="noopener noreferrer">'


def _address(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    if tokens[at].markup == "autolink":
        return "</a>"
    before = (tokens[x] for x in reversed(range(at)))
    link = next(x for x in before if x.type == "link_open" and x.markup != "autolink").attrs
    title = f' "{link["title"]}"' if "title" in link else ""
    return "</a>" + _syntax(f" ({link['href']}{title})")


def _fence(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    token = tokens[at]
    language = f'<p class="language">{escape(token.info)}</p>' if token.info.strip() else ""
    return f"{language}<pre><code>{escape(token.content)}</code></pre>"
