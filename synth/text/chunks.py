"""Splits plain text or Markdown at headings, then at paragraphs, then at sentence ends."""

import re
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile

import regex
from semantic_text_splitter import TextSplitter

_LONGEST_CODE = 4  # times a passage's limit; a longer block is cut after all
FRONT_MATTER = re.compile(r"---\r?\n(?:[\w-]+:.*\n)(?:.*\n){0,100}?---\r?(?:\n|\Z)")
_CODE = r"""^[ \t]*+(?P<opening>(?P<fence>`{3,}+(?![^\n]*`)|~{3,}+)[^\n]*\n)
    (?s:.*?)(?:^[ \t]*+(?P=fence)[`~]*+[ \t\r]*+$|\Z)"""
_HEADING = re.compile(
    _CODE  # matched only to be skipped: a `#` in it starts a comment
    + r"""| ^\ {0,3}(?P<hashes>\#{1,6})[ \t\u3000]++(?P<name>[^\n]*)
    | (?:\A|(?<=\n\n)|(?<=\n\r\n))(?P<underlined>\w[^\n|]{0,100})
      \n(?P<rule>={3,}|-{3,})[ \t\r]*$""",
    re.M | re.X,
)
_BLOCK = re.compile(
    _CODE
    + r"| ^(?P<header>[^\n|]*+\|[^\n]*+\n(?=[^\n]*-)[ :-]*+\|[ :|\r-]*+\n)(?:[^\n|]*+\|.*\n?)*",
    re.M | re.X,
)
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
    for found in _HEADING.finditer(text, _body_start(text)):
        if found["hashes"]:
            level, name = len(found["hashes"]), found["name"].strip()
            if (unclosed := name.rstrip("#")).endswith(" "):
                name = unclosed
            yield level, name.strip(), *found.span()
        elif found["rule"]:
            yield 1 if "=" in found["rule"] else 2, found["underlined"].strip(), *found.span()


def title_of(text: str) -> str:
    """The title in the front matter, else a heading near the start, else nothing."""
    if named := re.search(r"^title:(.+)", text[: _body_start(text)], re.M):
        return named[1].strip().strip("\"'")
    opening = text[: text.find("\n", 1000) + 1 or None]
    if "#" not in opening and "\n==" not in opening and "\n--" not in opening:
        return ""  # the usual case in a large corpus, and much quicker
    return next((name for _, name, _, _ in headings(opening)), "")


def is_first_of_several(name: str, text: str) -> bool:
    """Whether `name` heads only the first section: a later heading is of its level or above."""
    found = headings(text) if name in text[:2000] else iter(())
    level, first, _, _ = next(found, (0, "", 0, 0))
    is_stated = name in text[: _body_start(text)]
    return first == name and not is_stated and any(later <= level for later, *_ in found)


def sections(text: str) -> Iterator[Chunk]:
    """The body under each heading, and what comes before the first."""
    path: dict[int, str] = {}
    position = _body_start(text)
    for level, name, start, end in [*headings(text), (0, "", len(text), len(text))]:
        body = text[position:start]
        if trimmed := body.strip():
            first = start - len(body.lstrip())
            yield Chunk(trimmed, first, first + len(trimmed), tuple(filter(None, path.values())))
        path = {outer: title for outer, title in path.items() if outer < level} | {level: name}
        position = end


def block_spans(text: str) -> list[tuple[int, int]]:
    """The span of each table and each fenced block of code."""
    return [block.span() for block in _BLOCK.finditer(text)]


def chunks(
    text: str, max_chars: int, min_chars: int = 0, whole_code: bool = False
) -> Iterator[Chunk]:
    """Pieces of at most `max_chars` characters, unless blocks of code are to stay whole.

    None crosses a heading, unless a section is shorter than `min_chars`.
    """
    for section in _joined(text, list(sections(text)), min_chars, max_chars):
        if len(section.text) <= max_chars:
            yield section
            continue
        blocks = deque(_BLOCK.finditer(section.text))
        outline = _outline(section.text, blocks)
        whole = list(blocks) if whole_code else []
        for offset, piece in _split_around_code(outline, whole, max_chars):
            while blocks and blocks[0].end() <= offset:
                blocks.popleft()
            inside = blocks[0] if blocks and blocks[0].start() < offset else None
            lead = (inside["header"] or inside["opening"]) if inside else ""
            lead = lead if inside and offset >= inside.start() + len(lead) else ""
            raw = section.text[offset : offset + len(piece)]
            if trimmed := raw.strip():
                start = section.start + offset + len(raw) - len(raw.lstrip())
                yield Chunk(trimmed, start, start + len(trimmed), section.headings, lead)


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


def _split_around_code(
    text: str, blocks: Iterable[re.Match[str]], max_chars: int
) -> Iterator[tuple[int, str]]:
    pieces = list(_split(text, max_chars))
    starts, position = [start for start, _ in pieces], 0
    code = (x.span() for x in blocks if x["fence"] and len(x[0]) <= _LONGEST_CODE * max_chars)
    cut = [(a, b) for a, b in code if bisect_left(starts, b) > bisect_right(starts, a + 8)]
    if not cut:
        yield from pieces
        return
    for start, end in [*cut, (len(text), len(text))]:
        # The paragraph that leads up to the code says what it is for.
        lead = max(position, text.rfind("\n\n", position, len(text[:start].rstrip())))
        lead = lead if end > start and start - lead < max_chars / 2 else start
        yield from ((position + at, x) for at, x in _split(text[position:lead], max_chars))
        yield lead, text[lead:end]
        position = end


def sentences(text: str, min_chars: int = 0) -> list[str]:
    """Sentences, list items and table rows, word for word, without code blocks.

    One that is shorter than `min_chars` joins a neighbour.
    """
    found, start = [], 0
    code = [block.span() for block in _BLOCK.finditer(text) if block["fence"]]
    for end, after in [*code, (len(text), len(text))]:
        found += _prose_sentences(text[start:end], min_chars)
        start = after
    return found


def _prose_sentences(text: str, min_chars: int) -> list[str]:
    spans: list[tuple[int, int]] = []
    for found in _SENTENCE.finditer(_outline(text, _BLOCK.finditer(text))):
        is_short = spans and spans[-1][1] - spans[-1][0] < min_chars
        spans.append((spans.pop()[0] if is_short else found.start(), found.end()))
    if len(spans) > 1 and spans[-1][1] - spans[-1][0] < min_chars:
        spans[-2:] = [(spans[-2][0], spans[-1][1])]
    return [text[start:end].strip() for start, end in spans]


def _split(text: str, max_chars: int) -> Iterator[tuple[int, str]]:
    """A window at a time, as the splitter is quadratic in text that has no breaks."""
    splitter, start = TextSplitter(max_chars), 0
    while start < len(text):
        end = start + 8 * max_chars
        pieces = [(start + at, piece) for at, piece in splitter.chunk_indices(text[start:end])]
        if end < len(text) and pieces and pieces[-1][0] > start:
            end, _ = pieces.pop()  # the window's edge may have cut it
        yield from pieces
        start = end


def _body_start(text: str) -> int:
    return found.end() if (found := FRONT_MATTER.match(text)) else 0


def _outline(text: str, blocks: Iterable[re.Match[str]]) -> str:
    """A text of the same length, less the breaks that would mislead the splitter."""
    parts, position = [], 0
    for start, end in [*(block.span() for block in blocks), (len(text), len(text))]:
        prose = _ABBREVIATION.sub("_", text[position:start])
        parts.append(_WRAP.sub(lambda found: " " * len(found[0]), prose))
        parts.append(re.sub(r"\n(?=\r?\n)", " ", text[start:end]))
        position = end
    return "".join(parts)
