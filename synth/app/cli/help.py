"""What --help and --help-all print."""

import shutil
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from os import PathLike
from typing import Literal, get_args, get_origin

from synth.core.command import Command
from synth.core.options import Flag, Mark, spelled

_PLACEHOLDERS = {int: "N", float: "X", PathLike: "PATH"}
_COLUMN, _WIDEST = 26, 100


def help_text(name: str, command: type[Command], given: Mapping[str, str], in_full: bool) -> str:
    """The command's purpose, an example, and its own options, or `in_full` all of them."""
    about, example = command.help_with(given)
    sections: dict[str, list[tuple[str, str]]] = {"options": []}
    required_first = sorted(command.flags_with(given), key=lambda x: not x.info.is_required())
    for flag in required_first:
        if flag.name in given and not flag.names_files:  # it is in the usage line
            continue
        if flag.is_role:
            sections.setdefault("further models", []).append((spelling(flag), meaning(flag)))
        elif not flag.is_of_role and (in_full or not flag.is_common):
            title = f"{flag.parameter} options".strip() if in_full else "options"
            sections.setdefault(title, []).append((spelling(flag), meaning(flag)))
    if in_full and (rules := command.rules_with(given)):
        sections["rules for --skip"] = list(rules.items())
    parts = [f"usage: {usage(name, command, given)}", about]
    if example:
        parts.append(f"example: synth {name} {example}")
    parts += ["\n".join([f"{title}:", *_rows(rows)]) for title, rows in sections.items()]
    if in_full and "further models" in sections:
        parts.append("A further model takes the model options under its name: --judge-base-url.")
    elif not in_full and any(flag.is_common for flag in required_first):
        parts.append("--help-all adds the options that many commands share, and any rules.")
    return "\n\n".join(filter(None, parts))


def usage(name: str, command: type[Command], given: Mapping[str, str]) -> str:
    needed = [flag for flag in command.flags_with(given) if flag.info.is_required()]
    needed.sort(key=lambda flag: not flag.has(Mark.POSITIONAL))
    words = [spelling(x) if x.names_files else given.get(x.name, spelling(x)) for x in needed]
    return " ".join(["synth", name, *words, "[options]"])


def spelling(flag: Flag) -> str:
    """The flag with a placeholder for its value, as in `--n N`."""
    dots = "..." if flag.takes_many or dict in flag.types else ""
    if flag.has(Mark.POSITIONAL):
        return flag.name.upper() + dots
    name = spelled(flag.name)
    if bool in flag.types:
        return f"{name}, --no-{name[2:]}" if flag.default is not False else name
    return f"{name} {_placeholder(flag)}{dots}"


def meaning(flag: Flag) -> str:
    """The flag's description, with its default."""
    if flag.is_role:
        return flag.group_description or ""
    default = flag.default
    shown = " ".join(map(str, default)) if isinstance(default, list | tuple) else default
    note = "" if shown is None or shown is False or shown in ("", {}) else f"(default: {shown})"
    return " ".join(f"{flag.info.description or ''} {note}".split())


def _placeholder(flag: Flag) -> str:
    if dict in flag.types:
        return "KEY=VALUE"
    choices: list[object] = []
    for kind in flag.alternatives:
        if get_origin(kind) is Literal:
            choices += get_args(kind)
        elif isinstance(kind, type) and issubclass(kind, Enum):
            choices += [member.value for member in kind]
    named = [] if flag.has(Mark.NAME_OR_PATH) else _PLACEHOLDERS.items()
    plain = next((word for kind, word in named if kind in flag.types), None)
    return "|".join(map(str, choices)) or plain or flag.name.split("_")[-1].upper()


def _rows(rows: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Each name with its sentence, which starts in one column unless the name is too long."""
    width = min(shutil.get_terminal_size((_WIDEST, 24)).columns, _WIDEST)
    for name, sentence in rows:
        start = f"  {name}  ".ljust(_COLUMN)
        wrapped = textwrap.wrap(
            sentence, width, initial_indent=start, subsequent_indent=" " * _COLUMN,
            break_on_hyphens=False, break_long_words=False,
        )  # fmt: skip
        yield from wrapped or [start.rstrip()]
