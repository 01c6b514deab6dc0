"""Reads a recipe, Synth's or Data-Juicer's, and checks all of it before any work."""

import difflib
import inspect
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_snake

from synth.core.errors import SynthError, unknown
from synth.core.options import Location
from synth.core.plugins import load_plugin, plugin_names
from synth.curate.cleaning import (
    boilerplate,
    duplicates,
    filters,
    mappers,
    near_duplicates,
    quality_classifier,
)
from synth.curate.cleaning.juicer import columns, deduplicators, sources
from synth.curate.cleaning.juicer import filters as juicer_filters
from synth.curate.cleaning.juicer import mappers as juicer_mappers
from synth.curate.cleaning.juicer.recipe import TUNING, text_column
from synth.curate.cleaning.juicer.words import Words
from synth.curate.cleaning.operators import Filter, Mapper, Operator
from synth.io.yaml_file import YamlFile, as_text

GROUP = "synth.operators"
BUILT_IN = {path.stem: path for path in (Path(__file__).parent / "recipes").glob("*.yaml")}
_MODELS_TO_NAME = {"kenlm_model": "--kenlm-model", "hf_tokenizer": "its parameter hf_tokenizer"}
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


_JUICER = _operators_in(juicer_filters, juicer_mappers, sources, columns, deduplicators)
OPERATORS = (
    _operators_in(mappers, boilerplate, filters, duplicates, near_duplicates, quality_classifier)
    | _JUICER
)


@dataclass
class CleaningRecipe:
    steps: Steps
    name: str = ""
    # What a Data-Juicer recipe says of the run. The command line overrides it.
    source: list[str] = field(default_factory=list)
    workers: int | None = None
    text_column: str | None = None
    export_path: Any = None
    notes: list[str] = field(default_factory=list)


@dataclass
class Allowances:
    """What the command line says of a recipe's steps."""

    skip: Sequence[str] = ()
    skip_unsupported: bool = False
    models: dict[str, Path] = field(default_factory=dict)  # for each step with such a parameter
    left_out: dict[str, str] = field(default_factory=dict)  # by step: why it cannot run


class _Unsupported(SynthError):
    """Data-Juicer would run this step, and Synth cannot."""


def load_recipe(
    recipe: Location | Iterable[Any], allowed: Allowances | None = None
) -> CleaningRecipe:
    """Load a built-in recipe by its name, a YAML file, or a list of steps."""
    allowed = allowed or Allowances()
    if isinstance(recipe, str | os.PathLike):
        loaded = _from_file(_locate(os.fspath(recipe), Path()), allowed)
        loaded.name = os.fspath(recipe)
    else:
        loaded = CleaningRecipe(_steps(list(recipe), Path(), {}, allowed))
    for name in allowed.skip:
        if name not in loaded.steps and name not in allowed.left_out:
            raise unknown("step to skip", name, loaded.steps)
    loaded.steps = {name: step for name, step in loaded.steps.items() if name not in allowed.skip}
    loaded.notes += [f"Left out {name}: {why}" for name, why in allowed.left_out.items()]
    return loaded


def _locate(name: str, folder: Path) -> Path:
    path = BUILT_IN.get(name) or folder / Path(name).expanduser()
    if path.is_file():
        return path
    if path.suffix:
        raise SynthError(f"There is no recipe file {path}. Check the path.")
    raise unknown("recipe", name, BUILT_IN)


def _from_file(path: Path, allowed: Allowances, above: tuple[Path, ...] = ()) -> CleaningRecipe:
    content = YamlFile(path, as_text).content
    try:
        if isinstance(content, dict) and "process" in content:
            return _from_juicer(content, path.parent, allowed)
        if not isinstance(content, dict) or not content:
            raise SynthError("A recipe has 'steps:', a list of operators.")
        for key in content.keys() - {"extends", "steps"}:
            raise unknown("key", str(key), ["extends", "steps", "process"])
        if path.resolve() in above:
            raise SynthError("It extends itself.")
        base = content.get("extends") and _locate(str(content["extends"]), path.parent)
        recipe = _from_file(base, allowed, (*above, path.resolve())) if base else CleaningRecipe({})
        recipe.steps = _steps(content.get("steps") or [], path.parent, recipe.steps, allowed)
        return recipe
    except SynthError as error:
        raise SynthError(f"{path}: {error}") from None


def _from_juicer(content: dict[str, Any], folder: Path, allowed: Allowances) -> CleaningRecipe:
    column = text_column(content)
    steps = _steps(content.pop("process") or [], folder, {}, allowed, column or "text")
    recipe = CleaningRecipe(steps, text_column=column, export_path=content.pop("export_path", None))
    recipe.source = str(content.pop("dataset_path", None) or "").split()
    if not (workers := str(content.pop("np", None) or 0)).isdecimal():
        raise SynthError("np must be a number of processes.")
    recipe.workers = int(workers) or None
    if content:
        recipe.notes.append(f"Not used from the recipe: {', '.join(map(str, content))}.")
    for name, step in recipe.steps.items():
        if isinstance(step, juicer_filters.WordListFilter) and not step.own_lists():
            recipe.notes.append(f"{name} used Synth's word list, which is shorter than theirs.")
        if isinstance(step, juicer_filters.PerplexityFilter) and not step.sentencepiece_model:
            recipe.notes.append(f"{name} split at spaces. CCNet's need --sentencepiece-model.")
    split = [x for x, step in steps.items() if isinstance(step, Words) and step.tokenization]
    if split and "sentencepiece_model" not in allowed.models:
        recipe.notes.append(f"Words, not a --sentencepiece-model's pieces: {', '.join(split)}.")
    return recipe


def _steps(
    entries: Any, folder: Path, inherited: Steps, allowed: Allowances, column: str = "text"
) -> Steps:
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
        if isinstance(entry, Operator):
            steps[label] = entry
            continue
        has_key = name in _JUICER and isinstance(given, dict)
        key = given.pop("text_key", column) if has_key else column
        try:
            step = _operator(str(name), given, folder, inherited.get(label), allowed.models)
            if not (placed := step if key == column else columns.on_column(step, key)):
                raise _Unsupported(f"{name} compares only the column '{column}', not '{key}'.")
            steps[label] = placed
        except _Unsupported as error:
            if not (allowed.skip_unsupported or label in allowed.skip):
                raise SynthError(
                    f"{error} To run the other steps, add --skip-unsupported."
                ) from None
            allowed.left_out[label] = str(error)
    return steps


def _operator(
    name: str, given: Any, folder: Path, old: Operator | None, models: dict[str, Path]
) -> Operator:
    kind = type(old) if old else _operator_class(name, folder)
    if not isinstance(given, dict | None):
        raise SynthError(f"The parameters of {name} must be written as 'name: value'.")
    given = {k: v for k, v in (given or {}).items() if not (name in _JUICER and k in TUNING)}
    given |= {key: path for key, path in models.items() if key in kind.model_fields}
    for key in given.keys() - kind.model_fields.keys():
        fault = _Unsupported if name in _JUICER else SynthError
        if not kind.model_fields:
            raise fault(f"{name} takes no parameters. Remove '{key}'.")
        raise fault(str(unknown(f"parameter of {name}:", str(key), kind.model_fields)))
    for key, remedy in _MODELS_TO_NAME.items():
        if key in kind.model_fields and key not in given and not old and name in _JUICER:
            raise _Unsupported(f"{name} downloads no model. Name one with {remedy}.")
    try:
        earlier = old.model_dump(exclude_unset=True) if old else {}
        return kind.model_validate(earlier | given, context=folder)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ").rstrip(".")
        where = " ".join([name, *map(str, first["loc"][:1])])
        end = "" if problem.endswith("?") else "."
        raise SynthError(f"Bad value for {where}: {problem}{end}") from None


def _operator_class(name: str, folder: Path) -> type[Operator]:
    is_known = name in OPERATORS or ":" in name or name in plugin_names(GROUP)
    if not is_known and name.endswith(("_mapper", "_filter", "_deduplicator", "_selector")):
        near = difflib.get_close_matches(name, _JUICER, n=1, cutoff=0.85)
        hint = f" Did you mean '{near[0]}'?" if near else ""
        raise _Unsupported(f"Synth does not have Data-Juicer's operator '{name}'.{hint}")
    kind = load_plugin(str(folder / name) if ".py:" in name else name, GROUP, Operator, OPERATORS)
    if inspect.isabstract(kind) or not issubclass(kind, Mapper | Filter | duplicates.Comparison):
        raise SynthError(
            f"{name} must be a synth.Mapper with map(), a synth.Filter with measure(), "
            "or a synth.Deduplicator with key()."
        )
    return kind
