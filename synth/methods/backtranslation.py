"""Instruction Backtranslation (Humpback, arXiv 2308.06259)."""

import itertools
import random
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from pydantic import BaseModel, Field

from synth.checks.rules.grounding import said
from synth.checks.rules.wording import missing_input, source_reference
from synth.checks.rules.wrong_language import wrong_language
from synth.core.assets import SEEDS
from synth.core.errors import StoppedEarly, SynthError
from synth.core.options import Free
from synth.core.records import Document, Example, Message
from synth.io.examples.example_reader import read_examples
from synth.io.runs.run import Run
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work, parsed
from synth.methods.rounds import Rounds, TrainingLoop
from synth.methods.shared.passages import CorpusStrategy, grounded_example, topic_of
from synth.methods.shared.seeds import SeededStrategy
from synth.methods.strategy import split_system
from synth.text.chunks import Chunk
from synth.text.language_detection import language_of
from synth.text.languages import LANGUAGES, guess_language, profile, profile_code
from synth.text.repetition import ngram_repetition
from synth.text.replies import user_turn
from synth.text.segments import segments
from synth.text.words import tokens

MOST_REPEATED = 0.3  # of a segment, in runs of 8 tokens that it has had before
MOST_LINKED = 0.5  # of its characters, in links
_LINK = re.compile(r"\[[^\]\n]{0,200}\]\([^)\n]{0,500}\)|https?://\S+")
_CODE = re.compile(r"(?<!`)(`++).+?\1", re.S)
# An answer stays unchanged, so it would teach a model to write a page's HTML and images.
_PAGE_MARKUP = re.compile(r"</[a-z]+>|<img\b|!\[[^\]\n]{0,200}\]\(")
_REMEDIES = {
    "low_score": "Lower --min-score, or give a stronger --judge-model.",
    "no_verdict": "The model gave no scores. Name a --judge-model that can.",
    "cut_off": "The backward model does not stop. Use more seeds, or raise --max-tokens.",
}


class _SegmentPhrases(BaseModel):
    navigation: re.Pattern[str]
    continuation: re.Pattern[str]
    refers_back: re.Pattern[str]
    vague: re.Pattern[str]
    seed_tag: str
    corpus_tag: str

    def leaning_words(self, opening: str) -> str:
        return said(self.continuation, opening) or said(self.refers_back, opening) or ""

    def is_vague(self, opening: str) -> bool:
        return bool(self.vague.search(opening))


class Backtranslation(CorpusStrategy, SeededStrategy):
    """You have text that reads like answers: write the instruction for each, and keep the best.

    The text under a heading, or a run of its paragraphs, becomes the answer, unchanged. Seed pairs
    set the instructions' style.
    """

    name = "backtranslation"
    rules = (
        *("too_short", "too_long", "bad_heading", "repetitive", "markup", "repeated_passage"),
        *("mid_thought", "source_reference", "missing_input", "copies_text", "copies_seed"),
        "low_score",
    )
    example = "--corpus articles/ --n 500"

    min_score: Free[float] = Field(4.5, ge=1, le=5)
    """keep pairs that the judge scores at least this; 4 is the paper's looser setting"""
    min_chars: Free[int] = Field(600, ge=1)
    """the shortest segment; Chinese limits are 0.35 times these"""
    max_chars: Free[int] = Field(3000, ge=1)
    """the longest segment"""
    demonstrations: int = Field(3, ge=0, le=20)
    """seed pairs in the backward prompt; 0 suits a model tuned to write instructions"""
    system_tags: Free[bool] = False
    """give rows from the corpus one system prompt, and seed rows another"""
    with_seeds: Free[bool] = False
    """put the seed pairs in the output too, first"""

    def items(self) -> Iterator[Any]:
        seeds = self.seed_pairs if self.with_seeds else []
        return itertools.chain(seeds, super().items())

    def set_up_job(self, job: Job) -> None:
        job.most_yield, job.expected_yield = 1, 0.8

    def cut(self, text: str, lang: str) -> Iterator[Chunk]:
        return segments(text, *self.limits(lang), _wording(lang))

    def identity(self, passage: Document) -> str:
        return passage.id  # the text is the answer, whatever its heading

    # The paper's steps.

    async def make(self, item: Document | Example, work: Work) -> None:
        if isinstance(item, Example):
            pair = item.model_copy(deep=True)
            pair.meta.lang, pair.meta.extra["is_seed"] = language_of(item), True
            work.keep(pair)
            return
        work.lang = self.lang or item.meta.lang
        work.subject = pair = grounded_example(await self.backward(item, work), item.text, item)
        self.screen(pair.prompt, item, work.lang)
        await self.curate(pair, work)
        work.keep(pair)

    async def backward(self, segment: Document, work: Work) -> str:
        """Self-augmentation: the instruction that the segment answers."""
        shown = self._demonstrations[profile_code(work.lang)]
        # A tuned backward model has learnt from seed pairs, which have no headings.
        heading = ": ".join(topic_of(segment).split(" > ")[-2:]) if shown else ""
        reply = await work.ask(
            "backward",
            pairs=shown,
            text=segment.text,
            heading=heading,
            max_tokens=200,
            temperature=0.3,
        )
        return parsed(user_turn(reply))

    async def curate(self, pair: Example, work: Work) -> None:
        """Self-curation: the judge scores the pair from 1 to 5."""
        score = round(await work.rate("score", instruction=pair.prompt, text=pair.answer), 2)
        pair.meta.extra["score"] = score
        self.check("low_score", score < self.min_score and f"{score} < {self.min_score}")

    def system_for(self, example: Example) -> str:
        is_seed = bool(example.meta.extra.get("is_seed"))
        return self._tag(example.meta.lang, is_seed) if self.system_tags else self.system

    def _tag(self, lang: str, is_seed: bool) -> str:
        tag = _wording(lang).seed_tag if is_seed else _wording(lang).corpus_tag
        return f"{self.system}\n\n{tag}".strip()

    # The paper's iterations, with --train.

    def plan_rounds(self, rounds: Rounds, judged: bool) -> list[str]:
        if self.turns > 1:
            raise SynthError("A backward model cannot hold a chat. Leave out --turns or --train.")
        if judged and "forward-0" in rounds.tuned:
            raise SynthError("--judge-model stands in for forward-0. Name only one of them.")
        self.demonstrations = 0  # the backward model learns from the seeds instead
        forward = [1] if judged else range(rounds.iterations + 1)
        return ["backward", *(f"forward-{number}" for number in forward)]

    def run_rounds(self, loop: TrainingLoop) -> None:
        """Every model starts from the base. The journal gives later iterations the instructions."""
        seeds = [self._tagged(seed, is_seed=True) for seed in self.seed_pairs]
        loop.training_set("backward", (self._reversed(seed, loop) for seed in self.seed_pairs))
        if not loop.judge:
            loop.training_set("forward-0", seeds)
        backward = loop.model("backward")
        forward = loop.judge or loop.model("forward-0")
        iterations = 1 if loop.judge else loop.rounds.iterations  # its scores would not change
        trained_on: list[str] = []
        for number in range(1, iterations + 1):
            pairs = _curated(loop.generate(f"curated-{number}", self, backward, forward), number)
            if (ids := [pair.id for pair in pairs]) == trained_on:
                final = f"forward-{number - 1}"
                loop.note(f"Iteration {number} kept the same pairs, so {final} is final.")
                return
            trained_on = ids
            loop.training_set(round := f"forward-{number}", [*seeds, *map(self._tagged, pairs)])
            if number < iterations or not loop.rounds.elsewhere:  # no step asks the last model
                forward = loop.model(round)
            else:
                loop.note(f"For the final model, tune the base on:\n{loop.export_command(round)}")

    def _reversed(self, seed: Example, loop: TrainingLoop) -> Example:
        """A seed's answer, in the very prompt that a segment will get, and then its instruction."""
        variables = {"context": self.context_text, "system_prompt": self.system, "pairs": []}
        asked = variables | {"text": seed.answer, "heading": ""}
        lang = language_of(seed)
        prompt = loop.prompts.render("backward", lang, asked | {"language": profile(lang).name})
        instruction = Message(role="assistant", content=seed.prompt)
        return Example(id=seed.id, messages=[*map(Message.model_validate, prompt), instruction])

    def _tagged(self, pair: Example, is_seed: bool = False) -> Example:
        tag = Message(role="system", content=self._tag(guess_language(pair.prompt), is_seed))
        _, turns = split_system(pair)
        return pair.model_copy(update={"messages": [tag, *turns]})

    # Synth's own checks, which the paper does not have.

    def screen(self, instruction: str, segment: Document, lang: str) -> None:
        self.check("source_reference", source_reference(instruction, lang))
        self.check("missing_input", missing_input(instruction, lang))
        self.check("wrong_language", wrong_language(instruction, lang))
        is_copy = len(instruction) > len(segment.text) / 2 or instruction in segment.text
        self.check("copies_text", is_copy)
        shown = [tokens(seed.prompt) for seed in self._demonstrations[profile_code(lang)]]
        self.check("copies_seed", tokens(instruction) in shown and "a demonstration's instruction")

    def select(self, passage: Document) -> None:
        """The paper filters by length, heading and repetition. The rest is ours."""
        text, language, extra = passage.text, profile(passage.meta.lang), passage.meta.extra
        size, (least, most) = len(text), self.limits(passage.meta.lang)
        self.check("too_short", size < least and f"{size} characters < {least}; see --min-chars")
        self.check("mid_thought", extra.get("leans_on"))
        self.check("too_long", size > most and f"{size} characters > {most}; see --max-chars")
        heading = extra["headings"][-1] if extra["headings"] else extra["title"]
        # A document with no headings at all needs none.
        self.check("bad_heading", not heading and not extra["whole"] and "none")
        shouted = heading.isupper() and heading.isascii() and len(heading) > 6  # not an acronym
        navigation = _wording(language.code).navigation.search(heading)
        self.check("bad_heading", (shouted or navigation) and heading)
        self.check("mid_thought", said(_wording(language.code).continuation, text))
        repeated = ngram_repetition(tokens(text))["repeated_8grams"]
        self.check("repetitive", repeated > MOST_REPEATED and f"{repeated:.0%} repeats")
        linked = sum(map(len, _LINK.findall(text))) / size
        self.check("markup", linked > MOST_LINKED and f"{linked:.0%} links")
        self.check("markup", said(_PAGE_MARKUP, _CODE.sub("", text)))

    # The state of one run.

    @cached_property
    def seed_pairs(self) -> list[Example]:
        pairs = [seed for seed in self.read_seeds() if seed.prompt and seed.answer]
        if not pairs:
            raise SynthError("Backtranslation needs --seeds with answers. Add them, or omit it.")
        return pairs

    @cached_property
    def _demonstrations(self) -> dict[str, list[Example]]:
        """The same for every segment of a language, so that a server computes them once."""
        chosen = {}
        for lang in LANGUAGES:
            own = [pair for pair in self.seed_pairs if guess_language(pair.prompt) == lang]
            pairs = own or read_examples(SEEDS / f"{lang}.jsonl")
            ideal = 600 * profile(lang).length_scale
            # Those most like the task: a short request, and an answer as long as a short segment.
            ranked = sorted(
                (pair for pair in pairs if isinstance(pair, Example)),
                key=lambda pair: abs(len(pair.answer) - ideal) + 2 * len(pair.prompt),
            )[: 3 * self.demonstrations]
            count = min(len(ranked), self.demonstrations)
            chosen[lang] = random.Random(self.seed).sample(ranked, count)
        return chosen


def _curated(step: Run, iteration: int) -> list[Example]:
    """The pairs that a step kept from the corpus. With none, the loop stops and says why."""
    examples = (pair for pair in step.records() if isinstance(pair, Example))
    if pairs := [pair for pair in examples if not pair.meta.extra.get("is_seed")]:
        return pairs
    counts = step.manifest.counts
    remedies = (remedy for reason, remedy in _REMEDIES.items() if reason in counts.reasons)
    remedy = next(remedies, "Use more seeds, or a stronger --model.")
    raise StoppedEarly(
        f"Iteration {iteration} kept no pair to train on ({counts.commonest(3)}). {remedy}"
    )


def _wording(lang: str) -> _SegmentPhrases:
    return profile(lang).topic("backtranslation", _SegmentPhrases)
