"""The block of YAML or TOML settings that opens a page of Markdown."""

import re
import tomllib
from typing import NamedTuple

from synth.text.blocks import ANCHOR

_COMMENTS = r"(?:[ \t]*+(?:#.*+)?\r?\n){0,20}+"
_BLOCK = re.compile(
    rf"""---[ \t]*\r?\n(?P<yaml>{_COMMENTS}["']?[\w.-]+["']? ?:.*\n(?:.*\n){{0,500}}?)"""
    r"(?:---|\.\.\.)[ \t]*\r?(?:\n|\Z)"
    rf"|\+\+\+[ \t]*\r?\n(?P<toml>{_COMMENTS}(?:\[|[\w.-]+ *=).*\n(?:.*\n){{0,500}}?)"
    r"\+\+\+[ \t]*\r?(?:\n|\Z)"
)
_TITLE_LINE = re.compile(r"^title *[:=](.+)", re.M)


class FrontMatter(NamedTuple):
    title: str
    end: int  # where the page's text starts


def front_matter(text: str) -> FrontMatter:
    """An empty title and 0, if the text has none."""
    if not (block := _BLOCK.match(text)):
        return FrontMatter("", 0)
    import yaml

    try:
        if block["toml"]:
            title = str(tomllib.loads(block["toml"]).get("title", ""))
        else:  # nodes, since building the values would follow every alias
            root = yaml.compose(block["yaml"], yaml.BaseLoader)
            pairs = root.value if isinstance(root, yaml.MappingNode) else []
            titles = (value.value for key, value in pairs if key.value == "title")
            title = next((x for x in titles if isinstance(x, str)), "")
    except (ValueError, RecursionError, yaml.YAMLError):  # such as "title: Step 1: Unpack"
        title = line[1].strip().strip("\"'") if (line := _TITLE_LINE.search(block[0])) else ""
    return FrontMatter(ANCHOR.sub("", " ".join(title.split())).strip(), block.end())
