"""Caps on what a folder may spend, held by reserving each request's worst case."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pydantic import Field

from synth.core.errors import StoppedEarly, SynthError
from synth.core.options import Options
from synth.io.runs.folder import RunWriter
from synth.io.runs.manifest import Usage
from synth.llm.journal import Journal, Spent
from synth.llm.model import Model
from synth.llm.request import Reply, Request

# Some servers bill reasoning beyond the reply limit. Until a few replies show whether this one
# does, each request after the first reserves this much more.
_UNSEEN_OVERRUN, _REPLIES_TO_SEE = 32_768, 4
_OVERRUN_MARGIN = 2  # times the largest so far, since reasoning varies in length


class Budget(Options):
    """When a run must stop. The caps count everything a folder has ever spent."""

    shown_in_help = ("max_cost",)

    max_total_tokens: int | None = Field(None, ge=0)
    """hard cap on prompt and reply tokens together"""
    max_cost: float | None = Field(None, ge=0)
    """hard cap on cost, at --input-price and --output-price"""
    stall_after: int = Field(200, ge=1)
    """stop when this many fresh replies in a row give no record"""


class Reservation(NamedTuple):
    tokens: int = 0
    cost: float = 0


def cost_of(spent: Spent, prices: Mapping[str, Sequence[float]]) -> float:
    """Prices are per million tokens: input, output and, if given, cached input."""
    fresh, output, *cached = prices.get(spent.model, (0, 0))
    saved = spent.cached_tokens * (fresh - cached[0]) if cached else 0
    return (spent.input_tokens * fresh + spent.output_tokens * output - saved) / 1e6


def add_usage(usage: Usage, spent: Spent, prices: Mapping[str, Sequence[float]]) -> None:
    usage.requests += spent.requests
    usage.input_tokens += spent.input_tokens
    usage.output_tokens += spent.output_tokens
    usage.cached_tokens += spent.cached_tokens
    usage.seconds += spent.seconds
    if not spent.requests:
        usage.lost_tokens += spent.input_tokens + spent.output_tokens
    if usage.cost is not None:
        usage.cost += cost_of(spent, prices)
        if spent.model not in prices and spent.model not in usage.unpriced:
            usage.unpriced.append(spent.model)


class Ledger:
    """Keeps the usage of a run and of each run around it. Caps hold for the outermost."""

    def __init__(
        self, budget: Budget, journal: Journal, models: dict[str, Model], run: RunWriter
    ) -> None:
        self._budget, self._journal = budget, journal
        self._is_capped = (budget.max_total_tokens, budget.max_cost) != (None, None)
        # A model that was used earlier keeps the prices it had then.
        self._prices: dict[str, list[float]] = journal.recall("prices")
        for identity, model in models.items():
            if model.prices:
                self._prices[identity] = model.prices
            elif budget.max_cost is not None and identity not in self._prices:
                raise SynthError(f"--max-cost needs the input and output prices of {identity}.")
        journal.remember("prices", self._prices)
        # By model: the most prompt and reply tokens that were billed beyond a request's bounds.
        self._overruns: dict[str, list[int]] = journal.recall("overruns")
        self._may_overrun = {name for name, model in models.items() if model.is_live_server}
        self._seen: Counter[tuple[str, int]] = Counter()  # replies, by model and reply limit
        self._reserved = Reservation()
        self._usages: list[Usage] = []
        for owner in [*run.around, run]:
            sent = owner.manifest.usage.sent if owner.manifest.usage else 0
            owner.manifest.usage = usage = Usage(sent=sent, cost=0.0 if self._prices else None)
            self._usages.append(usage)
            for total in journal.totals(owner.path):
                add_usage(usage, total, self._prices)
        self.usage = self._usages[-1]

    def charge(self, spent: Spent) -> None:
        for usage in self._usages:
            usage.sent += spent.requests
            add_usage(usage, spent, self._prices)

    def write_off(self, replaced: Reply) -> None:
        """Count a failed reply as a loss, since --retry-failed has bought another in its place."""
        for usage in self._usages:
            usage.requests -= 1
            usage.lost_tokens += replaced.input_tokens + replaced.output_tokens

    def learn(self, model: str, request: Request, billed: Reply) -> None:
        """Note by how much a bill passed its request's bounds, so that later reserves cover it."""
        if not self._is_capped:
            return
        if billed.output_tokens:
            self._seen[model, request.max_tokens] += 1
        known = self._overruns.get(model, [0, 0])
        inputs = max(known[0], billed.input_tokens - request.input_bound())
        outputs = max(known[1], billed.output_tokens - request.max_tokens)
        if [inputs, outputs] != known:
            self._overruns[model] = [inputs, outputs]
            self._journal.remember("overruns", self._overruns)

    def reserve(self, model: str, request: Request) -> Reservation | StoppedEarly:
        """Set a request's worst case aside, or give the reason why it does not fit."""
        if not self._is_capped:
            return self._reserved
        more_in, more_out = (_OVERRUN_MARGIN * x for x in self._overruns.get(model, (0, 0)))
        is_unseen = self._seen[model, request.max_tokens] < _REPLIES_TO_SEE
        if is_unseen and model in self._may_overrun and self._reserved.tokens:
            more_out = max(more_out, _UNSEEN_OVERRUN)
        inputs, outputs = request.input_bound() + more_in, request.max_tokens + more_out
        cost = cost_of(Spent(model, "", 1, inputs, outputs), self._prices)
        after = Reservation(self._reserved.tokens + inputs + outputs, self._reserved.cost + cost)
        if cap := next(self._caps_passed(after), None):
            return StoppedEarly(
                f"Stopped at the budget: one more request could pass {cap}. "
                "Raise it and run the same command to go on."
            )
        self._reserved = after
        return Reservation(inputs + outputs, cost)

    def _caps_passed(self, more: Reservation) -> Iterator[str]:
        spent = self._usages[0]
        for flag, cap, worst in [
            ("--max-total-tokens", self._budget.max_total_tokens, spent.tokens + more.tokens),
            ("--max-cost", self._budget.max_cost, (spent.cost or 0) + more.cost),
        ]:
            if cap is not None and worst > cap:
                yield f"{flag} {cap}"

    def notes(self) -> Iterator[str]:
        for cap in self._caps_passed(Reservation()) if self.usage.sent else ():
            yield f"{cap} was passed: the server billed more than was set aside for its replies."

    def release(self, held: Reservation) -> None:
        if held.tokens:
            tokens, cost = self._reserved
            self._reserved = Reservation(tokens - held.tokens, cost - held.cost)
