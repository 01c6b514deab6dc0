"""The one check of whether a passage bears a text out: by an entailment model, or by the judge."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import NamedTuple, Self

from pydantic import Field

from synth.checks.entailment import Entailment
from synth.core.options import Free, Options
from synth.core.records import Example, Reject
from synth.io.tables.table_reader import cell_text
from synth.llm.runner.calls import JUDGE
from synth.llm.runner.work import Work
from synth.text.repeats import is_sentence

DEFAULT_ENTAILMENT_MODEL = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
_LEAST_ENTAILMENT, _LEAST_YES = 0.9, 0.7  # each set on half of BEGIN; see docs/judges.md


class SupportOptions(Options):
    entailment_model: str = ""
    """the NLI model that checks answers against their passage, or 'judge' to ask the judge"""
    min_support: Free[float | None] = Field(None, ge=0, le=1)
    """the lowest passing support (default: 0.9 from an NLI model, 0.7 from the judge)"""


def best_installed_check() -> str:
    """The entailment model measures best, and needs the `local` extra."""
    return DEFAULT_ENTAILMENT_MODEL if find_spec("torch") and find_spec("transformers") else JUDGE


class Claim(NamedTuple):
    """A text, and the passage or images that it is to rest on."""

    title: str
    passage: str
    text: str
    question: str = ""  # that the text answers, if any
    images: Sequence[str] = ()

    @classmethod
    def of(cls, example: Example) -> Self:
        """A row's last answer. Raises `Reject` if it has none, or no passage."""
        extra, answers = example.meta.extra, example.said_by("assistant")
        if not (passage := cell_text(extra.get("passage") or extra.get("input")).strip()):
            raise Reject("no_passage", "name its column with --columns passage=NAME")
        if not (answers and answers[-1].strip()):
            raise Reject("no_answer")
        asked = example.said_by("user")[-1].replace(passage, "").strip()
        return cls(cell_text(extra.get("title")), passage, answers[-1], asked)


class SupportCheck:
    """Gives a claim a support from 0 to 1. With no entailment model named, the judge does."""

    def __init__(self, options: SupportOptions) -> None:
        self._model, self._least = options.entailment_model or JUDGE, options.min_support
        self._entailment = Entailment(self._model)
        self._used: set[bool] = set()  # for each way that has run, whether it is the judge

    def least(self, by_judge: bool = False) -> float:
        """The lowest passing support: --min-support, or else the default of the check in use."""
        if self._least is not None:
            return self._least
        return _LEAST_YES if by_judge or self._model == JUDGE else _LEAST_ENTAILMENT

    async def support(self, claim: Claim, work: Work) -> float:
        """The claim's support, from the journal if it is there. Only the judge sees images."""
        title, passage, text, question, images = claim
        self._used.add(by_judge := self._model == JUDGE or bool(images))
        if not by_judge:
            found = await work.once([self._model, *claim[:4]], lambda: str(self.entailment(claim)))
            return float(found or 1)
        if images:
            yes = work.confirm("seen", images=images, question=question, answer=text)
        elif question:
            yes = work.confirm(
                "supported", title=title, passage=passage, question=question, answer=text
            )
        else:
            yes = work.confirm("borne_out", title=title, passage=passage, text=text)
        return round(await yes, 3)

    def entailment(self, claim: Claim) -> float:
        """The same by the entailment model, at once. A bare value is read with its question."""
        self._used.add(False)
        premise = f"{claim.title}. {claim.passage}" if claim.title else claim.passage
        text = claim.text if is_sentence(claim.text) else f"{claim.question} {claim.text}".strip()
        return float(f"{self._entailment(premise, text):.3g}")

    def fault(self, claim: Claim, support: float) -> str | None:
        """The evidence for a rejection as `unsupported`, or None if the claim passes."""
        by_judge = self._model == JUDGE or bool(claim.images)
        measure = "the judge's yes" if by_judge else "its entailment"
        return f"{measure} is {support:.2f}" if support < self.least(by_judge) else None

    def notes(self) -> list[str]:
        """For the summary: which check has run, if any."""
        names = {True: "the judge", False: f"the entailment model {self._model}"}
        return [
            f"Support was checked by {names[by_judge]}, at --min-support {self.least(by_judge):g}."
            for by_judge in sorted(self._used)
        ]
