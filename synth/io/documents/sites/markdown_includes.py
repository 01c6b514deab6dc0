"""The ways in which a page of Markdown names another file to show."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from textwrap import dedent

from synth.io.documents.sites.excerpts import numbered_lines, regions
from synth.io.documents.sites.page import Excerpt, Page
from synth.io.documents.writing import code_block
from synth.text.blocks import blocks, code_spans
from synth.text.front_matter import front_matter

# These are replaced by the file's text before the page is parsed, so they count in code too.
_TEXT = re.compile(
    r"""(?P<margin>[ \t>]*+)(?:
      (?P<escape>;?)-+8<-+[ \t]*+(?:(?P<quote>["'])(?P<snippet>.+)(?P=quote))?  # MkDocs
    | \{!(?:[>+-]*+)\ *+(?=[^\s!]*\.)(?P<markdown_include>[^\s!]++)(?P<options>[^!]*+)!\}
    | <!--\s*+@include:\s*+(?P<vitepress>.*?)-->
    | \{\{\#(?:rustdoc_)?include\ ++(?P<mdbook>[^}\s]++)\ *+\}\}
    )[ \t]*""",
    re.X,
)
_PROSE = (".md", ".markdown", ".mdx", ".txt", ".html", ".inc", ".snippet", "")
_REGION_LINE = re.compile(r"(?<!;)-+8<-+ +\[ *(?:start|end) *:")
# These become a block of code, or a part of the page, so in code they are only an example.
BLOCK_INCLUDE = re.compile(
    r"<<< *(?P<vitepress>[@./\w]\S*[./]\w.*)"
    r"|\{\* *(?P<fastapi>\S+) (?P<settings>.*)\*\}"
    r"""|\{%-?\s*include(?:-markdown|_relative)?\s+["']?(?P<template>[^\s"']+)(?P<named>[^%]*)%\}"""
)
_VITEPRESS = re.compile(r"([^#{\[]*)(?:#([^\s{\[]+))? *(?:\{([^}]*)\})? *(?:\[(.*)\])?")
_SETTING = re.compile(r"""(\w+)(?:=(?:"([^"]*)"|'([^']*)'|(\S+))|\[([^\]]*)\])""")


def settings_in(text: str) -> dict[str, str]:
    """Such as `title="a b" lines=1-4`, or `ln[1:4]`."""
    return {name: "".join(values) for name, *values in _SETTING.findall(text[:1000])}


def with_includes(page: Page, is_code: bool = False) -> str:
    """The page's text, with the files that it takes in line by line."""
    if not any(sign in page.text for sign in ("8<-", "{!", "@include", "{{#")):
        return page.text
    return "\n".join(_lines(page, is_code))


def _lines(page: Page, is_code: bool) -> Iterator[str]:
    lines = page.text.split("\n")
    marks = [_TEXT.fullmatch(line) if len(line) < 1000 else None for line in lines]
    starts, list_end = [0, *accumulate(len(line) + 1 for line in lines)], -1
    code_edges = [edge for span in code_spans(page.text, indented=False) for edge in span]
    for at, (line, mark) in enumerate(zip(lines, marks, strict=True)):
        if at <= list_end or ("8<" in line and _REGION_LINE.search(line[:1000])):
            continue
        if not mark or mark["escape"]:
            yield line.replace(";", "", 1) if mark else line
            continue
        wanted = [_wanted(mark)] if any(mark.groups()[2:]) else []
        if not wanted:  # a list of snippets up to the same mark, or else a line to cut along
            ends = (x for x in range(at + 1, min(at + 50, len(lines))) if lines[x] == line)
            names = [x.strip() for x in lines[at + 1 : next(ends, 0)] if x.strip()]
            if not names or not all(re.fullmatch(r";.*|\S+\.\S+", name) for name in names):
                yield line
                continue
            list_end = lines.index(line, at + 1)
            wanted = [_with_part(name) for name in names]
        for address, excerpt in wanted:
            if not address.startswith(";") and (found := page.include(address, excerpt)):
                in_code = is_code or bisect_right(code_edges, starts[at]) % 2 == 1
                text = _text_of(found, in_code)
                yield from (mark["margin"] + x for x in text.removesuffix("\n").split("\n"))


def _text_of(file: Page, in_code: bool) -> str:
    """Code that a page takes in among its prose gets a fence, which keeps it as it is."""
    is_prose = file.path.suffix.lower() in _PROSE
    text = with_includes(file, in_code or not is_prose)
    if in_code:
        return text
    return text[front_matter(text).end :] if is_prose else code_block(text, file.path.suffix[1:])


def _wanted(mark: re.Match[str]) -> tuple[str, Excerpt | None]:
    if mark["snippet"] or mark["mdbook"]:
        return _with_part(mark["snippet"] or mark["mdbook"])
    if mark["markdown_include"]:
        return mark["markdown_include"], _by_lines(
            settings_in(mark["options"].strip(" []").replace(":", "=", 1))
        )
    address, region, lines, _ = _vitepress(mark["vitepress"])

    def excerpt(text: str) -> str | None:
        part = (regions(text, [region]) or _section(text, region)) if region else text
        return numbered_lines(part, lines.replace(",", "-")) if part and lines else part

    return address, excerpt


def _with_part(name: str) -> tuple[str, Excerpt | None]:
    """As in "pump.py:4:9" or "pump.py:setup"."""
    address, _, part = name.partition(":")
    if not part or part.startswith("//"):
        return name, None
    if re.fullmatch(r"[\d:,-]+", part):
        return address, partial(numbered_lines, ranges=part)
    return address, partial(regions, wanted=[part])


def _by_lines(settings: dict[str, str]) -> Excerpt | None:
    ranges = settings.get("ln") or settings.get("lines")
    return partial(numbered_lines, ranges=ranges.replace(" ", ",")) if ranges else None


def _vitepress(text: str) -> tuple[str, str, str, str]:
    """The address, the region, what is in braces, and the title."""
    found = _VITEPRESS.match(text.strip())
    assert found  # every part may be empty
    return found[1].strip(), found[2] or "", found[3] or "", found[4] or ""


def _section(text: str, anchor: str) -> str | None:
    """What stands under the heading with this anchor."""
    headings = [block for block in blocks(text) if block.kind == "heading"]
    for at, own in enumerate(headings):
        if (
            anchor == re.sub(r"\W+", "-", own.name.lower()).strip("-")
            or f"#{anchor}" in text[own.start : own.end]
        ):
            ends = (later.start for later in headings[at + 1 :] if later.level <= own.level)
            return text[own.end : next(ends, None)]
    return None


def included_block(mark: re.Match[str], page: Page) -> str | Page | None:
    """For a match of `BLOCK_INCLUDE`: a block of code, or a page to read in its place."""
    if mark["template"]:
        settings = settings_in(mark["named"])

        def excerpt(text: str) -> str | None:
            for edge, side in (("start", 2), ("end", 0)):
                if settings.get(edge):
                    if settings[edge] not in text:
                        return None
                    text = text.partition(settings[edge])[side]
            return text

        return page.include(mark["template"], excerpt)
    if mark["fastapi"]:
        settings = settings_in(mark["settings"])
        return included_code(
            page, mark["fastapi"], _by_lines(settings), title=settings.get("title", "").strip("\"'")
        )
    address, region, braces, title = _vitepress(mark["vitepress"])
    language = next((word for word in braces.split() if word.isalpha()), "")
    in_region = (lambda text: dedent(regions(text, [region]) or "") or None) if region else None
    return included_code(page, address, in_region, language, title)


def included_code(
    page: Page, address: str, excerpt: Excerpt | None = None, language: str = "", title: str = ""
) -> str:
    found = page.include(address, excerpt)
    return code_block(found.text, language or found.path.suffix[1:], title) if found else ""
