"""Takes the test side's passages out of training records.

RAFT draws its distractors from the whole corpus, so nearly every row shows a test passage. Each
such distractor is exchanged for a training passage, which costs no row and no request.
"""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick

from synth.core.records import Document, Example, Record, digest
from synth.io.examples.groups import is_raft, passage_of
from synth.io.tables.table_reader import cell_text
from synth.text.edits import Edit, edited
from synth.text.pages import move_pages
from synth.text.phrases import contains
from synth.text.words import tokens

_FEWEST_TOKENS = 12  # a shorter text is a phrase, which unrelated records may have too
_PROBE = 48  # characters of each text that are searched for, before the whole is compared
_DRAWS = 50  # for a replacement, before the distractor is simply left out
_NUMBERED = re.compile(r"(?:\A|(?<=\n\n))\[(\d+)\] ?(.*)\n")  # as in prompts/raft/*/row.jinja

Span = tuple[int, int]


class Passage(NamedTuple):
    title: str
    text: str


class _Finder:
    """Finds any of many long texts in one pass."""

    def __init__(self, texts: Iterable[str]) -> None:
        by_probe = defaultdict[str, list[str]](list)
        for text in sorted(set(texts)):
            if len(tokens(text[:200])) >= _FEWEST_TOKENS:
                by_probe[text[self._offset(text) :][:_PROBE]].append(text)
        self._texts, self._probes = list(by_probe.values()), AhoCorasick(list(by_probe))

    @staticmethod
    def _offset(text: str) -> int:
        return max(len(text) - _PROBE, 0) // 2  # many passages begin or end alike

    def spans(self, within: str) -> list[Span]:
        """Where the texts are in `within`, in order. Spans that overlap are joined."""
        found = sorted(
            (start, start + len(text))
            for number, at, _ in self._probes.find_matches_as_indexes(within, overlapping=True)
            for text in self._texts[number]
            if (start := at - self._offset(text)) >= 0 and within.startswith(text, start)
        )
        joined: list[Span] = []
        for start, end in found:
            if joined and start < joined[-1][1]:
                start, earlier_end = joined.pop()
                end = max(end, earlier_end)
            joined.append((start, end))
        return joined


class HeldPassages:
    """`is_held` judges a distractor that may have no row of its own, by its title and text."""

    def __init__(
        self, test: Sequence[Passage], train: Sequence[Passage], is_held: Callable[[Passage], bool]
    ) -> None:
        self._test, self._train, self._is_held = test, train, is_held
        self._titles = {passage.text: passage.title for passage in test}
        self._finder = _Finder(self._titles)

    def taken_from(self, example: Example) -> Example | None:
        """The example with its test passages exchanged, or None if it cannot do without one."""
        own, turns = passage_of(example), list(example.messages)
        for at, turn in enumerate(turns):
            if turn.role == "assistant":
                continue
            text = self._exchanged(turn.content, example) if own else turn.content
            if self._finder.spans(text) or (own in turn.content and own not in text):
                return None
            if text != turn.content:
                turns[at] = turn.model_copy(update={"content": text})
        if turns == example.messages:
            return example
        changed = example.model_copy(update={"messages": turns}).model_copy(deep=True)
        for name in ("instruction", "input"):  # these are the old prompt in two parts
            changed.meta.extra.pop(name, None)
        return changed

    def cut_from(self, document: Document) -> Document | None:
        """The document without the test passages, or None if nothing else is in it."""
        if not (found := self._in_documents[0].spans(document.text)):
            return document
        cut = document.model_copy(deep=True)
        cut.text = edited(document.text, ((start, end, "") for start, end in found))
        move_pages(cut, document.text)
        return cut if cut.text.strip() else None

    def holds_training_text(self, document: Document) -> bool:
        return bool(self._in_documents[1].spans(document.text))

    @cached_property
    def _in_documents(self) -> tuple[_Finder, _Finder]:
        """Finders for the test and the training side, of whole passages and of their lines."""
        test, train = (
            {part.strip() for one in side for part in (one.text, *one.text.splitlines())}
            for side in (self._test, self._train)
        )
        return _Finder((test - train) | self._titles.keys()), _Finder(train - test)

    def _exchanged(self, prompt: str, example: Example) -> str:
        held = self._finder.spans(prompt)
        if not (blocks := _numbered_passages(prompt, example, held) if is_raft(example) else []):
            return self._exchanged_in_place(prompt, example, held) if held else prompt
        own, shown = passage_of(example), []
        spares = self._spares(prompt, example)
        for (start, end), passage in blocks:
            has_held = any(start < to and at < end for at, to in held)
            if passage.text == own or not (has_held or self._is_held(passage)):
                shown.append(passage)
            elif spare := next(spares, None):
                shown.append(spare)
        if shown == [passage for _, passage in blocks]:
            return prompt
        listed = "".join(f"[{n}] {one.title}\n{one.text}\n\n" for n, one in enumerate(shown, 1))
        return edited(prompt, [(blocks[0][0][0], blocks[-1][0][1], listed)])

    def _exchanged_in_place(self, prompt: str, example: Example, held: list[Span]) -> str:
        """Exchange passages in a layout of the user's own, each with a title just before it."""
        spares, edits, done = self._spares(prompt, example), list[Edit](), 0
        for start, end in held:
            spare = next(spares, Passage("", ""))
            title = self._titles.get(prompt[start:end], "")
            at = prompt.rfind(title, max(start - len(title) - _PROBE, done), start)
            if title and at >= 0:
                edits.append((at, at + len(title), spare.title))
            edits.append((start, done := end, spare.text))
        return edited(prompt, edits)

    def _spares(self, prompt: str, example: Example) -> Iterator[Passage]:
        """Training passages that the prompt lacks, and that do not give its answer away."""
        extra, own = example.meta.extra, passage_of(example)
        hints = [cell_text(extra.get(name)) for name in ("short_answer", "evidence")]
        rng = random.Random(digest(prompt))  # so a pair's two chats get the same ones
        for spare in rng.sample(self._train, min(_DRAWS, len(self._train))):
            is_new = not (spare.text in prompt or spare.text in own or own in spare.text)
            is_fair = is_new and not any(contains(spare.text, hint) for hint in hints if hint)
            if is_fair and not self._finder.spans(spare.text):
                yield spare


def _numbered_passages(
    prompt: str, example: Record, held: list[Span]
) -> list[tuple[Span, Passage]]:
    """The passages of a RAFT prompt. Empty unless it is laid out as the shipped template does."""
    own = passage_of(example)
    known = [*held, (at, at + len(own))] if (at := prompt.find(own)) >= 0 else held
    question = prompt.rfind(cell_text(example.meta.extra.get("question")))
    last = prompt.rfind("\n\n", 0, max(question, 0)) + 2
    heads: list[re.Match[str]] = []
    for head in _NUMBERED.finditer(prompt, 0, last):  # a passage may list its own references
        if head[1] == str(len(heads) + 1) and not any(a <= head.start() < b for a, b in known):
            heads.append(head)
    ends = [*(head.start() for head in heads[1:]), last]
    return [
        ((head.start(), end), Passage(head[2], prompt[head.end() : end].strip()))
        for head, end in zip(heads, ends, strict=False)
    ]
