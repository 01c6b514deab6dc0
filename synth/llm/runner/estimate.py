"""For a dry run: the range of what a run will spend, from the requests of a sample of its items."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import orjson

from synth.io.runs.progress import money
from synth.llm.journal import Spent
from synth.llm.model import Model
from synth.llm.runner.budget import cost_of
from synth.llm.runner.calls import Call
from synth.llm.runner.job import Job
from synth.llm.runner.survey import Survey


class Walk(NamedTuple):
    """What one item asked for, on stand-in replies."""

    calls: list[tuple[int, Call]]  # each after the number of the rounds before it
    rows: int


class _Case(NamedTuple):
    bytes_a_token: float
    share_of_limit: float  # that a reply takes
    share_of_yield: float  # of the expected one, that an item writes about
    image_tokens: int


_LOW, _HIGH = _Case(5.5, 0.02, 0.5, 100), _Case(2.8, 1, 2, 2500)
_TEMPLATE_TOKENS = 10


def estimate(
    job: Job, found: Survey, walks: Sequence[Walk], models: Mapping[str, Model], has_journal: bool
) -> Iterator[str]:
    """The dry run's lines on items, requests, tokens and cost."""
    yield from _reach(job, found)
    fewest = found.new
    if job.n and not found.refills:
        best = job.most_yield or job.expected_yield * _HIGH.share_of_yield
        fewest = min(fewest, math.ceil(max(job.n - found.rows, 0) / best))
    if has_journal:
        new = f"{_span(fewest, found.new)} are new" if found.new else "nothing would be sent"
        yield f"The folder's journal answers {found.answered:,} of the items, and {new}."
        if found.new:
            yield "If the model, the input or a prompt has changed, the run needs --update."
    elif not found.is_whole or found.new != found.items or fewest != found.new:
        yield f"Items that --n {job.n:,} is likely to take: {_span(fewest, found.new)}."
    if not (found.new and walks):
        return
    low = _spending(job, walks, models, _LOW, fewest / len(walks))
    high = _spending(job, walks, models, _HIGH, found.new * (1 + found.refills) / len(walks))
    requests = (sum(spent.requests for spent in case) for case in (low, high))
    tokens = (sum(x.input_tokens + x.output_tokens for x in case) for case in (low, high))
    line = f"Expect {_span(*requests)} requests and {_span(*map(_rounded, tokens))} tokens"
    prices = {role: model.prices for role, model in models.items() if model.prices}
    if prices:
        least, most = (sum(cost_of(spent, prices) for spent in case) for case in (low, high))
        unpriced = [spent.model for spent in high if spent.model not in prices]
        line += f", at a cost of {money(least)} to {money(most)}"
        line += f", with the {' and '.join(unpriced)} unpriced" if unpriced else ""
    ending = "" if prices else " Give --input-price and --output-price to see the cost."
    tries = ", and each row takes two tries" if found.refills else ""
    yield f"{line}. At the high end, every reply fills its limit{tries}.{ending}"


def _reach(job: Job, found: Survey) -> Iterator[str]:
    if not found.is_whole:
        return
    if not job.most_yield:
        expected = _rounded(found.items * job.expected_yield)
        yield f"Items: {found.items:,}. Rows to expect from one pass: about {expected:,}."
        return
    most = found.items * job.most_yield
    short = f", so --n {job.n:,} cannot be reached" if job.n and most < job.n else ""
    yield f"Items: {found.items:,}. They can give at most {most:,} rows{short}."


def _spending(
    job: Job, walks: Sequence[Walk], models: Mapping[str, Model], case: _Case, scale: float
) -> list[Spent]:
    """What each role spends in `case`, with the sample's requests multiplied by `scale`."""
    totals: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
    rows = min(job.expected_yield * case.share_of_yield, job.most_yield or math.inf)
    for walk in walks:
        # A stand-in may name one question where a real reply has several, each with its requests.
        spread, written = max(1, rows / max(walk.rows, 1)), 0.0
        for rounds, call in walk.calls:
            if case is _LOW and call.step.startswith("topics/"):
                continue  # a tree's node is bought once, for all the rows under it
            role = call.role_among(models)
            request = call.sent_to(models[role])
            size = len(orjson.dumps([request.conversation(), request.tools]))
            inputs = size / case.bytes_a_token + _TEMPLATE_TOKENS
            inputs += case.image_tokens * len(request.images) + (written if rounds else 0)
            outputs = max(1, request.max_tokens * case.share_of_limit)
            if call.writes:  # a later prompt shows the reply
                written = max(written, call.request.max_tokens * case.share_of_limit)
            for place, amount in enumerate((1, inputs, outputs)):
                totals[role][place] += amount * scale * (spread if rounds else 1)
    return [Spent(role, "", *map(round, amounts)) for role, amounts in totals.items()]


def _rounded(amount: float) -> int:
    """The amount to two significant figures."""
    return round(float(f"{amount:.2g}"))


def _span(*ends: int) -> str:
    return " to ".join(f"{end:,}" for end in dict.fromkeys(ends))
