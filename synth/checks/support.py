"""Whether a passage bears an answer out: by the judge, or by an entailment model."""

from functools import cached_property

from synth.checks.entailment import LEAST_ENTAILMENT, Entailment
from synth.llm.runner.work import Work

LEAST_SUPPORT = 0.7  # on half of BEGIN, a higher one only lost good answers


class SupportCheck:
    def __init__(self, entailment_model: str = "", least: float | None = None) -> None:
        self._model = entailment_model
        self.measure = "its entailment" if entailment_model else "the judge's yes"
        usual = LEAST_ENTAILMENT if entailment_model else LEAST_SUPPORT
        self.least = usual if least is None else least

    async def support(
        self, source: dict[str, str], question: str, answer: str, work: Work
    ) -> float:
        if not self._model:
            return await work.confirm("supported", question=question, answer=answer, **source)
        if work.setting.dry_run:
            return 1
        claim, entails = (source["title"], source["passage"], answer), self._entailment
        return float(await work._once([self._model, *claim], lambda: str(entails.support(*claim))))

    @cached_property
    def _entailment(self) -> Entailment:
        return Entailment(self._model)
