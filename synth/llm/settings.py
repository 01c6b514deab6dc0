"""The options of a model. Backends read these, and know nothing of `Model`, which makes them."""

import re
from typing import Any, Literal, Self

from pydantic import Field, field_serializer, model_validator

from synth.options import Options

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_SECRET_NAME = re.compile(r"(?i)(key|token|secret|password|authorization)$")


def public_url(url: str) -> str:
    """A URL without the parts that may hold a key."""
    return re.sub(r"(?<=//)[^/]*@|\?.*", "", url)


class ModelSettings(Options):
    """Which model to ask, where, and with what sampling and limits."""

    name: str | None = None
    """a hub name, a folder, or a server's model (default: the server's only one, or the small
    embedded model, which is for trying things out in English)"""
    backend: Literal["local", "vllm", "openai"] | None = None
    """transformers, vLLM in this process, or an OpenAI-compatible server (default: local)"""
    base_url: str | None = None
    """the server's address, such as http://localhost:8000/v1; implies --backend openai"""
    batch: bool = False
    """use OpenAI's Batch API, at up to a day per round; implies --backend openai"""
    api_key_env: str = Field("OPENAI_API_KEY", pattern=r"^[A-Za-z_]\w*$")
    """the environment variable that holds the key"""
    concurrency: int | None = Field(None, ge=1, le=500_000)
    """requests at once (default: local 16, vllm 256, openai 32, --batch 100,000)"""
    temperature: float | None = Field(None, ge=0)
    """replaces each writing step's own; verdicts stay at 0"""
    top_p: float | None = Field(None, gt=0, le=1)
    """nucleus sampling"""
    max_tokens: int | None = Field(None, ge=1)
    """replaces each writing step's limit on one reply"""
    thinking_tokens: int = Field(0, ge=0)
    """added to every reply's limit, for a model that reasons first"""
    extra_body: dict[str, Any] = Field(default_factory=dict)
    """more request fields, such as top_k=20"""
    engine: dict[str, Any] = Field(default_factory=dict)
    """arguments for vllm.LLM or from_pretrained, such as max_model_len=4096"""
    timeout: float = Field(600, gt=0)
    """seconds to wait for one reply"""
    retries: int = Field(6, ge=0)
    """further attempts after a passing fault"""
    requests_per_minute: float | None = Field(None, gt=0)
    """rate limit"""
    tokens_per_minute: float | None = Field(None, gt=0)
    """rate limit"""
    input_price: float | None = Field(None, ge=0)
    """per million prompt tokens, in any currency"""
    output_price: float | None = Field(None, ge=0)
    """per million reply tokens"""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.base_url is not None and not re.fullmatch(r"https?://\S+", self.base_url):
            raise ValueError("--base-url must begin with http:// or https://")
        if (self.base_url or self.batch) and self.backend not in (None, "openai"):
            raise ValueError(f"--base-url and --batch do not go with --backend {self.backend}")
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("Give both --input-price and --output-price")
        if taken := {"model", "messages", "stream", "n"} & self.extra_body.keys():
            raise ValueError(f"--extra-body cannot set '{taken.pop()}'")
        if {"max_tokens", "max_completion_tokens"} & self.extra_body.keys():
            raise ValueError("Set the reply limit with --max-tokens, so that budgets know of it")
        return self

    @field_serializer("base_url")
    def _without_credentials(self, url: str | None) -> str | None:
        return url and public_url(url)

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
