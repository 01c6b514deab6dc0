"""The keys under which the journal holds replies. They are stored, so they must not change."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from synth.llm.journal import Journal
from synth.llm.request import Request
from synth.records import digest


def request_key(identity: str, request: Request, extra_body: dict[str, Any]) -> str:
    options = [request.max_tokens, float(request.temperature), request.top_p, request.logprobs]
    extras = [found] if (found := request.extras()) else []
    return digest([identity, request.messages, options, extra_body, *extras], size=16)


@dataclass(slots=True)
class SampleKeys:
    """Gives each sampled request of one item a key of its own, whatever the timing.

    Items make their first requests in order, so identical ones are numbered across the job. An
    item's later requests are numbered within the item, and carry a mark of its first.
    """

    journal: Journal
    job_counts: Counter[str]
    _first: str = ""
    _number: int = 0
    _counts: Counter[str] = field(default_factory=Counter)

    def next(self, key: str) -> str:
        if not self._first:
            self._number = self.job_counts[key]
            self.job_counts[key] += 1
        numbered = f"{key}.{self._number}.{self._counts[key]}"
        self._counts[key] += 1
        if not self._first:
            self._first = numbered
            return numbered
        # The first release wrote no mark. The items that it began go on using what it paid for.
        if self.journal.from_first_release(self._first, numbered):
            return numbered
        return f"{numbered}.{digest(self._first)}"
