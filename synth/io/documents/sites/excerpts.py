"""The part of a file that an include asks for: by line numbers, by marks, or by a Python name."""

import ast
import re
import warnings
from collections.abc import Sequence

_RANGE = re.compile(r"L?(\d{0,9})(?:(-|\.\.|:)L?(-?\d{0,9}))?")
# How MkDocs, VitePress, AsciiDoc and mdBook mark where a region starts, and where it ends.
_MARK = re.compile(
    r"-8<-+ +\[ *(?P<a>start|end) *: *(?P<b>[\w-]+) *\]"
    r"|^[\s/*<!#-]{0,80}(?:#\s?|::\s?#?|REM #?)(?:pragma )?"
    r"(?P<c>(?:[eE]nd ?)?[rR]egion)\b *(?P<d>[\w.*-]*\w)?(?:\W*)$"
    r"|\b(?P<e>tag|end)::(?P<f>[^\s\[]{1,99})\[\]"
    r"|\b(?P<g>ANCHOR|ANCHOR_END): *(?P<h>[\w-]+)"
)


def numbered_lines(text: str, ranges: str) -> str:
    """Lines counted from 1, as in "1,4-6", "2..-1;9" or "3:". An open end reaches the edge."""
    lines, kept = text.removesuffix("\n").split("\n"), []
    for part in re.split("[,;]", ranges.replace(" ", "")):
        if part and (found := _RANGE.fullmatch(part)):
            first = max(int(found[1] or 1), 1)
            last = int(found[3].rstrip("-") or -1) if found[2] else first
            kept += lines[first - 1 : last if last > 0 else len(lines) + 1 + last]
    return "\n".join(kept)


def regions(text: str, wanted: Sequence[str]) -> str | None:
    """The marked regions with these names, without the marks. None if it has none of them.

    As in AsciiDoc, "!name" leaves one out, "*" is every region and "**" the whole file.
    """
    choice = {name.lstrip("!"): not name.startswith("!") for name in wanted}
    outside = choice.get("**", not any(choice.values()))
    inside: list[tuple[str, bool]] = []
    kept, is_found = [], outside or "*" in choice
    for line in text.split("\n"):
        is_kept = inside[-1][1] if inside else outside
        if not (mark := _MARK.search(line)):
            kept += [line] if is_kept else []
            continue
        word, name, *_ = *filter(None, mark.groups()), ""
        if "end" not in word.lower():
            is_found = is_found or name in choice
            inside.append((name, choice.get(name, choice.get("*", is_kept))))
        elif opened := [at for at, (own, _) in enumerate(inside[-50:]) if name in ("", own)]:
            del inside[max(len(inside) - 50, 0) + opened[-1]]
    return "\n".join(kept) if is_found else None


def marked_off(
    text: str, start: str = "", end: str = "", keep: tuple[bool, bool] = (False, False)
) -> str | None:
    """The lines between those that hold `start` and `end`. `keep` says which of the two stay."""
    if start:
        if (at := text.find(start)) < 0:
            return None
        text = text[text.rfind("\n", 0, at) + 1 :] if keep[0] else text[at:].partition("\n")[2]
    if end:
        if (at := text.find(end)) < 0:
            return None
        text = (
            text[:at] + text[at:].partition("\n")[0] if keep[1] else text[:at].rpartition("\n")[0]
        )
    return text


def python_object(text: str, name: str) -> str | None:
    """The source of a class, a function or a method, such as "Pump.start". Nothing is run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            node: ast.AST = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    first = last = 0
    for part in name.split("."):
        for inner in ast.iter_child_nodes(node):
            if (
                isinstance(inner, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)
                and inner.name == part
            ):
                node, last = inner, inner.end_lineno or inner.lineno
                first = min(x.lineno for x in (inner, *inner.decorator_list))
                break
        else:
            return None
    return numbered_lines(text, f"{first}-{last}")
