"""A run under review: pages of its records, and decisions on them."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import orjson

from synth.app.reporting.readable import is_unanswered, opening_of, shortened
from synth.app.reporting.run_info import sentences_of, stage_of
from synth.app.reviewing.editing import decision_on, edited, new_marks, refuse_equal_sides
from synth.app.reviewing.record_view import Card, card_of, edit_hash, gone_card, holds, with_html
from synth.app.reviewing.search import candidates, terms_of
from synth.core.errors import SynthError
from synth.core.records import Example, Record, swapped
from synth.io.runs.decisions import REVIEW, Decision, Verdict, append_decision, read_decisions
from synth.io.runs.drops import content_id
from synth.io.runs.manifest import MANIFEST, Manifest
from synth.io.runs.review_notes import tally
from synth.io.runs.run_records import Place, is_whole, locate, parse_record
from synth.io.runs.run_state import DATA, RECORD_FILES, REJECTED, UNUSED
from synth.training.evaluation.reviewed import Rescorer
from synth.training.evaluation.wording import UNDECIDED

View = Literal["kept", "undecided", "dropped", "unused", "decided", "gone"]
PAGE = 50
_FILES = {"kept": DATA, "undecided": DATA, "dropped": REJECTED, "unused": UNUSED}
_SECONDS = 0.25  # a search hands over what it has after this long, and the page asks for more
_CHANGED = "The run has been rewritten since this page listed it. Reload the page."
_REMEMBERED = 500


class ChangedElsewhere(SynthError):
    """Another tab has changed the record, whose card is now `card`."""

    def __init__(self, card: Card) -> None:
        super().__init__("This record has been changed in another tab.")
        self.card = with_html(card)


class ReviewedRun:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._stamp: list[object] = []
        # By tab: the decision before and after each change that it made.
        self._history = defaultdict[str, list[tuple[Decision, Decision]]](list)
        self._order: dict[str, None] = {}  # ids only join it, so that a page's cursor holds
        self._shown: dict[str, Record] = {}  # the latest, in case a rerun takes one from an edit

    def refresh(self) -> None:
        """Take in a rerun, or decisions that were written by another process."""
        if (stamp := self._read_stamp()) != self._stamp:
            self._manifest = Manifest.load(self.folder)
            self._sentences = sentences_of(self.folder)
            self._kind = self._manifest.outputs.get(DATA, "")
            self._decisions = read_decisions(self.folder)
            self._places = locate(self.folder, self._decisions)
            self._ids = {place: id for id, place in self._places.items()}
            self._order |= dict.fromkeys(self._decisions)
            self._rescorer = Rescorer.of(self.folder, self._manifest)
            self._stamp = stamp

    def state(self) -> dict[str, Any]:
        counts, done = self._manifest.counts, tally(self._decisions, self._places)
        decided = sum(done[x] for x in ("accepted", "edited", "swapped", "rejected"))
        views = {
            "kept": counts.kept,
            "undecided": counts.kept - decided,
            "dropped": counts.rejected,
            "unused": counts.unused,
            "decided": done.total() - done["gone"],
            "gone": done["gone"],
        }
        scores = ""
        if self._rescorer:
            views["undecided"] = self._rescorer.undecided(self._decisions)
            scores = self._manifest.stats["result"]
        return {
            "scores": scores,
            "name": _name_of(self.folder.resolve()),
            "views": views,
            "reasons": counts.reasons,
            "result": counts.kept - done["rejected"] + done["restored"],
        }

    def page(self, view: View, query: str = "", reason: str = "", after: int = 0) -> dict[str, Any]:
        """The cards from a cursor on, and the next cursor unless that was the end."""
        terms, cards = terms_of(query), list[Card]()
        deadline = time.monotonic() + _SECONDS
        sought = [*terms, reason.lower()] if reason else terms
        for cursor, card in self._cards(view, sought, after):
            if len(cards) == PAGE or (cursor > after and time.monotonic() > deadline):
                return {"cards": cards, "next": cursor, "terms": terms}
            if card and _belongs(card, view, reason) and holds(card, terms):
                cards.append(with_html(card))
        return {"cards": cards, "next": None, "terms": terms}

    def decide(
        self,
        id: str,
        place: Place | None,
        verdict: Verdict,
        texts: list[str] | None = None,
        swap: bool = False,
        seen_edit: str | None = None,
        marks: Mapping[str, bool] | None = None,
        trained: Mapping[int, bool] | None = None,
        tab: str = "",
    ) -> Card:
        """Save a decision and give the new card. Only clearing drops an earlier edit or mark.

        `trained` goes with `texts`, and says which of the assistant's messages to train on. In an
        evaluation, `marks` says whether a model's answer is right. Only `tab` can undo it.
        """
        before = self._decisions.get(id) or Decision(id=id, verdict="clear")
        if place is None and verdict != "clear" and texts is None:
            raise SynthError("This record is gone, so its decision can only be cleared.")
        place = place and self._find(id, place)
        if place is None and verdict == "clear":
            return self._change(before, Decision(id=id, verdict="clear"), tab)
        if place is None and not (texts and id in self._shown):  # typed text is saved in any case
            raise SynthError(_CHANGED)
        original, rejection = self._read(place) if place else (self._shown[id], {})
        replaces_edit = texts is not None or swap or verdict == "clear"
        if replaces_edit and seen_edit not in (None, edit_hash(before)):
            raise ChangedElsewhere(self._card(place) if place else gone_card(before))
        is_left_out = place and place.file != DATA
        if is_left_out and self._places.get(id) != place and self._is_kept(content_id(id)):
            raise SynthError("The run has kept this very record too. Decide on it under Kept.")
        if place and place.file == REJECTED and verdict == "reject" and not before.is_edit:
            verdict = "clear"
        decision = Decision(id=id, verdict="clear") if verdict == "clear" else before.model_copy()
        decision.verdict, record = verdict, decision.applied_to(original)
        if texts is not None or swap:
            record = swapped(record) if texts is None else edited(record, texts, trained or {})
            decision = decision_on(original, record, id, verdict)
        if isinstance(record, Example) and isinstance(original, Example) and verdict != "clear":
            decision.marks = before.marks | new_marks(original, record, marks or {})
        if verdict == "accept" and is_left_out:
            is_written = texts is not None or before.is_edit
            self._check_restorable(record, rejection, is_written)
        decision.excerpt = shortened(opening_of(record), 120) if verdict != "clear" else ""
        decision.from_recipe = False
        if place:
            self._places[id], self._ids[place] = place, id
        return self._change(before, decision, tab)

    def undo(self, tab: str = "") -> Card:
        """Take back the tab's last change. One that has been replaced since is only forgotten."""
        if not (history := self._history[tab]):
            raise SynthError("This tab has nothing to undo since the review was started.")
        before, after = history[-1]
        id = before.id
        self._places |= {} if id in self._places else locate(self.folder, {id})
        self._ids |= {self._places[id]: id} if id in self._places else {}
        if self._decisions.get(id) != (None if after.verdict == "clear" else after):
            history.pop()
            raise ChangedElsewhere(self._current_card(after))
        self._save(before)
        history.pop()
        return with_html(self._current_card(after))

    def record_at(self, place: Place) -> Record:
        return self._read(place)[0]

    def _change(self, before: Decision, after: Decision, tab: str) -> Card:
        after.time = datetime.now(UTC).isoformat(timespec="microseconds")
        self._save(after)
        self._history[tab].append((before, after))
        return with_html(self._current_card(before))

    def _save(self, decision: Decision) -> None:
        append_decision(self.folder, decision)
        is_current = self._read_stamp()[:2] == self._stamp[:2]
        self._decisions.pop(decision.id, None)
        if decision.verdict != "clear":
            self._decisions[decision.id], self._order[decision.id] = decision, None
        if self._rescorer and is_current:  # else a rerun has written the folder, and applies it
            self._rescorer.save(self.folder, self._decisions)
        self._stamp = self._read_stamp() if is_current else []

    def _current_card(self, former: Decision) -> Card:
        """The card of the record that `former` was about, whether or not it is still there."""
        if place := self._places.get(former.id):
            return self._card(place)
        decision = self._decisions.get(former.id)
        return gone_card(decision or former, is_cleared=not decision)

    def _find(self, id: str, place: Place) -> Place | None:
        """Where the record is, which a rerun may have changed since the page listed it."""
        with suppress(SynthError):
            if id in (self._ids.get(place), self._read(place)[0].id):
                return place
        return locate(self.folder, {id}).get(id)

    def _is_kept(self, id: str) -> bool:
        found = candidates(self.folder / DATA, 0, [id.lower()])
        return any(self._read(Place(DATA, at), line)[0].id == id for at, line in found if line)

    def _check_restorable(self, record: Record, rejection: Card, is_written: bool) -> None:
        if not is_written and rejection and not is_whole(rejection["record"], self._kind):
            raise SynthError("This never became a record. Press E to write it as one.")
        if not opening_of(record).strip():
            raise SynthError("This record has no text. Press E to write some.")
        if is_unanswered(record) and stage_of(self._manifest).output == "new rows":
            raise SynthError("This example has no answer. Edit it to write one.")
        refuse_equal_sides(record)

    def _cards(self, view: View, terms: list[str], after: int) -> Iterator[tuple[int, Card | None]]:
        """The cards that may hold `terms`, each with its cursor. None marks a place to pause."""
        if view not in _FILES:
            for cursor, id in enumerate(list(self._order)[after:], after):
                if not (decision := self._decisions.get(id)):
                    continue
                place = self._places.get(id)
                if place and view == "decided":
                    yield cursor, self._card(place)
                elif not place and view == "gone":
                    yield cursor, gone_card(decision)
        elif (self.folder / (name := _FILES[view])).is_file():
            self._line(Place(name, after))
            # Neither an edit's text nor a drop's id is in the record's line.
            ids = [*terms, *(id for id, decision in self._decisions.items() if decision.is_edit)]
            also = [p.offset for p in map(self._places.get, ids) if p and p.file == name]
            for offset, line in candidates(self.folder / name, after, terms, also):
                yield offset, self._card(Place(name, offset), line) if line else None

    def _card(self, place: Place, line: bytes = b"") -> Card:
        original, rejection = self._read(place, line)
        original.id = self._ids.get(place, original.id)
        decision = self._decisions.get(original.id) if place in self._ids else None
        self._shown.pop(original.id, None)
        self._shown[original.id] = original
        if len(self._shown) > _REMEMBERED:
            del self._shown[next(iter(self._shown))]
        card = card_of(original, place, decision, rejection, self._rescorer)
        return card | {"sentence": self._sentences.get(card["reason"], "")}

    def _read(self, place: Place, line: bytes = b"") -> tuple[Record, Card]:
        """A record, and the rejection that holds it, if one does."""
        if not (line := line or self._line(place)):
            raise SynthError(_CHANGED)
        record = parse_record(self.folder, place, line, self._kind)
        return record, orjson.loads(line) if place.file == REJECTED else {}

    def _line(self, place: Place) -> bytes:
        if place.file not in RECORD_FILES or not (self.folder / place.file).is_file():
            raise SynthError(_CHANGED)
        with (self.folder / place.file).open("rb") as file:
            file.seek(max(place.offset - 1, 0))
            if place.offset and file.read(1) != b"\n":
                raise SynthError(_CHANGED)
            return file.readline()

    def _read_stamp(self) -> list[object]:
        paths = [self.folder / name for name in (MANIFEST, DATA, REVIEW)]
        return [p.is_file() and (p.stat().st_mtime_ns, p.stat().st_size) for p in paths]


def _name_of(folder: Path) -> str:
    """A step is named with its recipe."""
    is_step = folder.parent.name == "steps"
    return f"{_name_of(folder.parents[1])}/{folder.name}" if is_step else folder.name


def _belongs(card: Card, view: View, reason: str) -> bool:
    if view == "undecided" and card["answers"]:
        return card["status"] != "rejected" and any(x["mark"] == UNDECIDED for x in card["answers"])
    if view == "undecided":
        return not card["status"]
    return bool(card["status"] if view == "decided" else reason in ("", card["reason"]))
