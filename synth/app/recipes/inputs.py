"""What each step of a recipe reads."""

from pathlib import Path
from typing import Any

from synth.app.commands import COMMANDS
from synth.app.recipes.step import Step
from synth.core.errors import SynthError
from synth.core.options import Location, as_list, flags
from synth.curate.splitting.split import SIDES
from synth.methods.built_in import find_strategy

NO_DATA = ("export", "train", "eval", "report", "classifier")  # no later step goes on with these
_PASS_ON = ("clean", "dedup", "filter", "mix", "split", "select", "media")  # if off, input goes on


def connect(step: Step, earlier: list[Step], source: list[Location]) -> None:
    """Turn step names into folders. A step that names no input reads the one before it."""
    outputs = {name: found for other in earlier for name, found in _outputs(other).items()}
    for option in step.data_options():
        given = as_list(step.options[option])
        if step.command == "mix" and option == "source":
            named = [x for one in given for x in _weighed(one, outputs)]
            step.options[option] = named
        else:
            named = [x for one in given for x in outputs.get(str(one), [one])]
            step.options[option] = named[0] if len(named) == 1 else named
        if given and not named and step.enabled:
            raise SynthError(
                f"Its '{option}' is {given[0]}, which is switched off. Switch that on, or set "
                f"{step.name}.{option}."
            )
    folders = {other.name: other.folder for other in earlier if other.enabled}
    if step.command == "split" and step.enabled and (like := step.options.get("like")):
        if like not in folders and like in outputs:
            raise SynthError(f"It divides like '{like}', which is switched off. Switch both off.")
        step.options["like"] = folders.get(like, like)
    if step.command == "report":
        step.options.setdefault("source", step.folder.parents[1])  # the recipe's own folder
    elif step.enabled or step.command in _PASS_ON:
        fed = _default_input(step, [other for other in earlier if other.enabled], source)
        if fed and (option := _input_option(step)) and option not in step.options:
            step.options[option] = fed[0] if len(fed) == 1 else fed


def data_folder(step: Step) -> Path:
    """Where a step leaves the data to go on with."""
    return step.folder / "steps/train" if step.command == "split" else step.folder


def _outputs(step: Step) -> dict[str, list[Any]]:
    """What each of a step's names stands for."""
    if step.enabled:
        own: list[Any] = [data_folder(step)]
    else:
        own = as_list(step.options.get("source", [])) if step.command in _PASS_ON else []
        own = [_weight_off(one) for one in own] if step.command == "mix" else own
    if step.command != "split":
        return {step.name: own}
    test = [step.folder / "steps/test"] * step.enabled
    sides = {f"{step.name}/{side}": found for side, found in zip(SIDES, (own, test), strict=True)}
    return {step.name: own, **sides}


def _weighed(value: Any, outputs: dict[str, list[Any]]) -> list[Any]:
    name = _weight_off(value)
    if name is value:
        return outputs.get(str(name), [value])
    return [f"{one}{str(value).removeprefix(name)}" for one in outputs.get(name, [name])]


def _weight_off(value: Any) -> Any:
    name, _, weight = str(value).rpartition(":")
    return name if name and weight.rstrip("%").replace(".", "").isdigit() else value


def _default_input(step: Step, earlier: list[Step], source: list[Location]) -> list[Any]:
    if step.command == "eval":  # never the data before it, which the model was trained on
        splits = [x for x in earlier if x.command == "split" and "like" not in x.options]
        if splits:
            return [splits[-1].folder / "steps/test"]
        if any(other.command == "train" for other in earlier):
            return []
    return [data_folder(x) for x in earlier if x.command not in NO_DATA][-1:] or source


def _input_option(step: Step) -> str:
    if step.command != "generate":
        return flags(COMMANDS[step.command].load())[0].name
    fields = find_strategy(step.options.get("strategy", "")).model_fields
    return next((option for option in ("corpus", "captions", "seeds") if option in fields), "")
