"""The one check of whether a passage bears a text out: by an entailment model, or by the judge.

By default the entailment model decides where it is sure, and the judge gets the rest. Alone, that
model would drop most of a strong teacher's answers, and a small judge most of any.
"""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import NamedTuple, Self

import orjson
from pydantic import Field

from synth.checks.entailment import Entailment
from synth.core.options import Free, Options
from synth.core.records import Example, Reject
from synth.io.tables.table_reader import cell_text
from synth.llm.runner.calls import JUDGE
from synth.llm.runner.work import Work
from synth.text.phrases import contains
from synth.text.repeats import is_sentence

DEFAULT_ENTAILMENT_MODEL = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
AUTO = "auto"  # that model, and then the judge
_SURE_CONTRADICTION = 0.9
_LEAST_ENTAILMENT, _LEAST_YES = 0.9, 0.7  # each set on half of BEGIN; see docs/judges.md


class SupportOptions(Options):
    entailment_model: str = ""
    """what checks answers against their passage: an NLI model, 'judge', or 'auto' for both"""
    min_support: Free[float | None] = Field(None, ge=0, le=1)
    """the lowest passing support (default: 0.9 from an NLI model, 0.7 from the judge)"""


def best_installed_check() -> str:
    """The entailment model needs the `local` extra."""
    return AUTO if find_spec("torch") and find_spec("transformers") else JUDGE


class Claim(NamedTuple):
    """A text, and the passage or images that it is to rest on."""

    title: str
    passage: str
    text: str
    question: str = ""  # that the text answers, if any
    images: Sequence[str] = ()

    @property
    def is_bare(self) -> bool:
        """Whether it is a value, such as "1874", which claims nothing without its question."""
        return bool(self.question) and not is_sentence(self.text)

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


class Support(NamedTuple):
    score: float  # from 0 to 1
    by_judge: bool


class SupportCheck:
    """Gives a claim its support. With no entailment model named, the judge does."""

    def __init__(self, options: SupportOptions) -> None:
        named = options.entailment_model or JUDGE
        self._least, self._is_auto = options.min_support, named == AUTO
        self._model = DEFAULT_ENTAILMENT_MODEL if self._is_auto else named
        self._entailment = Entailment(self._model)
        self._used: set[bool] = set()  # for each way that has run, whether it is the judge

    def load(self) -> None:
        """Load the entailment model now, so that a local teacher leaves it its room in memory."""
        if self._model != JUDGE:
            self._entailment.load()

    def least(self, by_judge: bool = False) -> float:
        """The lowest passing support: --min-support, or else the default of the check in use."""
        if self._least is not None:
            return self._least
        return _LEAST_YES if by_judge or self._model == JUDGE else _LEAST_ENTAILMENT

    async def support(self, claim: Claim, work: Work) -> Support:
        """From the journal if it is there. Only the judge can check an image or a bare value."""
        title, passage, text, question, images = claim
        if not (self._model == JUDGE or images or claim.is_bare):
            self._used.add(False)
            found = await work.once(
                [self._model, *claim[:4]], lambda: orjson.dumps(self._chances(claim)).decode()
            )
            entailed, contradicted = orjson.loads(found) if found else (1, 0)
            is_sure = entailed >= self.least() or contradicted >= _SURE_CONTRADICTION
            if is_sure or not self._is_auto:
                return Support(entailed, by_judge=False)
        self._used.add(True)
        if images:
            yes = work.confirm("seen", images=images, question=question, answer=text)
        elif question:
            yes = work.confirm(
                "supported", title=title, passage=passage, question=question, answer=text
            )
        else:
            yes = work.confirm("borne_out", title=title, passage=passage, text=text)
        return Support(round(await yes, 3), by_judge=True)

    def without_judge(self, claim: Claim) -> Support:
        """By the entailment model, at once. A bare value passes if the passage has it."""
        self._used.add(False)
        if claim.is_bare and contains(claim.passage, claim.text):
            return Support(1, by_judge=False)
        return Support(self._chances(claim)[0], by_judge=False)

    def fault(self, support: Support) -> str | None:
        """The evidence for a rejection as `unsupported`, or None if the claim passes."""
        measure = "the judge's yes" if support.by_judge else "its entailment"
        is_low = support.score < self.least(support.by_judge)
        return f"{measure} is {support.score:.2f}" if is_low else None

    def notes(self) -> list[str]:
        """For the summary: which checks have run, if any."""
        names = {True: "the judge", False: f"the entailment model {self._model}"}
        ways = [f"by {names[x]}, at --min-support {self.least(x):g}" for x in sorted(self._used)]
        joint = ", and where that could not tell, "
        return [f"Support was checked {joint.join(ways)}."] if ways else []

    def _chances(self, claim: Claim) -> list[float]:
        premise = f"{claim.title}. {claim.passage}" if claim.title else claim.passage
        return [float(f"{chance:.3g}") for chance in self._entailment(premise, claim.text)]
