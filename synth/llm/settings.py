"""The options of a model. Backends read these, and know nothing of `Model`, which makes them."""

import os
import re
from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from synth.core.options import Options, as_list

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_OPENAI = "https://api.openai.com/v1"
_KEY_VARIABLE = "OPENAI_API_KEY"
_SECRET_NAME = re.compile(r"(?i)(key|token|secret|password|authorization)$")


def public_url(url: str) -> str:
    """A URL without the parts that may hold a key."""
    return re.sub(r"(?<=//)[^/]*@|\?.*", "", url)


class ModelSettings(Options):
    """Which model to ask, where, and with what sampling and limits."""

    shown_in_help = ("name", "base_url")

    name: str | None = None
    """a hub name, a folder, or a server's model (default: the server's only one, or the small
    embedded model, which is for trying things out in English)"""
    backend: Literal["local", "vllm", "openai"] | None = None
    """transformers, vLLM in this process, or an OpenAI-compatible server (default: local)"""
    base_url: str | list[str] | None = None
    """the server's address, such as http://localhost:8000/v1, or those of several replicas;
    implies --backend openai"""
    batch: bool = False
    """use OpenAI's Batch API, at up to a day per round; implies --backend openai"""
    api_key_env: str = _KEY_VARIABLE
    """the environment variable that holds the key"""
    concurrency: int | None = Field(None, ge=1, le=500_000)
    """requests at once (default: local 32, vllm 256, openai 32 a replica, --batch 100,000)"""
    temperature: float | None = Field(None, ge=0)
    """replaces each writing step's own; verdicts stay at 0"""
    top_p: float | None = Field(None, gt=0, le=1)
    """nucleus sampling"""
    max_tokens: int | None = Field(None, ge=1)
    """replaces each writing step's limit on one reply"""
    thinking_tokens: int = Field(0, ge=0)
    """added to every reply's limit; at 0, a model that is seen to reason first gets 4,000"""
    extra_body: dict[str, Any] = Field(default_factory=dict)
    """more request fields, such as top_k=20"""
    engine: dict[str, Any] = Field(default_factory=dict)
    """arguments for vllm.LLM or from_pretrained, such as max_model_len=4096"""
    timeout: float = Field(600, gt=0)
    """seconds to wait for one reply"""
    retries: int = Field(6, ge=0)
    """further attempts after a passing fault"""
    retry_failed: bool = False
    """ask again for what the journal has as too long, refused or failed"""
    requests_per_minute: float | None = Field(None, gt=0)
    """rate limit"""
    tokens_per_minute: float | None = Field(None, gt=0)
    """rate limit"""
    input_price: float | None = Field(None, ge=0)
    """per million prompt tokens, in any currency"""
    output_price: float | None = Field(None, ge=0)
    """per million reply tokens"""
    cached_input_price: float | None = Field(None, ge=0)
    """per million prompt tokens that the server had cached (default: as the others)"""

    @field_validator("base_url")
    @classmethod
    def _one_or_several(cls, given: str | list[str] | None) -> str | list[str] | None:
        if given is None:
            return None
        urls = list(dict.fromkeys(re.split(r"[,\s]+(?=https?://)", " ".join(as_list(given)))))
        return urls if len(urls) > 1 else urls[0]

    @field_validator("api_key_env")
    @classmethod
    def _a_name(cls, given: str) -> str:
        if not given.isidentifier():
            raise ValueError("it takes the name of a variable, not the key itself")
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        urls = [] if self.base_url is None else as_list(self.base_url)
        if not all(re.fullmatch(r"https?://\S+", url) for url in urls):
            raise ValueError("--base-url must begin with http:// or https://")
        if self.batch and len(urls) > 1:
            raise ValueError("--batch takes one --base-url")
        if (self.base_url or self.batch) and self.backend not in (None, "openai"):
            raise ValueError(f"--base-url and --batch do not go with --backend {self.backend}")
        given = {self.input_price, self.output_price, self.cached_input_price} != {None}
        if given and None in (self.input_price, self.output_price):
            raise ValueError("Give both --input-price and --output-price")
        if taken := {"model", "messages", "stream", "n"} & self.extra_body.keys():
            raise ValueError(f"--extra-body cannot set '{taken.pop()}'")
        if {"max_tokens", "max_completion_tokens"} & self.extra_body.keys():
            raise ValueError("Set the reply limit with --max-tokens, so that budgets know of it")
        return self

    @field_serializer("base_url")
    def _without_credentials(self, urls: str | list[str] | None) -> str | list[str] | None:
        return list(map(public_url, urls)) if isinstance(urls, list) else urls and public_url(urls)

    @field_serializer("api_key_env")
    def _unless_a_key(self, name: str) -> str:
        """A name that no variable has may be the key itself."""
        return name if name == _KEY_VARIABLE or name in os.environ else "***"

    @field_serializer("extra_body", "engine")
    def _without_secrets(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {
            key: "***" if _SECRET_NAME.search(str(key)) else self._without_secrets(item)
            for key, item in value.items()
        }

    @property
    def kind(self) -> str:
        return self.backend or ("openai" if self.base_url or self.batch else "local")

    @property
    def is_live_server(self) -> bool:
        return self.kind == "openai" and not self.batch

    @property
    def addresses(self) -> list[str]:
        return as_list(self.base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI)

    @property
    def prices(self) -> list[float]:
        given = (self.input_price, self.output_price, self.cached_input_price)
        return [price for price in given if price is not None]

    def secrets(self) -> Iterator[str]:
        """What --extra-body holds under a name such as api_key."""
        bodies = [self.extra_body]
        while bodies:
            for name, value in bodies.pop().items():
                if isinstance(value, dict):
                    bodies.append(value)
                elif _SECRET_NAME.search(str(name)):
                    yield str(value)

    def key_remedy(self) -> str:
        if self._unless_a_key(self.api_key_env) == self.api_key_env:
            return f"Set a valid one in {self.api_key_env}."
        return "--api-key-env takes the name of a variable that is set, not the key itself."
