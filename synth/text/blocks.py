"""Where a text's Markdown headings, code, tables and formulas are. The parser is markdown-it.

Any text may come here, so the rules are lenient: a fence counts at any indent, and a line of
tildes under a title underlines it.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock

Span = tuple[int, int]
Kind = Literal["heading", "code", "indented", "table", "formula"]
# Lets a rule of ours end a paragraph, as a fence does.
INTERRUPTS = ["paragraph", "reference", "blockquote", "list"]
# What may end a heading: {#id}, { .wide }, { id="a" } or {/* #id */}.
ANCHOR = re.compile(
    r"""\\?\{(?:/\*|:)? ?(?:#[^\s{}]|\.[a-z]|[\w-]{1,30}=["'])[^{}\n]{0,200}\} *$"""
)

_KINDS: dict[str, Kind] = {
    "fence": "code",
    "indented": "indented",
    "table_open": "table",
    "formula": "formula",
}
# A text with none of these is not parsed. That is the usual case in a large corpus.
_SIGNS_OF_CODE = ("```", "~~~", "\n\n    ", "\n\n\t", "\n\r\n    ", "\n\r\n\t")
_SIGNS = (*_SIGNS_OF_CODE, "#", "|", "===", "---", "$$", "\\[", "\\begin")
_LINE_END = re.compile(r"\r\n?|\n|\Z")
_CODE_SPAN = re.compile(r"(?<!`)(`{1,9}+)(?!`)[^\n]{1,999}?(?<!`)\1(?!`)")
_FORMULA = re.compile(r"\$\$|\\\[|\\begin\{([a-zA-Z]+\*?)\}")
_OTHER_BLOCK = re.compile(r"```|~~~|\||[-*+] |\d+[.)] ")
_UNDERLINED = re.compile(r"\w[^\n|]{0,100}")
_UNDERLINES = {"=": 1, "-": 2, "~": 3}
_LONGEST_FORMULA = 100  # lines


class Block(NamedTuple):
    kind: Kind
    start: int  # of its first line
    end: int  # before its last line break
    lead: str = ""  # the lines that open it: a fence, or a table's header
    level: int = 0  # of a heading
    name: str = ""  # of a heading


def blocks(text: str) -> tuple[Block, ...]:
    """The blocks that are not prose, in order. Headings in lists and quotations are left out."""
    return _parsed(text) if any(sign in text for sign in _SIGNS) else ()


def code_spans(text: str, inline: bool = False, indented: bool = True) -> list[Span]:
    """Where the blocks of code are, and with `inline`, the code between backticks too."""
    found = _parsed(text) if any(sign in text for sign in _SIGNS_OF_CODE) else ()
    spans = [
        (x.start, x.end) for x in found if x.kind == "code" or (indented and x.kind == "indented")
    ]
    if inline and "`" in text:
        prose = between(spans, len(text))
        spans = sorted(
            [*spans, *(x.span() for a, b in prose for x in _CODE_SPAN.finditer(text, a, b))]
        )
    return spans


def between(spans: list[Span], length: int) -> list[Span]:
    """The stretches before, between and after `spans`, empty ones included."""
    edges = [0, *(edge for span in spans for edge in span), length]
    return list(zip(edges[::2], edges[1::2], strict=True))


def outside_code(change: Callable[[str], str], text: str, inline: bool = False) -> str:
    """The text with `change` applied to each stretch between its pieces of code."""
    parts, position = [], 0
    for start, end in code_spans(text, inline):
        parts += [change(text[position:start]), text[start:end]]
        position = end
    return "".join([*parts, change(text[position:])])


def without_code(text: str) -> str:
    """The text less its fenced code, unless that is all it has."""
    if "```" not in text and "~~~" not in text:
        return text
    spans = [(x.start, x.end) for x in blocks(text) if x.kind == "code"]
    return "".join(text[a:b] for a, b in between(spans, len(text))).strip() or text


@lru_cache(4)  # several steps ask about the same text
def _parsed(text: str) -> tuple[Block, ...]:
    return tuple(_read(text))


def _read(text: str) -> Iterator[Block]:
    tokens = _parser().parse(text.replace("#\u3000", "# "))
    breaks = [found.span() for found in _LINE_END.finditer(text)]
    starts = [0, *(end for _, end in breaks)]
    for at, token in enumerate(tokens):
        if not token.map:
            continue
        first, last = token.map[0], token.map[1] - 1
        if kind := _KINDS.get(token.type):
            while (
                kind == "table"
                and "|" not in text[starts[last] : starts[last + 1]]
                and last > first
            ):
                last -= 1  # prose directly under it
            opening = {"code": 1, "table": 2}.get(kind, 0)
            lead = text[starts[first] : starts[first + opening]].lstrip(" \t")
            yield Block(kind, starts[first], breaks[last][0], lead)
        elif token.type == "heading_open" and token.level == 0:
            name = ANCHOR.sub("", tokens[at + 1].content).strip()
            yield Block("heading", starts[first], breaks[last][0], "", int(token.tag[1]), name)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("zero").enable(["fence", "table", "heading", "list", "blockquote", "hr"])
    parser.core.ruler.disable(["inline", "text_join"])
    parser.block.ruler.before("table", "indented", _indented)
    parser.block.ruler.before("table", "formula", formula_rule, {"alt": INTERRUPTS})
    parser.block.ruler.before("paragraph", "underlined", _underlined)
    return parser


def line_of(state: "StateBlock", line: int) -> str:
    """A line without its indent, or the marks of the lists and quotations around it."""
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].rstrip()


def take_lines(state: "StateBlock", kind: str, start: int, end: int, /, **meta: object) -> bool:
    """Make the lines from `start` up to `end` one token, and go on after them."""
    token = state.push(kind, "", 0)
    token.map, token.meta, state.line = [start, end], dict(meta), end
    token.content = state.getLines(start, end, state.blkIndent, False)
    return True


def formula_rule(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    """LaTeX on lines of its own, between `$$` signs, in `\\[ \\]` or in an environment."""
    first = line_of(state, start)
    if state.is_code_block(start) or not (opening := _FORMULA.match(first)):
        return False
    closing = {"$$": "$$", "\\[": "\\]"}.get(opening[0], f"\\end{{{opening[1]}}}")
    for line in range(start, min(end, start + _LONGEST_FORMULA)):
        text = first[opening.end() :] if line == start else line_of(state, line)
        if text.startswith(("```", "# ", "## ")):
            break
        if closing in text:
            # A label or a full stop may follow. A sentence means that it is part of a paragraph.
            is_alone = line > start or len(text.partition(closing)[2]) < 3
            return is_alone and (silent or take_lines(state, "formula", start, line + 1))
    return False


def _indented(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    def is_indented(line: int) -> bool:
        return state.sCount[line] - state.blkIndent >= 4

    if not is_indented(start) or _OTHER_BLOCK.match(line_of(state, start)):
        return False
    last = start
    for line in range(start + 1, end):
        if not state.isEmpty(line):
            if not is_indented(line) or line_of(state, line).startswith(("```", "~~~")):
                break
            last = line
    return take_lines(state, "indented", start, last + 1)


def _underlined(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    """One short line above a rule. CommonMark would make a heading of a whole paragraph."""
    name, rule = line_of(state, start), line_of(state, start + 1) if start + 1 < end else ""
    if len(rule) < 3 or rule[0] not in _UNDERLINES or rule.strip(rule[0]):
        return False
    is_fence = rule[0] == "~" and (len(rule) < max(len(name), 4) or name.endswith((":", "：")))
    if is_fence or not _UNDERLINED.fullmatch(name):
        return False
    state.push("heading_open", f"h{_UNDERLINES[rule[0]]}", 1).map = [start, start + 2]
    state.push("inline", "", 0).content = name
    state.push("heading_close", "", -1)
    state.line = start + 2
    return True
