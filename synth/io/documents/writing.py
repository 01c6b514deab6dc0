"""Writes the pieces of the plain Markdown that every reader gives."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from synth.io.tables.table_text import TableForm, table_as_text

# The kinds of note that documentation tools draw as a box.
NOTICES = {
    *("abstract", "attention", "bug", "caution", "check", "danger", "details", "error", "example"),
    *("failure", "faq", "hint", "important", "info", "note", "question", "quote", "seealso"),
    *("success", "summary", "tip", "warning"),
}
_GRAVE = ("attention", "caution", "danger", "error", "important", "warning")
_FENCE = re.compile(r"^ *```[^`\n]*\n", re.M)
_HAN = "[\u3000-\u9fff\uff00-\uffef]"
_WRAP_IN_HAN = re.compile(f"(?<={_HAN})\n(?={_HAN})")


def fenced(code: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", code))])
    return f"{fence}{language}\n{code}\n{fence}"


def code_block(code: str, language: str = "", title: str = "") -> str:
    """Fenced code under its title, or nothing if there is no code."""
    return labelled(title, fenced(code.strip("\n"), language)) if code.strip() else ""


def backticked(code: str) -> str:
    ticks = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", code))])
    gap = " " if code.startswith("`") or code.endswith("`") else ""
    return code and f"{ticks}{gap}{code}{gap}{ticks}"


def heading(level: int, name: str) -> str:
    name = name.replace("\n", " ").strip()
    return name and f"{'#' * min(max(level, 1), 6)} {name}"


def paragraphs(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks))


def item(marker: str, body: str) -> str:
    """An item of a list. `marker` is such as "-" or "2."."""
    return body and f"{marker} " + indented(body, len(marker) + 1).lstrip(" ")


def indented(text: str, width: int) -> str:
    return "\n".join(line and " " * width + line for line in text.split("\n"))


def label(words: str) -> str:
    """A line that leads up to what follows. Passages keep the two together by its colon."""
    words = words.strip()
    return words if not words or words[-1] in ":：?？!！.。" else f"{words}:"


def labelled(words: str, body: str) -> str:
    return paragraphs([label(words), body])


def notice(kind: str, title: str = "") -> str:
    """What heads a note: its title, or else its kind. A warning always says that it is one."""
    name = {"seealso": "see also", "faq": "FAQ"}.get(kind := kind.lower(), kind.replace("-", " "))
    name = name[:1].upper() + name[1:]
    is_unsaid = kind in _GRAVE and kind not in title.lower()
    return f"{name} ({title})" if title and is_unsaid else title or name


def table_text(rows: Sequence[Sequence[str]], form: TableForm) -> str:
    """A cell cannot hold a block of code, so a table with one is written a cell at a time."""
    if not any(_FENCE.search(cell) for row in rows for cell in row):
        return table_as_text(rows, form) if any(map(any, rows)) else ""
    has_header = len(rows) > 1 and not any(map(_FENCE.search, rows[0]))
    names = rows[0] if has_header else ()
    return paragraphs(
        labelled(name, cell) if "\n" in cell or not name else f"{name}: {cell}"
        for row in rows[has_header:]
        for name, cell in zip_longest(names, row, fillvalue="")
        if cell
    )


def unwrapped(text: str) -> str:
    """A paragraph on one line. Chinese gets no space where a line ended."""
    return _WRAP_IN_HAN.sub("", text).replace("\n", " ")
