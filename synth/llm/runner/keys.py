"""The keys under which the journal holds replies. They are stored, so they must not change."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from synth.core.records import digest
from synth.llm.journal import Journal
from synth.llm.request import Reply, Request
from synth.llm.runner.calls import Call
from synth.llm.settings import ModelSettings


def request_key(identity: str, request: Request, extra_body: dict[str, Any]) -> str:
    options = [request.max_tokens, float(request.temperature), request.top_p, request.logprobs]
    extras = [found] if (found := request.extras()) else []
    return digest([identity, request.messages, options, extra_body, *extras], size=16)


def under_another_limit(
    journal: Journal, call: Call, model: ModelSettings, identity: str
) -> Reply | None:
    """A journalled reply to a call with `any_limit`, which would be the same under its own."""
    for limit in journal.limits(call.step) if call.any_limit else ():
        request = call.sent_to(model)
        other = replace(request, max_tokens=limit)
        reply = journal.get(request_key(identity, other, model.extra_body))
        if (
            reply
            and reply.finish == "stop"
            and min(limit, reply.output_tokens) < request.max_tokens
        ):
            return reply
    return None


@dataclass(slots=True)
class SampleKeys:
    """Gives each sampled request of one item a key of its own, whatever the timing.

    Items make their first requests in order, so identical ones are numbered across the job. An
    item's later requests are numbered within the item, and carry a mark of its first. An item
    that names its `draw` needs neither.
    """

    job_counts: Counter[str]
    _first: str = ""  # the key of the item's first request
    _number: int | None = None  # among the items that begin alike
    _counts: Counter[str] = field(default_factory=Counter)

    def next(self, call: Call, model: ModelSettings, identity: str) -> tuple[Request, str]:
        """The item's next call as `model` is sent it, and the key of its reply."""
        request = call.sent_to(model)
        key = request_key(identity, request, model.extra_body)
        return request, self._numbered(key, call.request.temperature > 0, call.draw)

    def _numbered(self, key: str, sampled: bool, draw: str) -> str:
        if sampled and draw:
            self._counts[key] += 1
            return f"{key}.{draw}.{self._counts[key]}"
        if not sampled:  # asked once, however many items want it
            self._first = self._first or key
            return key
        if self._number is None:
            self._number = self.job_counts[self._first or key]
            self.job_counts[self._first or key] += 1
        numbered = f"{key}.{self._number}.{self._counts[key]}"
        self._counts[key] += 1
        if self._first:
            return f"{numbered}.{digest(self._first)}"
        self._first = numbered
        return numbered
