"""Finds the passages of a corpus that match a question, by BM25."""

from functools import cache
from typing import Any, NamedTuple

import Stemmer

from synth.core.errors import SynthError
from synth.core.options import Source
from synth.core.records import Document, Rejection
from synth.io.documents.document_reader import read_documents
from synth.text.blobs import without_blobs
from synth.text.chunks import chunks
from synth.text.languages import guess_language, profile

SHOWN = 3  # passages for each question
_LEAST_CHARS, _MOST_CHARS = 100, 1200  # of a passage in English; three fit 2,048 tokens


class Passage(NamedTuple):
    title: str
    text: str


class Retriever:
    def __init__(self, corpus: Source) -> None:
        import bm25s  # slow to load

        rows = list(read_documents(corpus))
        self.unread = [row for row in rows if isinstance(row, Rejection)]
        found = (x for row in rows if isinstance(row, Document) for x in _passages(row))
        self.passages = list(dict.fromkeys(found))
        terms = [_terms(f"{x.title}\n{x.text}") for x in self.passages]
        if not any(terms):
            cause = f" ({self.unread[0].detail})" if self.unread else ""
            raise SynthError(f"--retrieve holds no text{cause}. Give it documents.")
        self._index = bm25s.BM25()
        self._index.index(terms, show_progress=False)

    def best(self, question: str) -> list[Passage]:
        """Up to `SHOWN` that share a word with it, the best first, and then the earliest."""
        if not (terms := _terms(question)):
            return []
        scores = self._index.get_scores(terms)
        ranked = (-scores).argsort(kind="stable")[:SHOWN]
        return [self.passages[at] for at in ranked if scores[at] > 0]


def _passages(document: Document) -> list[Passage]:
    scale = profile(guess_language(document.text)).length_scale
    title = str(document.meta.extra.get("title") or "")
    return [
        Passage(" > ".join(dict.fromkeys(filter(None, [title, *chunk.headings]))), text)
        for chunk in chunks(document.text, round(_MOST_CHARS * scale), round(_LEAST_CHARS * scale))
        if (text := without_blobs(chunk.passage))
    ]


def _terms(text: str) -> list[str]:
    """Stems, less stop words. A text with any Chinese in it is split into Chinese words."""
    language = profile("zh" if not text.isascii() and profile("zh").script.search(text) else "en")
    stop_words = language.stop_words | profile("en").stop_words
    return list(_stemmer().stemWords([x for x in language.words(text) if x not in stop_words]))


@cache
def _stemmer() -> Any:
    return Stemmer.Stemmer("english")
