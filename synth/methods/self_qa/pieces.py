"""The parts of a passage that are whole answers as they stand: code, steps and a table's rows."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from synth.checks.rules.grounding import wording
from synth.core.records import Document
from synth.methods.self_qa.facts import Fact
from synth.text.blocks import blocks, without_code
from synth.text.languages import profile

_SHORTEST_LEAD, _LONGEST_PARAGRAPH = 60, 700  # characters in English
_LISTS, _CODE = ("ordered_list", "bullet_list"), ("fence", "code_block")


class Piece(NamedTuple):
    kind: str
    text: str  # word for word

    @property
    def prose(self) -> str:
        return without_code(self.text)


def pieces(passage: Document) -> Iterator[Piece]:
    """Code and steps come with the words that lead up to them. Without those, they say little."""
    lines, lang = passage.text.splitlines(), passage.meta.lang
    scale, phrases = profile(lang).length_scale, wording(lang)
    leads: list[int] = []  # the first lines of the paragraphs just before
    for node in _tree(lines).children:
        start, end = node.map or (0, 0)
        own = "\n".join(lines[start:end]).strip()
        lead = "\n".join(lines[leads[-1] : start]).strip() if leads else ""
        is_announced = node.type in _LISTS and lead.endswith((":", "："))
        if (node.type in _CODE and lead) or node.type == "ordered_list" or is_announced:
            is_short = len(lead) < _SHORTEST_LEAD * scale
            first = [*leads[-2 if is_short else -1 :], start][0]
            kind = "fact" if node.type == "bullet_list" else "how-to"
            yield Piece(kind, "\n".join(lines[first:end]).strip())
        elif node.type == "paragraph" and len(own) <= _LONGEST_PARAGRAPH * scale:
            cues = {"troubleshooting": phrases.trouble, "comparison": phrases.contrast}
            if not own.endswith((":", "：")):
                yield from (Piece(kind, own) for kind, cue in cues.items() if cue.search(own))
        leads = [*leads, start] if node.type == "paragraph" else []


def table_facts(passage: Document) -> list[Fact]:
    """Each row of a table, with its columns' names."""
    found, phrases = [], wording(passage.meta.lang)
    for block in (x for x in blocks(passage.text) if x.kind == "table"):
        lines = [line.strip() for line in passage.text[block.start : block.end].splitlines()]
        rows = (x for x in _tree(lines).walk() if x.type == "tr")
        texts = [[cell.children[0].content for cell in row.children] for row in rows]
        header, *body = texts or [[]]
        for line, cells in zip(lines[2:], body, strict=False):
            named = [
                phrases.cell.format(name, cell) if name else cell
                for name, cell in zip(header, cells, strict=True)
                if cell
            ]
            if named[1:]:
                first, *values = filter(None, cells)
                text = phrases.between_cells.join(named)
                found.append(Fact(text, line, "table", cells=(*values, first)))
    return found


def _tree(lines: list[str]) -> Any:
    from markdown_it.tree import SyntaxTreeNode

    return SyntaxTreeNode(_parser().parse("\n".join(lines)))


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt  # slow to load

    return MarkdownIt("commonmark", {"html": False}).enable("table")
