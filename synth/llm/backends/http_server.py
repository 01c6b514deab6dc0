"""One OpenAI-compatible server, over aiohttp: the SDK takes four times the CPU for a request."""

import base64
import json
import os
import re
import time
import urllib.request
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import aiohttp
import orjson
from yarl import URL

from synth.core.errors import SynthError
from synth.llm.request import LOWEST_LOGPROB
from synth.llm.settings import ModelSettings, public_url

_HEADER_VARIABLES = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_SHORTEST_REAL_KEY = 16  # a shorter one, such as "ollama", may be a word of an answer


class Response(NamedTuple):
    status: int
    body: bytes
    retry_after: float | None = None


class NoResponse(Exception):
    """`was_working` if the server had taken the request, and so may bill it."""

    def __init__(self, message: str, was_working: bool = False) -> None:
        super().__init__(message)
        self.was_working = was_working


class HttpServer:
    def __init__(self, address: str, model: ModelSettings) -> None:
        self.url = public_url(address).rstrip("/")
        self.key = os.environ.get(model.api_key_env, "").strip()
        if not (self.key.isascii() and self.key.isprintable()):
            raise SynthError(f"The key in {model.api_key_env} has a character that no key has.")
        try:
            self._base = URL(address)
        except ValueError:
            raise SynthError(f"{self.url} is not an address. Check --base-url.") from None
        given = [self.key, self._base.password, *self._base.query.values(), *model.secrets()]
        self._secrets = [secret for secret in given if secret and len(secret) > 5]
        self._long_key = self.key.encode() if len(self.key) >= _SHORTEST_REAL_KEY else b""
        self._chat = self._route("chat/completions")
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=_trusted(self._base)),
            headers=self._headers(),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=model.timeout, sock_connect=10),
            proxy=_proxy(self._base),  # `trust_env` would look it up for every request
        )

    def _route(self, name: str) -> URL:
        return (self._base.with_user(None) / name).with_query(self._base.query)

    def _headers(self) -> dict[str, str]:
        """With those that OpenAI's SDK takes from the environment."""
        credentials = f"Bearer {self.key or 'none'}"
        if self._base.user or self._base.password:
            login = f"{self._base.user or ''}:{self._base.password or ''}"
            credentials = f"Basic {base64.b64encode(login.encode()).decode()}"
        headers = {"Authorization": credentials, "Content-Type": "application/json"}
        headers |= {k: os.environ[v] for k, v in _HEADER_VARIABLES.items() if os.environ.get(v)}
        lines = (x.partition(":") for x in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n"))
        return headers | {name.strip(): value.strip() for name, colon, value in lines if colon}

    async def chat(self, body: bytes) -> Response:
        status = 0
        try:
            async with self._session.post(self._chat, data=body) as response:
                status, content = response.status, await response.read()
        except aiohttp.ClientError:
            raise NoResponse(f"the connection to {self.url} failed", status == 200) from None
        except TimeoutError:
            raise NoResponse(f"{self.url} did not answer in time (see --timeout)", True) from None
        content = content.replace(self._long_key, b"***") if self._long_key else content
        wait = None if status == 200 else _seconds(response.headers.get("retry-after", ""))
        return Response(status, content, wait)

    async def models(self) -> Response:
        patience = aiohttp.ClientTimeout(total=10)
        for _ in range(2):
            with suppress(aiohttp.ClientError, TimeoutError):
                async with self._session.get(self._route("models"), timeout=patience) as response:
                    return Response(response.status, await response.read())
        raise NoResponse(f"nothing answers at {self.url}")

    def quoted(self, text: str) -> str:
        """What the server said, as one short line that holds no key."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:300]

    async def close(self) -> None:
        await self._session.close()


def parse_json(body: bytes) -> Any:
    """Also what servers write beyond JSON: -Infinity, and half a character, which gives U+FFFD."""
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        text = body.decode(errors="replace")
    try:
        value = json.loads(text, parse_constant=lambda _: LOWEST_LOGPROB)
    except RecursionError:
        raise ValueError from None
    return orjson.loads(_HALF_CHARACTER.sub("\ufffd", json.dumps(value, ensure_ascii=False)))


def _trusted(url: URL) -> Any:
    """The certificates that the SDK trusts, SSL_CERT_FILE included."""
    if url.scheme != "https":
        return True
    import httpx2

    return httpx2.create_ssl_context()


def _proxy(url: URL) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _seconds(retry_after: str) -> float | None:
    if re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return float(retry_after)
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None
