"""The contract through which the command line, Python, recipes and reports know a command."""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, TypeVar

from pydantic import ConfigDict

from synth.core.collecting import rare_collections
from synth.core.errors import SynthError, unknown
from synth.core.input_log import logging_inputs
from synth.core.options import Flag, Location, Mark, Options, as_list, flags
from synth.core.plugins import source_files

R = TypeVar("R", covariant=True)
# What a command leaves, which tells a recipe how to chain it.
Output = Literal[
    "rows",  # its input's, changed or thinned; switched off, it passes its input on
    "new rows",  # with the option `n`, a later step's target can order more of them
    "tokens",
    "model",  # later steps may ask it
    "scores",  # of the last model trained, on held-out rows
    "asset",  # a folder that later steps may name, such as a tokenizer
    "file",  # one file, for another program
    "page",  # about the whole recipe, so it is written last
    "nothing",  # it cannot be a step
]


class _Executes(Protocol[R]):
    def check(self) -> None: ...

    def execute(self) -> R: ...


class Command(Options):
    """Its fields are its options and inputs, and its docstring is its help."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    name: ClassVar[str] = ""  # on the command line, and in a manifest
    example: ClassVar[str] = ""  # for --help: what follows the name
    output: ClassVar[Output] = "nothing"
    version: ClassVar[str] = "1"  # change it when the same options would give other results
    must_keep_rows: ClassVar[bool] = False  # on the command line, to keep none is an error

    def __init__(self, /, **values: Any) -> None:
        known = {flag.name: flag for flag in flags(type(self))}
        for name in values.keys() - type(self).model_fields.keys():
            if (flag := known.get(name)) and flag.group:
                spelling = f"{flag.parameter}=synth.{flag.group.__name__}({flag.field}=...)"
                raise SynthError(f"In Python, give '{name}' as {spelling}.")
            if self.model_config.get("extra") != "allow":
                raise unknown("option", name, known)
        super().__init__(**values)

    def check(self) -> None:
        """Raise `SynthError` for what cannot work. The rows to be read need not exist yet."""

    def execute(self) -> Any:
        """Do the work, and give what the command line prints."""
        raise SynthError(f"{type(self).__name__} needs a method write(self, run).")

    def run(self: _Executes[R]) -> R:
        """Check the options, and then execute."""
        with logging_inputs(), rare_collections():
            self.check()
            return self.execute()

    def spends(self) -> bool:
        """Whether a run may cost tokens or GPU hours."""
        return False

    def may_change(self) -> bool:
        """Whether the same options and inputs may give another result, as a served model may."""
        return False

    def linked_files(self) -> list[Path]:
        """The files that bear on the result, and that no option names outright."""
        return source_files(type(self))

    def inputs(self) -> list[Location]:
        """All that its options name as rows to read."""
        given = (flag.value_in(self) for flag in flags(type(self)) if flag.names_rows)
        return [location for value in given if value for location in as_list(value)]

    def settings(self) -> dict[str, Any]:
        """The options that bear on the result."""
        fields = type(self).model_fields.items()
        return {x: getattr(self, x) for x, info in fields if Mark.INCIDENTAL not in info.metadata}

    @classmethod
    def positional(cls, words: list[str]) -> dict[str, str]:
        """The options that `words` stand for, when they follow the command's name."""
        names = (flag.name for flag in flags(cls) if flag.has(Mark.POSITIONAL))
        return dict(zip(names, words, strict=False))

    @classmethod
    def flags_with(cls, given: Mapping[str, Any]) -> tuple[Flag, ...]:
        """Its flat options. They may depend on a positional one among those `given`."""
        return flags(cls)

    @classmethod
    def help_with(cls, given: Mapping[str, Any]) -> tuple[str, str]:
        """What --help says that it is for, and the example."""
        return inspect.cleandoc(cls.__doc__ or ""), cls.example

    @classmethod
    def rules_with(cls, given: Mapping[str, Any]) -> Mapping[str, str]:
        """Each rule that --skip takes, with its sentence."""
        return {}


def as_function(command: Callable[..., _Executes[R]], name: str) -> Callable[..., R]:
    """A command as the public function `name`, with a signature and docstring for `help()`."""
    assert isinstance(command, type) and issubclass(command, Command)
    signature = _signature(command)

    def function(*arguments: Any, **options: Any) -> Any:
        return command(**signature.bind_partial(*arguments).arguments, **options).run()

    vars(function).update(__signature__=signature, command=command)
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "synth", _documentation(command)
    return function


def _signature(command: type[Command]) -> inspect.Signature:
    parameters, kinds = [], inspect.Parameter
    for name, info in command.model_fields.items():
        is_positional = Mark.POSITIONAL in info.metadata
        kind = kinds.POSITIONAL_OR_KEYWORD if is_positional else kinds.KEYWORD_ONLY
        default = kinds.empty if info.is_required() else info.get_default(call_default_factory=True)
        parameters.append(inspect.Parameter(name, kind, default=default))
    if command.model_config.get("extra") == "allow":
        parameters.append(inspect.Parameter("options", kinds.VAR_KEYWORD))
    return inspect.Signature(sorted(parameters, key=lambda parameter: parameter.kind))


def _documentation(command: type[Command]) -> str:
    groups = {flag.parameter: flag.group for flag in flags(command) if flag.group}
    lines = [inspect.getdoc(command) or "", "", "Args:"]
    for name, info in command.model_fields.items():
        about = f"a synth.{groups[name].__name__}" if name in groups else info.description
        about = re.sub(r"--([a-z-]+)", lambda found: found[1].replace("-", "_"), about or "")
        lines += textwrap.wrap(
            f"{name}: {about}", 88, initial_indent=" " * 4, subsequent_indent=" " * 8
        )
    return "\n".join(lines)
