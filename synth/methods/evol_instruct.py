"""Evol-Instruct (WizardLM, arXiv 2304.12244)."""

import random
import re
from collections.abc import Iterator
from typing import Literal, get_args

from pydantic import BaseModel, Field, PrivateAttr

from synth.checks.rules.grounding import content_words
from synth.checks.rules.loops import loop
from synth.checks.rules.wording import apology, copied_wording, empty_answer, missing_input
from synth.checks.rules.wrong_language import wrong_language
from synth.core.options import Free
from synth.core.records import Example, Message, Meta, Reject, Rejection, digest
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work, parsed
from synth.methods.shared.seeds import SeededStrategy, instruction_and_input, join_input
from synth.methods.shared.shuffling import shuffled
from synth.methods.strategy import split_system
from synth.text.language_detection import language_of
from synth.text.languages import profile
from synth.text.replies import one_item
from synth.text.words import tokens

Operator = Literal["constraint", "deepen", "concretize", "reasoning", "complicate_input", "breadth"]
SURELY_EQUAL = 0.8  # a small judge wavers around 0.6 whatever it is shown
LEAST_KEPT = 0.75  # a depth step adds words, so a much shorter child has lost some
FEWEST_ADDED = 3  # words; a child of its parent's length is a rewording


class _PromptPhrases(BaseModel):
    labels: re.Pattern[str]


class EvolInstruct(SeededStrategy):
    """You have instructions, or another run: make harder and rarer ones, with answers."""

    name = "evol-instruct"
    rules = (
        *("copied_prompt", "lost_input", "second_input", "no_gain"),
        *("apology", "empty_answer", "repetitive", "duplicate", "copied_demonstration"),
    )
    example = "--seeds tasks.jsonl --epochs 2"

    epochs: Free[int] = Field(4, ge=1, le=100)
    """evolutions to try on each seed, one after another"""
    operators: list[Operator] = Field(list(get_args(Operator)), min_length=1)
    """the operators to draw from"""

    def items(self) -> Iterator[Example | Rejection]:
        return shuffled(self.read_seeds(), self.seed)

    def set_up_job(self, job: Job) -> None:
        job.total = self.seed_languages.total()
        job.most_yield, job.expected_yield = self.epochs, self.epochs * 0.6

    # The paper's steps.

    async def make(self, item: Example, work: Work) -> None:
        """One seed through every epoch, so that no seed waits for another."""
        work.lang = self.lang or language_of(item)
        if item.media:
            raise Reject("has_media", "the model is sent text only")
        if not item.prompt:
            raise Reject("no_instruction")
        parent = item
        for epoch in range(1, self.epochs + 1):
            operator = self.draw(parent, work.random(item.id, epoch))
            work.subject = parent
            with work.attempt():  # on failure, the parent goes into the next epoch again
                work.subject = child = await self.evolve(parent, operator, work)
                child.meta.extra["epoch"] = epoch
                await self.eliminate(child, parent, work)
                self.check("repetitive", loop(child.answer, work.lang))  # ours
                child.id = digest(child.content())
                work.keep(parent := child)

    def draw(self, parent: Example, rng: random.Random) -> Operator:
        """A task that has its input is not given a second one, if another operator will do."""
        operator = rng.choice(self.operators)
        others = [other for other in self.operators if other != operator]
        if operator == "complicate_input" and others and instruction_and_input(parent)[1]:
            return rng.choice(others)
        return operator

    async def evolve(self, parent: Example, operator: Operator, work: Work) -> Example:
        instruction, given = instruction_and_input(parent)
        given = "" if operator == "breadth" else given
        reply = await work.ask(
            "evolve",
            operator=operator,
            instruction=instruction,
            input=given,
            max_tokens=300 + 2 * len(tokens(instruction)),
            temperature=0.5,
        )
        # The input is joined on again, unchanged: a model would drop or garble it.
        instruction = parsed(one_item(reply))
        if given and given in instruction:
            given = ""
        elif operator == "complicate_input":
            instruction, _, data = instruction.partition("\n\n")
            given = "\n\n".join(filter(None, [data.strip(), given]))
        extra = {"instruction": instruction, "input": given} if given else {}
        lineage = {
            "root": parent.meta.extra.get("root", parent.id),
            "parent_prompt": parent.prompt,
            "operator": operator,
            "depth": _depth(parent) + 1,
        }
        system = [turn for turn in parent.messages if turn.role == "system"]
        prompt = Message(role="user", content=join_input(instruction, given))
        origin = {"source": parent.meta.source, "place": parent.meta.place, "parent": parent.id}
        return Example(messages=[*system, prompt], meta=Meta(**origin, extra=lineage | extra))

    async def eliminate(self, child: Example, parent: Example, work: Work) -> None:
        """The paper's four rules. The child is answered only once it has passed the first two."""
        old, new, lang = parent.prompt, child.prompt, work.lang
        labels = profile(lang).topic("evol_instruct", _PromptPhrases).labels
        copied = {*labels.findall(new)} - {*labels.findall(old)}
        self.check("copied_prompt", ", ".join(sorted(copied)))
        self.screen(child, parent, work)  # our checks are free, so they come before the judge
        if "no_gain" not in self.skip:
            equal = await work.confirm("equal", parent=old, child=new)
            detail = f"the judge finds them equal: {equal:.2f}"
            self.check("no_gain", equal >= SURELY_EQUAL and detail)
        own_system, turns = split_system(child)
        system = self.system or own_system
        answer = await work.ask("answer", turns, system_prompt=system, temperature=0.3)
        child.messages.append(Message(role="assistant", content=answer))
        self.check("apology", apology(answer, lang))
        self.check("empty_answer", empty_answer(answer, lang))

    # Synth's own checks, which the paper does not have.

    def screen(self, child: Example, parent: Example, work: Work) -> None:
        old, new, lang = parent.prompt, child.prompt, work.lang
        new_words = content_words(new, lang) - content_words(old, lang)
        self.check("no_gain", not new_words and "no new word")
        self.check("lost_input", not missing_input(old, lang) and missing_input(new, lang))
        if (operator := child.meta.extra["operator"]) != "breadth":
            self.check_deeper(child, parent, lang)
        self.check("wrong_language", not wrong_language(old, lang) and wrong_language(new, lang))
        blank = {"operator": operator, "instruction": "", "input": ""}
        shown = work.setting.render("evolve", lang, blank)
        answers = [turn["content"] for turn in shown if turn["role"] == "assistant"]
        self.check("copied_demonstration", copied_wording(new, answers, old, lang))

    def check_deeper(self, child: Example, parent: Example, lang: str) -> None:
        old, new = (profile(lang).word_count(each.prompt) for each in (parent, child))
        if new < LEAST_KEPT * old:
            self.check("lost_input", "much shorter than its parent")
        else:
            self.check("no_gain", new < old + FEWEST_ADDED and "hardly longer than its parent")
        (before, given), (after, attached) = map(instruction_and_input, (parent, child))
        added = given and attached and after.count("\n\n") > before.count("\n\n")
        self.check("second_input", added and after.rpartition("\n\n")[2][:200])

    def accept(self, example: Example) -> None:
        # Not ROUGE-L: a child is meant to resemble its parent.
        key = digest(tokens(example.prompt))
        self.check("duplicate", key in self._kept and "the same words as an earlier record")
        self._kept.add(key)

    # The state of one run.

    _kept: set[str] = PrivateAttr(default_factory=set)


def _depth(example: Example) -> int:
    depth = example.meta.extra.get("depth")
    return depth if isinstance(depth, int) else 0
