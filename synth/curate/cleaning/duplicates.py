"""The base classes of deduplicators, and those that look for exact repeats.

Workers turn each document into `keys`; one process runs `find` over the keys of all shards;
workers then `settle` each document that matched. The earliest copy is the one that stays.
"""

import hashlib
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from synth.core.records import Reject
from synth.curate.cleaning.draft import Draft
from synth.curate.cleaning.filters import plain_url
from synth.curate.cleaning.language_limits import SENTENCE_ENDS
from synth.curate.cleaning.letters import Indices, letters_of, span_hashes, token_edges
from synth.curate.cleaning.operators import Operator
from synth.curate.cleaning.variants import model_of
from synth.text.blocks import code_spans
from synth.text.edits import edited
from synth.text.languages import LANGUAGES, profile
from synth.text.repetition import Hashes

# Each call reads the shards again: their keys, and the number of the document that owns each.
Shards = Callable[[], Iterator[tuple[NDArray[Any], Indices]]]
# The number, text and title of each document that is asked for, in order.
Texts = Callable[[list[int]], Iterator[tuple[int, str, str]]]
_FEWEST_LETTERS = 20  # left after cutting; RefinedWeb's value
_SIGN = re.compile(r"[-−<>≤≥±](?<![0-9A-Za-z]-)(?:(?<!-) )?(?=[0-9])")  # -20 is not 20
_MARKS = re.escape(SENTENCE_ENDS.replace(".", ""))
_SENTENCE_END = re.compile(rf"""(?:[{_MARKS}]+|\.(?=["'”’)]*\s))["'”’」』)）]* *|\n+|\Z""")


class Repeat(NamedTuple):
    id: str  # of the earlier document
    where: str
    start: int  # which of this document's keys repeat; for a near-duplicate, its closeness
    end: int

    def __str__(self) -> str:
        return f"{self.id} ({self.where})"


class Comparison(Operator):
    _kind = "deduplicator"
    _memory_per_byte: ClassVar[float] = 0  # of text, for a step that needs much memory

    @abstractmethod
    def keys(self, draft: Draft) -> NDArray[Any]: ...

    @abstractmethod
    def settle(self, draft: Draft, matches: list[Repeat]) -> str:
        """The document's text less its repeats. Raises `Reject` to drop all of it."""

    def confirmed(self, found: Indices, texts: Texts) -> Indices:
        """The rows of `find` that hold, for a step that goes on to read the documents."""
        return found

    def find(self, shards: Shards) -> Iterator[Indices]:
        """Rows of (document, earlier document, start, end), in the documents' order."""
        repeated = _repeated_values(shards)
        first_owner = np.full(len(repeated), -1)
        for keys, owners in shards() if len(repeated) else ():
            order = keys.argsort(kind="stable")
            ordered = keys[order]
            slots = np.minimum(repeated.searchsorted(ordered), len(repeated) - 1)
            hit = repeated[slots] == ordered
            order, slots = order[hit], slots[hit]
            is_first = (np.diff(slots, prepend=-1) != 0) & (first_owner[slots] < 0)
            first_owner[slots[is_first]] = owners[order[is_first]]
            earlier = np.full(len(keys), -1)
            earlier[order[~is_first]] = first_owner[slots[~is_first]]
            yield _runs(owners, earlier)


def _repeated_values(shards: Shards) -> Hashes:
    values = np.empty(sum(len(keys) for keys, _ in shards()), np.uint64)
    position = 0
    for keys, _ in shards():
        values[position : position + len(keys)] = keys
        position += len(keys)
    values.sort()
    again = values[1:] == values[:-1]
    again[1:] &= ~again[:-1]
    repeated: Hashes = values[1:][again]
    return repeated


def _runs(owners: Indices, earlier: Indices) -> Indices:
    """One row for each run of a document's keys that repeat the same earlier document."""
    changes = (np.diff(owners, prepend=-1) != 0) | (np.diff(earlier, prepend=-2) != 0)
    edges = np.append(changes.nonzero()[0], len(owners))
    starts, ends = edges[:-1], edges[1:]
    base = owners.searchsorted(owners[starts])
    rows = np.column_stack([owners[starts], earlier[starts], starts - base, ends - base])
    found: Indices = rows[rows[:, 1] >= 0]
    return found


def _hashed(texts: Iterable[str]) -> Hashes:
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), np.uint64)


class Deduplicator(Comparison):
    """Of the documents that have the same key, keeps the first."""

    _reason: ClassVar[str] = "duplicate"

    @abstractmethod
    def key(self, draft: Draft) -> str | None:
        """The text to compare by. A document whose key is empty or None is always kept."""

    def keys(self, draft: Draft) -> Hashes:
        return _hashed(filter(None, [self.key(draft)]))

    def settle(self, draft: Draft, matches: list[Repeat]) -> str:
        raise Reject(self._reason, f"Matches {matches[0]}")


class ExactDedup(Deduplicator):
    """Drops a document with an earlier one's text, unless their titles name two products."""

    _reason = "exact_duplicate"

    def key(self, draft: Draft) -> str:
        models = model_of(str(draft.meta.extra.get("title") or ""))
        return " ".join([*models, draft.text])


class UrlDedup(Deduplicator):
    _reason = "url_duplicate"

    def key(self, draft: Draft) -> str:
        return plain_url(draft.url)


class ParagraphDedup(Comparison):
    """Cuts paragraphs seen before, except headings, tables and code, which may well repeat."""

    min_chars: PositiveInt = 50  # in English; other languages scale it

    def _spans(self, draft: Draft) -> list[tuple[int, int]]:
        scale = profile(draft.lang).length_scale if draft.lang in LANGUAGES else 1
        prose = edited(draft.text, ((a, b, "\n" * (b - a)) for a, b in code_spans(draft.text)))
        # Without blank lines, each line is a paragraph.
        pattern = r"(?:.+\n?)+\n*" if "\n\n" in draft.text else r".+\n?"
        return [
            (found.start(), found.start() + len(found[0].rstrip()))
            for found in re.finditer(pattern, prose)
            if len(found[0].strip()) >= self.min_chars * scale and found[0][0] not in "#|"
        ]

    def keys(self, draft: Draft) -> Hashes:
        return _hashed(" ".join(draft.text[a:b].split()) for a, b in self._spans(draft))

    def settle(self, draft: Draft, matches: list[Repeat]) -> str:
        spans = self._spans(draft)
        repeats = [span for match in matches for span in spans[match.start : match.end]]
        return _cut(draft, repeats, matches, "paragraph_duplicate")


class SubstringDedup(Comparison):
    """Cuts the whole sentences inside any run of `min_tokens` seen before (Lee et al., 2022).

    Sorted hashes of every window do a suffix array's work, in less memory for spaced text.
    """

    min_tokens: PositiveInt = 50
    _memory_per_byte = 5  # 14 bytes a token at most, and a Han character is a token of 3 bytes

    def keys(self, draft: Draft) -> Hashes:
        letters, places = draft._letters
        edges, signed = token_edges(letters, places), letters.copy()
        for sign in _SIGN.finditer(draft.text):
            signed[places.searchsorted(sign.end())] += ord(sign[0][0]) << 8
        return span_hashes(signed, edges[: -self.min_tokens], edges[self.min_tokens :])

    def settle(self, draft: Draft, matches: list[Repeat]) -> str:
        letters, places = draft._letters
        edges = token_edges(letters, places)
        is_new = np.ones(len(letters) + 1, bool)
        for match in matches:
            is_new[edges[match.start] : edges[match.end - 1 + self.min_tokens]] = False
        ends = np.array([0, *(end.end() for end in _SENTENCE_END.finditer(draft.text))])
        bounds = places.searchsorted(ends)
        new_letters = np.diff(np.append(0, is_new.cumsum())[bounds])
        repeats = np.flatnonzero((new_letters == 0) & (np.diff(bounds) > 0))
        spans = zip(ends[repeats].tolist(), ends[repeats + 1].tolist(), strict=True)
        return _cut(draft, list(spans), matches, "substring_duplicate")


def _cut(draft: Draft, spans: list[tuple[int, int]], matches: list[Repeat], reason: str) -> str:
    if not spans:
        return draft.text
    text = edited(draft.text, ((start, end, "\0") for start, end in spans))
    text = re.sub("(?m)^\0+\n|\0", "", text)  # a line that is cut whole leaves no gap
    if len(letters_of(text)[0]) < _FEWEST_LETTERS:
        longest = max(matches, key=lambda match: match.end - match.start)
        raise Reject(reason, f"Too little is left without its repeats. Matches {longest}")
    named = [*draft.meta.extra.get("cut_repeats_of", []), *(match.id for match in matches)]
    draft.meta.extra["cut_repeats_of"] = list(dict.fromkeys(named))[:10]
    return re.sub(r" *\n\n\n+", "\n\n", text).strip()
