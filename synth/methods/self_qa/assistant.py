"""Self-QA's --pairs: the rows that an assistant for the documents needs, on every fact."""

from collections import Counter
from itertools import islice
from math import ceil

from pydantic import PrivateAttr

from synth.checks.rules.answering import UNANSWERABLE
from synth.checks.scorers.expected import expected_of
from synth.checks.scorers.scorers import Said, ScorerOptions, Scorers
from synth.core.records import Document, Example, Surplus, digest
from synth.io.runs.manifest import Manifest
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work, all_of, unless_dry_run
from synth.methods.self_qa import derived
from synth.methods.self_qa.by_fact import ByFact
from synth.methods.self_qa.conflicts import Conflicts
from synth.methods.self_qa.options import SelfQAVisits
from synth.methods.self_qa.two_passages import ask_of_two
from synth.methods.self_qa.unanswerable import Unanswerable
from synth.methods.self_qa.visit import Visit
from synth.methods.self_qa.whole import Whole
from synth.methods.shared.coverage import statements
from synth.methods.shared.visits import Visits
from synth.text.listing import listed
from synth.text.phrases import words

_FACTS_IN_A_PASSAGE = 8
_TRIED, _LOOKED_AT = 2, 20  # passages in the trial: the fullest of the first ones
# Refusals that are asked for, to each other row. Fewer of a weak teacher's pass their checks.
_REFUSALS, _WEAK_REFUSALS = 0.6, 0.9
_MOST_UNEVEN = 8  # rows, by which one of yes and no may lead the other
_STRONG = "strong"


class AssistantRows(SelfQAVisits):
    borrows = ("eval",)

    def set_up_job(self, job: Job) -> None:
        super().set_up_job(job)
        job.expected_yield = 0.7 * self.pairs_per_fact * _FACTS_IN_A_PASSAGE

    async def visit(self, passage: Document, visits: Visits, work: Work) -> None:
        visit, kinds = Visit(self, passage, visits), self.wanted_kinds
        is_strong = await self._is_strong(work)
        with work.attempt():
            await (Whole(visit) if is_strong else ByFact(visit)).write(work)
        if "multi-passage" in kinds:
            await work.each(ask_of_two, [visit])
        if "follow-up" in kinds:
            work.results += [] if is_strong else derived.follow_ups(visit, _rows(work), work)
            for row in (x for x in _rows(work) if x.meta.extra["kind"] == "follow-up"):
                derived.add_thanks(row, work)
        share = _REFUSALS if is_strong else _WEAK_REFUSALS
        if UNANSWERABLE in kinds and (count := ceil(share * len(_rows(work)))):
            await work.each(Unanswerable(visit, is_weak=not is_strong).write, [count])
        if "retrieved" in kinds:
            work.results += derived.with_passages(visit, _rows(work), work)

    async def _is_strong(self, work: Work) -> bool:
        """The first item tries the teacher while the others wait. A folder keeps its verdict."""
        if not self._verdict:
            async with work.turn():
                self._verdict = self._verdict or await self._try_teacher(work)
        return self._verdict == _STRONG

    async def _try_teacher(self, work: Work) -> str:
        """`_STRONG`, or else why not."""
        first = islice(self.passages, _LOOKED_AT)
        tried = sorted(first, key=lambda x: -min(len(statements(x)), 4))[:_TRIED]
        trials = (
            Whole(Visit(self, x, Visits())).weakness(work.apart(self.lang_of(x))) for x in tried
        )
        faults = await all_of(trials)
        verdict = unless_dry_run(lambda: faults[0] if all(faults) else _STRONG, "no reply yet")
        models = [work.setting.model_name(role) for role in ("model", "judge")]
        return await work.once(["the teacher's trial", *models], lambda: verdict) or verdict

    async def check_unknown(self, row: Example, work: Work) -> None:
        """A student knows the answer if `synth eval` would count it as right."""
        if not self.student_model:
            return
        expected = expected_of(row)
        reply = await work.reply(
            "answer", expected.turns, role="student", max_tokens=64, temperature=0
        )
        said = Said(reply.message(), is_cut_off=reply.finish == "length")
        verdict = await self._scorers.test("reference", expected)(said, work)
        self.check("already_known", verdict.score and reply.text[:200])

    def accept(self, example: Example) -> None:
        extra = example.meta.extra
        kind, short = extra["kind"], extra.get("short_answer", "")
        question = words(" ".join(example.said_by("user")))
        asked = {digest([question, words(answer)]) for answer in (short, example.answer)}
        self.check("duplicate", bool(asked & self._asked) and "the same question and answer")
        if kind == "yes-no":
            if 2 * self._verdicts[short] - self._verdicts.total() >= _MOST_UNEVEN:
                raise Surplus
            self._verdicts[short] += 1
        self._asked |= asked
        self._kinds[kind] += 1
        if short and kind in ("fact", "table"):
            self._conflicts.flag(example)

    def add_to_manifest(self, manifest: Manifest) -> None:
        if self._verdict:
            is_strong = self._verdict == _STRONG
            manifest.stats["teacher_is_strong"] = is_strong
            manifest.notes.append(
                "The teacher did well on the first passages, so it got whole ones."
                if is_strong
                else f"The teacher got one fact at a time. On a whole passage, {self._verdict}."
            )
        if kinds := dict(self._kinds.most_common()):
            manifest.stats["kinds"] = kinds
            counts = [f"{kind} {count:,}" for kind, count in kinds.items()]
            manifest.notes.append(f"Kept by kind: {listed(counts, len(counts))}.")
        self._conflicts.add_to(manifest)
        self._scorers.close()

    # The state of one run.

    _verdict: str = ""
    _asked: set[str] = PrivateAttr(default_factory=set)
    _kinds: Counter[str] = PrivateAttr(default_factory=Counter)
    _verdicts: Counter[str] = PrivateAttr(default_factory=Counter)  # yes and no
    _scorers: Scorers = PrivateAttr(default_factory=lambda: Scorers([], ScorerOptions()))
    _conflicts: Conflicts = PrivateAttr(default_factory=Conflicts)


def _rows(work: Work) -> list[Example]:
    return [result for result in work.results if isinstance(result, Example)]
