"""Self-Instruct's task pool: demonstrations drawn from it, and new instructions let into it."""

import bisect
import random
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar

from pydantic import Field, PrivateAttr

from synth.checks.rules.wording import blocked_word, usual_blocked_words
from synth.checks.rules.wrong_language import wrong_language
from synth.core.options import Free
from synth.core.records import Example
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work
from synth.methods.shared.seeds import SeededStrategy, instruction_and_input
from synth.text.languages import profile
from synth.text.rouge_pool import RougePool
from synth.text.shapes import TEXT

DEMONSTRATIONS, MACHINE_DEMONSTRATIONS = 8, 2
LONGEST_DEMONSTRATION = 400  # characters; longer ones, fed back, would overflow the context
_RULES = ("too_short", "too_long", "blocked_word", "leading_punctuation", "duplicate")
_HABIT = 0.1  # of the seeds
_OPENERS = "\"'“‘「《（(【[¿$"


class PoolStrategy(SeededStrategy):
    """Self-Instruct's pool of instructions (arXiv 2212.10560), which SELF-ALIGN uses too."""

    rules: ClassVar[tuple[str, ...]] = _RULES
    default_n: ClassVar[int | None] = 100

    threshold: Free[float] = Field(0.7, gt=0, le=1)
    """an instruction with a higher ROUGE-L against an earlier one is a duplicate"""
    min_words: Free[int] = Field(4, ge=0)
    """fewest words in an instruction"""
    max_words: Free[int] = Field(150, ge=1)
    """most words in an instruction"""
    blocked_words: Free[list[str] | None] = None
    """replaces the words that rule an instruction out (image, file, video, ...)"""

    def set_up_job(self, job: Job) -> None:
        job.feedback = True

    # The paper's steps.

    async def new_instructions(self, work: Work, steering: Mapping[str, str] = {}) -> list[str]:
        shown = self.demonstrations(work)
        asked: dict[str, Any] = {"tasks": shown, "steering": steering, "max_tokens": 400}
        candidates = await work.ask_list("self-instruct/tasks", "tasks", TEXT, 8, **asked)
        return await self.admit(candidates, work)

    def demonstrations(self, work: Work) -> list[str]:
        rng = work.random(work.index)
        shown = sample_settled(self._accepted, MACHINE_DEMONSTRATIONS, rng, work)
        seeds = self._shown_seeds
        shown += rng.sample(seeds, min(len(seeds), DEMONSTRATIONS - len(shown)))
        rng.shuffle(shown)
        return shown

    async def admit(self, candidates: Iterable[str], work: Work) -> list[str]:
        """The candidates that pass the screen and are new. They are added to the pool."""
        admitted = []
        async with work.turn():
            for instruction in filter(None, candidates):
                with work.attempt(instruction):
                    self.screen(instruction, work.lang)
                    if match := self.pool.admit(instruction, instruction[:120]):
                        self.check("duplicate", f"ROUGE-L {match.score:.2f} with: {match.key}")
                    admitted.append(instruction)
                    if len(instruction) <= LONGEST_DEMONSTRATION:
                        self._accepted.append((work.index, " ".join(instruction.split())))
        return admitted

    def screen(self, instruction: str, lang: str) -> None:
        words = round(profile(lang).word_count(instruction))
        self.check("too_short", words < self.min_words and f"{words} words < {self.min_words}")
        self.check("too_long", words > self.max_words and f"{words} words > {self.max_words}")
        self.check("blocked_word", blocked_word(instruction, lang, self._blocked_in(lang)))
        first = instruction[0]
        is_mark = unicodedata.category(first)[0] in "PS" and first not in _OPENERS
        self.check("leading_punctuation", is_mark and first)
        # Ours. Without --lang, a task may be in the language of any seed.
        wanted = [lang] if self.lang or not self.seeds else self.seed_languages
        faults = [wrong_language(instruction, code) for code in wanted]
        self.check("wrong_language", all(faults) and faults[0])

    def is_habit(self, findings: Iterable[object]) -> bool:
        """Whether many of the user's seeds have a finding. Then the new tasks may too."""
        least = max(2, _HABIT * len(self.seed_tasks))
        return bool(self.seeds) and sum(map(bool, findings)) >= least

    def _blocked_in(self, lang: str) -> list[str]:
        """The paper's words, less those that the seeds are about, as "file" for a file server."""
        if self.blocked_words is not None:
            return self.blocked_words
        if lang not in self._blocked:
            instructions = (instruction_and_input(seed)[0] for seed in self.seed_tasks)
            with_any = [text for text in instructions if blocked_word(text, lang)]
            self._blocked[lang] = [
                word
                for word in usual_blocked_words(lang)
                if not self.is_habit(blocked_word(text, lang, [word]) for text in with_any)
            ]
        return self._blocked[lang]

    # The state of one run.

    _blocked: dict[str, list[str]] = PrivateAttr(default_factory=dict)  # by language
    # Each new instruction that may be shown, after the index of the item that made it.
    _accepted: list[tuple[int, str]] = PrivateAttr(default_factory=list)

    @cached_property
    def pool(self) -> RougePool:
        pool = RougePool(self.threshold)
        for seed in self.seed_tasks:
            instruction = instruction_and_input(seed)[0]
            pool.add(instruction, instruction[:120])
        return pool

    @cached_property
    def seed_tasks(self) -> list[Example]:
        """One example per distinct instruction."""
        return list({instruction_and_input(seed)[0]: seed for seed in self.read_seeds()}.values())

    @cached_property
    def _shown_seeds(self) -> list[str]:
        written = [" ".join(instruction_and_input(seed)[0].split()) for seed in self.seed_tasks]
        short = [text for text in written if len(text) <= LONGEST_DEMONSTRATION]
        return short or [text[:LONGEST_DEMONSTRATION] for text in written]


def sample_settled(
    made: list[tuple[int, str]], most: int, rng: random.Random, work: Work
) -> list[str]:
    """Up to `most` of the texts, each listed after its item's index, that `work` may rely on."""
    visible = bisect.bisect_left(made, (work.settled, ""))
    return [made[pick][1] for pick in rng.sample(range(visible), min(visible, most))]
