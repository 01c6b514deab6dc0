"""The request fields that some models refuse, and that a run can do without."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from synth.llm.backends.openai_format import request_body
from synth.llm.request import TOP_TOKENS, Request

NO_PROBABILITIES = (
    "{} gives no log-probabilities, so a verdict is plain yes or no, and a score a whole number."
)
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
_TOP_TOKENS = (TOP_TOKENS, 5, 0)
_TEMPERATURES = ("always", "without top_p", "never")


class Dialect(NamedTuple):
    limit_field: str = _LIMIT_FIELDS[0]
    top_tokens: int = _TOP_TOKENS[0]
    temperature: str = _TEMPERATURES[0]  # when it is sent

    def body(self, request: Request, model: str) -> dict[str, Any]:
        body = request_body(request, model)
        body[self.limit_field] = body.pop("max_tokens")
        if request.logprobs and self.top_tokens:
            body["top_logprobs"] = self.top_tokens
        elif request.logprobs:
            del body["logprobs"], body["top_logprobs"]
        if self.temperature == "never" or (self.temperature != "always" and "top_p" in body):
            del body["temperature"]
        return body

    def alternatives(self, request: Request, keeps_temperature: bool) -> list["Dialect"]:
        """Those that send `request` otherwise and ask less of a server, the nearest first."""
        temperatures = _TEMPERATURES[_TEMPERATURES.index(self.temperature) :]
        choices = product(
            _LIMIT_FIELDS[_LIMIT_FIELDS.index(self.limit_field) :],
            _TOP_TOKENS[_TOP_TOKENS.index(self.top_tokens) :],
            temperatures[:1] if keeps_temperature else temperatures,
        )
        by_body: dict[str, Dialect] = {}
        for dialect in sorted(map(Dialect._make, choices), key=self._differences):
            by_body.setdefault(str(dialect.body(request, "")), dialect)
        return list(by_body.values())[1:]

    def _differences(self, other: "Dialect") -> int:
        return sum(mine != theirs for mine, theirs in zip(self, other, strict=True))

    def notes(self, model: str) -> Iterator[str]:
        if self.limit_field != _LIMIT_FIELDS[0]:
            yield f"{model} refuses max_tokens, so it is sent {self.limit_field}."
        if not self.top_tokens:
            yield NO_PROBABILITIES.format(model)
        elif self.top_tokens != TOP_TOKENS:
            yield f"{model} gives log-probabilities of {self.top_tokens} tokens, not {TOP_TOKENS}."
        if self.temperature != _TEMPERATURES[0]:
            beside = "" if self.temperature == "never" else " beside top_p"
            yield f"{model} refuses Synth's temperature{beside}, so it samples at its own."
