"""Splits plain text or Markdown at headings, then at paragraphs, then at sentence ends."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

import regex
from semantic_text_splitter import TextSplitter

from synth.text.blocks import Block, between, blocks
from synth.text.front_matter import front_matter

_LONGEST_CODE = 4  # times a passage's limit; a longer block is cut after all
_LEAD_IN = re.compile(r"(?<=[:：])\r?\n(?=\r?\n)")  # what follows a colon belongs to it
# A line break inside a sentence, and the dot of a short abbreviation ("Dr.", "U.S.", "Fig.").
_WRAP = regex.compile(r"(?<=[^\s\p{STerm}:：])[ \r]*+\n(?![ \t]*+(?:[\r\n|>*•+-]|\d+[.)、]))")
_ABBREVIATION = re.compile(r"\.(?:(?<=\b[A-Z]\.)|(?<=\b[A-Z][a-z]\.)|(?<=\b[A-Z][a-z]{2}\.))(?!\n)")

_SENTENCE = regex.compile(
    r"""\S.*? (?: [。！？]++ [”’」）]*+
    # Not the dot of a list's number or of "e.g.", nor one before a small letter. A note may follow.
    | (?<!^\ {0,8}\d{1,3}|[.!?]|\b(?:i\.e|e\.g|vs|cf)) [.!?]++
      ["'”’)]*+ (?:\[[^\]\n]{1,20}\])*+ (?=\s++[^\p{Ll}])
    | $ )""",
    regex.M | regex.X,
)


@dataclass(frozen=True)
class Chunk:
    text: str  # exactly document[start:end]
    start: int
    end: int
    headings: tuple[str, ...] = ()  # the outermost first
    sections: int = field(default=1, kw_only=True)  # how many short ones were joined in it
    leans_on: str = field(default="", kw_only=True)  # its words that need the text before it
    lead: str = ""  # the header of a table, or the fence of code, that began in an earlier chunk

    @property
    def passage(self) -> str:
        """The text in a form that can be read alone."""
        return self.lead + self.text


def headings(text: str) -> Iterator[tuple[int, str, int, int]]:
    """Each heading's level, name, start and end."""
    body = front_matter(text).end
    for block in blocks(text[body:]):
        if block.kind == "heading":
            yield block.level, block.name, body + block.start, body + block.end


def title_of(text: str) -> str:
    """The title in the front matter, else a heading near the start, else nothing."""
    if title := front_matter(text).title:
        return title
    opening = text[: text.find("\n", 1000) + 1 or None]
    if "#" not in opening and "\n==" not in opening and "\n--" not in opening:
        return ""  # the usual case in a large corpus, and much quicker
    return next((name for _, name, _, _ in headings(opening)), "")


def is_first_of_several(name: str, text: str) -> bool:
    """Whether `name` heads only the first section: a later heading is of its level or above."""
    found = headings(text) if name in text[:2000] else iter(())
    level, first, _, _ = next(found, (0, "", 0, 0))
    is_stated = name == front_matter(text).title
    return first == name and not is_stated and any(later <= level for later, *_ in found)


def sections(text: str) -> Iterator[Chunk]:
    """The body under each heading, and what comes before the first."""
    path: dict[int, str] = {}
    position = front_matter(text).end
    for level, name, start, end in [*headings(text), (0, "", len(text), len(text))]:
        body = text[position:start]
        if trimmed := body.strip():
            first = start - len(body.lstrip())
            yield Chunk(trimmed, first, first + len(trimmed), tuple(filter(None, path.values())))
        path = {outer: title for outer, title in path.items() if outer < level} | {level: name}
        position = end


def block_spans(text: str) -> list[tuple[int, int]]:
    """The span of each table, formula and fenced block of code."""
    return [(block.start, block.end) for block in _solid_blocks(text)]


def _solid_blocks(text: str) -> list[Block]:
    """Not indented lines, which in plain text are often prose."""
    return [block for block in blocks(text) if block.kind in ("code", "table", "formula")]


def chunks(
    text: str, max_chars: int, min_chars: int = 0, whole_code: bool = False
) -> Iterator[Chunk]:
    """Pieces of at most `max_chars` characters, unless blocks of code are to stay whole.

    None crosses a heading, unless a section is shorter than `min_chars`. No table, formula or
    block of code is cut if it fits.
    """
    body = front_matter(text).end
    solid = [x._replace(start=x.start + body, end=x.end + body) for x in _solid_blocks(text[body:])]
    ends = [block.end for block in solid]
    for section in _joined(text, list(sections(text)), min_chars, max_chars):
        if len(section.text) <= max_chars:
            yield section
            continue
        first, last = bisect_left(ends, section.start + 1), bisect_left(ends, section.end)
        own = [
            x._replace(
                start=max(x.start - section.start, 0), end=min(x.end, section.end) - section.start
            )
            for x in solid[first : last + 1]
            if x.start < section.end
        ]
        for offset, piece in _pieces(section.text, own, max_chars, whole_code):
            raw = section.text[offset : offset + len(piece)]
            if trimmed := raw.strip():
                start = section.start + offset + len(raw) - len(raw.lstrip())
                at = bisect_left(ends, start + 1)
                lead = _lead(text, start, solid[at]) if at < len(solid) else ""
                yield Chunk(trimmed, start, start + len(trimmed), section.headings, lead)


def _lead(text: str, start: int, block: Block) -> str:
    """What a piece lacks if it starts inside `block`: the opening lines, and its own indent."""
    opening = text.find(block.lead, block.start)
    if not block.lead or start < opening + len(block.lead):
        return ""
    indent = text[max(start - 200, 0) : start].rpartition("\n")[2]
    return block.lead + (indent if indent.isspace() and block.kind == "code" else "")


def _joined(text: str, parts: list[Chunk], min_chars: int, max_chars: int) -> list[Chunk]:
    """Short sections join each other, and what is still short joins a neighbour that has room."""
    titled = {end: start for _, _, start, end in headings(text)} if min_chars else {}

    def join(first: Chunk, second: Chunk) -> Chunk:
        pairs = zip(first.headings, second.headings, strict=False)
        shared = tuple(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        start = first.start
        for _ in first.headings[len(shared) :]:  # its own headings become part of its text
            before = text[max(0, start - 200) : start]
            end = start - len(before) + len(before.rstrip())
            start = next((titled[at] for at in range(end, start + 1) if at in titled), start)
        count = first.sections + second.sections
        return Chunk(text[start : second.end], start, second.end, shared, sections=count)

    def both_are_short(last: Chunk, part: Chunk) -> bool:
        return (len(last.text) < min_chars or last.sections > 1) and len(part.text) < min_chars

    def either_is_short(last: Chunk, part: Chunk) -> bool:
        return min(len(last.text), len(part.text)) < min_chars

    for may_join in (both_are_short, either_is_short):
        merged = parts[:1]
        for part in parts[1:]:
            last = merged[-1]
            if may_join(last, part) and len((both := join(last, part)).text) <= max_chars:
                merged[-1] = both
            else:
                merged.append(part)
        parts = merged
    return parts


def _pieces(
    text: str, solid: Sequence[Block], max_chars: int, whole_code: bool
) -> Iterator[tuple[int, str]]:
    """Where each piece starts, and a text of its length."""
    outline = _LEAD_IN.sub(lambda found: " " * len(found[0]), _outline(text, solid, max_chars))
    parts, position, start, previous = [], 0, 0, 0
    for block in solid:
        # The paragraph that leads up to code or a formula says what it is for.
        before = outline[previous : block.start].rstrip()
        paragraph = before.rpartition("\n\n")[2].lstrip()
        lead = previous + len(before) - len(paragraph) if paragraph else block.start
        lead = lead if block.start - lead < max_chars / 2 else block.start
        previous = block.end
        if block.kind == "table" or block.end - block.start > _LONGEST_CODE * max_chars:
            continue
        if block.end - lead <= max_chars:
            parts += [outline[position:lead], "x" * (block.end - lead)]
            position = block.end
        elif whole_code:
            yield from _split("".join([*parts, outline[position:lead]]), max_chars, start)
            yield lead, outline[lead : block.end]
            parts, position, start = [], block.end, block.end
    yield from _split("".join([*parts, outline[position:]]), max_chars, start)


def sentences(text: str, min_chars: int = 0) -> list[str]:
    """Sentences, list items and table rows, word for word, without code blocks.

    One that is shorter than `min_chars` joins a neighbour.
    """
    code = [(block.start, block.end) for block in blocks(text) if block.kind == "code"]
    prose = (text[start:end] for start, end in between(code, len(text)))
    return [sentence for part in prose for sentence in _prose_sentences(part, min_chars)]


def _prose_sentences(text: str, min_chars: int) -> list[str]:
    spans: list[tuple[int, int]] = []
    for found in _SENTENCE.finditer(_outline(text, [x for x in blocks(text) if x.kind == "table"])):
        is_short = spans and spans[-1][1] - spans[-1][0] < min_chars
        spans.append((spans.pop()[0] if is_short else found.start(), found.end()))
    if len(spans) > 1 and spans[-1][1] - spans[-1][0] < min_chars:
        spans[-2:] = [(spans[-2][0], spans[-1][1])]
    return [text[start:end].strip() for start, end in spans]


def _split(text: str, max_chars: int, offset: int) -> Iterator[tuple[int, str]]:
    """A window at a time, as the splitter is quadratic in text that has no breaks."""
    splitter, start = TextSplitter(max_chars), 0
    while start < len(text):
        end = start + 8 * max_chars
        pieces = [(start + at, piece) for at, piece in splitter.chunk_indices(text[start:end])]
        if end < len(text) and pieces and pieces[-1][0] > start:
            end, _ = pieces.pop()  # the window's edge may have cut it
        yield from ((offset + at, piece) for at, piece in pieces)
        start = end


def _outline(text: str, solid: Sequence[Block], fitting: int = 0) -> str:
    """A text of the same length, less the breaks that would mislead the splitter.

    A block of up to `fitting` characters becomes one long word, which it never cuts.
    """
    parts, position = [], 0
    for start, end in [*((block.start, block.end) for block in solid), (len(text), len(text))]:
        prose = _ABBREVIATION.sub("_", text[position:start])
        parts.append(_WRAP.sub(lambda found: " " * len(found[0]), prose))
        is_fitting = end - start <= fitting
        parts.append(
            "x" * (end - start) if is_fitting else re.sub(r"\n(?=\r?\n)", " ", text[start:end])
        )
        position = end
    return "".join(parts)
