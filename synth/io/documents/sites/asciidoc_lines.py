"""AsciiDoc's preprocessor: attributes, conditions and includes, a line at a time."""

import operator
import re
from collections.abc import Iterator
from functools import partial
from textwrap import dedent

import yaml

from synth.io.documents.sites.excerpts import numbered_lines, regions
from synth.io.documents.sites.page import Excerpt, Page

ENTRY = re.compile(r":(!?)(\w[\w-]*)(!?):(?:[ \t]+(.*))?")
DELIMITER = re.compile(r"([-.=*_+/])\1{3,}|--|[|,:!]={3,}|`{3,}[\w, +#-]*")
_REFERENCE = re.compile(r"(\\?)\{(\w[\w-]*)\}")
_CONDITION = re.compile(r"(ifdef|ifndef|ifeval|endif)::([^\s\[]*)\[(.*)\]")
_COMPARISON = re.compile(r"(.*?)(==|!=|<=|>=|<|>)(.*)")
_OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_INCLUDE = re.compile(r"include::([^\s\[][^\[]*)\[(.*)\]")
_SETTING = re.compile(
    r"""\s*+(?:([\w-]++)\s*+=\s*+)?(?:"([^"]*+)"|'([^']*+)'|([^,]*+))\s*+(?:,|$)"""
)
_ANTORA = re.compile(r"(?:[^$]*?([\w-]*):)?(partial|example|page|attachment)\$")
_COMPONENT = "antora.yml"
_UNDERLINES = "=-~^+"
_BUILT_IN = {
    "empty": "",
    "blank": "",
    "sp": " ",
    "nbsp": " ",
    "zwsp": "",
    "wj": "",
    "deg": "°",
    "plus": "+",
    "pp": "++",
    "vbar": "|",
    "amp": "&",
    "lt": "<",
    "gt": ">",
    "startsb": "[",
    "endsb": "]",
    "caret": "^",
    "asterisk": "*",
    "tilde": "~",
    "backslash": "\\",
    "quot": '"',
    "backtick": "`",
    "apos": "'",
    "two-colons": "::",
    "two-semicolons": ";;",
    "cpp": "C++",
    "backend": "html5",
    "backend-html5": "",
    "basebackend-html": "",
    "asciidoctor": "",
    "docdir": ".",
    "partialsdir": "partials",
    "examplesdir": "examples",
    "leveloffset": "0",
}


class Attributes(dict[str, str]):
    """A document's variables, as they stand at the line that is being read."""

    def __init__(self, page: Page) -> None:
        super().__init__(_BUILT_IN)
        self._page = page
        if page.has(_COMPONENT) and (component := page.include(_COMPONENT)):
            for name, value in _component_attributes(component.text):
                self[name] = self.filled(value.removesuffix("@"))

    def enter(self, entry: re.Match[str]) -> None:
        name, value = entry[2].lower(), self.filled(entry[4] or "").strip()
        if name == "leveloffset":
            steps = int(value) if re.fullmatch(r"[+-]?\d{1,2}", value) else 0
            self[name] = str(steps + (int(self[name]) if value[:1] in ("+", "-") else 0))
        elif entry[1] or entry[3]:
            self.pop(name, None)
        else:
            self[name] = value

    def filled(self, text: str) -> str:
        """An attribute that is not set stays as it is written, as in Asciidoctor."""

        def value(found: re.Match[str]) -> str:
            new = found[0][1:] if found[1] else self.get(found[2].lower(), found[0])
            self._page.spend(len(new))
            return new

        return _REFERENCE.sub(value, text)


def _component_attributes(text: str) -> list[tuple[str, str]]:
    """What an Antora component sets for all of its pages."""
    try:
        attributes = yaml.load(text, yaml.BaseLoader)["asciidoc"]["attributes"].items()
    except (yaml.YAMLError, LookupError, TypeError, AttributeError):
        return []
    return [
        (name.lower(), x)
        for name, x in attributes
        if isinstance(x, str) and x not in ("false", "~")
    ]


def settings_of(text: str) -> dict[str, str]:
    """A list such as `source,ruby,subs="+attributes"`. Those without a name are "1", "2", ..."""
    found = _SETTING.findall(text[:2000])
    return {name or str(at): "".join(values).strip() for at, (name, *values) in enumerate(found, 1)}


def underlined_level(name: str, rule: str) -> int:
    """The level of a heading in the older form, on two lines, or 0 if these are none."""
    is_rule = len(rule) > 1 and rule[0] in _UNDERLINES and not rule.strip(rule[0])
    is_name = name[:1].isalnum() and not name.endswith((":", "："))
    return (
        _UNDERLINES.index(rule[0]) + 1
        if is_rule and is_name and abs(len(name) - len(rule)) < 2
        else 0
    )


def closing_of(delimiter: str) -> str:
    return delimiter[: len(delimiter) - len(delimiter.lstrip("`"))] or delimiter


class Preprocessor:
    """Attribute entries stay among the lines, so that the parser can follow them in its turn."""

    def __init__(self, page: Page) -> None:
        self._attributes = Attributes(page)
        self._conditions: list[bool] = []
        self._verbatim = ""  # the line that will close the block of code or comments that is open
        self._previous = ""

    def lines(self, page: Page) -> Iterator[str]:
        source = iter(page.text.removesuffix("\n").split("\n"))
        for line in source:
            bare = line.rstrip()
            if self._verbatim[:1] != "/" and (condition := _CONDITION.fullmatch(bare)):
                line = bare = self._conditional(*condition.groups())
                if not line:
                    continue
            elif self._conditions and not self._conditions[-1]:
                continue
            if self._verbatim[:1] != "/" and (include := _INCLUDE.fullmatch(bare)):
                yield from self._included(page, include[1], include[2])
                continue
            if self._verbatim:
                self._verbatim = "" if bare == self._verbatim else self._verbatim
            elif entry := ENTRY.fullmatch(bare):
                parts = [bare]
                while parts[-1].endswith(" \\"):
                    parts[-1:] = parts[-1][:-2], next(source, "").strip()
                line = " ".join(parts)
                self._attributes.enter(ENTRY.fullmatch(line) or entry)
            elif DELIMITER.fullmatch(bare) and bare[0] in "-.+/`" and bare != "--":
                self._verbatim = "" if underlined_level(self._previous, bare) else closing_of(bare)
            self._previous = bare
            yield (
                line[1:]
                if line.startswith(("\\include::", "\\if", "\\endif::")) and "::" in line
                else line
            )

    def _conditional(self, kind: str, names: str, text: str) -> str:
        """Follow one directive. What it returns is the line to read in its place, if any."""
        if kind == "endif":
            del self._conditions[-1:]
            return ""
        if kind == "ifeval":
            holds = self._compares(self._attributes.filled(text))
        else:
            are_set = [name.lower() in self._attributes for name in re.split("[,+]", names)]
            holds = (all if "+" in names else any)(are_set) == (kind == "ifdef")
        holds = holds and self._conditions[-1:] != [False]
        if text and kind != "ifeval":
            return text if holds else ""
        self._conditions.append(holds)
        return ""

    @staticmethod
    def _compares(text: str) -> bool:
        if not (found := _COMPARISON.fullmatch(text)):
            return False
        left, right = (_REFERENCE.sub("", x).strip().strip("\"'") for x in (found[1], found[3]))
        try:
            return bool(_OPERATORS[found[2]](float(left), float(right)))
        except ValueError:
            return bool(_OPERATORS[found[2]](left, right))

    def _included(self, page: Page, address: str, written: str) -> Iterator[str]:
        settings = settings_of(self._attributes.filled(written))
        address = _ANTORA.sub(
            lambda x: f"{x[1] or '.'}/{x[2]}s/", self._attributes.filled(address)[:500]
        )
        excerpt: Excerpt | None = None
        if settings.get("lines"):
            excerpt = partial(numbered_lines, ranges=settings["lines"])
        elif tags := settings.get("tags") or settings.get("tag"):
            excerpt = partial(regions, wanted=re.split("[;,] *", tags))
        if not (found := page.include(address, excerpt)):
            return
        if "indent" in settings:
            found = found.with_text(dedent(found.text))
        offset = "" if self._verbatim else settings.get("leveloffset", "")
        before = self._attributes["leveloffset"]
        if offset:
            found = found.with_text(
                f":leveloffset: {offset}\n\n{found.text}\n\n:leveloffset: 0\n:leveloffset: {before}"
            )
        if found.path.suffix.lower() in (".adoc", ".asciidoc", ".txt", ".asc", ".ad"):
            yield from self.lines(found)
        else:
            yield from found.text.removesuffix("\n").split("\n")
