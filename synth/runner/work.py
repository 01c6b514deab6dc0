"""What a method sees of the runner: ask the model, keep or reject."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from synth.llm.prompts import Prompts
from synth.llm.request import Reply
from synth.records import Document, Example, Message, Record, Reject, Rejection
from synth.text.verdicts import rating, yes_probability

T = TypeVar("T")
VERDICT_TOKENS = 12


@dataclass(frozen=True, slots=True)
class Call:
    step: str
    messages: list[dict[str, Any]]
    max_tokens: int
    temperature: float
    verdict: bool = False  # asked of the judge
    logprobs: bool = False


class Item(Protocol):
    """The runner's side of one item."""

    index: int
    settled: int

    async def call(self, call: Call) -> Reply: ...

    async def wait_for_turn(self) -> None: ...

    def end_turn(self) -> None: ...


@dataclass(frozen=True)
class Setting:
    job: str
    prompts: Prompts
    variables: Mapping[str, Any]
    seed: int
    model_name: str
    dry_run: bool = False


class Work:
    """The handle that one item's work goes through. Set `lang` to choose its prompts."""

    def __init__(self, setting: Setting, item: Item, lang: str, subject: object = None) -> None:
        self.lang = lang
        # What a rejection shows as its record, unless it names another.
        self.subject = subject if isinstance(subject, Example | Document | str) else None
        self.setting = setting
        self.results: list[Any] = []
        self._item = item

    @property
    def index(self) -> int:
        return self._item.index

    @property
    def settled(self) -> int:
        """In a job with feedback, items below this index have surely had their turn."""
        return self._item.settled

    def random(self, *about: object) -> random.Random:
        """A generator that depends only on the run's seed and on `about`."""
        return random.Random(repr((self.setting.seed, *about)))

    async def reply(
        self,
        step: str,
        history: Iterable[Message] = (),
        /,
        *,
        max_tokens: int = 1024,
        temperature: float = 0.7,
        logprobs: bool = False,
        **variables: Any,
    ) -> Reply:
        """The reply to the prompt `step` and then `history`. It may be cut off."""
        messages = self._render(step, variables) + [_as_history(turn) for turn in history]
        call = Call(step, messages, max_tokens, temperature, logprobs=logprobs)
        return _usable(await self._item.call(call))

    async def ask(self, step: str, history: Iterable[Message] = (), /, **variables: Any) -> str:
        """The whole text of a reply. One that is cut off, empty or refused raises `Reject`."""
        return whole(await self.reply(step, history, **variables)).text

    async def confirm(self, step: str, /, **variables: Any) -> float:
        """The judge's probability of yes; 0 or 1 from a backend without log-probabilities."""
        return await self._verdict(step, variables, yes_probability)

    async def rate(self, step: str, /, **variables: Any) -> float:
        """The judge's score from 1 to 5: the mean over the digits' probabilities, if known."""
        return await self._verdict(step, variables, rating)

    async def _verdict(
        self,
        step: str,
        variables: dict[str, Any],
        read: Callable[[str, dict[str, float]], float | None],
    ) -> float:
        call = Call(step, self._render(step, variables), VERDICT_TOKENS, 0, verdict=True)
        reply = _usable(await self._item.call(call))
        verdict = read(reply.text, {} if reply.reasoning else reply.first_token)
        if verdict is None:
            raise Reject("no_verdict", f"{step}: {reply.text[:200]}")
        return verdict

    def _render(self, step: str, variables: dict[str, Any]) -> list[dict[str, Any]]:
        return self.setting.prompts.render(step, self.lang, {**self.setting.variables, **variables})

    def keep(self, record: Any) -> None:
        self.results.append(record)

    def reject(self, reason: str, detail: str = "", record: Record | str | None = None) -> None:
        record = record or self.subject or ""
        self.keep(Rejection(stage=self.setting.job, reason=reason, detail=detail, record=record))

    @contextmanager
    def attempt(self, record: Record | str | None = None) -> Iterator[None]:
        """Note a `Reject` raised inside as the rejection of `record`, and go on."""
        try:
            yield
        except Reject as drop:
            self.reject(drop.reason, drop.detail, drop.record or record)

    async def each(self, do: Callable[[T, "Work"], Awaitable[None]], things: Iterable[T]) -> None:
        """Run `do` on all things at once. Each fails alone, and results keep their order."""

        async def branch(thing: T) -> list[Any]:
            work = Work(self.setting, self._item, self.lang, thing)
            work.subject = work.subject or self.subject
            with work.attempt():
                await do(thing, work)
            return work.results

        for results in await asyncio.gather(*map(branch, things), return_exceptions=True):
            if isinstance(results, BaseException):  # only now, so that no branch is left running
                raise results
            self.results += results

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Items run this block in their order, once each: the place to change shared state."""
        await self._item.wait_for_turn()
        try:
            yield
        finally:
            self._item.end_turn()


def whole(reply: Reply) -> Reply:
    if reply.finish == "length":
        raise Reject("cut_off", f"at the reply limit (see --max-tokens): ...{reply.text[-120:]}")
    return reply


def _usable(reply: Reply) -> Reply:
    if reply.finish not in ("stop", "length"):
        reason = {"too_long": "prompt_too_long", "refused": "refused"}.get(reply.finish)
        raise Reject(reason or "request_failed", reply.error)
    if not reply.text and (reply.reasoning or reply.finish == "length"):
        raise Reject("only_thinking", "no answer within the reply limit (see --thinking-tokens)")
    if not reply.text:
        raise Reject("empty_reply")
    return reply


def _as_history(turn: Message) -> dict[str, Any]:
    row = turn.to_row()
    row.pop("reasoning_content", None)  # some servers refuse earlier reasoning
    return row
