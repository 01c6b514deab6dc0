"""Describes the flags, functions and classes of `synth`, and picks those that a manual shows."""

import argparse
import dataclasses
import inspect
import re
import tempfile
from contextlib import chdir, suppress
from enum import Enum
from functools import cached_property
from pathlib import Path

from compatibility.stored_commands import run_synth
from mock_server import MockServer
from pydantic import BaseModel

import synth
from synth.app.cli.arguments import build_parser
from synth.app.cli.help import meaning, spelling
from synth.app.commands import find_command, split_name

REQUIRED = "required"  # the one list that may shrink and may not grow
# The keys of a description that say something of a name, and are no names themselves.
FACTS = {REQUIRED, "nargs", "adds up", "choices", "default", "position", "is async", "*", "**"}
FACTS |= {"bases", "members", "abstract", "fields", "constructor"}
NO_SUCH_NAME = "0"  # it resembles no name, so the error lists them all


def describe():
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        Path("in.txt").write_text("Why is the sea salty?\n")
        commands, strategies = _choices(NO_SUCH_NAME), _choices("generate", NO_SUCH_NAME)
        commands += [f"generate {name}" for name in strategies]
        exported = {name: getattr(synth, name) for name in dir(synth) if name[0] != "_"}
        return {
            "flags": {name: _flags(name) for name in commands},
            "strategy options": _strategy_options(strategies),
            "names": _names(strategies),
            "exports": {name: _exported(value) for name, value in exported.items()},
            "objects": {name: _members(value) for name, value in _handed_out().items()},
        }


def shown_in(checkout, surface):
    """`surface` with only the names that stand as code in the manual of `checkout`."""
    pages = [checkout / "README.md", *(checkout / "docs").glob("*.md")]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    code = " ".join(re.findall(r"```.*?```|`[^`\n]+`|^    [^\n]+", text, re.S | re.M))
    words = re.findall(r"[\w-]+", re.sub(r" # .*", "", code))
    shown = {_plain_name(word) for word in words}
    shown |= {name.removeprefix("train_") for name in shown}  # the fields of `Rounds`
    # The manual lists a model's options once, and says that each role takes them.
    roles = [name.removesuffix("model") for name in shown if name.endswith("_model")]
    shown |= {role + name for role in [*roles, "against_"] for name in shown}

    def pruned(value):
        if isinstance(value, dict):
            return {key: pruned(inner) for key, inner in value.items() if is_shown(key)}
        return value

    def is_shown(key):
        if key in FACTS or key.startswith(("argument ", "__")):
            return True
        return all(_plain_name(word) in shown for word in key.split())

    return {section: pruned(names) for section, names in surface.items()}


def _plain_name(word):
    """The same for a flag, its keyword argument and its class."""
    return word.strip("-").replace("-", "_").lower()


def broken_promises(old, new, place=""):
    """One line for each thing in the description `old` that `new` lacks or has changed."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key == "choices" and key not in new and place.endswith("/--lang"):
                continue  # it takes any language, and test_every_strategy gives it these
            if key not in new:
                yield f"{place}/{key} is gone"
            elif key == REQUIRED:
                yield from (f"{place} requires {name}" for name in new[key] if name not in value)
            else:
                yield from broken_promises(value, new[key], f"{place}/{key}")
    elif isinstance(old, list) and isinstance(new, list):
        yield from (f"{place} lacks {item}" for item in old if item not in new)
    elif old != new:
        yield f"{place} was {old}, and is {new}"


def _choices(*words):
    """The names that the command line offers when it refuses one."""
    _, errors = run_synth(*words)
    listed = re.search(r"Choose from: (.*)\.", errors)
    assert listed, f"synth {' '.join(words)} lists no choices: {errors}"
    return listed[1].split(", ")


def _flags(title):
    name, words = split_name(title.split())
    command = find_command(name)
    given = command.positional(words)
    flags = {flag.name: flag for flag in command.flags_with(given)}
    actions = build_parser(name, command, given)._actions
    positional = [action for action in actions if not action.option_strings]
    described = {REQUIRED: []}
    for action in actions:
        facts = {"nargs": action.nargs, "adds up": isinstance(action, argparse._ExtendAction)}
        if "|" in (placeholder := spelling(flags[action.dest]).split()[-1]):
            facts["choices"] = placeholder.removesuffix("...").split("|")
        if default := re.search(r"\(default: (\S+)\)$", meaning(flags[action.dest])):
            facts["default"] = default[1]
        for flag in action.option_strings or [f"argument {positional.index(action) + 1}"]:
            described[flag] = facts
            if action.required:
                described[REQUIRED].append(flag)
    return described


def _strategy_options(names):
    """The keyword arguments of `synth.generate(NAME, ...)`."""

    def below(kind):
        return [kind, *(found for child in kind.__subclasses__() for found in below(child))]

    own = [kind for kind in below(synth.Strategy) if kind.__module__.startswith("synth.")]
    return {kind.name: _fields(kind) for kind in own if kind.name in names}


def _names(strategies):
    """The names that options take as values."""
    out = ["--out", "refused"]
    skip = [*out, "--skip", NO_SUCH_NAME]
    Path("steps.yaml").write_text(f"steps: ['{NO_SUCH_NAME}']")
    names = {
        "run": _choices("run", NO_SUCH_NAME, *out),
        "filter --skip": _choices("filter", "in.txt", *skip),
        "clean --recipe": _choices("clean", "in.txt", "--recipe", NO_SUCH_NAME, *out),
        "clean operators": _choices("clean", "in.txt", "--recipe", "steps.yaml", *out),
    }
    for recipe in names["clean --recipe"]:
        names[f"clean {recipe} --skip"] = _choices("clean", "in.txt", "--recipe", recipe, *skip)
    for strategy in strategies:
        required = _flags(f"generate {strategy}")[REQUIRED]
        inputs = [word for flag in required if flag[0] == "-" for word in (flag, "in.txt")]
        names[f"generate {strategy} --skip"] = _choices("generate", strategy, *inputs, *skip)
    return names


def _exported(value):
    if inspect.ismodule(value):
        return "module"
    if not inspect.isclass(value):
        return _signature(value)
    bases = [name for name in dir(synth) if _is_base(getattr(synth, name), value)]
    described = {"bases": bases, "members": _members(value)}
    described["abstract"] = {REQUIRED: sorted(getattr(value, "__abstractmethods__", ()))}
    if issubclass(value, BaseModel):
        described["fields"] = _fields(value)
    elif value is not synth.Work:  # only the runner makes one
        with suppress(ValueError):  # a plain exception has no signature
            described["constructor"] = _signature(value)
    return described


def _is_base(base, kind):
    return inspect.isclass(base) and base is not kind and issubclass(kind, base)


def _members(thing):
    """Of a class or an object, without what a library's base class gives it."""
    kind = thing if inspect.isclass(thing) else type(thing)
    foreign = [base for base in kind.__mro__ if not base.__module__.startswith("synth.")]
    inherited = {name for base in foreign for name in dir(base)} | {"model_config"}
    names = {name for name in dir(thing) if name[0] != "_"} - inherited
    names |= set(getattr(kind, "model_fields", ()))
    names |= {name for name in ("__fspath__", "__iter__") if name in vars(kind)}
    described = {}
    for name in sorted(names):
        member = getattr(kind, name, None)
        if inspect.isroutine(member) and not isinstance(member, cached_property):
            described[name] = _signature(member)
        else:
            described[name] = {}  # a field, a property or an attribute: all read the same
    return described


def _fields(model):
    described = {REQUIRED: []}
    for name, field in model.model_fields.items():
        if field.is_required():
            described[name] = {}
            described[REQUIRED].append(name)
        else:
            described[name] = {
                "default": repr(_plain(field.get_default(call_default_factory=True)))
            }
    return described


def _signature(function):
    described = {REQUIRED: [], "is async": inspect.iscoroutinefunction(function)}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        name, facts = parameter.name, {}
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            described["*" if parameter.kind is parameter.VAR_POSITIONAL else "**"] = {}
            continue
        if parameter.kind is parameter.POSITIONAL_ONLY:
            name = f"argument {position + 1}"
        elif parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            facts["position"] = position
        if parameter.default is parameter.empty:
            described[REQUIRED].append(name)
        else:
            facts["default"] = repr(_plain(parameter.default))
        described[name] = facts
    return described


def _plain(value):
    """As JSON has it. A nested object counts by its type: its fields are described with it."""
    if isinstance(value, Enum):
        return value.value
    if inspect.isclass(value):
        return value.__name__
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return type(value).__name__
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


def _handed_out():
    """Objects that a program gets without naming their class."""
    found = {}

    class Probe(synth.Strategy):
        name = "probe"
        prompts = {"ask": "Why?"}  # noqa: RUF012

        def items(self):
            return ["one"]

        async def make(self, item, work):
            found.update({"work": work, "reply": await work.reply("ask")})
            work.keep(synth.Example.of("Why?", found["reply"].text))

    found["dry run"] = synth.generate(Probe, out="run", dry_run=True)
    server = MockServer(lambda body: "Because.")
    try:
        run = synth.generate(Probe, out="run", model=synth.Model(base_url=server.url))
    finally:
        server.close()
    manifest = run.manifest
    found |= {"run": run, "manifest": manifest, "meta": next(run.records()).meta}
    found |= {"counts": manifest.counts, "usage": manifest.usage}
    return found | {"draft": synth.Draft("Text."), "reject": synth.Reject("reason")}
