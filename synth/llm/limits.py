"""When a request may go: rate limits, and the waits between retries."""

import asyncio
import random
import time
from contextlib import suppress

from synth.llm.request import Reply, Request, Transient
from synth.llm.settings import ModelSettings

LONGEST_WAIT = 300.0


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


class Pacer:
    """Once stopped, it cancels whatever waits. An attempt under way goes on."""

    def __init__(self, model: ModelSettings) -> None:
        self._model = model
        self._requests = RateLimit(model.requests_per_minute)
        self._tokens = RateLimit(model.tokens_per_minute)
        self._stopped = asyncio.Event()
        self._typical_output = 1 << 30

    async def admit(self, request: Request) -> int:
        """Wait for the rate limits. Gives the tokens that were booked."""
        guess = 0
        if self._model.tokens_per_minute:
            guess = request.input_bound() // 3 + min(request.max_tokens, self._typical_output)
        await self._pause(max(self._requests.book(1), self._tokens.book(guess)))
        return guess

    def settle(self, booked: int, reply: Reply) -> None:
        self._tokens.correct(reply.input_tokens + reply.output_tokens - booked)
        self._typical_output = reply.output_tokens

    async def back_off(self, fault: Transient, failures: int) -> bool:
        """Wait before the next attempt, or give False if there is to be none."""
        retries = self._model.retries
        if failures > min(retries, fault.retries or retries) or (fault.wait or 0) > LONGEST_WAIT:
            await self._pause(0)
            return False
        backoff = min((1 if fault.throttled else 0.125) * 2 ** min(failures, 10), 60)
        await self._pause(max(fault.wait or 0, backoff * random.uniform(0.5, 1)))
        return True

    def stop(self) -> None:
        self._stopped.set()

    async def _pause(self, seconds: float) -> None:
        if seconds > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), seconds)
        if self._stopped.is_set():
            raise asyncio.CancelledError
