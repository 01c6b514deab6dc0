"""Options are declared once, in a command's signature, and serve Python, flags and recipes."""

import functools
import inspect
import os
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, ParamSpec, TypeVar, get_args, get_origin, get_type_hints

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic.fields import FieldInfo

from synth.core.errors import SynthError, unknown
from synth.core.in_memory import with_rows_named
from synth.core.input_log import logging_inputs

P = ParamSpec("P")
T = TypeVar("T")
_ONE_TABLE = ("source", "left", "right", "general", "labels", "examples", "pairs", "descriptions")


def about(description: str, **constraints: Any) -> Any:
    """Help text and limits (`ge`, `le`, ...) for a parameter, inside `Annotated`."""
    return Field(description=description, **constraints)


Location = str | os.PathLike[str]  # a `Run` is one too
Source = Location | Sequence[Location]
Input = Annotated[Source, about("files, folders, globs, run folders or Hugging Face datasets")]
Out = Annotated[Location, about("the run folder to write")]
Seed = Annotated[int, about("the random seed")]
Columns = Annotated[
    dict[str, str] | None, about("other column names, as in: instruction=Query output=Reply")
]


def as_list(one_or_many: Any) -> list[Any]:
    """An option that takes several values takes a lone one too."""
    is_many = isinstance(one_or_many, Sequence) and not isinstance(one_or_many, str)
    return list(one_or_many) if is_many else [one_or_many]


class Options(BaseModel):
    """A group of options. Each field is a flag, and its docstring is the flag's help."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    def __init__(self, /, **values: Any) -> None:
        for name, info in type(self).model_fields.items():
            if get_origin(info.annotation) is list and isinstance(values.get(name), str):
                values[name] = [values[name]]
        with _explained():
            super().__init__(**values)

    @field_validator("*", mode="wrap")
    @classmethod
    def _takes_rows(cls, value: Any, validate: Callable[[Any], Any], field: ValidationInfo) -> Any:
        name = field.field_name or ""
        return _rows_given(name, cls.model_fields[name], value) or validate(value)

    @classmethod
    def flag_name(cls, parameter: str, field: str) -> str:
        """What a field is called when this group is flattened out of `parameter`."""
        return field


@dataclass(frozen=True)
class Flag:
    """A parameter, or one field of a parameter that is a group of options."""

    name: str
    info: FieldInfo
    positional: bool = False
    parameter: str = ""
    group: type[Options] | None = None
    field: str = ""


def flags(target: Callable[..., Any]) -> list[Flag]:
    """The flat options of a command or of an `Options` class."""
    if isinstance(target, type) and issubclass(target, Options):
        declared = [Flag(name, info) for name, info in target.model_fields.items()]
    else:
        declared = _parameters(target)
    found = []
    for flag in declared:
        types = (flag.info.annotation, *get_args(flag.info.annotation))
        group = next((t for t in types if inspect.isclass(t) and issubclass(t, Options)), None)
        if group is None or flag.positional:
            found.append(flag)
            continue
        for field, info in group.model_fields.items():
            name = group.flag_name(flag.name, field)
            found.append(Flag(name, info, parameter=flag.name, group=group, field=field))
    return found


def nest(target: Callable[..., Any], flat: Mapping[str, Any]) -> dict[str, Any]:
    """Turn flat options into keyword arguments for `target`. Unknown names pass through."""
    known = {flag.name: flag for flag in flags(target)}
    arguments: dict[str, Any] = {}
    groups: dict[tuple[str, type[Options]], dict[str, Any]] = {}
    for name, value in flat.items():
        flag = known.get(name)
        if flag and flag.group and not isinstance(value, Options):
            groups.setdefault((flag.parameter, flag.group), {})[flag.field] = value
        else:
            arguments[name] = value
    for (parameter, group), values in groups.items():
        try:
            arguments[parameter] = group(**values)
        except SynthError as error:  # it names the field, whose flag may have a prefix
            message = str(error)
            for field in values:
                flag_name = group.flag_name(parameter, field)
                message = message.replace(f"{spelled(field)}:", f"{spelled(flag_name)}:")
            raise SynthError(message) from None
    return arguments


def validate(function: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Check and convert a command's arguments without running it."""
    known = {flag.name: flag.info for flag in _parameters(function)}
    takes_more = inspect.getfullargspec(inspect.unwrap(function)).varkw
    checked = dict(arguments)
    grouped = {flag.name: flag for flag in flags(function) if flag.group}
    for name, value in arguments.items():
        if (info := known.get(name)) and (rows := _rows_given(name, info, value)):
            checked[name] = rows
        elif info:
            config = ConfigDict(arbitrary_types_allowed=True)
            annotation: Any = Annotated[info.annotation, None, *info.metadata]
            with _explained(name):
                adapter = TypeAdapter(tuple[annotation], config=config)
                (checked[name],) = adapter.validate_python((value,))
        elif (flag := grouped.get(name)) and flag.group:
            spelling = f"{flag.parameter}=synth.{flag.group.__name__}({flag.field}=...)"
            raise SynthError(f"In Python, give '{name}' as {spelling}.")
        elif not takes_more:
            raise unknown("option", name, (flag.name for flag in flags(function)))
    for name, info in known.items():
        if info.is_required() and name not in arguments:
            raise SynthError(f"The option {spelled(name)} is required.")
    return checked


def _rows_given(name: str, info: FieldInfo, value: Any) -> Any:
    """An option that names data takes a DataFrame, a Dataset or a list of rows too."""
    kinds = {get_origin(kind) or kind for kind in get_args(info.annotation)}
    takes_rows = os.PathLike in kinds and (Sequence in kinds or name in _ONE_TABLE)
    return with_rows_named(value, name) if takes_rows else None


def command(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a public command: its arguments are checked against its annotations."""

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> T:
        bound = inspect.signature(function).bind_partial(*args).arguments
        run: Callable[..., T] = function
        with logging_inputs():
            return run(**validate(function, {**bound, **kwargs}))

    _document(checked, function)
    return checked


def _document(public: Any, function: Callable[..., Any]) -> None:
    """For `help()`: the bare signature, and each option's sentence below the docstring."""
    signature = inspect.signature(function)
    bare = [x.replace(annotation=x.empty) for x in signature.parameters.values()]
    public.__signature__ = signature.replace(parameters=bare)
    groups = {flag.parameter: flag.group for flag in flags(function) if flag.group}
    lines = [inspect.getdoc(function) or "", "", "Args:"]
    for flag in _parameters(function):
        group = groups.get(flag.name)
        about = f"a synth.{group.__name__}" if group else flag.info.description
        about = re.sub(r"--([a-z-]+)", lambda found: found[1].replace("-", "_"), about or "")
        lines += textwrap.wrap(
            f"{flag.name}: {about}", 88, initial_indent=" " * 4, subsequent_indent=" " * 8
        )
    public.__doc__ = "\n".join(lines)


def _parameters(function: Callable[..., Any]) -> list[Flag]:
    hints = get_type_hints(function, include_extras=True)
    found = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is not parameter.VAR_KEYWORD:
            default = ... if parameter.default is parameter.empty else parameter.default
            info = FieldInfo.from_annotated_attribute(hints[name], default)
            found.append(Flag(name, info, parameter.kind is not parameter.KEYWORD_ONLY))
    return found


def spelled(name: object) -> str:
    """An option's name as a flag."""
    return "--" + str(name).replace("_", "-")


@contextmanager
def _explained(name: str | None = None) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ").rstrip(".")
        if not (name or first["loc"]):
            raise SynthError(f"{problem}.") from None
        flag = spelled(name or first["loc"][0])
        sentences = {
            "missing": f"The option {flag} is required.",
            "extra_forbidden": f"There is no option {flag} here.",
        }
        raise SynthError(
            sentences.get(first["type"], f"Bad value for {flag}: {problem}.")
        ) from None
