"""One step of a recipe."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from synth.app.commands import COMMANDS
from synth.core.options import Flag, flags, nest
from synth.llm.model import Model
from synth.methods.built_in import find_strategy

_DATA_OPTIONS = ("source", "seeds", "corpus", "captions", "against", "decontaminate", "held_out")
_OWN_DATA_OPTIONS = {
    "eval": ("source",),
    "mix": ("source", "general"),
    "classifier": ("source", "bad"),
}


@dataclass
class Step:
    name: str
    command: str
    folder: Path
    options: dict[str, Any]  # flat, as flags are
    target: int | None = None
    enabled: bool = True
    written: dict[str, Any] = field(default_factory=dict)  # the options as given; None is unset
    students: set[str] = field(default_factory=set)  # its parameters that are not the teacher
    scored: "Step | None" = None  # the train step that an eval step compares with its base
    has_default_student: bool = False  # it trains the model that a built-in recipe names
    linked_files: list[Path] = field(default_factory=list)  # those that its inputs name

    def arguments(self) -> dict[str, Any]:
        out = self.options.get("out") or self.folder
        return nest(COMMANDS[self.command].load(), self.options | {"out": out})

    def takes(self, option: str) -> bool:
        return any(flag.name == option for flag in flags(COMMANDS[self.command].load()))

    def scores_served_model(self) -> bool:
        """If so, only the step itself can tell whether the weights are still the same."""
        if self.command != "eval":
            return False
        models = map(self.arguments().get, ("model", "against"))
        return any(isinstance(model, Model) and model.kind == "openai" for model in models)

    def data_options(self) -> list[str]:
        """The options in use that name data: files, or earlier steps."""
        names = _OWN_DATA_OPTIONS.get(self.command, _DATA_OPTIONS)
        return [name for name in names if name in self.options]

    def model_flags(self) -> list[Flag]:
        """One for each model that the step may ask: the flag that holds its name."""
        found = flags(COMMANDS[self.command].load())
        if self.command == "generate":
            found += flags(find_strategy(self.options.get("strategy", "")))
        return [x for x in found if x.field == "name" and x.group and issubclass(x.group, Model)]
