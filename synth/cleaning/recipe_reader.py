"""Reads a recipe, Synth's or Data-Juicer's, and checks all of it before any work."""

import inspect
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import yaml
from pydantic import ValidationError
from pydantic.alias_generators import to_snake

from synth.cleaning import boilerplate, data_juicer, duplicates, filters, mappers, near_duplicates
from synth.cleaning.operators import Filter, Mapper, Operator
from synth.errors import SynthError, unknown
from synth.files.text import read_text
from synth.options import Location
from synth.plugins import load_plugin, plugin_names

GROUP = "synth.operators"
BUILT_IN = {path.stem: path for path in (Path(__file__).parent / "recipes").glob("*.yaml")}
_JUICER_TUNING = {"num_proc", "batch_size", "cpu_required", "mem_required", "accelerator"}
Steps = dict[str, Operator]


def _operators_in(*modules: ModuleType) -> dict[str, type[Operator]]:
    """The modules' own public, concrete operators by recipe name: `url_dedup` for `UrlDedup`."""
    return {
        to_snake(name): kind
        for module in modules
        for name, kind in inspect.getmembers(module, inspect.isclass)
        if kind.__module__ == module.__name__ and issubclass(kind, Operator)
        if not name.startswith("_") and not inspect.isabstract(kind)
    }


_JUICER = _operators_in(data_juicer)
OPERATORS = _operators_in(mappers, boilerplate, filters, duplicates, near_duplicates) | _JUICER


@dataclass
class CleaningRecipe:
    steps: Steps
    name: str = ""
    # What a Data-Juicer recipe says of the run. The command line overrides it.
    source: list[str] = field(default_factory=list)
    workers: int | None = None
    text_column: str | None = None
    notes: list[str] = field(default_factory=list)


class _Loader(yaml.SafeLoader):
    """Keeps scalars as text for pydantic to convert, since YAML reads 0101234567 as octal."""

    yaml_implicit_resolvers: ClassVar[Any] = {  # type: ignore[misc]
        first: [pair for pair in pairs if pair[0].endswith((":null", ":merge"))]
        for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for at, (key, _) in enumerate(node.value):
            if key.value in names[:at]:
                raise yaml.MarkedYAMLError(None, None, f"'{key.value}' is repeated", key.start_mark)
        return super().construct_mapping(node, deep)


def load_recipe(recipe: Location | Iterable[Any], skip: Sequence[str] = ()) -> CleaningRecipe:
    if isinstance(recipe, str | os.PathLike):
        loaded = _from_file(_locate(os.fspath(recipe), Path()))
        loaded.name = os.fspath(recipe)
    else:
        loaded = CleaningRecipe(_steps(list(recipe), Path(), {}))
    for name in skip:
        if name not in loaded.steps:
            raise unknown("step to skip", name, loaded.steps)
    loaded.steps = {name: step for name, step in loaded.steps.items() if name not in skip}
    return loaded


def _locate(name: str, folder: Path) -> Path:
    path = BUILT_IN.get(name) or folder / Path(name).expanduser()
    if path.is_file():
        return path
    if path.suffix:
        raise SynthError(f"There is no recipe file {path}. Check the path.")
    raise unknown("recipe", name, BUILT_IN)


def _from_file(path: Path, above: tuple[Path, ...] = ()) -> CleaningRecipe:
    try:
        content = yaml.load(read_text(path), _Loader)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        line = f", line {mark.line + 1}," if mark else ""
        raise SynthError(f"{path}{line} is not valid YAML: {problem}.") from None
    try:
        if isinstance(content, dict) and "process" in content:
            return _from_juicer(content, path.parent)
        if not isinstance(content, dict) or not content:
            raise SynthError("A recipe has 'steps:', a list of operators.")
        for key in content.keys() - {"extends", "steps"}:
            raise unknown("key", str(key), ["extends", "steps", "process"])
        if path.resolve() in above:
            raise SynthError("It extends itself.")
        base = content.get("extends") and _locate(str(content["extends"]), path.parent)
        inherited = _from_file(base, (*above, path.resolve())).steps if base else {}
        return CleaningRecipe(_steps(content.get("steps") or [], path.parent, inherited))
    except SynthError as error:
        raise SynthError(f"{path}: {error}") from None


def _from_juicer(content: dict[str, Any], folder: Path) -> CleaningRecipe:
    recipe = CleaningRecipe(_steps(content.pop("process") or [], folder, {}))
    recipe.source = str(content.pop("dataset_path", None) or "").split()
    workers, columns = str(content.pop("np", None) or 0), content.pop("text_keys", None)
    if not workers.isdecimal():
        raise SynthError("np must be a number of processes.")
    recipe.workers = int(workers) or None
    # Data-Juicer's operators work on the first key alone.
    recipe.text_column = (
        str(columns[0] if isinstance(columns, list) else columns) if columns else None
    )
    if content.pop("export_path", None):
        recipe.notes.append("The recipe's export_path is not written: data.jsonl takes its place.")
    if content:
        recipe.notes.append(f"Not used from the recipe: {', '.join(map(str, content))}.")
    for name, step in recipe.steps.items():
        if isinstance(step, data_juicer.WordListFilter) and not step.own_lists():
            recipe.notes.append(f"{name} used Synth's word list, which is shorter than theirs.")
    return recipe


def _steps(entries: Any, folder: Path, inherited: Steps) -> Steps:
    """Steps by name. An inherited step keeps its place; an operator's second use is NAME_2."""
    if not isinstance(entries, list | tuple):
        raise SynthError("The steps must be a list: start each with '- '.")
    steps, uses = dict(inherited), dict[str, int]()
    for entry in entries:
        if isinstance(entry, dict) and len(entry) == 1:
            ((name, given),) = entry.items()
        elif isinstance(entry, str | Operator):
            name, given = entry if isinstance(entry, str) else type(entry).__name__, None
        else:
            raise SynthError(f"The step {entry} must be a name, with parameters indented below it.")
        label = str(name).rpartition(":")[2]
        uses[label] = uses.get(label, 0) + 1
        label += f"_{uses[label]}" if uses[label] > 1 else ""
        if not isinstance(entry, Operator):
            entry = _operator(str(name), given, folder, inherited.get(label))
        steps[label] = entry
    return steps


def _operator(name: str, given: Any, folder: Path, old: Operator | None) -> Operator:
    kind = type(old) if old else _operator_class(name, folder)
    if not isinstance(given, dict | None):
        raise SynthError(f"The parameters of {name} must be written as 'name: value'.")
    ignored = _JUICER_TUNING if name in _JUICER else ()
    given = {key: value for key, value in (given or {}).items() if key not in ignored}
    for key in given.keys() - kind.model_fields.keys():
        if not kind.model_fields:
            raise SynthError(f"{name} takes no parameters. Remove '{key}'.")
        raise unknown(f"parameter of {name}:", str(key), kind.model_fields)
    try:
        earlier = old.model_dump(exclude_unset=True) if old else {}
        return kind.model_validate(earlier | given, context=folder)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ").rstrip(".")
        where = " ".join([name, *map(str, first["loc"][:1])])
        raise SynthError(f"Bad value for {where}: {problem}{'.' * (problem[-1] != '?')}") from None


def _operator_class(name: str, folder: Path) -> type[Operator]:
    if name.startswith("perplexity"):
        raise SynthError(f"{name} is not supported: it would download a model. Remove the step.")
    is_known = name in OPERATORS or ":" in name or name in plugin_names(GROUP)
    if not is_known and name.endswith(("_mapper", "_filter", "_deduplicator", "_selector")):
        hint = unknown("operator", name, [*_JUICER, *plugin_names(GROUP)])
        raise SynthError(f"Synth runs only some of Data-Juicer's operators. {hint}")
    kind = load_plugin(str(folder / name) if ".py:" in name else name, GROUP, Operator, OPERATORS)
    if inspect.isabstract(kind) or not issubclass(kind, Mapper | Filter | duplicates.Comparison):
        raise SynthError(
            f"{name} must be a synth.Mapper with map(), a synth.Filter with measure(), "
            "or a synth.Deduplicator with key()."
        )
    return kind
