"""A page's source, and the one way in which it reaches another file."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from synth.core.errors import InputChanged, SynthError
from synth.core.records import Reject
from synth.io.documents.plain import decode
from synth.io.documents.reading import Reading
from synth.io.text import open_bytes

Excerpt = Callable[[str], str | None]  # the wanted part of a file, or None if it has no such part
_MOST_INCLUDES, _MOST_INCLUDED_BYTES, _DEEPEST = 5_000, 10_000_000, 30


@dataclass
class Findings:
    """What a page asked for, itself or through the files that it includes."""

    whole: set[Path] = field(default_factory=set)
    in_part: set[Path] = field(default_factory=set)
    missing: list[tuple[str, Path, int]] = field(default_factory=list)  # address, page and line
    generated: list[str] = field(default_factory=list)  # what only the site's build can write
    count: int = 0
    size: int = 0


@dataclass(frozen=True)
class Page:
    text: str
    path: Path
    folders: Sequence[Path]  # the input's, with links resolved
    reading: Reading
    findings: Findings = field(default_factory=Findings)
    above: tuple["Page", ...] = ()  # the pages that include it

    def include(self, address: str, excerpt: Excerpt | None = None) -> "Page | None":
        """The file at `address`. None, and a finding, if the input's folders do not have it."""
        self.findings.count += 1
        if (path := next(self._candidates(address), None)) and (
            whole := self._read(path)
        ) is not None:
            text = excerpt(whole) if excerpt else whole
            above = (*self.above, self)
            if text is not None and not any(
                (x.text, x.path.name) == (text, path.name) for x in above
            ):
                is_whole = text.strip() == whole.strip()
                (self.findings.whole if is_whole else self.findings.in_part).add(path.resolve())
                return replace(self, text=text, path=path, above=above)
        self.spend(0)
        line = self.text.count("\n", 0, max(self.text.find(address), 0)) + 1
        self.findings.missing.append((address, self.path, line))
        return None

    def has(self, address: str) -> bool:
        return any(self._candidates(address))

    def with_text(self, text: str) -> "Page":
        return replace(self, text=text)

    def note_generated(self, name: str) -> None:
        self.findings.generated.append(f"{name} in {self.path}")

    def _candidates(self, address: str) -> Iterator[Path]:
        """A site's base folder is set in its build, so each folder above the page is tried."""
        address = address.strip().replace("\\", "/")
        bases = list(Path(os.path.abspath(self.path)).parents)  # noqa: PTH100 (links stay)
        for base in reversed(bases) if address.startswith(("/", "@")) else bases:
            path = Path(os.path.normpath(base / address.removeprefix("@site").lstrip("@/")))
            try:
                if self._is_inside(path.resolve()) and path.is_file():
                    yield path
            except (OSError, ValueError, RuntimeError):  # no name of a file, or a loop of links
                continue

    def _is_inside(self, path: Path) -> bool:
        """Hidden files, such as .env, are no part of an input."""
        below = (path.relative_to(x) for x in self.folders if path.is_relative_to(x))
        return any(not any(part.startswith(".") for part in rest.parts) for rest in below)

    def _read(self, path: Path) -> str | None:
        try:
            with open_bytes(path) as file:
                data = file.read(_MOST_INCLUDED_BYTES + 1)
            text = decode(data)
        except InputChanged:
            raise
        except SynthError:  # it is no text
            return None
        self.spend(len(data))
        return text.replace("\r\n", "\n")

    def spend(self, size: int) -> None:
        """Count text that an include or a variable adds. A few lines could ask for gigabytes."""
        self.findings.size += size
        if (
            self.findings.count > _MOST_INCLUDES
            or self.findings.size > _MOST_INCLUDED_BYTES
            or len(self.above) > _DEEPEST
        ):
            limits = (
                f"{_MOST_INCLUDES:,} files, {_MOST_INCLUDED_BYTES / 1e6:g} MB or {_DEEPEST} levels"
            )
            remedy = "Split it, or look for one that repeats itself."
            raise Reject("too_large", f"Its includes and variables come to over {limits}. {remedy}")
