"""A recipe file, read and checked in full before any step runs."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from synth.app.commands import COMMANDS
from synth.app.recipes.inputs import connect
from synth.app.recipes.models import give_models, set_in
from synth.app.recipes.step import Step
from synth.core.errors import SynthError, unknown
from synth.core.in_memory import InMemory
from synth.core.options import Location, as_list, flags, validate
from synth.io.sources.paths import expand
from synth.io.yaml_file import YamlFile, as_yaml
from synth.llm.model import Model
from synth.llm.runner.budget import Budget
from synth.methods.built_in import BUILT_IN as BUILT_IN_METHODS
from synth.methods.generate import build_strategy
from synth.training.evaluation.questions import METRICS, QuestionReader
from synth.training.tuning.launch import require_trainer
from synth.training.tuning.train import check_training

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("built_in").glob("*.yaml"))}
CHAINED = ["clean", "mix", "generate", "dedup", "filter", "encode", "export", "train"]
CHAINED += ["split", "select", "eval", "report", "table serialize", "table sql", "media"]
_NOT_COPIED = ("source", "enabled", "target")
_FILE_OPTIONS = ("context", "prompts", "rubric", "principles", "exemplars", "example_questions")


@dataclass
class Recipe:
    steps: list[Step]  # with those that are switched off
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
    written = YamlFile(path, as_yaml).content
    with _blamed(str(path)):
        content = _spelt_alike(written)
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
        loaded = Recipe([], Model(**_overruled(given, model)), Budget(**_overruled(caps, budget)))
    for number, entry in enumerate(entries, 1):
        with _blamed(f"{path}, step {number}"):
            step = _step(_spelt_alike(entry), out, loaded.steps, changes)
            connect(step, loaded.steps, source)
            if step.command == "train" and path in BUILT_IN.values() and "model" in entry:
                step.has_default_student = "model" not in _own_changes(step.name, changes)
            if step.enabled:
                if step.takes("update"):
                    step.options["update"] = True
                give_models(step, loaded.steps, loaded.model, loaded.budget)
                _check(step, [other for other in loaded.steps if other.enabled])
        loaded.steps.append(step)
    for change in changes:
        if (name := change.partition(".")[0]) not in (names := [s.name for s in loaded.steps]):
            raise unknown("step in --set STEP.OPTION=VALUE:", name, names)
    if not any(step.enabled for step in loaded.steps):
        raise SynthError("Every step is switched off. Switch one on.")
    return loaded


def _overruled(written: dict[str, Any], options: Model | Budget | None) -> dict[str, Any]:
    """The recipe's settings under the caller's, of which a None overrules nothing."""
    given = set_in(options)
    return given | written | {key: value for key, value in given.items() if value is not None}


def _step(
    entry: dict[str, Any], out: Path, earlier: list[Step], changes: Mapping[str, Any]
) -> Step:
    first, *rest = str(entry.pop("command", "")).strip().split(maxsplit=1) or [""]
    if first.lower() == "generate" and rest:  # a plug-in's file and class keep their case
        name = rest.pop()
        if entry.get("strategy", name) != name:
            raise SynthError("The strategy is given twice, in 'command' and in 'strategy'.")
        entry["strategy"] = name.lower() if name.lower() in BUILT_IN_METHODS else name
    command = " ".join(" ".join([first, *rest]).lower().split())
    if command not in CHAINED:
        raise unknown("command", command, CHAINED)
    name = str(entry.pop("name", command.split()[-1]))
    if not re.fullmatch(r"\w[\w-]*", name) or name in (step.name for step in earlier):
        raise SynthError(f"Give it a 'name' other than '{name}': one word, unlike the others.")
    own = _own_changes(name, changes)
    if copied := own.pop("copy", entry.pop("copy", None)):
        written = _earlier(copied, earlier, "copy").written
        entry = _overlaid({k: v for k, v in written.items() if k not in _NOT_COPIED}, entry)
    written = _overlaid(entry, own)
    options = {key: value for key, value in written.items() if value is not None}
    if not isinstance(enabled := options.pop("enabled", True), bool):
        enabled = _earlier(enabled, earlier, "enabled").enabled
    target = options.pop("target", None)
    if target is not None:
        if command != "filter" or not any(step.command == "generate" for step in earlier):
            raise SynthError("A 'target' goes on a filter step that comes after a generate step.")
        if options.setdefault("n", target) != target:
            raise SynthError("'target' and 'n' both say how many rows to keep. Remove 'n'.")
    if command == "export":
        options["out"] = out / "steps" / name / options.get("out", "data.jsonl")
    elif command == "report":
        options["out"] = out / options.get("out", "report.html")
    elif "out" in options:
        raise SynthError("Leave out 'out': a step writes to steps/NAME in the run folder.")
    return Step(name, command, out / "steps" / name, options, target, enabled, written)


def _own_changes(name: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """What --set says of one step."""
    own = {key.partition(".")[2]: v for key, v in changes.items() if key.startswith(f"{name}.")}
    return _spelt_alike(own)


def _overlaid(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """A training's length in tokens replaces one in epochs, and the other way round."""
    replaced = {"epochs", "tokens"} if over.get("epochs") or over.get("tokens") else set()
    return {key: value for key, value in under.items() if key not in replaced} | over


def _earlier(name: Any, earlier: list[Step], key: str) -> Step:
    steps = {step.name: step for step in earlier}
    if str(name) not in steps:
        raise unknown(f"earlier step in '{key}':", str(name), steps)
    return steps[str(name)]


def _check(step: Step, earlier: list[Step]) -> None:
    if "dry_run" in step.options:
        raise SynthError("Give --dry-run to 'synth run' itself.")
    if earlier and earlier[-1].command == "report" != step.command:
        raise SynthError("A report is written when the run is over. Move it to the end.")
    function = COMMANDS[step.command].load()
    known = [flag.name for flag in flags(function)]
    for option in step.options.keys() - {*known} if step.command != "generate" else ():
        raise unknown("option", option, [*known, "name", "target", "enabled", "copy"])
    arguments = validate(function, step.arguments())
    if step.command == "generate":
        own = {flag.parameter or flag.name for flag in flags(function)}
        options = {key: value for key, value in arguments.items() if key not in own}
        data, code = build_strategy(arguments["strategy"], options)._linked_files()
        step.linked_files = data + code
    folders = tuple(str(other.folder) for other in earlier)
    for option in (*step.data_options(), *_FILE_OPTIONS) if step.command != "report" else ():
        for value in as_list(step.options.get(option, [])):
            if not (isinstance(value, InMemory) or str(value).startswith(folders)):
                expand(re.sub(r":[\d.]+%?$", "", str(value)))
    if step.command == "train":
        if step.options.keys() >= {"tokens", "epochs"}:
            raise SynthError("Give 'tokens' or 'epochs', not both.")
        if str(arguments["model"]).startswith(folders):  # it is yet to be trained
            require_trainer(step.options.get("trainer", ()))
        else:
            check_training(arguments)
    if step.command == "eval":
        QuestionReader([], template=arguments.get("template", ""))
        for metric in as_list(arguments.get("metric", [])):
            if metric.lower().replace("_", "-") not in METRICS:
                raise unknown("metric", metric, METRICS)
    if step.command == "clean":
        from synth.curate.cleaning.recipe_reader import load_recipe as load_cleaning

        load_cleaning(arguments.get("recipe", "default"), arguments.get("skip", ()))
    if "tokenizer" in arguments:
        from synth.io.tokenizers import load_tokenizer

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


def _spelt_alike(entry: Any) -> dict[str, Any]:
    """Keys may be written as flags are."""
    if not isinstance(entry, dict):
        raise SynthError("Expected 'key: value' lines.")
    alike = {}
    for key, value in entry.items():
        if (name := str(key).lower().lstrip("-").replace("-", "_")) in alike:
            raise SynthError(f"'{name}' is given twice, once as '{key}'. Remove one.")
        alike[name] = value
    return alike


@contextmanager
def _blamed(place: str) -> Iterator[None]:
    try:
        yield
    except SynthError as error:
        raise SynthError(f"{place}: {error}") from None
