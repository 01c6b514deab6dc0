"""What a method sees of the runner: ask the model, keep or reject."""

import asyncio
import random
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, overload

from synth.core.errors import SynthError
from synth.core.records import Document, Example, Message, Record, Reject, Rejection, digest
from synth.llm.request import UNANSWERED, Reply
from synth.llm.runner.calls import JUDGE, Call, Setting, build_call
from synth.llm.runner.ordering import Place, WaitingLine
from synth.text.shapes import Schema, finished_items, list_shape, stripped
from synth.text.verdicts import rating, yes_probability

T = TypeVar("T")
Chat = Iterable[Message]
RETRIES = 2  # further requests after a reply that does not fit its shape or its tools
_REASONS = {"too_long": "prompt_too_long", "refused": "refused", UNANSWERED: "no_reply"}
_VERDICT = {"max_tokens": 12, "temperature": 0, "logprobs": True, "role": JUDGE}
# Set while a dry run answers an item's requests with stand-ins.
ON_STAND_INS = ContextVar("on_stand_ins", default=False)


def unless_dry_run(compute: Callable[[], T], stand_in: T) -> T:
    """The result of `compute`, which needs real replies. A dry run gets `stand_in`."""
    return stand_in if ON_STAND_INS.get() else compute()


@dataclass(eq=False, slots=True, kw_only=True)
class Item(ABC):
    """Answers one item's requests: from a model, from the journal alone, or with stand-ins."""

    index: int
    settled: int = 0
    place: Place = field(default_factory=lambda: WaitingLine().join())

    @abstractmethod
    async def call(self, call: Call) -> Reply: ...

    @abstractmethod
    async def once(self, key: str, compute: Callable[[], str]) -> str: ...


class Work:
    """The handle that one item's work goes through. Set `lang` to choose its prompts."""

    def __init__(self, setting: Setting, item: Item, lang: str, subject: object = None) -> None:
        self.lang = lang
        self.index = item.index
        # In a job with feedback, items below this index have surely had their turn.
        self.settled = item.settled
        # What a rejection shows as its record, unless it names another.
        self.subject = subject if isinstance(subject, Example | Document | str) else None
        self.setting = setting
        # A name that no other item has. With one, its sampled replies do not depend on its place.
        self.draw = ""
        self.results: list[Any] = []
        self._item, self._place = item, item.place
        self._written = ""  # the latest reply that was not a verdict

    def apart(self, lang: str) -> "Work":
        """A handle for a trial: its requests count as this item's, and its results as nobody's."""
        return Work(self.setting, self._item, lang)

    def random(self, *about: object) -> random.Random:
        """A generator that depends only on the run's seed and on `about`."""
        return random.Random(repr((self.setting.seed, *about)))

    async def reply(
        self,
        step: str,
        history: Chat = (),
        /,
        *,
        max_tokens: int = 1024,
        temperature: float = 0.7,
        logprobs: bool = False,
        **variables: Any,
    ) -> Reply:
        """The reply to the prompt `step` and then `history`. Plain text may be cut off."""
        variables |= {"max_tokens": max_tokens, "temperature": temperature, "logprobs": logprobs}
        call = build_call(self.setting, self.lang, step, history, variables)
        return (await self._valid_reply(call))[0]

    @overload
    async def ask(self, step: str, history: Chat = (), /, *, shape: type[T], **more: Any) -> T: ...
    @overload
    async def ask(self, step: str, history: Chat = (), /, **variables: Any) -> Any: ...
    async def ask(self, step: str, history: Chat = (), /, **variables: Any) -> Any:
        """A whole reply: its text, with `shape=` its value, or with `tools=` its `Message`.

        One that is cut off, empty or refused, or that stays invalid, raises `Reject`.
        """
        return await self._answer(build_call(self.setting, self.lang, step, history, variables))

    async def ask_list(
        self,
        step: str,
        name: str,
        item: Schema,
        most: int,
        least: int = 1,
        wanted: int = 0,
        **variables: Any,
    ) -> list[Any]:
        """The list `name` of a reply in JSON, whose form the template's worked examples show.

        The limit `most` keeps a small model from running on, and `wanted` from stopping early.
        Only a list under `least` is refused. Texts come stripped. Of a reply that is cut off, the
        items that were finished are given, and the rest is noted as a drop.
        """
        shape = list_shape(name, item, least, most, wanted)
        try:
            items = await self.ask(step, shape=shape, **{"show_schema": False} | variables)
        except Reject as drop:
            if drop.reason != "cut_off" or not (items := finished_items(self._written, name, item)):
                raise
            self.reject(drop.reason, drop.detail)
        return [stripped(one) for one in items]

    async def sample(self, step: str, k: int, history: Chat = (), /, **variables: Any) -> list[Any]:
        """`k` separate answers, as `ask` gives them. Each that fails is noted, and left out."""
        call = build_call(self.setting, self.lang, step, history, variables)
        if k < 1 or (k > 1 and not call.request.temperature):
            raise SynthError(f"Sampling '{step}' needs k of 1 or more, and a temperature above 0.")
        answers: dict[int, Any] = {}

        async def draw_one(number: int, work: Work) -> None:
            answers[number] = await work._answer(call)

        await self.each(draw_one, range(k))
        if not answers:  # the last failure drops the item
            last = self.results.pop()
            self._written = last.reply
            raise Reject(last.reason, last.detail)
        return [answers[number] for number in sorted(answers)]

    async def confirm(self, step: str, /, **variables: Any) -> float:
        """The judge's probability of yes; 0 or 1 from a backend without log-probabilities."""
        return await self.verdict(step, variables, yes_probability)

    async def rate(self, step: str, /, **variables: Any) -> float:
        """The judge's score from 1 to 5: the mean over the digits' probabilities, if known."""
        return await self.verdict(step, variables, rating)

    async def logprob(self, step: str, text: str, history: Chat = (), /, **variables: Any) -> float:
        """The natural log of the probability that the model begins its answer with `text`."""
        if not text:
            raise Reject("empty_answer", "there is no text to score")
        fixed = {"max_tokens": 1, "temperature": 0, "scored": text}
        call = build_call(self.setting, self.lang, step, history, variables, fixed)
        return sum((await self.send(call)).token_logprobs)

    async def verdict(
        self,
        step: str,
        variables: Mapping[str, Any],
        read: Callable[[str, dict[str, float]], float | None],
    ) -> float:
        """The judge's reply as `read` takes it, from its text and its first token's chances."""
        reply = await self.send(build_call(self.setting, self.lang, step, (), variables, _VERDICT))
        verdict = read(reply.text, {} if reply.reasoning else reply.first_token)
        if verdict is None:
            raise Reject("no_verdict", f"{step}: {reply.text[:200]}")
        return verdict

    async def _answer(self, call: Call) -> Any:
        reply, value = await self._valid_reply(call)
        if call.toolbox:
            return reply.message()
        return value if call.shape else whole(reply).text

    async def _valid_reply(self, call: Call) -> tuple[Reply, Any]:
        """A reply and its value. Whatever the server enforced, both are checked here."""
        for _ in range(1 + RETRIES):
            reply = await self.send(call)
            try:
                if call.toolbox:
                    call.toolbox.check(whole(reply).tool_calls)
                return reply, call.shape.read(whole(reply).text) if call.shape else None
            except ValueError as error:
                facts = {"error": str(error), "tools": bool(call.toolbox)}
            invalid = {"role": "assistant", "content": reply.message().with_calls()}
            correction = self.setting.render("shape/retry", self.lang, facts)
            messages = [*call.request.messages, invalid, *correction]
            call = replace(call, request=replace(call.request, messages=messages))
        detail = f"{call.step}, after {1 + RETRIES} tries: {facts['error']}"
        raise Reject("invalid_tool_call" if call.toolbox else "invalid_shape", detail)

    async def send(self, call: Call) -> Reply:
        """One reply, unchecked against a shape or tools. One that holds nothing is rejected."""
        reply = await self._item.call(replace(call, draw=self.draw) if self.draw else call)
        if call.writes:
            self._written = reply.message().with_calls() if reply.tool_calls else reply.text
        if reply.has_failed:
            raise Reject(_REASONS.get(reply.finish, "request_failed"), reply.error)
        is_scored = call.request.scored is not None and reply.token_logprobs
        if reply.text or is_scored or (reply.tool_calls and call.toolbox):
            return reply
        if reply.reasoning or reply.finish == "length":
            detail = "no answer within the reply limit (see --thinking-tokens)"
            raise Reject("only_thinking", detail)
        raise Reject("empty_reply")

    async def once(self, about: Any, compute: Callable[[], str]) -> str:
        """A text that is computed in a thread, and journalled for reruns. A dry run gets ""."""
        return await self._item.once(f"computed {digest([self.draw, about], size=16)}", compute)

    def keep(self, record: Any) -> None:
        self.results.append(record)

    def reject(self, reason: str, detail: str = "", record: Record | str | None = None) -> None:
        """Note a drop, and go on. Without a `record`, it shows the subject and the last reply."""
        drop = Reject(reason, detail, record)
        row = drop.rejection(self.setting.job, self.subject or self._written)
        row.reply = "" if record else self._written
        self.keep(row)

    @contextmanager
    def attempt(self, record: Record | str | None = None) -> Iterator[None]:
        """Note a `Reject` raised inside as the rejection of `record`, and go on."""
        try:
            yield
        except Reject as drop:
            self.reject(drop.reason, drop.detail, drop.record or record)

    async def each(self, do: Callable[[T, "Work"], Awaitable[Any]], things: Iterable[T]) -> None:
        """Run `do` on all things at once. Each fails alone, and results keep their order."""
        line = WaitingLine(self._place)

        async def branch(thing: T, place: Place) -> list[Any]:
            work = Work(self.setting, self._item, self.lang, thing)
            work.subject = work.subject or self.subject
            work._place, work._written, work.draw = place, self._written, self.draw
            try:
                with work.attempt():
                    made = await do(thing, work)
                    if isinstance(made, Example) and made not in work.results:
                        raise SynthError("work.each got an example back. Pass it to work.keep.")
            except BaseException:
                line.may_end_outer = False  # the item failed: later ones must not pass it
                raise
            finally:
                place.leave()
            return work.results

        for results in await all_of([branch(thing, line.join()) for thing in things]):
            self.results += results

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Items, and their branches, run this block in order: the place to change shared state."""
        await self._place.wait()
        self._place.inside = True
        try:
            yield
        finally:
            self._place.leave()


async def all_of(tasks: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but a failure is raised only once no task is left running."""
    results = []
    for result in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


def count_records(results: Iterable[Any]) -> int:
    return sum(not isinstance(result, Rejection) for result in results)


def whole(reply: Reply) -> Reply:
    """The reply, unless it was cut off: then it is rejected."""
    if reply.finish == "length":
        raise Reject("cut_off", f"at the reply limit (see --max-tokens): ...{reply.text[-120:]}")
    return reply


def parsed(text: str) -> str:
    """What a parser found in a reply. If that is nothing, the reply is rejected."""
    if not text:
        raise Reject("unparsed", "the reply is not one plain text")
    return text
