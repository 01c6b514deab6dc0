"""A strong teacher's way: a whole passage in, many finished rows out. And the trial for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Any

from synth.checks.rules.grounding import changed_code, word_support, wording
from synth.checks.rules.wrong_language import wrong_language
from synth.checks.support import Claim
from synth.core.records import Example, Message, Reject
from synth.llm.runner.calls import JUDGE
from synth.llm.runner.work import Work, unless_dry_run
from synth.methods.self_qa.facts import left_out
from synth.methods.self_qa.visit import Visit
from synth.methods.shared.coverage import statements
from synth.methods.shared.grounded import check_claim, check_stands_alone, check_words
from synth.text.blocks import without_code
from synth.text.phrases import contains
from synth.text.shapes import TEXT, object_shape

_OWN_KINDS = ("fact", "how-to", "troubleshooting", "comparison", "table", "false-premise")
_FAULTS = ("none", "false_premise", "misses_question", "unsupported")
_VERDICT = object_shape(number={"type": "integer"}, fault=TEXT | {"enum": _FAULTS})
_FEWEST_ENTRIES, _MOST_ENTRIES, _MOST_WORDINGS = 4, 16, 4
_IN_A_TRIAL = 4  # entries; few, since a weak teacher's are thrown away, and all else waits
_PLANTED, _PASS_MARK = 3, 2 / 3
_NOT_THE_MODELS_DOING = ("no_reply", "request_failed")


@dataclass(frozen=True)
class Entry:
    """One answer of a reply, with the wordings of its question."""

    kind: str
    questions: list[str]
    answer: str
    short_answer: str


@dataclass
class Whole:
    visit: Visit

    @cached_property
    def _sentences(self) -> list[str]:
        return statements(self.visit.passage)

    async def write(self, work: Work) -> None:
        """A first visit asks once more, for the sentences that no answer took up."""
        entries, passage = await self._draft(work), self.visit.passage
        if not self.visit.visits.number and work.lang == passage.meta.lang:
            said = " ".join(f"{x.questions[0]} {x.answer}" for x in entries)
            if missed := left_out(self._sentences, said, work.lang):
                with work.attempt():
                    entries += await self._draft(work, missed)
        faults = await self._faults(entries, work)
        earlier: list[Example] = []
        for entry, fault in zip(entries, faults, strict=True):
            rows = self._rows(entry, earlier, work.lang)
            try:
                self.visit.strategy.check(fault, fault != "none" and "the judge says so")
                await self._check_answer(entry, rows[0], work)
            except Reject as drop:
                for row in rows:
                    work.reject(drop.reason, drop.detail, row)
                rows = []
            earlier = [row for row in rows if await self._keeps(row, entry, work)]

    async def weakness(self, work: Work) -> str:
        """Why the teacher is not to be trusted with whole passages. Empty if it is."""
        try:
            written = await self._ask(_IN_A_TRIAL, 1, work, temperature=0)
            entries = [x for x in written if x.kind != "follow-up"]
            plain = [x for x in entries if not self._doubt(x, work.lang)]
            distinct = list({x.answer: x for x in plain}.values())[:_PLANTED]
            if len(plain) < len(entries) / 2:
                return f"only {len(plain)} of its {len(entries)} answers kept to the passage"
            if len(distinct) < 2:
                return "it gave too few different answers"
            planted = [replace(x, answer=distinct[n - 1].answer) for n, x in enumerate(distinct)]
            faults = await self._faults([*planted, *plain], work)
        except Reject as drop:
            if drop.reason in _NOT_THE_MODELS_DOING:
                raise
            return f"its reply was of no use ({drop.reason})"
        caught = sum(x != "none" for x in faults[: len(planted)])
        if caught < _PASS_MARK * len(planted):
            return f"the check found {caught} of {len(planted)} planted faults"
        passed = faults[len(planted) :].count("none")
        return f"only {passed} of {len(plain)} rows passed" if passed < len(plain) / 2 else ""

    async def _draft(self, work: Work, missed: Sequence[str] = ()) -> list[Entry]:
        visit, pairs = self.visit, self.visit.strategy.pairs_per_fact
        wordings = min(ceil(pairs / 2), _MOST_WORDINGS)
        count = ceil(len(missed or self._sentences) * pairs / wordings)
        count = min(max(count, _FEWEST_ENTRIES), _MOST_ENTRIES)
        is_repeat = bool(visit.visits.number or visit.strategy.student_model)
        return await self._ask(count, wordings, work, 0.9 if is_repeat else 0, missed)

    async def _ask(
        self, count: int, wordings: int, work: Work, temperature: float, missed: Sequence[str] = ()
    ) -> list[Entry]:
        visit, strategy = self.visit, self.visit.strategy
        kinds = [x for x in (*_OWN_KINDS, "follow-up") if x in strategy.wanted_kinds]
        kinds += ["yes", "no"] if "yes-no" in strategy.wanted_kinds else []
        shape = object_shape(
            kind=TEXT | {"enum": kinds},
            questions={"type": "array", "items": TEXT, "minItems": 1},
            answer=TEXT,
            short_answer=TEXT,
        )
        written: list[dict[str, Any]] = await work.ask_list(
            "whole",
            "rows",
            shape,
            count + count // 2,
            least=0,
            title=visit.title,
            passage=visit.passage.text,
            kinds=kinds,
            count=count,
            wordings=wordings,
            missed=missed,
            styles=strategy.styles_for(visit.passage, work),
            max_tokens=len(visit.passage.text) // 2 + count * (100 + 30 * wordings),
            temperature=temperature,
        )
        return [Entry(**one) for one in written]

    async def _faults(self, entries: Sequence[Entry], work: Work) -> list[str]:
        """The judge's verdict on each, from one request. One that it leaves out is unsupported."""
        if not entries or set(_FAULTS[1:]) <= set(self.visit.strategy.skip):
            return ["none"] * len(entries)
        verdicts = await work.ask_list(
            "check_rows",
            "verdicts",
            _VERDICT,
            len(entries),
            len(entries),
            title=self.visit.title,
            passage=self.visit.passage.text,
            rows=entries,
            role=JUDGE,
            max_tokens=50 + 30 * len(entries),
            temperature=0,
        )
        found = {x["number"]: x["fault"] for x in verdicts}
        return [found.get(number, "unsupported") for number in range(1, len(entries) + 1)]

    def _rows(self, entry: Entry, earlier: Sequence[Example], lang: str) -> list[Example]:
        """A follow-up comes after the rows `earlier`, if there are any."""
        kind, short = entry.kind, entry.short_answer.strip(" .。")
        extra: dict[str, Any] = {}
        if kind in ("yes", "no"):
            kind, extra["short_answer"] = "yes-no", kind
        elif short and contains(entry.answer, short):
            extra["short_answer"] = short
        if self._sentences:
            said = f"{entry.questions[0]} {entry.answer}"
            extra["evidence"] = max(self._sentences, key=lambda x: word_support(said, x, lang))
        rows = [self.visit.row(kind, x.strip(), entry.answer, **extra) for x in entry.questions]
        for at, row in enumerate(rows if kind == "follow-up" and earlier else ()):
            turns = earlier[at % len(earlier)].messages
            row.messages[:0] = [Message(role=x.role, content=x.content) for x in turns]
        return rows

    async def _check_answer(self, entry: Entry, row: Example, work: Work) -> None:
        """An answer that strays from the passage's words and numbers gets the support check too."""
        visit, strategy, prose = self.visit, self.visit.strategy, without_code(entry.answer)
        strategy.check("unsupported", not entry.answer and "it is empty")
        strategy.check("wrong_language", wrong_language(prose, work.lang, entry.questions[0]))
        if not unless_dry_run(lambda: entry.answer in visit.passage.text, False):
            check_stands_alone(strategy, row, prose, work.lang)
        visit.check_code(entry.answer)
        if self._doubt(entry, work.lang):
            claim = Claim(visit.title, visit.passage.text, entry.answer, entry.questions[0])
            await check_claim(strategy, claim, work)

    def _doubt(self, entry: Entry, lang: str) -> bool:
        """Whether a rule that only compares words would drop the answer."""
        source = f"{self.visit.title}\n{self.visit.passage.text}"
        asked = " ".join([*entry.questions, wording(lang).yes, wording(lang).no])
        premise = asked if entry.kind in ("no", "false-premise") else ""
        try:
            check_words(self.visit.strategy, entry.answer, f"{source}\n{premise}", lang, asked)
        except Reject:
            return True
        return bool(changed_code(entry.answer, source))

    async def _keeps(self, row: Example, entry: Entry, work: Work) -> bool:
        *before, question = row.said_by("user")
        with work.attempt(row):
            if entry.kind == "follow-up":
                self.visit.strategy.check("no_subject", not before and "nothing comes before it")
            else:
                self.visit.check_question(question, work.lang)
            self.visit.check_new(question, entry.answer)
            await self.visit.strategy.check_unknown(row, work)
            work.keep(row)
            return True
        return False
