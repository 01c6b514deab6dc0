"""Any OpenAI-compatible server, through the official SDK."""

import asyncio
import os
import re
import time
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2
import openai
import orjson

from synth.errors import StoppedEarly, SynthError
from synth.llm.backends.openai_format import NoScores, parse_completion, request_body
from synth.llm.backends.openai_refusals import (
    failure_kind,
    features_named,
    lacking,
    needs,
    probe_for,
    says_unsupported,
)
from synth.llm.request import Reply, Request, Transient
from synth.llm.settings import ModelSettings, public_url

# Fields that some models refuse, and that a run can do without.
_DISPENSABLE = {
    "temperature": ["temperature"],
    "top_p": ["top_p"],
    "logprobs": ["logprobs", "top_logprobs"],
}


class OpenAIBackend:
    in_process = False
    status = ""

    def __init__(self, model: ModelSettings) -> None:
        self.concurrency = model.concurrency or 32
        self._model = model
        self._name = model.name or ""
        self._key = os.environ.get(model.api_key_env, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise SynthError(f"The key in {model.api_key_env} has a character that no key has.")
        size = self.concurrency + 1  # the SDK's own pool would cap concurrency silently
        limits = httpx2.Limits(max_connections=size, max_keepalive_connections=size)
        self._client = openai.AsyncOpenAI(
            api_key=self._key or "none",
            base_url=model.base_url,
            timeout=httpx2.Timeout(model.timeout, connect=10),
            max_retries=0,
            http_client=openai.DefaultAioHttpClient(limits=limits),
        )
        self._url = public_url(str(self._client.base_url)).rstrip("/")
        base = self._client.base_url  # resolved once: the SDK would do it for every request
        self._endpoint = str(base.copy_with(path=f"{base.path}chat/completions"))
        self._listing: asyncio.Task[list[str]] | None = None
        self._dropped: set[str] = set()
        self._limit_field = "max_tokens"
        self._proven: set[str] = set()  # the `needs` of the requests that were answered
        self._refused_schemas: set[bytes] = set()
        self._schemaless_keys: set[str] = set()

    async def identify(self) -> str:
        if not self._name:
            served = await self._served()
            if len(served) != 1:
                raise SynthError(f"Name a model with --model. {self._offer(served)}")
            self._name = served[0]
        return self._name

    async def complete(self, request: Request, key: str, seed: int) -> Reply:
        await self._served()
        sent = self._as_sent(request, key)
        body = self._body(sent)
        try:
            return await self._post(body, sent)
        except openai.APIStatusError as error:
            complaint = await self._complaint(error, sent)
        if self._adapt(complaint, sent, key) and self._body(self._as_sent(request, key)) != body:
            return await self.complete(request, key, seed)
        if kind := failure_kind(complaint):
            return Reply(finish=kind, error=complaint)
        probe = Reply() if needs(request) <= self._proven else await self._probe(request)
        return Reply("", "", "failed", complaint, probe.input_tokens, probe.output_tokens)

    def _as_sent(self, request: Request, key: str) -> Request:
        """Without a schema that the server refuses: the reply is validated anyway."""
        if key in self._schemaless_keys or orjson.dumps(request.schema) in self._refused_schemas:
            return replace(request, schema=None)
        return request

    def _body(self, request: Request) -> dict[str, Any]:
        body = request_body(request, self._name)
        body[self._limit_field] = body.pop("max_tokens")
        return {k: v for k, v in body.items() if k not in self._dropped} | self._model.extra_body

    async def _post(self, body: dict[str, Any], request: Request) -> Reply:
        try:
            # The typed `create` spends more CPU on conversions than all the rest of a request.
            response = await self._client.post(
                self._endpoint, content=orjson.dumps(body), cast_to=httpx2.Response
            )
            reply = parse_completion(orjson.loads(response.content), request)
        except openai.APITimeoutError:
            raise Transient(f"{self._url} did not answer in time (see --timeout)") from None
        except (openai.APIConnectionError, httpx2.HTTPError):
            raise Transient(f"the connection to {self._url} failed") from None
        except orjson.JSONDecodeError:
            raise Transient(f"{self._url} answered with something other than JSON") from None
        except ValueError as error:
            raise Transient(f"at {self._url}, {error}") from None
        except NoScores as error:
            raise SynthError(lacking(self._url, {"scored"}, str(error))) from None
        self._proven |= needs(request)
        return reply

    async def _complaint(self, error: openai.APIStatusError, request: Request | None = None) -> str:
        """What the server holds against this one request. Any other fault is raised."""
        status, text = error.status_code, self._message(error)
        if status in (401, 403) and failure_kind(text) != "refused":
            raise SynthError(
                f"{self._url} refused the key ({text}). Set a valid one in "
                f"{self._model.api_key_env}."
            ) from None
        if status == 402 or error.code == "insufficient_quota":
            raise StoppedEarly(f"The account is out of credit ({text}). Top it up.") from None
        if status in (404, 500, 501) and request and says_unsupported(text, request):
            return text
        if status in (408, 409, 429) or status >= 500:
            wait = _retry_after(error.response.headers)
            raise Transient(f"{self._url} answered {status} ({text})", wait, status == 429)
        if status in (404, 405) or error.code == "model_not_found":
            raise SynthError(
                f"{self._url} does not serve chats with '{self._name}' ({text}). Check that name, "
                f"and the URL, which usually ends in /v1. {self._offer(await self._served())}"
            ) from None
        return text

    def _message(self, error: openai.APIStatusError) -> str:
        body: Any = error.body
        text = str(body.get("message") or body) if isinstance(body, dict) else str(body)
        text = text.replace(self._key, "***") if len(self._key) > 5 else text
        return " ".join(text.split())[:300]

    def _adapt(self, complaint: str, request: Request, key: str) -> bool:
        """Whether the complaint may be about a field that is now sent otherwise, or not at all."""
        named = features_named(complaint, request)
        if failure_kind(complaint):
            if "schema" not in named:
                return False
        elif "schema" in named:
            self._refused_schemas.add(orjson.dumps(request.schema))
        # A complaint that quotes a schema or a tool may hold any word, such as "temperature".
        if not named and self._adapt_sampling(complaint):
            return True
        if request.schema is None or key in self._schemaless_keys:
            return False
        self._schemaless_keys.add(key)  # not every server says what it refuses
        return True

    def _adapt_sampling(self, complaint: str) -> bool:
        if adapted := "max_completion_tokens" in complaint:
            self._limit_field = "max_completion_tokens"
        for name, fields in _DISPENSABLE.items():
            # A value the user chose is not dropped behind their back.
            if name in complaint and getattr(self._model, name, None) is None:
                self._dropped.update(fields)
                adapted = True
        return adapted

    async def _probe(self, refused: Request) -> Reply:
        """A tiny request tells one bad row, which is journalled, from settings that fail all."""
        probe = probe_for(refused)
        try:
            return await self._post(self._body(probe), probe)
        except openai.APIStatusError as error:
            complaint = await self._complaint(error, probe)
        raise SynthError(
            lacking(self._url, needs(probe) - self._proven, complaint)
            or f"{self._url} refuses every request ({complaint}). Check the model options. "
            + self._offer(await self._served())
        )

    async def _served(self) -> list[str]:
        """The server's models. Asked once, this also finds a dead server at once."""
        self._listing = self._listing or asyncio.create_task(self._list_models())
        return await self._listing

    async def _list_models(self) -> list[str]:
        try:
            page = await self._client.with_options(timeout=10, max_retries=1).models.list()
            return [model.id for model in page.data]
        except openai.APIConnectionError:
            raise StoppedEarly(
                f"Nothing answers at {self._url}. Start the server, or check --base-url."
            ) from None
        except openai.APIStatusError as error:
            if error.status_code == 401 and not self._name:
                await self._complaint(error)
        except (ValueError, TypeError, AttributeError):
            pass
        return []  # not every server lists its models

    def _offer(self, served: list[str]) -> str:
        more = ", ..." if len(served) > 12 else "."
        return f"It serves: {', '.join(served[:12])}{more}" if served else "It lists no models."

    def all_waiting(self) -> None:
        pass

    def abandon(self) -> None:
        pass

    async def close(self) -> None:
        await self._client.close()


def _retry_after(headers: httpx2.Headers) -> float | None:
    value = headers.get("retry-after", "")
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
