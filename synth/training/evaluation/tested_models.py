"""The models that an evaluation scores, and what they are called."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from pydantic import field_validator

from synth.core.errors import SynthError
from synth.core.options import as_list
from synth.llm.model import Model, ModelChoice
from synth.llm.runner.calls import MAIN

AGAINST = "against"


class Models(Model):
    """Several models with the same options, as `--against B C` gives them."""

    name: str | list[str] | None = None  # type: ignore[assignment]

    @field_validator("name")
    @classmethod
    def _one_or_several(cls, given: str | list[str] | None) -> str | list[str] | None:
        return given[0] if isinstance(given, list) and len(given) == 1 else given

    def each(self) -> list[Model]:
        """With as many addresses as names, each has its own. Otherwise those are replicas."""
        names, urls = as_list(self.name), as_list(self.base_url)
        own = [{"base_url": x} for x in urls] if len(urls) == len(names) > 1 else [{}] * len(names)
        named = ({"name": name} if name else {} for name in names)
        return [Model(**self.given() | name | url) for name, url in zip(named, own, strict=True)]


def by_role(model: ModelChoice, against: ModelChoice | Sequence[Model | str]) -> dict[str, Model]:
    """The roles are "model", "against", "against 2" and so on."""
    models = {MAIN: Model.of(model)}
    given = against.each() if isinstance(against, Models) else as_list(against or [])
    for number, other in enumerate(given, 1):
        role = AGAINST if number == 1 else f"{AGAINST} {number}"
        models[role] = Model.of(other).as_peer_of(models[MAIN])
    return models


def names_of(models: Mapping[str, Model], hashes: Mapping[str, str]) -> dict[str, str]:
    """By role: each name as it was typed, or else as the server or the default has it."""
    known = {role: hashes[role if role == MAIN else f"{role} model"] for role in models}
    for one, other in combinations(models, 2):
        if known[one] == known[other] and models[one].base_url != models[other].base_url:
            raise SynthError(
                f"Two servers call their model '{known[one]}', so the journal would take one's "
                "answers for the other's. Serve them under different names."
            )
    names: dict[str, str] = {}
    for role, model in models.items():
        name = model.name or known[role].partition("@")[0]
        names[role] = f"{name} ({role})" if name in names.values() else name
    return names
