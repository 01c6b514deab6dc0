"""Whose fault a complaint is: found by a tiny request with the same settings, and no row in it."""

import asyncio
import base64
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

import orjson

from synth.core.errors import StoppedEarly, SynthError
from synth.io.media.image_files import Image
from synth.llm.backends.complaints import FEATURE_WORDS, Complaint
from synth.llm.backends.dialect import Dialect
from synth.llm.backends.replicas import Replicas
from synth.llm.request import Reply, Request
from synth.llm.settings import ModelSettings

_USUAL_LIMIT = 512  # that any model takes
_PAUSES = (0.25, 1.0)  # between the probes that decide that a server is down
_REMEDIES = {
    "tools": "takes no tools ({}). Choose a model that calls tools, or start the server with them.",
    "images": "takes no images ({}). Choose a vision model.",
    "scored": "cannot score a given text ({}). Use vLLM's server, or --backend local or vllm.",
}
_TOOL = {
    "type": "function",
    "function": {
        "name": "greet",
        "description": "Greets someone.",
        "parameters": {"type": "object", "properties": {"name": {"type": "string"}}},
    },
}
# Black, and 64 pixels square: some vision models refuse a smaller one.
_PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAEAAAABAAQAAAACCEkxzAAAAD0lEQVR42mNg"
    "GAWjgHwAAAJAAAHgTR1EAAAAAElFTkSuQmCC"
)
PROBE_TEXT = "Reply with the word OK."
_FILLER = " and the sun was out"  # a token for every four bytes, as in prose


def probe_for(request: Request) -> Request:
    """A tiny request with the same settings and features, but no schema."""
    return replace(
        request,
        messages=[{"role": "user", "content": PROBE_TEXT}],
        schema=None,
        tools=[_TOOL] if request.tools else None,
        images=(Image("image/png", _PNG, ""),) if request.images else (),
        scored=None if request.scored is None else "OK",
    )


def settings_of(request: Request) -> tuple[object, ...]:
    """What a request has in common with its probe."""
    features = bool(request.tools), bool(request.images), request.scored is None
    return request.max_tokens, request.temperature, request.top_p, request.logprobs, features


def out_of_credit(complaint: Complaint) -> StoppedEarly:
    return StoppedEarly(f"The account is out of credit or quota ({complaint.text}). Top it up.")


def lacking(url: str, feature: str, complaint: object) -> SynthError:
    return SynthError(f"{url} {_REMEDIES[feature].format(complaint)}")


class Prober:
    """`send` gives the complaint about a probe in a dialect, or None if it was answered."""

    def __init__(
        self,
        model: ModelSettings,
        replicas: Replicas,
        send: Callable[[Request, Dialect], Awaitable[Complaint | None]],
    ) -> None:
        self.dialect = Dialect()
        self.answered: dict[tuple[object, ...], float] = {}  # by settings: when the last was sent
        self._model, self._replicas, self._send = model, replicas, send
        self._one_at_a_time = asyncio.Lock()
        self._verdict: SynthError | None = None
        self._longest: dict[tuple[object, ...], int] = {}  # by settings: prompt tokens answered

    def note_answer(self, request: Request, reply: Reply, sent_at: float) -> None:
        settings = settings_of(request)
        self.answered[settings] = max(sent_at, self.answered.get(settings, 0))
        if not (reply.has_failed or request.images):
            self._longest[settings] = max(reply.input_tokens, self._longest.get(settings, 0))

    async def check_account(self, request: Request, complaint: Complaint) -> None:
        """Raise `StoppedEarly` if the account's credit caused `complaint`, and not the row.

        A nearly empty account still pays for a tiny probe. So this one is as long as the request,
        but shorter than a prompt that was answered.
        """
        if complaint.status == 402:
            raise out_of_credit(complaint)
        longest = self._longest.get(settings_of(request), 0)
        size = min(len(orjson.dumps(request.messages)), int(4 * 0.9 * longest))
        count = (size - 4 * len(PROBE_TEXT)) // len(_FILLER)
        if complaint.kind() or count <= 0:
            return
        text = f"{PROBE_TEXT} Ignore the rest:{_FILLER * count}"
        probe = replace(probe_for(request), messages=[{"role": "user", "content": text}])
        async with self._one_at_a_time:
            again = None if self._verdict else await self._send(probe, self.dialect)
            if again and again.status == complaint.status and not again.billed:
                self._verdict = StoppedEarly(
                    f"{self._replicas.url} now refuses prompts of a length that it took before "
                    f"({again}). Check the account's credit, then run the same command."
                )
            if self._verdict:
                raise self._verdict

    async def check_server(self, request: Request, is_final: bool = False) -> None:
        """Return once a request with the same settings, sent from now on, has been answered.

        That may take another `dialect`. If none is answered, the error that ends the run is
        raised. A complaint that may pass is raised as it is, unless `is_final`.
        """
        now, settings = time.monotonic(), settings_of(request)
        async with self._one_at_a_time:
            for pause in (*_PAUSES, None) if is_final else (None,):
                if self._verdict:
                    raise self._verdict
                if self.answered.get(settings, 0) > now:
                    return
                probe, started = probe_for(request), time.monotonic()
                if not (complaint := await self._send(probe, self.dialect)):
                    break
                if complaint.may_pass and not is_final:
                    raise complaint
                if pause and complaint.may_pass and not complaint.billed:
                    await asyncio.sleep(pause)
                elif not await self._find_remedy(probe, complaint):
                    break
            if self._verdict:
                raise self._verdict
            self.answered[settings] = max(started, self.answered.get(settings, 0))

    async def _find_remedy(self, probe: Request, complaint: Complaint) -> bool:
        """Change the dialect so that `probe` is answered, or else give a verdict."""
        if complaint.status in (0, 200, 401, 402, 429):  # no field of a request causes these
            self._verdict = await self._refuses_all(complaint)
            return True
        modest = replace(probe, max_tokens=_USUAL_LIMIT)
        if not await self._adapt(modest):
            self._verdict = await self._lacks_feature(modest, complaint)
            self._verdict = self._verdict or await self._refuses_all(complaint)
        elif again := await self._send(probe, self.dialect):
            if again.may_pass:
                raise again
            self._verdict = self._refuses_limit(probe.max_tokens, again)
        return bool(self._verdict)

    async def _adapt(self, probe: Request) -> bool:
        # A value that the user chose is not dropped behind their back.
        others = self.dialect.alternatives(probe, self._model.temperature is not None)
        for dialect in (self.dialect, *others):
            if not (complaint := await self._send(probe, dialect)):
                # The fault may have passed meanwhile.
                if dialect != self.dialect and await self._send(probe, self.dialect):
                    self.dialect = dialect
                return True
            if complaint.throttled or not complaint.status:
                raise complaint
        return False

    async def _lacks_feature(self, probe: Request, complaint: Complaint) -> SynthError | None:
        used = [name for name in _REMEDIES if name in probe.extras()]
        if not (used and await self._adapt(replace(probe, tools=None, images=(), scored=None))):
            return None
        named = [name for name in used if re.search(FEATURE_WORDS[name], complaint.text, re.I)]
        return lacking(self._replicas.url, (named or used)[0], complaint.text)

    def _refuses_limit(self, limit: int, complaint: Complaint) -> SynthError:
        remedy = (
            "A model that reasons first needs room for it: add --thinking-tokens 4000, or more."
            if limit < _USUAL_LIMIT
            else "Lower --max-tokens or --thinking-tokens."
        )
        return SynthError(
            f"{self._replicas.url} refuses a reply limit of {limit:,} tokens ({complaint.text}). "
            + remedy
        )

    async def _refuses_all(self, complaint: Complaint) -> SynthError:
        url, text, status = self._replicas.url, complaint.text, complaint.status
        if status == 402 or complaint.code == "insufficient_quota":
            return out_of_credit(complaint)
        if complaint.may_pass and complaint.retries is None:
            return StoppedEarly(
                f"Out of retries, and {url} fails a test request too ({complaint}). "
                "Run the same command when it is back."
            )
        if status == 401:
            return self.bad_key(text)
        if self.answered:
            return StoppedEarly(
                f"{url} now refuses every request ({complaint}). Check the account and the "
                "server, then run the same command."
            )
        if status == 403:
            return self.bad_key(text)
        if status == 200:
            return SynthError(f"{url} gives no usable reply, even to a test request ({text}).")
        offer = await self._replicas.offer()
        if status in (404, 405) or complaint.code == "model_not_found":
            model = f"the model '{self._model.name}'" if self._model.name else "this model"
            return SynthError(
                f"{url} does not serve chats with {model} ({text}). Check --model, and the "
                f"URL, which usually ends in /v1. {offer}"
            )
        whose = f" for {self._model.name}" if self._model.name else ""
        return SynthError(
            f"{url} refuses every request{whose} ({text}). "
            f"Check the account and the options. {offer}"
        )

    def bad_key(self, text: str) -> SynthError:
        return SynthError(
            f"{self._replicas.url} refused the key ({text}). {self._model.key_remedy()}"
        )
