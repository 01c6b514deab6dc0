"""Prints docs/commands.md from the commands' signatures."""

import inspect

from synth.cli.arguments import argument_settings
from synth.commands import COMMANDS
from synth.methods.built_in import BUILT_IN
from synth.methods.strategy import Strategy
from synth.options import flags

INTRODUCTION = """# Command reference

`synth COMMAND --help` gives the same. In [Python](python.md) and in [recipes](recipes.md), an
option's name has underscores. `python scripts/write_reference.py > docs/commands.md` writes this
page.
"""


def table(options):
    rows = ["| Option | Meaning |", "|---|---|"]
    for flag in options:
        settings = argument_settings(flag)
        name = "" if flag.positional else "--" + flag.name.replace("_", "-")
        name += f", --no-{name[2:]}" * (flag.info.default is True)
        usage = f"{name} {settings.get('metavar', '')}{'...' * ('nargs' in settings)}".strip()
        meaning = " ".join(settings["help"].replace("%%", "%").split())
        required = " (required)" * flag.info.is_required()
        cells = (f"`{usage}`", meaning + required)
        rows.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(rows) if options else ""


def reference():
    groups = {}

    def section(heading, target, inherited=()):
        options = [flag for flag in flags(target) if flag.name not in inherited]
        shared = {flag.group: flag.parameter for flag in reversed(options) if flag.group}
        for group, parameter in shared.items():
            groups.setdefault(group, [flag for flag in options if flag.parameter == parameter])
        names = sorted(group.__name__.lower() for group in shared)
        links = ", ".join(f"[{name}](#{name}-options)" for name in names)
        judged = any(flag.name == "judge_model" for flag in options)
        also = links and f"Also the {links} options{', and `--judge-model`' * judged}."
        own = table([flag for flag in options if not flag.group])
        about = inspect.getdoc(target).partition("\n")[0]
        return "\n\n".join(filter(None, [heading, about, own, also])) + "\n"

    parts = [INTRODUCTION]
    for name, command in COMMANDS.items():
        parts.append(section(f"## synth {name}", command.load()))
        if name == "generate":
            parts.append(f"### Every strategy\n\n{table(flags(Strategy))}\n")
            for title, strategy in BUILT_IN.items():
                parts.append(section(f"### {title}", strategy, Strategy.model_fields))
    parts += [f"## {group.__name__} options\n\n{table(own)}\n" for group, own in groups.items()]
    return "\n".join(parts)


if __name__ == "__main__":
    print(reference(), end="")
