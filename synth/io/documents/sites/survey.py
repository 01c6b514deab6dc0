"""Looks over an input's pages before they are read, for the files that they include."""

import importlib
import os
import re
from collections.abc import Iterable, Sequence
from glob import has_magic
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from synth.core.errors import InputChanged
from synth.core.input_log import note_input
from synth.core.options import Source, as_list
from synth.core.records import Document
from synth.io.documents.formats import is_page, module_for
from synth.io.documents.reading import Reading
from synth.io.documents.sites.page import Findings, Page
from synth.io.text import open_text

# A page with none of these needs no other file, so it is parsed only once.
_MAY_INCLUDE = re.compile(
    r"""8<-|<<<|\{[*!%]|include(?:::|\})|[@#_]include|from +["']|file[=:]|:url:|^::: *\w+\.?\w*$"""
    r"|(?:\.\. |\{)(?:auto|doxygen|click|argparse)",
    re.M,
)


class Survey(NamedTuple):
    items: list[Path | str]  # those to read: not the files that a page shows as part of itself
    folders: list[Path]  # where includes may lie
    included: list[Path]


def read_page(module: str, path: Path, folders: Sequence[Path], reading: Reading) -> Document:
    """With no `folders`, the page's own is the input."""
    return _read(module, _page(path, folders or [path.parent.resolve()], reading))


def _page(path: Path, folders: Sequence[Path], reading: Reading) -> Page:
    with open_text(path) as file:
        text = file.read(reading.max_bytes + 1)
    reading.check_size(len(text))
    return Page(text, path, folders, reading)


def _read(module: str, page: Page) -> Document:
    document: Document = importlib.import_module(f"synth.io.documents.{module}").read(page)
    return document


def survey(items: list[Path | str], source: Source, reading: Reading | None) -> Survey:
    """`items` are those of `source`. The command's summary is told what cannot be included."""
    folders = list(dict.fromkeys(_folders(source)))
    pages = dict.fromkeys(x for x in items if isinstance(x, Path) and is_page(x))
    asked = ((x.resolve(), _findings(x, folders, reading or Reading())) for x in pages)
    findings = {path: found for path, found in asked if found}
    if not findings:
        return Survey(items, folders, [])
    # A page of which only a part is shown elsewhere is still a page.
    shown = {
        path: found.whole | {x for x in found.in_part if not is_page(x)}
        for path, found in findings.items()
    }
    anywhere, parts, kept = set[Path]().union(*shown.values()), set[Path](), set[Path]()
    for path in sorted(
        shown, key=anywhere.__contains__
    ):  # of two that include each other, one stays
        if path not in parts:
            kept.add(path)
            parts |= shown[path] - kept
    _note([found for path, found in findings.items() if path in kept])
    left = [x for x in items if not (isinstance(x, Path) and x.resolve() in parts)]
    if count := len(items) - len(left):
        note_input("Files read as part of the pages that include them: {}.", [f"{count:,}"])
    included = set[Path]().union(*(x.whole | x.in_part for x in findings.values()))
    return Survey(left, folders, sorted(included))


def _folders(source: Source) -> Iterable[Path]:
    """Each folder that is named, that holds a named file, or in which a glob starts."""
    for location in (x for x in as_list(source) if isinstance(x, str | os.PathLike)):
        path = Path(os.path.expanduser(location))  # noqa: PTH111 (Path's raises on an unknown user)
        if path.exists():
            yield (path if path.is_dir() else path.parent).resolve()
        elif has_magic(str(path)):
            yield Path(*takewhile(lambda part: not has_magic(part), path.parts)).resolve()


def _findings(path: Path, folders: list[Path], reading: Reading) -> Findings | None:
    try:
        reading.check_size(path.stat().st_size)
        page = _page(path, folders, reading)
        module = module_for(path)
        if not (_MAY_INCLUDE.search(page.text) or module == "sites.asciidoc"):  # see antora.yml
            return None
        _read(module, page)
    except InputChanged:
        raise
    except Exception:  # reading it will make a rejection of the same fault
        return None
    return page.findings


def _note(findings: list[Findings]) -> None:
    if missing := [one for found in findings for one in found.missing]:
        files = {os.path.normpath(page.parent / address) for address, page, _ in missing}
        note_input(
            f"Includes not found inside the input folder: {len(missing):,}. Files that they name: "
            f"{len(files):,}. Give a folder that holds both the pages and those files. "
            "The first: {}.",
            [
                f"{address} ({page}, line {line})"
                for address, page, line in list(dict.fromkeys(missing))[:3]
            ],
        )
    if generated := [one for found in findings for one in found.generated]:
        note_input(
            f"Parts that the site's build writes from source code, and that are left out: "
            f"{len(generated):,}. Give the built HTML to have them. The first: {{}}.",
            generated[:3],
        )
