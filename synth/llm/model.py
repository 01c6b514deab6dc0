"""The public `Model`: a model's settings, and the choice of backend for them."""

from pathlib import Path

from synth.llm.journal import Journal
from synth.llm.request import Backend
from synth.llm.settings import ModelSettings

_CONNECTION = {
    "backend",
    "base_url",
    "batch",
    "api_key_env",
    "concurrency",
    "timeout",
    "retries",
    "retry_failed",
    "engine",
}


class Model(ModelSettings):
    """A model, and the server or engine that runs it."""

    @classmethod
    def flag_name(cls, parameter: str, field: str) -> str:
        prefix = parameter.removesuffix("model").rstrip("_")
        return parameter if field == "name" else f"{prefix}_{field}".lstrip("_")

    @classmethod
    def of(cls, model: "Model | str | None") -> "Model":
        return model if isinstance(model, Model) else Model(name=model)

    def with_connection_of(self, other: "Model") -> "Model":
        """This model, reached the way `other` is unless it names its own server or backend."""
        if self.backend or self.base_url:
            return self
        shared = {field: getattr(other, field) for field in {*_CONNECTION, "name"}}
        return Model(**shared | {field: getattr(self, field) for field in self.model_fields_set})

    def as_peer_of(self, other: "Model") -> "Model":
        """As `with_connection_of`, but a tuned model's folder is loaded in this process."""
        if self.backend or self.base_url:
            return self
        if other.kind == "openai" and self.name and (Path(self.name) / "config.json").is_file():
            return self.model_copy(update={"backend": "local"})
        own = {name: getattr(self, name) for name in self.model_fields_set}
        if self.name:  # these belong to the other model's weights
            left_out = ("revision", "quantization")
            own.setdefault("engine", {k: v for k, v in other.engine.items() if k not in left_out})
        return Model(**own).with_connection_of(other)

    def connect(self, journal: Journal) -> Backend:
        """The backend for these settings. Each is imported here, since its SDK is slow to load."""
        if self.batch:
            from synth.llm.backends.openai_batch import BatchBackend

            return BatchBackend(self, journal)
        if self.kind == "openai":
            from synth.llm.backends.openai_backend import OpenAIBackend

            return OpenAIBackend(self)
        from synth.llm.backends.in_process import InProcessBackend

        return InProcessBackend(self)


ModelChoice = Model | str | None  # an option's type: a plain name will do
