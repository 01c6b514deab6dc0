"""Preference pairs, after UltraFeedback (arXiv 2310.01377) and delta learning (2507.06187)."""

from collections import Counter
from statistics import fmean
from typing import Literal, Self, get_args

from pydantic import Field, PrivateAttr, model_validator

from synth.checks.judge import chance_of_better, evidence_of, shown_turns
from synth.checks.rules.wording import refusal
from synth.core.extra import RANKED
from synth.core.options import Free, spelled
from synth.core.records import Example, longer_side, split_at_answer
from synth.io.runs.manifest import Manifest
from synth.llm.model import Model
from synth.llm.runner.calls import JUDGE, MAIN
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work, all_of
from synth.methods.shared.sampling import Sample, SamplingStrategy, answered, distinct

Aspect = Literal["helpfulness", "instruction-following", "honesty", "truthfulness"]
_MORE_MODELS = ("second", "third", "fourth")


class Preferences(SamplingStrategy):
    """You have prompts and want DPO pairs: rank answers by a judge, by model size or by a verifier.

    Every answer and score is stored in the pair. See docs/preferences.md.
    """

    name = "preferences"
    borrows = ("filter",)
    rules = ("judge_disagrees", "refusal")
    example = "--seeds prompts.jsonl --model large --weaker-model small"

    samples: Free[int] = Field(4, ge=2, le=256)
    """answers to draw for each prompt, from the models in turn"""
    second_model: Model | None = None
    """another model that writes answers"""
    third_model: Model | None = None
    """and another"""
    fourth_model: Model | None = None
    """and another"""
    weaker_model: Model | None = None
    """with no judge: its answer is rejected, and that of --model chosen"""
    aspects: Free[list[Aspect]] = Field(list(get_args(Aspect)), min_length=1)
    """what the judge scores from 1 to 5, in a request each"""
    min_gap: Free[float] = Field(0.25, gt=0, le=4)
    """answers whose mean scores are closer than this are tied"""

    # The papers' steps.

    async def make(self, item: Example, work: Work) -> None:
        work.subject = question = self.question_of(item, work)
        if self.weaker_model:
            samples = await all_of(self.answer(question, work, x) for x in (MAIN, "weaker"))
            samples[1].score = 0
        else:
            roles = [MAIN, *(x for x in _MORE_MODELS if getattr(self, f"{x}_model"))]
            roles = (roles * self.samples)[: self.samples]
            samples = await self.draw(item, question, roles, work)
        for sample in (x for x in samples if x.is_undecided):  # it may be right, so it cannot lose
            work.reject("undecided", sample.fault, answered(question, sample))
        samples = distinct([sample for sample in samples if not sample.is_undecided])
        is_judged = not (self.weaker_model or self.verify)
        ratings = {}
        if is_judged and samples[1:]:
            rated = await all_of(self.rate(item, answered(question, x), work) for x in samples)
            for sample, scores in zip(samples, rated, strict=True):
                sample.score, ratings[sample] = round(fmean(scores.values()), 3), scores
        if not samples:
            return  # each failed reply has been noted
        best, *others = samples = sorted(samples, key=lambda sample: -sample.score)
        ranked = [_stored(sample, ratings.get(sample)) for sample in samples]
        work.subject = pair = answered(question, best, **{RANKED: ranked})
        gap = self.min_gap if is_judged else 1e-9
        worse = [x for x in others if best.score - x.score >= gap - 1e-12]
        self.check("failed_check", best.fault and f"no answer passed; the first: {best.fault}")
        self.check("same_answers", not others)
        self.check("tie", not worse and f"the scores: {', '.join(f'{x.score:g}' for x in samples)}")
        # Tülu 3 draws the rejected answer, since the worst one is often too easy to tell.
        loser = work.random(item.id).choice(worse or samples)
        pair.rejected = [*split_at_answer(question.messages)[1], loser.turn]
        pair.meta.extra |= {"chosen_model": best.model, "rejected_model": loser.model}
        if not self.weaker_model:
            pair.meta.extra |= {"score_chosen": best.score, "score_rejected": loser.score}
        if not self.verify:
            self.check("refusal", refusal(best.turn.content, work.lang))
        if is_judged and "judge_disagrees" not in self.skip:
            chances = await chance_of_better(pair, work, evidence_of(item))
            shown = " and ".join(f"{chance:.2f}" for chance in chances)
            self.check("judge_disagrees", min(chances) <= 0.5 and f"in the two orders: {shown}")
        work.keep(pair)

    async def rate(self, item: Example, example: Example, work: Work) -> dict[str, float]:
        shown = {"turns": shown_turns(example.messages), **evidence_of(item)}
        scores = await all_of(work.rate("aspect", aspect=name, **shown) for name in self.aspects)
        return {name: round(score, 3) for name, score in zip(self.aspects, scores, strict=True)}

    # Synth's own count: a judge that merely likes length teaches length.

    def accept(self, example: Example) -> None:
        self._longer[longer_side(example)] += 1

    def add_to_manifest(self, manifest: Manifest) -> None:
        super().add_to_manifest(manifest)
        if pairs := self._longer.total():
            manifest.stats["longer"], longer = dict(self._longer), self._longer["chosen"]
            manifest.notes.append(
                f"The chosen answer is the longer in {longer:,} of {pairs:,} pairs "
                f"({longer / pairs:.0%})."
            )

    # The options, and the state of one run.

    def set_up_job(self, job: Job) -> None:
        super().set_up_job(job)
        job.expected_yield = 0.9 if self.weaker_model else 0.6
        job.draws_samples = not any(model for role, model in job.roles.items() if role != JUDGE)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        more = {f"{role}_model" for role in _MORE_MODELS} & self.model_fields_set
        judged = {"aspects", "min_gap"} & self.model_fields_set
        if self.turns > 1:
            raise ValueError("A pair differs in its last answer. Put earlier turns in --seeds")
        if self.weaker_model:
            for name in sorted(more | judged | {"samples", "verify"} & self.model_fields_set):
                raise ValueError(f"--weaker-model does not go with {spelled(name)}")
        if self.verify and judged:
            raise ValueError(f"--verify does not go with {spelled(min(judged))}")
        if len(more) >= self.samples:
            raise ValueError(f"Give --samples {len(more) + 1} or more, one for each model")
        return self

    _longer: Counter[str] = PrivateAttr(default_factory=Counter)


def _stored(sample: Sample, ratings: dict[str, float] | None) -> dict[str, object]:
    turn = sample.turn
    more: dict[str, object] = {"aspects": ratings, "fault": sample.fault}
    more |= {"reasoning_content": turn.reasoning_content, "tool_calls": turn.tool_calls}
    known = {"text": turn.content, "score": sample.score, "model": sample.model}
    return known | {name: value for name, value in more.items() if value}
