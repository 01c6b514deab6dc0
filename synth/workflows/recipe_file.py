"""A recipe file, read and checked in full before any step runs."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from synth.commands import COMMANDS
from synth.errors import SynthError, unknown
from synth.files.sources.paths import expand
from synth.files.text import read_text
from synth.llm.model import Model
from synth.methods.built_in import BUILT_IN as BUILT_IN_METHODS
from synth.methods.built_in import find_strategy
from synth.options import Location, as_list, flags, nest, validate
from synth.runner.budget import Budget
from synth.workflows.generate import build_strategy

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.yaml"))}
CHAINED = ["clean", "mix", "generate", "dedup", "filter", "encode", "export", "train"]
CHAINED += ["table serialize", "table sql"]
# Options that name data: files, or earlier steps.
DATA_OPTIONS = ("source", "seeds", "corpus", "captions", "against", "decontaminate", "held_out")
_FILE_OPTIONS = ("context", "prompts", "rubric", "principles", "exemplars", "example_questions")


@dataclass
class Step:
    name: str
    command: str
    folder: Path
    options: dict[str, Any]  # flat, as flags are
    target: int | None = None

    def arguments(self) -> dict[str, Any]:
        out = self.options.get("out") or self.folder
        return nest(COMMANDS[self.command].load(), self.options | {"out": out})

    def takes(self, option: str) -> bool:
        return any(flag.name == option for flag in flags(COMMANDS[self.command].load()))


@dataclass
class Recipe:
    steps: list[Step]
    model: Model
    budget: Budget


def load_recipe(
    recipe: Location,
    out: Path,
    source: list[Location],
    changes: Mapping[str, Any],
    model: Model | None,
    budget: Budget | None,
) -> Recipe:
    path = BUILT_IN.get(os.fspath(recipe), Path(recipe))
    if not path.is_file():
        raise unknown("recipe or file", os.fspath(recipe), BUILT_IN)
    with _blamed(str(path)):
        content = _spelt_alike(_parse(path))
        entries = content.pop("steps", None)
        if not (isinstance(entries, list) and entries):
            raise SynthError("It needs 'steps', a list of commands with their options.")
        listed = content.pop("input", [])
        source = source or as_list(listed)
        model_flags = {Model.flag_name("model", field): field for field in Model.model_fields}
        for key in content.keys() - model_flags.keys() - Budget.model_fields.keys():
            raise unknown("key", key, ["steps", "input", *model_flags, *Budget.model_fields])
        given = {model_flags[key]: value for key, value in content.items() if key in model_flags}
        caps = {key: value for key, value in content.items() if key not in model_flags}
        loaded = Recipe([], Model(**given | _set_in(model)), Budget(**caps | _set_in(budget)))
    for number, entry in enumerate(entries, 1):
        with _blamed(f"{path}, step {number}"):
            step = _step(_spelt_alike(entry), out, loaded.steps, changes)
            _connect(step, loaded.steps, source)
            _share(step, loaded)
            _check(step, loaded.steps)
        loaded.steps.append(step)
    for change in changes:
        if (name := change.partition(".")[0]) not in (names := [s.name for s in loaded.steps]):
            raise unknown("step in --set STEP.OPTION=VALUE:", name, names)
    return loaded


def _parse(path: Path) -> Any:
    try:
        return yaml.safe_load(read_text(path))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SynthError(f"Line {line} is not YAML ({error.problem}).") from None
    except yaml.YAMLError:
        raise SynthError("It is not a YAML file.") from None


def _step(
    entry: dict[str, Any], out: Path, earlier: list[Step], changes: Mapping[str, Any]
) -> Step:
    first, *rest = str(entry.pop("command", "")).strip().split(maxsplit=1) or [""]
    if first.lower() == "generate" and rest:  # a plug-in's file and class keep their case
        name = rest.pop()
        entry["strategy"] = name.lower() if name.lower() in BUILT_IN_METHODS else name
    command = " ".join(" ".join([first, *rest]).lower().split())
    if command not in CHAINED:
        raise unknown("command", command, CHAINED)
    name = str(entry.pop("name", command.split()[-1]))
    if not re.fullmatch(r"\w[\w-]*", name) or name in (step.name for step in earlier):
        raise SynthError(f"Give it a 'name' other than '{name}': one word, unlike the others.")
    own = {key.partition(".")[2]: v for key, v in changes.items() if key.startswith(f"{name}.")}
    options = {key: v for key, v in (entry | _spelt_alike(own)).items() if v is not None}
    target = options.pop("target", None)
    if target is not None:
        if command != "filter" or not any(step.command == "generate" for step in earlier):
            raise SynthError("A 'target' goes on a filter step that comes after a generate step.")
        options["n"] = target
    if command == "export":
        options["out"] = out / "steps" / name / options.get("out", "data.jsonl")
    elif "out" in options:
        raise SynthError("Leave out 'out': a step writes to steps/NAME in the run folder.")
    return Step(name, command, out / "steps" / name, options, target)


def _connect(step: Step, earlier: list[Step], source: list[Location]) -> None:
    """Turn step names into folders. A step that names no input reads the one before it."""
    folders = {other.name: other.folder for other in earlier}
    for option in DATA_OPTIONS:
        if option in step.options:
            named = [folders.get(value, value) for value in as_list(step.options[option])]
            step.options[option] = named[0] if len(named) == 1 else named
    if step.command == "mix" and "source" in step.options:
        parts = (str(value).rpartition(":") for value in as_list(step.options["source"]))
        step.options["source"] = [f"{folders.get(a, a)}{colon}{b}" for a, colon, b in parts]
    chain = [other.folder for other in earlier if other.command not in ("export", "train")]
    fed = chain[-1:] or source
    if fed and (option := _input_option(step)) not in step.options:
        step.options[option] = fed[0] if len(fed) == 1 else fed


def _input_option(step: Step) -> str:
    if step.command != "generate":
        return flags(COMMANDS[step.command].load())[0].name
    fields = find_strategy(step.options.get("strategy", "")).model_fields
    return next((option for option in ("corpus", "captions") if option in fields), "seeds")


def _share(step: Step, recipe: Recipe) -> None:
    """Model options of the step's own go on top of the recipe's. The budget is the recipe's."""
    if step.takes("update"):
        step.options["update"] = True
    if not step.takes("base_url"):
        return
    if step.options.keys() & {"max_total_tokens", "max_cost"}:
        raise SynthError("A budget holds for the whole recipe. Move it to the top.")
    shared = {Model.flag_name("model", f): value for f, value in _set_in(recipe.model).items()}
    if step.options.keys() & {"backend", "base_url"}:
        shared = {}
    elif "model" in step.options:
        shared = {key: value for key, value in shared.items() if not key.endswith("_price")}
    step.options = shared | _set_in(recipe.budget) | step.options


def _check(step: Step, earlier: list[Step]) -> None:
    if "dry_run" in step.options:
        raise SynthError("Give --dry-run to 'synth run' itself.")
    function = COMMANDS[step.command].load()
    known = [flag.name for flag in flags(function)]
    for option in step.options.keys() - {*known} if step.command != "generate" else ():
        raise unknown("option", option, [*known, "name", "target"])
    arguments = validate(function, step.arguments())
    if step.command == "generate":
        own = {flag.parameter or flag.name for flag in flags(function)}
        options = {key: value for key, value in arguments.items() if key not in own}
        build_strategy(arguments["strategy"], options)
    for option in (*DATA_OPTIONS, *_FILE_OPTIONS):
        for value in as_list(step.options.get(option, [])):
            if not any(str(value).startswith(str(other.folder)) for other in earlier):
                expand(re.sub(r":[\d.]+$", "", str(value)))
    if step.command == "clean":
        from synth.cleaning.recipe_reader import load_recipe as load_cleaning

        load_cleaning(arguments.get("recipe", "default"), arguments.get("skip", ()))
    if "tokenizer" in arguments:
        from synth.files.tokenizers import load_tokenizer

        template = load_tokenizer(arguments["tokenizer"]).chat_template
        reads_chats = earlier and earlier[-1].command in ("generate", "dedup", "filter")
        if (
            step.command == "encode"
            and reads_chats
            and not (template or "chat_template" in arguments)
        ):
            raise SynthError(
                f"{arguments['tokenizer']} has no chat template. "
                f"Give one, as in: --set {step.name}.chat_template=chatml"
            )


def _set_in(options: Model | Budget | None) -> dict[str, Any]:
    return {f: getattr(options, f) for f in options.model_fields_set} if options else {}


def _spelt_alike(entry: Any) -> dict[str, Any]:
    """Keys may be written as flags are."""
    if not isinstance(entry, dict):
        raise SynthError("Expected 'key: value' lines.")
    return {str(key).lower().lstrip("-").replace("-", "_"): value for key, value in entry.items()}


@contextmanager
def _blamed(place: str) -> Iterator[None]:
    try:
        yield
    except SynthError as error:
        raise SynthError(f"{place}: {error}") from None
