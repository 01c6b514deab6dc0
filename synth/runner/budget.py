"""Caps on what a folder may spend, held by reserving each request's worst case."""

from pydantic import Field

from synth.errors import StoppedEarly, SynthError
from synth.llm.journal import Journal
from synth.llm.model import Model
from synth.options import Options
from synth.runs.folder import RunWriter
from synth.runs.manifest import Usage


class Budget(Options):
    """When a run must stop. The caps count everything a folder has ever spent."""

    max_total_tokens: int | None = Field(None, ge=0)
    """hard cap on prompt and reply tokens together"""
    max_cost: float | None = Field(None, ge=0)
    """hard cap on cost, at --input-price and --output-price"""
    stall_after: int = Field(200, ge=1)
    """stop when this many fresh replies in a row give no record"""


class Ledger:
    """Keeps the usage of a run and of each run around it. Caps hold for the outermost."""

    def __init__(
        self, budget: Budget, journal: Journal, models: dict[str, Model], run: RunWriter
    ) -> None:
        self._budget = budget
        # A model that was used earlier keeps the prices it had then.
        self._prices: dict[str, list[float]] = journal.recall("prices")
        for identity, model in models.items():
            if model.input_price is not None and model.output_price is not None:
                self._prices[identity] = [model.input_price, model.output_price]
            elif budget.max_cost is not None and identity not in self._prices:
                raise SynthError(f"--max-cost needs the input and output prices of {identity}.")
        journal.remember("prices", self._prices)
        self._reserved_tokens, self._reserved_cost = 0, 0.0
        self._usages: list[Usage] = []
        for owner in [*run.around, run]:
            sent = owner.manifest.usage.sent if owner.manifest.usage else 0
            owner.manifest.usage = usage = Usage(sent=sent, cost=0.0 if self._prices else None)
            self._usages.append(usage)
            for total in journal.totals(owner.path):
                self._add(usage, *total)
        self.usage = self._usages[-1]

    def charge(self, model: str, inputs: int, outputs: int, seconds: float) -> None:
        for usage in self._usages:
            usage.sent += 1
            self._add(usage, model, 1, inputs, outputs, seconds)

    def _add(
        self, usage: Usage, model: str, requests: int, inputs: int, outputs: int, seconds: float
    ) -> None:
        usage.requests += requests
        usage.input_tokens += inputs
        usage.output_tokens += outputs
        usage.seconds += seconds
        if usage.cost is not None:
            usage.cost += self._cost(model, inputs, outputs)

    def reserve(self, model: str, inputs: int, outputs: int) -> StoppedEarly | None:
        """Set a request's worst case aside, or give the reason why it does not fit."""
        tokens = self._reserved_tokens + inputs + outputs
        cost = self._reserved_cost + self._cost(model, inputs, outputs)
        spent = self._usages[0]
        for flag, cap, worst in [
            ("--max-total-tokens", self._budget.max_total_tokens, spent.tokens + tokens),
            ("--max-cost", self._budget.max_cost, (spent.cost or 0) + cost),
        ]:
            if cap is not None and worst > cap:
                return StoppedEarly(
                    f"Stopped at the budget: one more request could pass {flag} {cap}. "
                    "Raise it and run the same command to go on."
                )
        self._reserved_tokens, self._reserved_cost = tokens, cost
        return None

    def release(self, model: str, inputs: int, outputs: int) -> None:
        self._reserved_tokens -= inputs + outputs
        self._reserved_cost -= self._cost(model, inputs, outputs)

    def _cost(self, model: str, inputs: int, outputs: int) -> float:
        input_price, output_price = self._prices.get(model, (0, 0))
        return (inputs * input_price + outputs * output_price) / 1e6
