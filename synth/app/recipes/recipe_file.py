"""A recipe file, read and checked in full before any step runs."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from synth.app.commands import find_command, split_name
from synth.app.recipes.inputs import connect, without_weight
from synth.app.recipes.models import give_models
from synth.app.recipes.step import Step
from synth.app.recipes.task_plan import RECIPE, TaskPlan
from synth.core.errors import SynthError, unknown
from synth.core.in_memory import InMemory
from synth.core.options import Location, Mark, as_list
from synth.io.runs.run_state import stored_manifest
from synth.io.runs.stage import Stage
from synth.io.sources.paths import expand
from synth.io.yaml_file import YamlFile, as_yaml
from synth.llm.model import Model
from synth.llm.runner.budget import Budget

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("built_in").glob("*.yaml"))}
_NOT_COPIED = ("source", "enabled", "target")


@dataclass
class Recipe:
    steps: list[Step]  # with those that are switched off
    model: Model
    budget: Budget
    task: TaskPlan | None = None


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
    written = YamlFile(_as_begun(path, out), as_yaml).content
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
    if path == BUILT_IN[RECIPE]:
        loaded.task = plan = TaskPlan.of(source)
        source, changes = [plan.given], plan.settings(dict(changes))
    rows = loaded.task.named_rows(changes) if loaded.task else {}
    for number, entry in enumerate(entries, 1):
        with _blamed(f"{path}, step {number}"):
            step = _step(_spelt_alike(entry), out, loaded.steps, changes, entries[number:])
            connect(step, loaded.steps, source, rows)
            if step.output == "model" and path in BUILT_IN.values() and "model" in entry:
                step.has_default_student = "model" not in _own_changes(step.name, changes)
            if step.enabled:
                if "update" in step.flags:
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


def _as_begun(path: Path, out: Path) -> Path:
    """A folder keeps the steps that it began with, where a built-in recipe's have changed."""
    earlier = path.parent / "earlier" / path.name
    if path not in BUILT_IN.values() or not earlier.is_file():
        return path
    rows, split = (stored_manifest(out / "steps" / name) for name in ("generate", "split"))
    is_old = (rows and rows.is_of_another_release) or (split and split.command == "split")
    return earlier if is_old else path


def _overruled(written: dict[str, Any], options: Model | Budget | None) -> dict[str, Any]:
    """The recipe's settings under the caller's, of which a None overrules nothing."""
    given = options.given() if options else {}
    return given | written | {key: value for key, value in given.items() if value is not None}


def _step(
    entry: dict[str, Any],
    out: Path,
    earlier: list[Step],
    changes: Mapping[str, Any],
    later: list[Any],
) -> Step:
    command, words = split_name(str(entry.pop("command", "")).split())
    stage = find_command(command)
    if stage.output == "nothing":
        raise SynthError(f"'synth {command}' cannot be a step. Run it on its own.")
    for option, word in stage.positional([" ".join(words)] if words else []).items():
        if entry.setdefault(option, word) != word:
            raise SynthError(f"The {option} is given twice, in 'command' and in '{option}'.")
    name = str(entry.pop("name", stage.name.split()[-1]))
    if not re.fullmatch(r"\w[\w-]*", name) or name in (step.name for step in earlier):
        raise SynthError(f"Give it a 'name' other than '{name}': one word, unlike the others.")
    own = _own_changes(name, changes)
    if copied := own.pop("copy", entry.pop("copy", None)):
        written = _later(copied, later, changes) or _earlier(copied, earlier, "copy").written
        entry = _overlaid({k: v for k, v in written.items() if k not in _NOT_COPIED}, entry)
    written = _overlaid(entry, own)
    options = {key: value for key, value in written.items() if value is not None}
    if not isinstance(enabled := options.pop("enabled", True), bool):
        enabled = _is_enabled(enabled, earlier, later, changes)
    target = options.pop("target", None)
    if target is not None:
        takes_n = stage.output == "rows" and "n" in stage.model_fields
        if not (takes_n and any(step.makes_more for step in earlier)):
            raise SynthError("A 'target' goes on a filter step that comes after a generate step.")
        if options.setdefault("n", target) != target:
            raise SynthError("'target' and 'n' both say how many rows to keep. Remove 'n'.")
    at_least = options.pop("at_least", None)
    if at_least and not (
        stage.output == "scores" and isinstance(at_least, float | int) and at_least <= 1
    ):
        raise SynthError("'at_least' goes on an eval step, and is a score from 0 to 1.")
    if stage.output == "file":
        options["out"] = out / "steps" / name / options.get("out", "data.jsonl")
    elif stage.output == "page":
        options["out"] = out / options.get("out", "report.html")
    elif "out" in options:
        raise SynthError("Leave out 'out': a step writes to steps/NAME in the run folder.")
    folder = out / "steps" / name
    return Step(name, command, folder, options, target, enabled, written, at_least=at_least)


def _own_changes(name: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """What --set says of one step."""
    own = {key.partition(".")[2]: v for key, v in changes.items() if key.startswith(f"{name}.")}
    return _spelt_alike(own)


def _overlaid(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """A training's length in tokens replaces one in epochs, and the other way round."""
    replaced = {"epochs", "tokens"} if over.get("epochs") or over.get("tokens") else set()
    return {key: value for key, value in under.items() if key not in replaced} | over


def _is_enabled(
    name: Any, earlier: list[Step], later: list[Any], changes: Mapping[str, Any]
) -> bool:
    """Whether the step `name` is. A later one must be plainly on or off."""
    if (written := _later(name, later, changes)) is not None:
        switch = written.get("enabled", True)
        if isinstance(switch, bool):
            return switch
    return _earlier(name, earlier, "enabled").enabled


def _later(name: Any, later: list[Any], changes: Mapping[str, Any]) -> dict[str, Any] | None:
    """The options of the later step that has this `name`, with what --set does to them."""
    for entry in (x for x in later if isinstance(x, dict) and x.get("name") == name):
        own = {k: v for k, v in _spelt_alike(entry).items() if k not in ("name", "command")}
        return _overlaid(own, _own_changes(name, changes))
    return None


def _earlier(name: Any, earlier: list[Step], key: str) -> Step:
    steps = {step.name: step for step in earlier}
    if str(name) not in steps:
        raise unknown(f"earlier step in '{key}':", str(name), steps)
    return steps[str(name)]


def _check(step: Step, earlier: list[Step]) -> None:
    if "dry_run" in step.options:
        raise SynthError("Give --dry-run to 'synth run' itself.")
    if earlier and earlier[-1].output == "page" != step.output:
        raise SynthError("A report is written when the run is over. Move it to the end.")
    for option in step.options.keys() - step.flags.keys():
        raise unknown(
            "option", option, [*step.flags, "name", "target", "at_least", "enabled", "copy"]
        )
    command = step.built()
    if step.output == "page":
        return
    to_be_made = tuple(str(other.folder) for other in earlier)
    for option, flag in step.flags.items():
        if flag.names_files and not flag.has(Mark.NAME_OR_PATH):
            for value in as_list(step.options.get(option, [])):
                if not (isinstance(value, InMemory) or str(value).startswith(to_be_made)):
                    expand(without_weight(value))
    try:
        command.check()
    except SynthError as error:
        if not any(str(folder) in str(error) for folder in step.uses):
            raise
        return  # what it names is yet to be made, so it checks itself when its turn comes
    for before in earlier:
        if isinstance(command, Stage) and before.data_folder in command.inputs():
            command.check_reads(before.kind)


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
