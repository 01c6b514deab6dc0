"""The one request and reply type, and what a backend must do with them."""

import json
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

import orjson

from synth.core.records import Message
from synth.io.media.image_files import Image
from synth.llm.backends.reasoning_tokens import from_native_markers

TOP_TOKENS = 10
UNANSWERED = "unanswered"  # the finish of a request out of retries, which is never journalled
LOWEST_LOGPROB = -9999.0  # stands for minus infinity, which JSON lacks
# Most models take an image as a few thousand tokens; GPT-4o mini bills up to 48,169.
_MOST_IMAGE_TOKENS = 50_000


@dataclass(frozen=True, slots=True)
class Request:
    messages: list[dict[str, Any]]
    max_tokens: int
    temperature: float
    top_p: float | None = None
    logprobs: bool = False  # report the likeliest first tokens
    schema: dict[str, Any] | None = None  # the JSON Schema that the reply should follow
    tools: list[dict[str, Any]] | None = None  # each {"type": "function", "function": {...}}
    images: tuple[Image, ...] = ()  # shown with the last user message
    scored: str | None = None  # an answer to give the log-probabilities of; nothing is written

    def extras(self) -> dict[str, Any]:
        """The fields beyond plain chat that are set. Only these join the journal's key."""
        images = [image.digest for image in self.images] or None
        found = {"schema": self.schema, "tools": self.tools or None, "images": images}
        return {k: v for k, v in (found | {"scored": self.scored}).items() if v is not None}

    def conversation(self) -> list[dict[str, Any]]:
        """The messages, ending with any text to score. That is stripped, as every reply is."""
        if self.scored is None:
            return self.messages
        return [*self.messages, {"role": "assistant", "content": self.scored.strip()}]

    def image_turn(self) -> int:
        """The index of the message that the images go with."""
        users = [n for n, message in enumerate(self.messages) if message["role"] == "user"]
        return users[-1] if users else len(self.messages) - 1

    def input_bound(self) -> int:
        """The most prompt tokens that it can take: one a byte, and some for a chat template."""
        bound = len(orjson.dumps(self.conversation())) + 128
        for declaration in filter(None, (self.schema, self.tools)):
            # Templates indent and escape a declaration, and explain its use.
            bound += len(json.dumps(declaration, indent=4)) + 512
        return bound + _MOST_IMAGE_TOKENS * len(self.images)

    def unknown_bill(self) -> "Reply":
        """What is counted for an attempt that a server worked on and never answered."""
        return Reply(input_tokens=self.input_bound() // 3, output_tokens=self.max_tokens)


@dataclass(slots=True)
class Reply:
    text: str = ""
    reasoning: str = ""
    # "stop" and "length" have text. The rest failed for good: "too_long", "refused", "failed".
    finish: str = "stop"
    error: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    first_token: dict[str, float] = field(default_factory=dict)  # token: probability
    tool_calls: list[dict[str, Any]] = field(default_factory=list)  # as in `Message`
    token_logprobs: list[float] = field(default_factory=list)  # of `scored`, or else of the reply
    cached_tokens: int = 0  # among the input tokens

    @property
    def has_failed(self) -> bool:
        return self.finish not in ("stop", "length")

    def message(self) -> Message:
        return Message(role="assistant", content=self.text, tool_calls=self.tool_calls)

    def as_failure(self, finish: str, error: str) -> "Reply":
        """A failed reply that has only this one's token counts."""
        inputs, outputs, cached = self.tokens
        return Reply("", "", finish, error, inputs, outputs, cached_tokens=cached)

    @property
    def tokens(self) -> tuple[int, int, int]:
        return self.input_tokens, self.output_tokens, self.cached_tokens

    @classmethod
    def of(cls, content: str, reasoning: str = "", **fields: Any) -> "Reply":
        """Separate inline thinking, whose opening tag may have been part of the prompt.

        Some models that think also put `<answer>` tags around what follows. Those go too.
        """
        content = from_native_markers(content, bool(reasoning))
        thought, closed, answer = content.partition("</think>")
        opened = content.lstrip().startswith("<think>")
        # A pair of tags later in the text is the answer talking about them.
        inline = opened or (closed and not reasoning and "<think>" not in thought)
        if inline:
            reasoning, content = reasoning or thought.replace("<think>", "", 1), answer
        if (inline or reasoning) and content.lstrip().startswith("<answer>"):
            tagged = content.lstrip().removeprefix("<answer>")
            inner, ended, after = tagged.rpartition("</answer>")
            one_pair = inner.find("<answer>") <= inner.find("</answer>")
            one_pair &= inner.count("<answer>") == inner.count("</answer>")
            if ended and one_pair and not after.partition("\n")[0].strip():
                content = inner.rstrip() + after
            elif not ended and (tagged.startswith("\n") or fields.get("finish") == "length"):
                content = tagged
        return cls(content.strip(), reasoning.strip(), **fields)


@dataclass(eq=False)
class Transient(Exception):
    """This attempt failed, and another may succeed."""

    wait: float | None = None  # seconds, if the server named them
    throttled: bool = False
    retries: int | None = None  # if fewer than the model's are worth making


class Observer:
    """Receives a backend's extra costs and its notes. This base class discards them."""

    def billed(self, tokens: Reply, request: Request) -> None:
        """An attempt that broke off, or a test request, has cost these tokens."""

    def note(self, text: str, lasts: bool = True) -> None:
        """A line for the summary. If it `lasts`, later runs in the folder repeat it."""


class Backend:
    """Connects or loads on the first request, so that a replay needs neither."""

    concurrency: int
    in_process = False
    # In process, such a model keeps its weights whole, and gets a plain template if it has none.
    is_tested = False
    status = ""  # what a long wait is for
    observer = Observer()

    @abstractmethod
    async def identify(self) -> str:
        """The model's name, then "@" and its revision or weights hash where known."""

    @abstractmethod
    async def complete(self, request: Request, key: str, seed: int) -> Reply:
        """One attempt. Raises `Transient`, or `SynthError` if no request can succeed."""

    @abstractmethod
    async def close(self) -> None:
        """Free connections or memory. An in-process model loads again if it is asked."""

    async def after_retries(self, request: Request, key: str, fault: Transient) -> Reply | None:
        """The reply to journal for a request that is out of retries, or None to ask in a later run.

        Raises `SynthError` if every request would fail.
        """

    def all_waiting(self) -> None:
        """Called when no more requests will come until one is answered."""

    def abandon(self) -> None:
        """Cancel the requests that have not been paid for."""
