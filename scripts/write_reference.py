"""Writes docs/commands.md from the commands' options, and docs/rules.md from their rules."""

import inspect
import re
from pathlib import Path

from synth.app.cli.help import meaning, spelling
from synth.app.commands import COMMANDS, find_command
from synth.checks.rules.catalog import SENTENCES
from synth.checks.rules.filter_rules import RULES
from synth.core.options import flags, spelled
from synth.methods.built_in import BUILT_IN
from synth.methods.strategy import Strategy
from synth.training.evaluation.tested_models import Models

DOCS = Path(__file__).parents[1] / "docs"
INTRODUCTION = """# Command reference

`synth COMMAND --help-all` gives the same. In [Python](python.md) and in [recipes](recipes.md), an
option's name has underscores. `scripts/write_reference.py` writes this page.
"""
ABOUT_RULES = """# Rules

`--skip NAME` turns one off, in `filter` or a strategy. A cut-off, empty or malformed reply is
always dropped. The [report](report.md) explains every other reason. `scripts/write_reference.py`
writes this page.
"""


def table(options):
    rows = ["| Option | Meaning |", "|---|---|"]
    for flag in options:
        required = " (required)" if flag.info.is_required() else ""
        cells = (f"`{spelling(flag)}`", meaning(flag) + required)
        rows.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(rows) if options else ""


def reference():
    groups = {}

    def section(heading, target, inherited=()):
        options = [flag for flag in flags(target) if flag.name not in inherited]
        grouped = (x for x in reversed(options) if x.group and x.group is not Models)
        shared = {flag.group: flag.parameter for flag in grouped}
        shared |= {flag.group: "model" for flag in options if flag.parameter == "model"}
        for group, parameter in shared.items():
            groups.setdefault(group, [flag for flag in options if flag.parameter == parameter])
        names = sorted(group.__name__.lower() for group in shared)
        links = ", ".join(f"[{name}](#{name}-options)" for name in names)
        roles = ", ".join(f"`{spelled(flag.name)}`" for flag in options if flag.is_role)
        also = links and f"Also the {links} options{roles and f', and {roles}'}."
        own = table([flag for flag in options if not flag.group])
        about = inspect.getdoc(target).partition("\n")[0]
        return "\n\n".join(filter(None, [heading, about, own, also])) + "\n"

    parts = [INTRODUCTION]
    for name in COMMANDS:
        parts.append(section(f"## synth {name}", find_command(name)))
        if name == "generate":
            parts.append(f"### Every strategy\n\n{table(flags(Strategy))}\n")
            for title, strategy in BUILT_IN.items():
                parts.append(section(f"### {title}", strategy, Strategy.model_fields))
    parts += [f"## {group.__name__} options\n\n{table(own)}\n" for group, own in groups.items()]
    return "\n".join(parts)


def rules():
    users = {}
    named = {"filter": RULES} | {name: method.rules for name, method in BUILT_IN.items()}
    for user, names in named.items():
        for name in names:
            users.setdefault(name, []).append(user)
    rows = ["| Rule | Why a row is dropped | In |", "|---|---|---|"]
    for name in sorted(users):
        sentence = re.sub(r"(<\w+>|--[a-z-]+)", r"`\1`", SENTENCES[name])
        rows.append(f"| `{name}` | {sentence} | {', '.join(users[name])} |")
    return "\n".join([ABOUT_RULES, *rows, ""])


PAGES = {"commands.md": reference, "rules.md": rules}

if __name__ == "__main__":
    for name, written in PAGES.items():
        (DOCS / name).write_text(written(), "utf-8")
