"""Builds a command's flags from its signature."""

import argparse
import inspect
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from synth.app.commands import COMMANDS
from synth.checks.rules.catalog import SENTENCES, describe_rules
from synth.core.errors import StoppedEarly, SynthError
from synth.core.options import Flag, flags, nest
from synth.io.runs.manifest import MANIFEST
from synth.io.runs.run import Run

_PLACEHOLDERS = {int: "N", float: "X", os.PathLike: "PATH"}
_NAME_OR_PATH = ("MODEL", "RECIPE", "TEMPLATE", "TOKENIZER")


def run_command(name: str, words: list[str]) -> Any:
    function = COMMANDS[name].load()
    parser = build_parser(name, words[0] if words and not words[0].startswith("-") else None)
    parsed, unknown = parser.parse_known_intermixed_args(list(_one_address_a_flag(words)))
    if unknown:  # a value is not shown, since that of --api-key would be a key
        names = [word.partition("=")[0] for word in unknown if word.startswith("-")]
        parser.error(f"unrecognized arguments: {' '.join(names or unknown)}")
    values, started = vars(parsed), time.time()
    try:
        return function(**nest(function, values))
    except StoppedEarly:
        manifest = Path(values.get("out", "")) / MANIFEST
        if manifest.is_file() and manifest.stat().st_mtime >= started:
            print(Run(manifest.parent))
        raise


def _one_address_a_flag(words: list[str]) -> Iterator[str]:
    """--base-url takes the addresses that follow it, and leaves an input after them alone."""
    flag, has_value = "", False
    for word in words:
        if word.startswith("--"):
            flag, equals, _ = word.partition("=")
            has_value = bool(equals)
        elif has_value and flag.endswith("base-url") and word.startswith(("http://", "https://")):
            yield flag
        else:
            flag, has_value = "" if has_value else flag, True
        yield word


def build_parser(name: str, first_word: str | None = None) -> argparse.ArgumentParser:
    function = COMMANDS[name].load()
    parser = argparse.ArgumentParser(
        prog=f"synth {name}",
        description=inspect.getdoc(inspect.unwrap(function)),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,  # an abbreviation would break when a later flag shares its start
    )
    _add_flags(parser, parser, function)
    if name == "generate":
        _add_strategy(parser, first_word)
    elif name == "filter":
        from synth.checks.rules.filter_rules import RULES

        parser.epilog = _rules_help({rule: SENTENCES[rule] for rule in RULES})
    needed = [action for action in parser._actions if action.required]
    words = [" ".join([*action.option_strings, str(action.metavar)]) for action in needed]
    parser.usage = " ".join([parser.prog, *words, "[options]"])
    return parser


def _add_strategy(parser: argparse.ArgumentParser, name: str | None) -> None:
    from synth.methods.built_in import describe_strategies, find_strategy

    if name is None:
        parser.epilog = (
            f"strategies:\n{describe_strategies()}\n\n"
            "Run 'synth generate STRATEGY --help' for a strategy's own options."
        )
        return
    strategy = find_strategy(name)
    about = inspect.cleandoc(strategy.__doc__ or "")
    parser.epilog = _rules_help(strategy.rule_sentences())
    _add_flags(parser, parser.add_argument_group(f"{name} options", about), strategy)


def _rules_help(sentences: dict[str, str]) -> str:
    return f"rules for --skip:\n{describe_rules(sentences)}"


def _add_flags(parser: argparse.ArgumentParser, section: Any, target: Callable[..., Any]) -> None:
    sections = {"": section}
    for flag in flags(target):
        settings = argument_settings(flag)
        repeats = flag.parameter.endswith("_model") or flag.parameter == "against"
        if flag.parameter not in sections:
            title = f"{flag.parameter.replace('_', ' ')} options"
            sections[flag.parameter] = parser.add_argument_group(title)
        if repeats:  # such as a judge beside the main model
            prefix = flag.parameter.removesuffix("_model").replace("_", "-")
            what = "a model to compare with" if prefix == "against" else f"a separate {prefix}"
            note = f"{what}; --{prefix}-base-url and the like work as above"
            settings["help"] = note if flag.name == flag.parameter else argparse.SUPPRESS
        spelling = flag.name if flag.positional else "--" + flag.name.replace("_", "-")
        try:
            sections[flag.parameter].add_argument(spelling, **settings)
        except argparse.ArgumentError:
            raise SynthError(f"{target.__name__} must rename its option {spelling}.") from None


def argument_settings(flag: Flag) -> dict[str, Any]:
    types = list(_alternatives(flag.info.annotation))
    origins = {get_origin(t) or t for t in types}
    required = flag.info.is_required()
    default = None if required else flag.info.get_default(call_default_factory=True)
    shown = " ".join(map(str, default)) if isinstance(default, list | tuple) else default
    note = "" if shown is None or shown is False or shown in ("", {}) else f" (default: {shown})"
    settings: dict[str, Any] = {"help": f"{flag.info.description or ''}{note}".replace("%", "%%")}
    if not flag.positional:
        settings["required"] = required and not flag.group
    if bool in origins:
        return settings | {"action": argparse.BooleanOptionalAction if default else "store_true"}
    if dict in origins:
        as_text = any(get_args(t) == (str, str) for t in types)
        action = _TextPairs if as_text else _Pairs
        return settings | {"action": action, "nargs": "+", "metavar": "KEY=VALUE"}
    choices = [str(choice) for t in types for choice in _choices(t)]
    kinds = [name for kind, name in _PLACEHOLDERS.items() if kind in origins]
    own_name = flag.name.split("_")[-1].upper()
    kinds = [] if own_name in _NAME_OR_PATH else kinds
    settings["metavar"] = "|".join(choices) or (
        kinds[0] if kinds and not flag.positional else own_name
    )
    if flag.field == "base_url":
        return settings | {"action": _Addresses, "metavar": "URL..."}
    if origins & {list, tuple, Sequence}:
        settings["nargs"] = "*" if flag.positional and not required else "+"
        settings["action"] = "store" if flag.positional else "extend"
    elif flag.positional and not required:
        settings["nargs"] = "?"
    return settings


def _alternatives(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) in (None, Literal, list, tuple, dict, Sequence, os.PathLike):
        yield annotation
    else:
        for argument in get_args(annotation):
            yield from _alternatives(argument)


def _choices(annotation: Any) -> Sequence[Any]:
    if inspect.isclass(annotation) and issubclass(annotation, Enum):
        return [member.value for member in annotation]
    return get_args(annotation) if get_origin(annotation) is Literal else ()


class _Addresses(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, value: Any, option: str | None = None) -> None:
        vars(namespace).setdefault(self.dest, []).append(value)


class _Pairs(argparse.Action):
    """Collects KEY=VALUE words, whose values may be JSON, or whole JSON objects."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: str | None = None) -> None:
        pairs = vars(namespace).setdefault(self.dest, {})
        for word in values:
            key, equals, value = word.partition("=")
            if not isinstance(given := _Pairs.convert(word), dict):
                if not equals:
                    raise SynthError(f"{option} takes KEY=VALUE pairs or a JSON object.")
                given = {key: self.convert(value)}
            for key, value in given.items():
                if pairs.setdefault(key, value) != value:
                    raise SynthError(f"{option} gives '{key}' twice. Remove one.")

    @staticmethod
    def convert(value: str) -> Any:
        try:
            return json.loads(value.lower() if value in ("True", "False") else value)
        except ValueError:
            return value


class _TextPairs(_Pairs):
    @staticmethod
    def convert(value: str) -> Any:
        return value
