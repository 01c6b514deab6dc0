"""Finds a class by its built-in name, an entry point or `file.py:Class`, and a file's functions."""

import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar

from synth.core.errors import SynthError, unknown
from synth.core.records import digest

T = TypeVar("T")


def plugin_names(group: str) -> list[str]:
    return sorted(entry_points(group=group).names)


def load_plugin(name: str, group: str, base: type[T], builtin: Mapping[str, type[T]]) -> type[T]:
    """`group` is the entry-point group; its last word says what is being looked for."""
    if name.lower() in builtin:
        return builtin[name.lower()]
    file, _, attribute = name.rpartition(":")
    if file.endswith(".py"):
        members = vars(_import_file(Path(file)))
        if attribute not in members:
            classes = [key for key, value in members.items() if _is_kind(value, base)]
            raise unknown(f"class in {file}:", attribute, classes)
        found = members[attribute]
    elif name in plugin_names(group):
        found = entry_points(group=group)[name].load()
    else:
        raise unknown(base.__name__.lower(), name, [*builtin, *plugin_names(group)])
    if not _is_kind(found, base):
        raise SynthError(f"{name} must be a subclass of synth.{base.__name__}.")
    plugin: type[T] = found
    return plugin


def source_files(kind: type) -> list[Path]:
    """The file of a user's class, if it has one. Editing it makes another job."""
    file = Path(getattr(sys.modules.get(kind.__module__), "__file__", None) or "")
    return [file] if file.is_file() and not kind.__module__.startswith("synth.") else []


def functions_in(path: Path) -> dict[str, Callable[..., Any]]:
    """Those that a user's file defines, less any whose name starts with an underscore."""
    try:
        module = _import_file(path)
    except SynthError:
        raise
    except Exception as error:
        raise SynthError(f"{path} does not load ({type(error).__name__}: {error}).") from error
    return {
        name: value
        for name, value in vars(module).items()
        if inspect.isroutine(value) and value.__module__ == module.__name__ and name[0] != "_"
    }


def load_function(name: str) -> Callable[..., Any]:
    file, _, attribute = name.rpartition(":")
    if not file.endswith(".py"):
        raise SynthError(f"Name a function as FILE.py:NAME, and not as {Path(name).name}.")
    if attribute not in (functions := functions_in(Path(file))):
        raise unknown(f"function in {file}:", attribute, functions)
    return functions[attribute]


def call_function(function: Callable[..., Any], *arguments: Any) -> Any:
    """A user's function. Its own failure is named with its line, and not shown as ours."""
    try:
        return function(*arguments)
    except SynthError:
        raise
    except Exception as error:
        code = function.__code__
        frames = traceback.extract_tb(error.__traceback__)
        lines = [code.co_firstlineno, *(x.lineno for x in frames if x.filename == code.co_filename)]
        raise SynthError(
            f"{code.co_filename}:{function.__name__} raised {error!r} at line {lines[-1]}. "
            "Mend it: the replies so far are saved."
        ) from error


def _is_kind(value: Any, base: type) -> bool:
    return isinstance(value, type) and issubclass(value, base) and value is not base


def _import_file(path: Path) -> Any:
    if not path.is_file():
        raise SynthError(f"The file {path} does not exist.")
    source = path.read_bytes()
    name = f"synth_plugin_{digest([str(path.resolve()), source.hex()])}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            # Python's cached bytecode would miss an edit of the same size in the same second.
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
