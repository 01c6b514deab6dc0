"""Writes the parts of the docs that come from the source.

python scripts/write_reference.py > docs/commands.md     from the commands' options
python scripts/write_reference.py --rules                the rule tables in docs/, in place

A rule table follows a line such as `<!-- rules: self-qa -->`, which names a method, `filter`, or
the reasons themselves.
"""

import inspect
import re
import sys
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
RULE_TABLE = re.compile(r"^(<!-- rules: (.+) -->)\n(?:\n?\|.*\n)*", re.M)
INTRODUCTION = """# Command reference

`synth COMMAND --help-all` gives the same. In [Python](python.md) and in [recipes](recipes.md), an
option's name has underscores. `python scripts/write_reference.py > docs/commands.md` writes this
page.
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


def rule_table(found):
    groups = {name: method.rules for name, method in BUILT_IN.items()} | {"filter": RULES}
    names = [name for word in found[2].split() for name in groups.get(word, [word])]
    sentences = {name: re.sub(r"(<\w+>|--[a-z-]+)", r"`\1`", SENTENCES[name]) for name in names}
    rows = "".join(f"| `{name}` | {sentence} |\n" for name, sentence in sentences.items())
    return f"{found[1]}\n\n| Reason | Meaning |\n|---|---|\n{rows}"


def outdated_pages():
    """The new text of each page whose rule tables differ from the catalog."""
    pages = {page: page.read_text("utf-8") for page in sorted(DOCS.glob("*.md"))}
    written = {page: RULE_TABLE.sub(rule_table, text) for page, text in pages.items()}
    return {page: text for page, text in written.items() if text != pages[page]}


if __name__ == "__main__":
    if sys.argv[1:] == ["--rules"]:
        for page, text in outdated_pages().items():
            page.write_text(text, "utf-8")
    else:
        print(reference(), end="")
