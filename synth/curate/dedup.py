"""`synth dedup`: drops repeated examples, and bare instructions by Self-Instruct's ROUGE-L test."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from pydantic import Field

from synth.core.command import as_function
from synth.core.options import Columns, Input, Source
from synth.core.records import Example, Reject, Rejection
from synth.io.examples.example_reader import read_examples
from synth.io.runs.folder import RunWriter
from synth.io.runs.held import Held, ReadOnce
from synth.io.runs.stage import Stage
from synth.text.repeats import Chat, RepeatPool, whole_setting
from synth.text.rouge_pool import Match, RougePool
from synth.text.shared_text import SharedText


class Dedup(Stage):
    """Drop examples that ask the same thing as another, and get the same answer.

    Of each group, it keeps the first that filter's rules would pass, or else the first.
    A list of bare instructions is compared by ROUGE-L alone, as in Self-Instruct.
    """

    example = "chats.jsonl --against test.jsonl --out runs/distinct"

    source: Input
    threshold: float = Field(0.7, ge=0, le=1)
    """the ROUGE-L F1 above which a request may be a repeat"""
    against: Source | None = None
    """also drop rows that repeat these, which are not written"""
    columns: Columns = None

    def write(self, run: RunWriter) -> None:
        run.manifest.hashes = self.input_hashes()
        with ReadOnce(read_examples(self.source, self.columns), run.path) as rows:
            repeats = _Repeats(self.threshold)
            repeats.survey(rows.readable())
            self._add_references(repeats, run)
            _write(rows, repeats, run)

    def _add_references(self, repeats: "_Repeats", run: RunWriter) -> None:
        unread = []
        for record in read_examples(self.against or (), self.columns, must_have_columns=False):
            if isinstance(record, Rejection):
                unread.append(record.detail)
            else:
                repeats.add_reference(record)
        if unread:
            note = f"Unreadable rows in --against: {len(unread):,}. The first: {unread[0]}."
            run.manifest.notes.append(note)


dedup = as_function(Dedup, "dedup")


def _write(rows: ReadOnce[Example], repeats: "_Repeats", run: RunWriter) -> None:
    sound: dict[str, Match | None] = {}
    if repeats.has_answers:
        from synth.checks.rules.filter_rules import FilterRules  # its patterns are slow to load

        # Sound rows go first, or a refusal would displace a good answer and then be filtered out.
        rules, at_stake = FilterRules(), (x for x in rows.held() if repeats.may_repeat(x.id))
        sound = {x.id: repeats.admit(x) for x in at_stake if not rules.fault(x.record())}
    for row in rows.held(run.reject):
        if match := sound[row.id] if row.id in sound else repeats.admit(row, False):
            drop = Reject("near_duplicate", f"ROUGE-L {match.score:.3f} with {match.key}")
            run.reject(drop.rejection("dedup", row.record()))
        else:
            run.keep(row)


class _Repeats:
    """Compares bare instructions by ROUGE-L, and other rows by `RepeatPool`. `survey` first."""

    def __init__(self, threshold: float) -> None:
        self.has_answers = False
        self._rows = RepeatPool(threshold)
        self._instructions: dict[object, RougePool] = defaultdict(lambda: RougePool(threshold))
        self._shared = SharedText()
        self._bare: dict[str, tuple[str, object, str]] = {}  # by id: request, setting, name
        self._keys: dict[str, list[int]] = {}  # of each answered row, by its id
        self._rows_with = Counter[int]()

    def survey(self, examples: Iterable[Example]) -> None:
        for example in examples:
            if _is_one_request(example):
                prompt = example.prompt
                self._bare[example.id] = prompt, whole_setting(example), _named(example)
                self._shared.add(prompt)
                continue
            chat = Chat.of(example)
            self._rows.expect(chat)
            self._rows_with.update(chat.keys)
            if chat.is_answered:
                self.has_answers, self._keys[example.id] = True, chat.keys

    def add_reference(self, example: Example) -> None:
        chat = Chat.of(example)
        self._rows.add(chat, _named(example))
        self._rows_with.update(chat.keys)
        if self._bare:
            self._shared.add(example.prompt)
            self._instructions[chat.setting].add(example.prompt, _named(example))

    def may_repeat(self, id: str) -> bool:
        """Whether a row shares a key with another. Most do not, and need no more checks."""
        keys = self._keys.get(id)
        return keys is None or any(self._rows_with[key] > 1 for key in keys)

    def admit(self, row: Held, is_sound: bool = True) -> Match | None:
        if (bare := self._bare.get(row.id)) and not self._shared.has_template(bare[0]):
            prompt, setting, name = bare
            return self._instructions[setting].admit(prompt, name)
        if not self.may_repeat(row.id):
            return None
        example = row.record()
        return self._rows.admit(replace(Chat.of(example), is_faulty=not is_sound), _named(example))


def _is_one_request(example: Example) -> bool:
    """Whether it is a lone request, with no answer, system prompt or input."""
    return len(example.messages) == 1 and not (example.rejected or example.meta.extra.get("input"))


def _named(example: Example) -> str:
    origin = example.meta.where
    return f"{example.id} ({origin})" if origin else example.id
