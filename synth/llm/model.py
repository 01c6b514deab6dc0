"""The public `Model`: a model's settings, and the choice of backend for them."""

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
    "engine",
}


class Model(ModelSettings):
    """A model, and the server or engine that runs it."""

    @classmethod
    def flag_name(cls, parameter: str, field: str) -> str:
        return parameter if field == "name" else parameter.removesuffix("model") + field

    @classmethod
    def of(cls, model: "Model | str | None") -> "Model":
        return model if isinstance(model, Model) else Model(name=model)

    def beside(self, other: "Model") -> "Model":
        """This model, reached the way `other` is unless it names its own server or backend."""
        if self.backend or self.base_url:
            return self
        shared = {field: getattr(other, field) for field in {*_CONNECTION, "name"}}
        return Model(**shared | {field: getattr(self, field) for field in self.model_fields_set})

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
