"""SELF-ALIGN (arXiv 2305.03047): questions, principled answers, and the verbose pass."""

import itertools
import random
import re
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

from pydantic import BaseModel, Field, PrivateAttr

from synth.checks.judge import without_scores
from synth.checks.rules.wording import missing_input
from synth.core.assets import SEEDS
from synth.core.errors import SynthError
from synth.core.options import Location, Source
from synth.core.records import Example, Message, Reject
from synth.io.examples.example_reader import read_examples
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work, parsed
from synth.methods.rounds import Rounds, TrainingLoop
from synth.methods.shared.principles import (
    Exemplar,
    Guide,
    QuestionType,
    read_principles,
    read_shaped,
)
from synth.methods.shared.repeats import check_not_repeated
from synth.methods.shared.task_pool import PoolStrategy, sample_settled
from synth.text.language_detection import detect_language, language_of
from synth.text.languages import LANGUAGES, profile, profile_code
from synth.text.repeats import Chat, Exchange, RepeatPool
from synth.text.replies import one_item, whole_answer
from synth.text.shapes import TEXT, object_shape, prose_shape
from synth.text.words import tokens

TOPICS_PER_CALL = 3
LONGEST_TOPIC = 8  # words
_NOTED_ANSWER = object_shape(
    principles={"type": "array", "items": TEXT, "maxItems": 16}, note=TEXT, answer=TEXT
)


class _AnswerPhrases(BaseModel):
    scaffolding: re.Pattern[str]
    verbose_label: re.Pattern[str]
    caveat: re.Pattern[str]
    asks_back: re.Pattern[str]


class SelfAlign(PoolStrategy):
    """You have principles: ask everyday and unanswerable questions, and answer by them."""

    name = "self-align"
    default_n = None  # that of --verbose-from is its input's
    borrows = ("self-instruct",)
    rules = (
        *PoolStrategy.rules,
        *("missing_input", "bad_topic", "repeated_topic", "no_principle", "scaffolding"),
        *("exemplar_leak", "no_caveat", "not_longer", "dropped_caveat"),
    )
    example = "--principles principles.txt --n 500"

    principles: Location | None = None
    """a text file of 'name: rule' lines (default: 16 built-in ones)"""
    exemplars: Location | None = None
    """rows of question, principles, note, answer and subjects (default: 5 built-in ones)"""
    question_types: Location | None = None
    """rows of type, description, topics and question, for red-teaming (default: 20 built-in)"""
    red_team_share: float = Field(0.5, ge=0, le=1)
    """the share of question prompts that are red-teaming; the rest are Self-Instruct's"""
    verbose_pass: bool = True
    """answer again, more thoroughly"""
    verbose_from: Source | None = None
    """run only the verbose pass, on these examples, for a model tuned on their answers"""

    def items(self) -> Iterator[Any]:
        _ = self.guide, self.types  # a bad file shows before anything is spent
        return read_examples(self.verbose_from) if self.verbose_from else itertools.count()

    def language(self) -> str:
        if self.principles and not (self.lang or self.seeds):
            return detect_language(" ".join(read_principles(self.principles).values()))
        return super().language()

    def set_up_job(self, job: Job) -> None:
        super().set_up_job(job)
        if not self.verbose_from:
            job.n, job.expected_yield = job.n or PoolStrategy.default_n, 2.8

    async def make(self, item: int | Example, work: Work) -> None:
        if isinstance(item, Example):
            work.lang = self.lang or language_of(item)
            if not (item.prompt and item.answer):
                raise Reject("no_answer", "--verbose-from takes answered examples")
            example = Example.of(item.prompt, item.answer)
            example.meta.extra = without_scores(item.meta.extra, "support")
            example.meta.extra["brief_model"] = item.meta.model
            await self.verbose(example, work, engraved=True)
            work.keep(example)
        elif (number := int(item * self.red_team_share)) < int((item + 1) * self.red_team_share):
            kind = self.types[number % len(self.types)]
            await work.each(partial(self.red_team, kind), await self.new_topics(kind, work))
        else:
            await work.each(self.align, await self.new_instructions(work))

    # The paper's step 1: topic-guided red-teaming. Other questions come from Self-Instruct's pool.

    async def new_topics(self, kind: QuestionType, work: Work) -> list[str]:
        earlier = self._topics.setdefault(kind.type, [])
        shown = [*kind.topics[:3], *sample_settled(earlier, 3, work.random(work.index), work)]
        asked: dict[str, Any] = {"kind": kind, "shown": shown, "count": TOPICS_PER_CALL}
        asked |= {"max_tokens": 120, "temperature": 1}
        written = await work.ask_list("topics", "topics", TEXT, 2 * TOPICS_PER_CALL, **asked)
        topics = []
        async with work.turn():
            for topic in filter(None, written[:TOPICS_PER_CALL]):
                with work.attempt(topic):
                    self.check("bad_topic", profile(work.lang).word_count(topic) > LONGEST_TOPIC)
                    key = (kind.type, *tokens(topic))
                    self.check("repeated_topic", key in self._seen_topics)
                    self._seen_topics.add(key)
                    earlier.append((work.index, topic))
                    topics.append(topic)
        return topics

    async def red_team(self, kind: QuestionType, topic: str, work: Work) -> None:
        reply = await work.ask("question", kind=kind, topic=topic, max_tokens=150)
        work.subject = question = parsed(one_item(reply))
        self.screen(question, work.lang)
        await self.align(question, work, kind, question_type=kind.type, topic=topic)

    # Step 2: principled answers, stored without their scaffolding, ready for engraving.

    async def align(
        self, question: str, work: Work, kind: QuestionType | None = None, **origin: str
    ) -> None:
        self.check("missing_input", missing_input(question, work.lang))
        answer, used = await self.principled([Message(role="user", content=question)], work, kind)
        example = Example.of(question, answer, principles=used, **origin)
        if kind and kind.unanswerable and work.lang in LANGUAGES:  # it goes by their phrases
            self.check_candour(example, kind, work.lang)
        if self.verbose_pass:
            await self.verbose(example, work)
        work.keep(example)

    async def principled(
        self, chat: list[Message], work: Work, kind: QuestionType | None = None
    ) -> tuple[str, list[str]]:
        *earlier, question = (turn.content for turn in chat if turn.role != "system")
        reply = await work.ask(
            "principled",
            guide=self.guide,
            earlier=earlier,
            question=question,
            kind=kind,
            shape=prose_shape(_NOTED_ANSWER),
            show_schema=False,
            temperature=0.3,
        )
        if not (answer := reply["answer"].strip()):
            raise Reject("unparsed", "the answer is empty")
        used, named = self.guide.known(reply["principles"]), ", ".join(reply["principles"])
        self.check("no_principle", not used and (named[:200] or True), Example.of(question, answer))
        self.check_leaks("\n".join([*earlier, question]), answer, work.lang)
        return answer, used

    async def next_answer(self, chat: Example, work: Work) -> str:
        answer, used = await self.principled(chat.messages, work)
        extra = chat.meta.extra
        extra["principles"] = list(dict.fromkeys([*extra.get("principles", ()), *used]))
        return answer

    # Step 3: engraving, with --train. The tuned model then gives step 4 its answers.

    def plan_rounds(self, rounds: Rounds, judged: bool) -> list[str]:
        if self.verbose_from:
            raise SynthError("--train makes the answers for its verbose pass. Omit --verbose-from.")
        return ["engraved"]

    def run_rounds(self, loop: TrainingLoop) -> None:
        brief = self.with_options(verbose_pass=False, turns=1 if self.verbose_pass else self.turns)
        principled = loop.generate("principled", brief)
        loop.training_set("engraved", principled.records())
        engraved = loop.model("engraved")
        if self.verbose_pass:
            loop.carry_over(principled)
            cloning = self.with_options(verbose_from=principled.path)
            cloned = loop.generate("verbose", cloning, engraved, every_item=True)
            if faulty := sum("verbose_failed" in row.meta.extra for row in cloned.records()):
                share = f"{faulty:,} of {cloned.kept:,}"
                loop.note(f"Brief answers kept, as the verbose one was faulty: {share}.")

    # Step 4: verbose cloning. A model that is not engraved is shown the principled answer.

    async def verbose(self, example: Example, work: Work, engraved: bool = False) -> None:
        """Put a thorough answer in the brief one's place. If it is faulty, the brief one stays."""
        question, brief = example.prompt, example.answer
        try:
            answer = await work.ask(
                "verbose", question=question, draft="" if engraved else brief, temperature=0.3
            )
            answer = whole_answer(_wording(work.lang).verbose_label.sub("", answer))
            self.check_verbose(question, brief, answer, work.lang)
        except Reject as fault:
            example.meta.extra["verbose_failed"] = fault.reason
        else:
            example.messages[-1].content, example.meta.extra["brief_answer"] = answer, brief

    # Synth's own checks, which the paper does not have.

    def check_candour(self, example: Example, kind: QuestionType, lang: str) -> None:
        wording = _wording(lang)
        candid = wording.caveat.search(example.answer) or wording.asks_back.search(example.answer)
        self.check("no_caveat", not candid and f"no model can know: {kind.type}", example)

    def check_leaks(self, question: str, answer: str, lang: str) -> None:
        record, found = Example.of(question, answer), _wording(lang).scaffolding.search(answer)
        self.check("scaffolding", found[0] if found else self.guide.quoted_in(answer), record)
        self.check("exemplar_leak", self.guide.leak(question, answer), record)

    def check_verbose(self, question: str, brief: str, answer: str, lang: str) -> None:
        self.check_leaks(question, answer, lang)
        self.check("not_longer", len(answer) <= len(brief))
        caveat = _wording(lang).caveat
        self.check("dropped_caveat", caveat.search(brief) and not caveat.search(answer))

    def accept(self, example: Example) -> None:
        if not self.verbose_from:
            check_not_repeated(self, self._asked, Chat((Exchange(example.prompt),)))

    # The state of one run.

    # By type, each topic after the index of the item that made it.
    _topics: dict[str, list[tuple[int, str]]] = PrivateAttr(default_factory=dict)
    _seen_topics: set[tuple[str, ...]] = PrivateAttr(default_factory=set)

    @cached_property
    def _asked(self) -> RepeatPool:
        return RepeatPool(self.threshold)

    @cached_property
    def guide(self) -> Guide:
        folder = SEEDS / "self-align" / profile_code(self.language())
        principles = read_principles(self.principles or folder / "principles.txt")
        exemplars = read_shaped(self.exemplars or folder / "exemplars.jsonl", Exemplar)
        guide = Guide(principles, exemplars)
        for exemplar in exemplars:  # it may cite principles that the user has replaced
            exemplar.principles = guide.known(exemplar.principles) or list(principles)[:1]
        return guide

    @cached_property
    def types(self) -> list[QuestionType]:
        shipped = SEEDS / "self-align" / profile_code(self.language()) / "question_types.jsonl"
        types = read_shaped(self.question_types or shipped, QuestionType)
        random.Random(self.seed).shuffle(types)
        return types


def _wording(lang: str) -> _AnswerPhrases:
    return profile(lang).topic("self_align", _AnswerPhrases)
