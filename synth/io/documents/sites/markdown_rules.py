"""markdown-it, taught the blocks that MkDocs, VitePress, Docusaurus and MyST add to Markdown.

The dialects seldom give one mark two meanings, so one parser reads them all. Each rule makes one
token, and `markdown_page.py` reads what is inside it.
"""

import re
from bisect import bisect_left
from functools import cache, lru_cache

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.footnote import footnote_plugin

from synth.io.documents.sites.markdown_includes import BLOCK_INCLUDE, settings_in
from synth.io.documents.sites.tags import closing_tags, tag_at
from synth.io.documents.writing import NOTICES, notice
from synth.text.blocks import INTERRUPTS, formula_rule, line_of, take_lines

DEEPEST = 60
BLOCK_TAGS = {
    *("div", "p", "section", "article", "aside", "details", "summary", "figure", "figcaption"),
    *("center", "template", "blockquote", "header", "footer", "main", "nav", "form", "hr", "pre"),
    *("table", "thead", "tbody", "tr", "td", "th", "ul", "ol", "li", "dl", "dt", "dd", "script"),
    *("style", "iframe", "video", "audio", "svg", "picture", "head", "noscript", "object"),
    *("h1", "h2", "h3", "h4", "h5", "h6"),
}
_BOX = re.compile(
    r"""(?:!!!|\?\?\?\+?) *(?P<kind>[A-Za-z][\w-]*)(?P<rest>.*)|===[!+]* +"(?P<tab>.*)\""""
)
_COLONS = re.compile(r":{3,} *(?:(?P<kind>[A-Za-z][\w.:-]*)|(?=\{)|$)(?P<title>.*)", re.A)
_SLASHES = re.compile(r"/{3,} *(?:(?P<kind>[A-Za-z][\w-]*) *(?:\|(?P<title>.*))?)?")
_MYST = re.compile(r"(:{3,}) *(\{[\w:-]+\}.*)")
# A table of contents, a label, an abbreviation's tooltip, or attributes of the block above.
_UNSEEN = re.compile(
    r"(?i:\[\[_?toc_?\]\]|\[toc\])|\([\w:./-]+\)=|\*\[[^\]]+\]:.*|\{(?::| *[#.][A-Za-z])[^{}]*\}"
    r"|\{%-? *(?:end)?raw *-?%\}"
)
_IMPORT = re.compile(
    r"""import\s+(?:(?:[\w$]+|\* as \w+|(?:\w+, *)?\{[\w\s,$]*\})\s+from\s+)?(["'])[^"'\n]+\1"""
)
_EXPORT = re.compile(r"export (?:const|let|var|function|default|async|class|\{)")
_COMMENTS = {"<!--": "-->", "{/*": "*/}"}
_LONGEST_MARK = 1000


@cache
def block_parser(has_indented_code: bool) -> MarkdownIt:
    """In MDX, and inside an element, an indent means nothing."""
    parser = MarkdownIt("commonmark", {"maxNesting": DEEPEST}).disable(
        ["html_block", "inline", "text_join"]
    )
    vars(parser)["validateLink"] = bool  # no address is ever followed
    parser.use(deflist_plugin).use(footnote_plugin, inline=False, move_to_end=False)
    if not has_indented_code:
        parser.disable("code")
    for rule in (_comment, _script, _box, _myst, _marker, _include, _element, formula_rule, _table):
        parser.block.ruler.before("fence", rule.__name__, rule, {"alt": INTERRUPTS})
    return parser


def _mark_line(state: StateBlock, line: int) -> str:
    return "" if state.is_code_block(line) else line_of(state, line)[:_LONGEST_MARK]


def _indented_until(state: StateBlock, start: int, end: int, skips_gaps: bool = True) -> int:
    """The line after those that are indented under `start`."""
    last, least = start, state.sCount[start] + 2
    for line in range(start + 1, end):
        if state.isEmpty(line) and skips_gaps:
            continue
        if state.isEmpty(line) or state.sCount[line] < least:
            break
        if last == start:  # four spaces are the rule, and some write two
            least = min(state.sCount[line], state.sCount[start] + 4)
        last = line
    return last + 1


def _box(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """MkDocs' `!!! note "Title"`, `??? note` and `=== "Tab"`, above an indented body."""
    if not (found := _BOX.fullmatch(_mark_line(state, start))) or silent:
        return bool(found)
    rest = (found["rest"] or "").strip()
    title = rest.partition('"')[2].removesuffix('"') if rest.endswith('"') else rest
    title = found["tab"] or notice(
        found["kind"] or "", title.removeprefix("inline").removeprefix(" end")
    )
    last = _indented_until(state, start, end)
    indents = [state.sCount[x] for x in range(start + 1, last) if not state.isEmpty(x)]
    body = state.getLines(start + 1, last, min([*indents, state.sCount[start] + 4]), False)
    return take_lines(state, "box", start, last, title=title, body=body, is_tab=bool(found["tab"]))


def _marker(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A line that opens or closes a `:::` or `///` block. What is between is read as usual."""
    line = _mark_line(state, start)
    if _UNSEEN.fullmatch(line) or (line.startswith("%") and state.env.get("is_myst")):
        return silent or take_lines(state, "unseen", start, start + 1)
    if not (found := _COLONS.fullmatch(line) or _SLASHES.fullmatch(line)) or silent:
        return bool(found)
    kind, title = (found["kind"] or "").lower(), (found["title"] or "").strip(" :")
    if (
        line[0] == ":"
        and kind
        and not title
        and kind not in NOTICES
        and not _has_closing_line(state.src)
    ):
        return take_lines(
            state, "generated", start, _indented_until(state, start, end), name=found["kind"]
        )
    if title.endswith("}") and "{" in title:
        title, _, attributes = title.rpartition("{")
        title = title.strip() or settings_in(attributes[:-1]).get("title", "")
        kind = kind or "".join(re.findall(r"\.callout-(\w+)", attributes)[:1])
    if title.startswith("[") and title.endswith("]"):
        title = title[1:-1]
    last = _indented_until(state, start, end, False) if line[0] == "/" and kind else start + 1
    if not re.match(r"\w+:", line_of(state, last - 1)):  # the block's own settings, in YAML
        last = start + 1
    title = "" if kind == "html" else notice(kind, title) if kind in NOTICES else title
    return take_lines(state, "marker", start, last, title=title, kind=kind)


@lru_cache(8)
def _has_closing_line(text: str) -> bool:
    """Without one, `::: name` is mkdocstrings' request for a docstring."""
    return bool(re.search(r"^[ \t>]*+:{3,}+ *$", text, re.M))


def _myst(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """`:::{note}` is the same as a fence with that name."""
    if not (found := _MYST.fullmatch(_mark_line(state, start))) or silent:
        return bool(found)
    closers = (
        x
        for x in range(start + 1, end)
        if (text := line_of(state, x)).startswith(found[1]) and not text.strip(":")
    )
    last = next(closers, end)
    take_lines(state, "fence", start, min(last + 1, end))
    state.tokens[-1].info = found[2]
    state.tokens[-1].content = state.getLines(start + 1, last, state.sCount[start], True)
    return True


def _include(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    text, last = _mark_line(state, start), start + 1
    while text.startswith("{%") and "%}" not in text and last < min(end, start + 12):
        text, last = f"{text} {_mark_line(state, last)}", last + 1
    found = BLOCK_INCLUDE.fullmatch(text)
    return bool(found) and (silent or take_lines(state, "include", start, last, mark=found))


def _script(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """MDX's imports and exports. Each runs to an empty line at which its brackets are closed."""
    at = state.bMarks[start] + state.tShift[start]
    is_export = state.env.get("is_mdx") and _EXPORT.match(state.src, at)
    if silent or state.is_code_block(start) or not (is_export or _IMPORT.match(state.src, at)):
        return False
    depth, last = 0, start
    while last < end and (depth > 0 or not state.isEmpty(last)):
        line = line_of(state, last)
        if not state.sCount[last] and line.startswith(
            ("#", "```") if depth > 0 else ("#", "<", "```")
        ):
            break
        depth += sum(map(line.count, "({[")) - sum(map(line.count, ")}]"))
        last += 1
    state.env["is_mdx"] = True
    return take_lines(state, "script", start, last)


def _comment(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """One that starts a line may hold empty lines."""
    at = state.bMarks[start] + state.tShift[start]
    for opening, closing in _COMMENTS.items():
        is_closed = state.src.startswith(opening, at) and _last(state.src, closing) > at
        if is_closed and not state.is_code_block(start):
            after = state.src.find(closing, at) + len(closing)
            last = bisect_left(state.eMarks, after)
            rest = state.src[after : state.eMarks[last]].strip()
            if last < end and (last > start or not rest):
                return silent or take_lines(
                    state, "box", start, last + 1, title="", body=rest, is_tab=False
                )
    return False


@lru_cache(8)
def _last(text: str, mark: str) -> int:
    return text.rfind(mark)


def _element(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """An element on lines of its own, or else a tag on a line of its own."""
    at = state.bMarks[start] + state.tShift[start]
    if not (tag := tag_at(state.src, at)) or state.is_code_block(start):
        return False
    if not (tag.name.lower() in BLOCK_TAGS or tag.is_component) or not tag.is_markup(state.src):
        return False
    closing = closing_tags(state.src).get(at)
    for final in [closing, tag] if closing else [tag]:
        last = bisect_left(state.eMarks, final.end)
        rest = state.src[final.end : state.eMarks[last]]
        is_whole = final is closing and not tag.is_component
        if last < end and (is_whole or not rest.strip()) and (last > start or len(rest) < 200):
            if not silent:
                text = state.getLines(start, last + 1, state.blkIndent, False).lstrip()
                own = text[: len(text) - len(rest)]
                opening = tag_at(own, 0) or tag
                inner = own[opening.end : own.rfind("</")] if final is closing else ""
                take_lines(
                    state,
                    "element",
                    start,
                    last + 1,
                    tag=opening,
                    inner=inner,
                    whole=own,
                    rest=rest,
                )
            return True
    return False


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Keeps the lines, since markdown-it would end a cell at a `|` in its code."""
    count = len(state.tokens)
    if not (is_table := rules_block.table(state, start, end, silent)) or silent:
        return is_table
    del state.tokens[count:]
    return take_lines(state, "rows", start, state.line)
