"""Strategies that start from documents: passages in a seeded order, each with its place."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import Field, PrivateAttr

from synth.core.errors import SynthError
from synth.core.options import Free, Source
from synth.core.records import Document, Example, Meta, R, Reject, Rejection, digest
from synth.io.documents.document_reader import Reading, read_unnumbered
from synth.io.text import format_of
from synth.methods.shared.coverage import Coverage
from synth.methods.shared.shuffling import shuffled
from synth.methods.strategy import Strategy
from synth.text.blobs import is_style_sheet, without_blobs
from synth.text.chunks import Chunk, chunks, headings, is_first_of_several
from synth.text.language_detection import language_of
from synth.text.languages import profile
from synth.text.pages import place_of
from synth.text.placeholders import PLACEHOLDER, placeholders_in, without_placeholders

_CHARS_PER_DRAW = 1500  # a long document comes up more often than a short one
_LONGEST_TITLE = 120
_STATE_A_TITLE = (".epub", ".htm", ".html", ".pdf", ".pptx", ".eml", ".mbox")
_EXTENSION = re.compile(r"(?:\.[A-Za-z]{2,8})+$")
# Names that say nothing of the subject.
_SERIAL = re.compile(r"(?i)^(?:[a-z]{2,})?[\W\d_]*\d$|[\da-f-]{16}")
_FILING = re.compile(
    r"(?i)(?:scan|untitled|document|new|text|copy|final|新建|未命名|文本|文档|副本|扫描件?|[\W\d_])+"
)


class CorpusStrategy(Strategy):
    """Its items are passages: `Document`s with a title, headings and span in `meta.extra`."""

    corpus: Source
    """documents: files, folders, globs, a run folder or a Hugging Face dataset"""
    reading: Reading | None = None
    min_chars: Free[int] = Field(100, ge=1)
    """the shortest passage; Chinese limits are 0.35 times these"""
    max_chars: int = Field(1500, ge=100)
    """the longest passage"""

    _coverage: Coverage = PrivateAttr(default_factory=Coverage)

    def cut(self, text: str, lang: str) -> Iterator[Chunk]:
        """A document's candidate passages. These end at headings and sentence ends."""
        least, most = self.limits(lang)
        for chunk in chunks(text, most, least, whole_code=True):
            yield replace(chunk, text=without_blobs(chunk.passage) or "…", lead="")

    def select(self, passage: Document) -> None:
        """Raise `Reject` for a passage that is not worth a request."""
        size, least = len(passage.text), self.min_chars * profile(passage.meta.lang).length_scale
        least /= 2 if passage.meta.extra.get("is_joined") else 1  # its headings say much
        self.check("markup", is_style_sheet(passage.text) and "a style sheet")
        detail = f"{size} characters < {least:.0f}; see --min-chars"
        self.check("too_short", size < least and detail)

    def identity(self, passage: Document) -> str:
        """Passages that are equal in this are used once."""
        return passage.id + topic_of(passage)  # two products' manuals may share a paragraph

    def limits(self, lang: str) -> tuple[int, int]:
        """The fewest and most characters of a passage in this language."""
        scale = profile(lang).length_scale
        return round(self.min_chars * scale), round(self.max_chars * scale)

    def items(self) -> Iterator[Document | Rejection]:
        documents = self._coverage.noting_pages(read_unnumbered(self.corpus, self.reading))
        return usable(self._distinct(documents), "passage in --corpus")

    def _distinct(
        self, documents: Iterable[Document | Rejection]
    ) -> Iterator[Document | Rejection]:
        seen: set[str] = set()
        for passage in shuffled(documents, self.seed, self._split, _draws):
            if isinstance(passage, Rejection):
                yield passage
                continue
            try:
                self.select(passage)
                self.check("repeated_passage", self.identity(passage) in seen)
            except Reject as drop:
                yield drop.rejection(self.name, passage)
            else:
                seen.add(self.identity(passage))
                yield passage

    def _split(self, document: Document) -> Sequence[Document | Rejection]:
        passages = list(self._passages(document))
        self._coverage.add_passages(document, passages)
        if passages:
            return passages
        detail = f"{document.meta.source} has no text under its headings"
        return [Rejection(stage=self.name, reason="no_passage", detail=detail, record=document)]

    def _passages(self, document: Document) -> Iterator[Document]:
        lang = language_of(document)
        title = _title(document, lang)
        title = _heading_without(title, PLACEHOLDER.findall(title))
        names = placeholders_in(document)
        whole = next(headings(document.text), None) is None  # it is one section, however long
        for chunk in self.cut(document.text, lang):
            # What the model never sees, no row can teach.
            text = without_placeholders(chunk.passage, names) or "…"
            above = tuple(filter(None, (_heading_without(name, names) for name in chunk.headings)))
            span = [chunk.start, chunk.end]
            extra = {"title": title, "headings": above, "span": span, "whole": whole}
            extra |= {"is_joined": True} if chunk.sections > 1 else {}
            extra |= {"leans_on": chunk.leans_on} if chunk.leans_on else {}
            place = place_of(document, chunk.start, chunk.end)
            meta = Meta(source=document.meta.source, place=place, lang=lang, extra=extra)
            yield Document(id=digest(text), text=text, meta=meta)


def usable(items: Iterable[R | Rejection], what: str) -> Iterator[R | Rejection]:
    """Yields `items`. If all were rejections, it then raises `SynthError` with their causes."""
    reasons: Counter[str] = Counter()
    details: dict[str, str] = {}
    found = False
    for item in items:
        if isinstance(item, Rejection):
            reasons[item.reason] += 1
            details.setdefault(item.reason, item.detail.rstrip("."))
        else:
            found = True
        yield item
    if not found:
        causes = "; ".join(f"{n:,} {why} ({details[why]})" for why, n in reasons.most_common(3))
        raise SynthError(f"There is no usable {what}: {causes or 'it is empty'}.")


def topic_of(passage: Document) -> str:
    """The document's title and the headings above a passage, as one line."""
    extra = passage.meta.extra
    return " > ".join(dict.fromkeys(filter(None, [extra["title"], *extra["headings"]])))


def grounded_example(prompt: str, answer: str | None, passage: Document) -> Example:
    """An example that records the passage it was made from, and where that is."""
    extra = {"passage": passage.text, "span": passage.meta.extra["span"]}
    example = Example.of(prompt, answer, title=topic_of(passage), **extra)
    example.meta.parent = passage.id
    example.meta.source, example.meta.place = passage.meta.source, passage.meta.place
    return example


def _heading_without(heading: str, names: Collection[str]) -> str:
    rest = PLACEHOLDER.sub(lambda found: "" if found[0] in names else found[0], heading)
    return heading if rest == heading else " ".join(rest.split()).strip(" :：,，-()（）<>")


def _draws(document: Document) -> int:
    return len(document.text) // _CHARS_PER_DRAW + 1


def _title(document: Document, lang: str) -> str:
    """The stated title, else a first line that looks like one, else the file's or row's name."""
    title = str(document.meta.extra.get("title") or "")
    is_sure = format_of(Path(document.meta.source)) in _STATE_A_TITLE
    if title and (is_sure or not is_first_of_several(title, document.text)):
        return title[:_LONGEST_TITLE]
    line, gap, _ = document.text[:_LONGEST_TITLE].lstrip().replace("\r", "").partition("\n\n")
    is_line = gap and "\n" not in line and not line.startswith("#")  # a heading is a section's
    if is_line and line.rstrip()[-1] not in profile(lang).sentence_ends + ":：,，":
        return line.strip()
    name = document.meta.extra.get("id", "") if document.meta.place else document.meta.source
    name = _EXTENSION.sub("", Path(str(name)).name)
    is_empty = _SERIAL.search(name) or _FILING.fullmatch(name)
    return "" if is_empty else name.replace("_", " ")[:_LONGEST_TITLE]
