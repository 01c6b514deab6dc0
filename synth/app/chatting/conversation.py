"""One model's side of a chat: its connection, its history and its retries."""

import random
from contextlib import suppress
from typing import Any

from synth.llm.backends.in_process import InProcessBackend
from synth.llm.backends.openai_backend import OpenAIBackend
from synth.llm.model import Model
from synth.llm.request import UNANSWERED, Observer, Reply, Request, Transient
from synth.llm.runner.calls import WRITING, Call
from synth.llm.runner.endpoint import THINKING_ROOM, Endpoint


class Conversation:
    """Make it and use it on one event loop, and close it at the end."""

    def __init__(self, model: Model, system: str, has_history: bool, observer: Observer) -> None:
        self.system, self.has_history = system, has_history
        backend = OpenAIBackend(model) if model.kind == "openai" else InProcessBackend(model)
        backend.is_tested, backend.observer = True, observer
        self._endpoint = Endpoint(model, backend, "")
        self._turns: list[dict[str, Any]] = (
            [{"role": "system", "content": system}] if system else []
        )

    async def identify(self) -> str:
        """The model's name. Raises `SynthError` if there is no such model."""
        return (await self._endpoint.backend.identify()).partition("@")[0]

    async def say(self, text: str) -> Reply:
        """The reply to one more user turn. A turn that gets none is left out of the history."""
        endpoint, turns = self._endpoint, [*self._turns, {"role": "user", "content": text}]
        reply = await self._ask(turns)
        if endpoint.sets_own_limits and not endpoint.reasons and endpoint.is_cut_by_thinking(reply):
            endpoint.reasons = True
            reply = await self._ask(turns)
        if self.has_history and reply.text and not reply.has_failed:
            self._turns = [*turns, {"role": "assistant", "content": reply.text}]
        return reply

    async def _ask(self, turns: list[dict[str, Any]]) -> Reply:
        model, backend, pacer = self._endpoint.model, self._endpoint.backend, self._endpoint.pacer
        limit = int(WRITING["max_tokens"]) + (THINKING_ROOM if self._endpoint.reasons else 0)
        request = Call("chat", Request(turns, limit, model.temperature or 0)).sent_to(model)
        seed, failures = random.getrandbits(31), 0
        while True:
            booked = await pacer.admit(request)
            try:
                reply = await backend.complete(request, str(seed), seed)
            except Transient as fault:
                if not await pacer.back_off(fault, failures := failures + 1):
                    return await self._give_up(request, str(seed), fault)
            else:
                pacer.settle(booked, reply)
                return reply

    async def _give_up(self, request: Request, key: str, fault: Transient) -> Reply:
        """The backend makes its last attempts, and raises if the server itself is at fault."""
        with suppress(Transient):
            if reply := await self._endpoint.backend.after_retries(request, key, fault):
                return reply
        return Reply(finish=UNANSWERED, error=f"out of retries: {fault}")

    async def close(self) -> None:
        await self._endpoint.backend.close()
