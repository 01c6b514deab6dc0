"""Which side of a split a record is on: the one rule of `split` and `encode --validation`."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

from synth.core.errors import SynthError
from synth.core.records import Document, Example, Rejection, digest
from synth.curate.splitting.held_passages import HeldPassages, Passage
from synth.curate.splitting.sides import Records, Sides
from synth.curate.splitting.ties import Member, leaders
from synth.io.examples import groups
from synth.io.examples.groups import GroupBy
from synth.io.tables.table_reader import cell_text


class Rule(NamedTuple):
    """All that decides the sides. A split's manifest keeps it."""

    share: float
    by: GroupBy
    seed: int


class Span(NamedTuple):
    """The lowest and highest position of a record's groups."""

    low: float
    high: float

    def joined(self, other: "Span") -> "Span":
        return Span(min(self.low, other.low), max(self.high, other.high))


_ANYWHERE = Span(0, 1)


def position(key: str, seed: int) -> float:
    """A group's place in [0, 1). It is held out if this is under the share."""
    return int(digest([seed, key], size=6), 16) / 2**48


@dataclass(slots=True)
class _Entry:
    """What is kept of a record while the sides are decided."""

    id: str
    keys: list[str]  # its groups
    prompt: str  # never on both sides
    opening: str  # its first request
    passage: str  # the id of the passage whose text it has
    shows_passage: bool
    parent: str
    ancestor: str
    further: list[str]  # passages in documents that it does not name
    passage_keys: list[str]  # its groups by passage, where the rule is by question
    is_unnamed: bool


class Division:
    """The records' groups, each with a position, from which any share gives the sides.

    `earlier` holds the training and test records of a split that these must agree with.
    """

    def __init__(
        self, read: Callable[[], Records], rule: Rule, earlier: tuple[Records, Records] = ((), ())
    ) -> None:
        self._read, self._rule = read, rule
        self._passages: dict[str, Passage] = {}  # by id
        self._spliced: set[str] = set()  # those that are several passages in one text
        self._aliases: dict[str, str] = {}  # from a lone example's own key to its prompt
        self._contexts: set[tuple[int, ...]] = set()  # each as the hashes of its paragraphs
        self._has_documents = False
        self._earlier = [list(self._entries_of(side)) for side in earlier]
        self._entries = list(self._entries_of(read()))
        self._regroup()
        self._settled = self._settled_keys()
        members = [
            Member(one.keys[0], (one.prompt, one.opening, one.passage if one.shows_passage else ""))
            for one in self._entries
            if len(one.keys) == 1
        ]
        self._leaders = leaders(members, self._settled)
        self._spans = self._find_spans()

    def nearest_share(self) -> float | None:
        """The rule's share, or else the nearest one that leaves no side empty, if there is one."""
        least = math.nextafter(min((x.high for x in self._spans.values()), default=math.inf), 1)
        most = max((x.low for x in self._spans.values()), default=0.0)
        return min(max(self._rule.share, least), most) if least <= most and least < 1 else None

    def sides(self, share: float) -> Sides:
        """The sides when `share` is held out. It may differ from the rule's, to fill a side."""
        spans = self._spans.items()
        test = {id for id, span in spans if span.high < share}
        sides = Sides(test, {id for id, span in spans if span.low < share <= span.high})
        sides.unnamed = sum(one.is_unnamed for one in self._entries)
        self._part_prompts(sides)
        if share != self._rule.share:
            sides.remarks.append(
                f"There are so few groups that a share of {self._rule.share:g} left a side empty, "
                "so the nearest group was moved there."
            )
        paragraphs = list(self._answering_paragraphs(sides.test))
        if self._passages or paragraphs:
            sides.passages = self._held_passages(sides, share, paragraphs)
            sides.cuts_documents = self._rule.by != "question"  # which tests what they teach
            if self._has_documents and self._rule.by in ("passage", "family"):
                sides.test -= set(self._sources_of_training_rows(sides.test, sides.passages))
        return sides

    def _entries_of(self, records: Records) -> Iterator[_Entry]:
        by = self._rule.by
        for record in records:
            if isinstance(record, Rejection):
                continue
            keys, (prompt, opening) = groups.named_groups(record, by), groups.prompt_keys(record)
            ancestor = groups.ancestor_of(record)
            if not keys:
                keys = [groups.own_key(record)]
                self._aliases[keys[0]] = self._aliases[record.id] = prompt
            if passage := groups.passage_of(record):
                title = cell_text(record.meta.extra.get("title"))
                found, passage = Passage(title, passage), digest(passage)
                self._passages[passage] = min(found, self._passages.get(passage, found))
                if "parents" in record.meta.extra:
                    self._spliced.add(passage)
            self._has_documents |= isinstance(record, Document) and not ancestor
            shows = bool(passage) and groups.shows_passage(record)
            has_context = shows or not passage
            if isinstance(record, Example) and has_context and not groups.is_raft(record):
                self._contexts.add(tuple(map(hash, groups.paragraphs(record))))
            further = groups.unplaced_passages(record) if by == "document" else []
            by_passage = []
            if by == "question":
                opening, prompt, ancestor = prompt, keys[0], ""
                by_passage = groups.named_groups(record, "passage") if passage else []
            origin = record.meta.parent, ancestor, further, by_passage, groups.lacks(record, by)
            yield _Entry(record.id, keys, prompt, opening, passage, shows, *origin)

    def _regroup(self) -> None:
        """Give the keys that depend on other records."""
        entries = list(chain(self._entries, *self._earlier))
        if self._rule.by != "question":
            for one in entries:
                one.keys = [self._aliases.get(key, key) for key in one.keys]
            return
        # A passage that prompts show is a group too, unless all share it, as they may a schema.
        shown = {key for one in entries if one.shows_passage for key in one.passage_keys}
        for one in entries:
            if len(shown) > 1 and shown.intersection(one.passage_keys):
                one.keys = one.passage_keys
            elif one.shows_passage:
                one.passage, one.shows_passage = "", False

    def _settled_keys(self) -> dict[str, bool]:
        train, test = (
            {key for one in side for key in (*one.keys, one.prompt)} for side in self._earlier
        )
        return dict.fromkeys(train - test, False) | dict.fromkeys(test - train, True)

    def _position(self, key: str) -> float:
        key = self._leaders.get(key, key)
        if key in self._settled:
            return 0.0 if self._settled[key] else 1.0
        return position(key, self._rule.seed)

    def _find_spans(self) -> dict[str, Span]:
        """Each record's span, by id.

        A record that names an ancestor in the input spans that one's groups too, and by document,
        one with a further passage spans that passage's document. This can only take it off its
        own side, and never puts it on the other.
        """
        spans, passages = dict[str, Span](), dict[str, Span]()
        for one in self._entries:
            keys = [*one.keys, one.prompt] if one.prompt in self._settled else one.keys
            positions = sorted(map(self._position, keys))
            own = spans[one.id] = Span(positions[0], positions[-1])
            if self._rule.by == "document":
                passages[one.parent] = own.joined(passages.get(one.parent, own))
        for one in self._entries:
            for other in one.further:
                spans[one.id] = spans[one.id].joined(passages.get(other, _ANYWHERE))
        ancestors = {one.id: one.ancestor for one in self._entries if one.ancestor}
        for id in list(ancestors):
            line = [id]
            while (above := ancestors.pop(line[-1], None)) in spans:
                line.append(above)
            for child, parent in reversed(list(pairwise(line))):
                spans[child] = spans[child].joined(spans[parent])
        return spans

    def _part_prompts(self, sides: Sides) -> None:
        """Of a prompt that is still on both sides, leave out the side with fewer of its rows."""
        placed = [one for one in self._entries if one.id not in sides.neither]
        test = Counter(one.prompt for one in placed if one.id in sides.test)
        train = Counter(x.prompt for x in placed if x.prompt in test and x.id not in sides.test)
        for one in (one for one in placed if one.prompt in train):
            if (one.id in sides.test) == (test[one.prompt] < train[one.prompt]):
                sides.test.discard(one.id)
                sides.neither.add(one.id)

    def _held_passages(self, sides: Sides, share: float, paragraphs: list[str]) -> HeldPassages:
        placed = [one for one in self._entries if one.id not in sides.neither]
        train = [*self._earlier[0], *(one for one in placed if one.id not in sides.test)]
        test = [*self._earlier[1], *(one for one in placed if one.id in sides.test)]
        held = {one.passage for one in test if one.passage}
        free = {one.passage for one in train if one.passage} - held - self._spliced
        free_groups = {key for one in train for key in one.keys}

        def is_held(passage: Passage) -> bool:
            """Whether a passage is held out, or would be if it had rows."""
            if (id := digest(passage.text)) in held or id in free:
                return id in held
            if self._rule.by == "document":
                return passage.title.partition(" > ")[0] not in free_groups
            return self._position(id) < share

        test_passages = [self._passages[id] for id in sorted(held)]
        train_passages = [self._passages[id] for id in sorted(free)]
        test_passages += (Passage("", text) for text in paragraphs)
        return HeldPassages(test_passages, train_passages, is_held)

    def _answering_paragraphs(self, test: set[str]) -> Iterator[str]:
        """Where contexts join retrieved paragraphs, the one that answers each test row.

        One that most contexts have, such as a policy, is no row's own.
        """
        counts, most = Counter(chain(*self._contexts)), max(2, len(self._contexts) / 2)
        if not (shared := {key for key, count in counts.items() if 1 < count <= most}):
            return
        for record in self._read():
            if isinstance(record, Example) and record.id in test:
                text = groups.answering_paragraph(record)
                if hash(text) in shared:
                    yield text

    def _sources_of_training_rows(self, test: set[str], passages: HeldPassages) -> Iterator[str]:
        """Whole documents that cannot be held out, since training rows were made from them."""
        for record in self._read():
            if not isinstance(record, Document) or groups.ancestor_of(record):
                continue
            if record.id in test and passages.holds_training_text(record):
                yield record.id


def validation_sides(read: Callable[[], Records], rule: Rule) -> Sides:
    """The sides of `synth split --never-empty`."""
    division, remarks = Division(read, rule), []
    if (share := division.nearest_share()) is None:
        records = (record for record in read() if not isinstance(record, Rejection))
        if not any(map(groups.ancestor_of, records)):  # such as a table whose rows have one context
            division = Division(read, rule._replace(by="question"))
            share = division.nearest_share()
            remarks.append("All records share one passage or text, so it is in both files.")
    if share is None or not (sides := division.sides(share)).test:
        raise SynthError(
            "--validation needs two or more unrelated records, and these are one family "
            "(they share a prompt, a parent or a passage). Leave it out."
        )
    sides.remarks += remarks
    return sides
