"""What Sphinx shows for a directive or a role, in reStructuredText or MyST."""

import csv
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from textwrap import dedent

from synth.io.documents.formulas import delimited, scripted
from synth.io.documents.html import whole_page
from synth.io.documents.sites.excerpts import marked_off, numbered_lines, python_object
from synth.io.documents.sites.page import Page
from synth.io.documents.writing import (
    NOTICES,
    backticked,
    code_block,
    label,
    labelled,
    notice,
    paragraphs,
)
from synth.io.tables.table_text import table_as_text

_CODE = {"code", "code-block", "sourcecode", "code-cell", "ipython", "prompt", "code-tab"}
_CODE_IN = {
    **dict.fromkeys(("doctest", "testcode", "plot", "jupyter-execute"), "python"),
    **dict.fromkeys(("testoutput", "parsed-literal", "productionlist"), "text"),
    **{name: name for name in ("mermaid", "graphviz", "uml")},
}
_UNSEEN = {
    *("toctree", "contents", "index", "meta", "image", "highlight", "currentmodule", "sectnum"),
    *("default-role", "default-domain", "role", "testsetup", "testcleanup", "todo", "todolist"),
    *("sectionauthor", "moduleauthor", "codeauthor", "tabularcolumns", "program", "title"),
    *("target-notes", "header", "footer", "video", "youtube", "namespace"),
}
# Their argument is for layout, or names a picture.
_FRAMES = {
    *("container", "rst-class", "cssclass", "only", "ifconfig", "figure", "figure-md", "grid"),
    *("module", "hlist", "div", "tabs", "tab-set", "tab-set-code", "card-carousel"),
}
_VERSIONS = {
    "versionadded": "Added in version",
    "versionchanged": "Changed in version",
    "versionremoved": "Removed in version",
    "deprecated": "Deprecated since version",
}
_SIGNATURES = {
    *("function", "class", "method", "attribute", "data", "exception", "property", "decorator"),
    *("classmethod", "staticmethod", "option", "cmdoption", "envvar", "describe", "object"),
    *("confval", "type", "macro", "member", "var", "struct", "enum"),
}
_WORD_ROLES = {
    *("ref", "doc", "term", "numref", "download", "guilabel", "menuselection", "abbr", "dfn"),
    *("emphasis", "strong", "title", "title-reference", "t", "cite", "eq"),
}
_OPTION = re.compile(r":([\w-]+):(?: +(.*))?")
_TITLED = re.compile(r"(.*\S)\s+<([^<>]+)>", re.S)


@dataclass
class Directive:
    name: str  # without its domain, such as py:
    argument: str
    options: dict[str, str]
    body: str
    skipped: int = 0  # lines of options before the body

    @classmethod
    def of(cls, name: str, argument: str, lines: Sequence[str]) -> "Directive":
        """`lines` are those after the first: more of the argument, options, and then the body."""
        domain, _, name = name.lower().rpartition(":")
        if domain and not name.startswith(("module", "currentmodule", "namespace")):
            name, argument = (
                "describe",
                f"{name.upper()} {argument}" if domain == "http" else argument,
            )
        options: dict[str, str] = {}
        at = 0
        for line in lines:
            if option := _OPTION.fullmatch(line.strip()):
                options[option[1]] = option[2] or ""
            elif options and line.startswith(" ") and line.strip():
                options[next(reversed(options))] += f" {line.strip()}"
            else:
                break
            at += 1
        return cls(name, argument.strip(), options, "\n".join(lines[at:]), at)

    @property
    def holds_markup(self) -> bool:
        """Whether its body is to be parsed like the page."""
        raw = (_CODE, _CODE_IN, _UNSEEN, ("math", "raw", "csv-table", "autosummary"))
        return not any(self.name in names for names in raw)

    @property
    def is_for_print(self) -> bool:
        """As `only:: latex` is."""
        is_for_web = re.search(r"(?<!not )html|not (?:latex|man|epub|text)", self.argument)
        return (
            self.name == "only"
            and not is_for_web
            and bool(re.search("html|latex|man|epub|text", self.argument))
        )

    def excerpt(self, text: str) -> str | None:
        """The part of an included file that its options ask for."""
        get = self.options.get
        if get("pyobject") and (text := python_object(text, self.options["pyobject"]) or "") == "":
            return None
        if (first := get("start-line", "0")).isdecimal() and (
            last := get("end-line", "0")
        ).isdecimal():
            text = "\n".join(text.split("\n")[int(first) : int(last) or None])
        start, end = (
            _unquoted(get(f"{edge}-at") or get(f"{edge}-{word}", ""))
            for edge, word in (("start", "after"), ("end", "before"))
        )
        part = marked_off(text, start, end, ("start-at" in self.options, "end-at" in self.options))
        return numbered_lines(part, self.options["lines"]) if part and get("lines") else part

    @property
    def includes_markup(self) -> bool:
        return self.name == "include" and self.options.keys().isdisjoint(("literal", "code"))


def shown(directive: Directive, body: str, inline: Callable[[str], str], page: Page) -> str:
    """A directive as Markdown. `body` is that already, and `inline` makes it of a line."""
    name, argument, options = directive.name, directive.argument, directive.options
    if name in _UNSEEN or "hide" in options or directive.is_for_print:
        return ""
    if name in _CODE or name in _CODE_IN or name in ("literalinclude", "include"):
        return _code(directive, inline(options.get("caption", "")), page)
    if name == "math":
        return delimited(f"{argument}\n{directive.body}".strip(), is_block=True)
    if name == "raw":
        return whole_page(directive.body, page.reading) if "html" in argument else ""
    if name == "csv-table":
        return labelled(inline(argument), _csv_table(directive, inline, page))
    if name.startswith(("auto", "doxygen")) or name in ("click", "argparse"):
        page.note_generated(argument or name)
        return body and labelled(backticked(argument), body)
    if name in _FRAMES:
        return body
    if name in _VERSIONS:
        version, _, rest = argument.partition(" ")
        opening, text = f"{_VERSIONS[name]} {version}", paragraphs([inline(rest), body])
        return (
            f"{opening}: {text}"
            if text[:1].isalpha()
            else labelled(opening, text)
            if text
            else f"{opening}."
        )
    if name in NOTICES:
        return labelled(notice(name), paragraphs([inline(argument), body]))
    if name in _SIGNATURES:
        facts = (
            f"{key.title()}: {inline(options[key])}"
            for key in ("type", "default", "value")
            if options.get(key)
        )
        return paragraphs([label(backticked(argument)), *facts, body])
    return labelled(inline(argument), body)


def _code(directive: Directive, title: str, page: Page) -> str:
    name, options, code = directive.name, directive.options, directive.body
    language, _, tab = directive.argument.partition(" ")
    if name.endswith("include"):
        if not (found := page.include(directive.argument, directive.excerpt)):
            return ""
        language = options.get("language") or options.get("code") or found.path.suffix[1:]
        code = dedent(found.text) if options.keys() & {"dedent", "pyobject"} else found.text
        code = "\n".join([options.get("prepend", ""), code.strip("\n"), options.get("append", "")])
    title = title or (tab or language if name == "code-tab" else "")
    return code_block(code, _CODE_IN.get(name, language.replace("none", "text")), title)


def _csv_table(directive: Directive, inline: Callable[[str], str], page: Page) -> str:
    options, text = directive.options, directive.body
    if address := options.get("file") or options.get("url"):
        text = found.text if (found := page.include(address)) else ""
    delimiter = {"tab": "\t", "space": " "}.get(named := options.get("delim") or ",", named[0])
    rows = [*csv.reader([options.get("header", "")], skipinitialspace=True)]
    rows += csv.reader(text.splitlines(keepends=True), delimiter=delimiter, skipinitialspace=True)
    cells = [list(map(inline, row)) for row in rows if any(row)]
    return table_as_text(cells, page.reading.table_form) if cells and text.strip() else ""


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] in "\"'" else text


def role_text(role: str, text: str, titles: dict[str, str]) -> str:
    """What a role shows. `titles` are the page's sections by their labels."""
    role = role.lower().rpartition(":")[2]
    if role == "math":
        return delimited(text, is_block=False)
    if role in ("sup", "superscript", "sub", "subscript"):
        return scripted(text, "^" if role.startswith("sup") else "_")
    if role in ("code", "literal", "samp", "file", "kbd", "command", "regexp"):
        return backticked(text)
    if role.startswith(("octicon", "fa", "material-")):
        return ""
    if titled := _TITLED.fullmatch(text):
        return titled[1] if role in _WORD_ROLES or " " in titled[1] else backticked(titled[1])
    if role in ("pep", "rfc"):
        return f"{role.upper()} {text.partition('#')[0]}"
    if role in ("issue", "pr", "gh"):
        return f"#{text}"
    if role in ("ref", "doc", "numref"):
        name = text.removesuffix("/index").rpartition("/")[2].rpartition(":")[2]
        return titles.get(text.lower()) or re.sub("[-_]+", " ", name).strip()
    if role in _WORD_ROLES or role.startswith("bdg"):
        return re.sub(r"&(?=\w)", "", text).replace("-->", "→")
    name = text.rpartition(".")[2].lstrip("~") if text.startswith("~") else text.lstrip("!.")
    return backticked(f"{name}()" if role in ("func", "meth") and not name.endswith(")") else name)
