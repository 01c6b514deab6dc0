"""Rate limits and retries around a backend."""

import asyncio
import random
import time
from contextlib import suppress

from synth.llm.request import Backend, Reply, Request, Transient
from synth.llm.settings import ModelSettings

LONGEST_WAIT = 300.0


class NoReply(Exception):
    """A request ran out of retries. `server_down` if nothing else was answered meanwhile."""

    def __init__(self, message: str, server_down: bool) -> None:
        super().__init__(message)
        self.server_down = server_down


class RateLimit:
    """Spaces requests evenly: providers enforce a minute's limit over much shorter spans."""

    def __init__(self, per_minute: float | None) -> None:
        self._seconds_each = 60 / per_minute if per_minute else 0.0
        self._free_at = 0.0

    def book(self, amount: float) -> float:
        """Reserve `amount`, and give the seconds to wait before using it."""
        now = time.monotonic()
        start = max(now, self._free_at)
        self._free_at = start + amount * self._seconds_each
        return start - now

    def correct(self, amount: float) -> None:
        self._free_at += amount * self._seconds_each


class Sender:
    def __init__(self, backend: Backend, model: ModelSettings) -> None:
        self.fault = ""  # the latest passing fault, until a reply arrives
        self._backend = backend
        self._retries = model.retries
        self._requests = RateLimit(model.requests_per_minute)
        self._tokens = RateLimit(model.tokens_per_minute)
        self._stopped = asyncio.Event()
        self._answered = 0
        self._typical_output = 1 << 30

    async def send(self, request: Request, key: str, seed: int) -> Reply:
        answered_before, attempt = self._answered, 0
        while True:
            guess = request.input_bound() // 3 + min(request.max_tokens, self._typical_output)
            await self._pause(max(self._requests.book(1), self._tokens.book(guess)))
            try:
                reply = await self._backend.complete(request, key, seed)
            except Transient as fault:
                self.fault = f"retrying: {fault}"
                if attempt == self._retries or (fault.wait or 0) > LONGEST_WAIT:
                    raise NoReply(str(fault), self._answered == answered_before) from None
                if attempt == self._retries // 2:
                    answered_before = self._answered
                backoff = min((2 if fault.throttled else 0.25) * 2**attempt, 60)
                await self._pause(max(fault.wait or 0, backoff * random.uniform(0.5, 1)))
                attempt += 1
                continue
            self._tokens.correct(reply.input_tokens + reply.output_tokens - guess)
            self._typical_output = reply.output_tokens
            self._answered += 1
            self.fault = ""
            return reply

    def stop(self) -> None:
        """Cancel whatever waits for its next attempt. An attempt under way goes on."""
        self._stopped.set()
        self._backend.abandon()

    async def _pause(self, seconds: float) -> None:
        if seconds > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), seconds)
        if self._stopped.is_set():
            raise asyncio.CancelledError
