"""Requests with checkable constraints, after AutoIF (arXiv 2406.13542) and Tülu 3 (2411.15124)."""

import itertools
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from pydantic import Field, PrivateAttr, field_validator

from synth.checks.rules.constraints import CHECKERS, Constraint
from synth.checks.rules.loops import loop
from synth.checks.rules.wording import missing_input, refusal
from synth.checks.rules.wrong_language import wrong_language
from synth.core.errors import SynthError, unknown
from synth.core.options import Free, Source
from synth.core.records import Example, Message, Reject, digest
from synth.io.runs.manifest import Manifest
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work, parsed, whole
from synth.methods.shared.drawn_constraints import draw_constraints, phrases_of, worded
from synth.methods.shared.seeds import SeededStrategy
from synth.methods.shared.trees import Tree, evenly
from synth.text.languages import LANGUAGES, guess_language
from synth.text.replies import user_turn


class Constraints(SeededStrategy):
    """You want a model that follows instructions: add constraints, and keep answers that meet them.

    The constraints are of IFEval's 25 types, in English or Chinese.
    """

    name = "constraints"
    borrows = ("topics",)
    rules = ("missing_input", "refusal", "loop", "not_an_answer", "duplicate")
    example = "--n 200 --without-types keywords"
    default_n = 100

    seeds: Source | None = None
    """requests to add constraints to (default: the model writes them, on a tree of topics)"""
    types: list[str] = Field(default_factory=list)
    """only these types or families, such as no_comma or keywords"""
    without_types: list[str] = Field(default_factory=list)
    """types or families to leave out, say for a test on unseen ones"""
    max_constraints: int = Field(3, ge=1, le=3)
    """most constraints in one request"""
    samples: Free[int] = Field(3, ge=1, le=64)
    """answers to try for a request, one after another"""

    def items(self) -> Iterator[int]:
        self.types_in(self.language())
        return itertools.count()

    def set_up_job(self, job: Job) -> None:
        job.expected_yield = 0.6

    # The papers' steps.

    async def make(self, item: int, work: Work) -> None:
        work.draw, rng = str(item), work.random(item)
        request = await self.request(item, work)
        types = self.types_in(work.lang)
        first = types[evenly(len(types), item, 0, work, "types")]
        order, count = [first, *rng.sample(types, len(types))], rng.randint(1, self.max_constraints)
        constraints = draw_constraints(request, order, count, work.lang, rng)
        if not constraints:
            raise Reject("too_short", "it has no keywords to constrain", request)
        prompt = f"{request}\n\n{worded(constraints, work.lang, rng)}"
        types, arguments = map(list, zip(*constraints, strict=True))
        work.subject = example = Example.of(prompt, instruction_id_list=types, kwargs=arguments)
        example.meta.lang, example.meta.parent = work.lang, digest(request)
        self._asked.update(types)
        answer = await self.passing_answer(example, constraints, work)
        example.messages.append(Message(role="assistant", content=answer))
        self.screen(answer, work.lang)
        if "not_an_answer" not in self.skip:
            yes = await work.confirm("answers", request=request, answer=answer)
            self.check("not_an_answer", yes < 0.5 and f"the judge's yes is {yes:.2f}")
        work.keep(example)

    async def request(self, number: int, work: Work) -> str:
        if self.seeds:
            seed = self._requests[evenly(len(self._requests), number, 0, work, "seeds")]
            work.lang = self.lang or guess_language(seed)
            return seed
        topic = await Tree("topics", "", depth=3).leaf(work, number)
        request = parsed(user_turn(await work.ask("request", topic=topic, max_tokens=120)))
        self.check("missing_input", missing_input(request, work.lang), request)
        self.check("wrong_language", wrong_language(request, work.lang), request)
        return request

    async def passing_answer(self, row: Example, constraints: list[Constraint], work: Work) -> str:
        for _ in range(self.samples):
            reply = await work.reply("answer", row.messages, max_tokens=600)
            broken = [x.type for x in constraints if not x.holds(reply.text)]
            if self.passes("broke_constraint", broken or reply.finish == "length"):
                return reply.text
        whole(reply)
        raise Reject("broke_constraint", f"the last of {self.samples} broke {', '.join(broken)}")

    # Synth's own checks.

    def screen(self, answer: str, lang: str) -> None:
        self.check("refusal", refusal(answer, lang))
        self.check("loop", loop(answer, lang))

    def accept(self, example: Example) -> None:
        self.check("duplicate", example.prompt in self._prompts and "the same words")
        self._prompts.add(example.prompt)
        self._kept.update(example.meta.extra["instruction_id_list"])

    def add_to_manifest(self, manifest: Manifest) -> None:
        manifest.stats["types"] = {name: self._kept[name] for name in sorted(self._asked)}
        if never := sorted(self._asked.keys() - self._kept.keys()):
            manifest.notes.append(f"Asked for, and in no kept row: {', '.join(never)}.")

    # The options, and the state of one run.

    @field_validator("types", "without_types")
    @classmethod
    def _whole_names(cls, names: list[str]) -> list[str]:
        spellings = {name: {name, *name.split(":")} for name in CHECKERS}
        given = {name.lower().replace("-", "_") for name in names}
        for name in given.difference(*spellings.values()):
            raise unknown("type of constraint", name, set().union(*spellings.values()))
        return [name for name, own in spellings.items() if own & given]

    def types_in(self, lang: str) -> list[str]:
        if lang not in LANGUAGES:
            raise SynthError("Constraints are worded in English and Chinese. Use --lang en or zh.")
        known = [name for name in phrases_of(lang).types if name not in self.without_types]
        if not (types := [name for name in known if name in (self.types or known)]):
            raise SynthError(f"No type of constraint is left for '{lang}'. Allow more types.")
        return types

    _asked: Counter[str] = PrivateAttr(default_factory=Counter)
    _kept: Counter[str] = PrivateAttr(default_factory=Counter)
    _prompts: set[str] = PrivateAttr(default_factory=set)

    @cached_property
    def _requests(self) -> list[str]:
        return list(dict.fromkeys(seed.prompt for seed in self.read_seeds()))
