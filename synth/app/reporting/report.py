"""`synth report`: one HTML file that needs no network and runs no script."""

import base64
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import orjson

from synth.app.reporting import contrast, diversity, figures, survey
from synth.app.reporting.folders import without_folders
from synth.app.reporting.readable import shortened
from synth.app.reporting.run_info import PAGES, run_folder
from synth.app.reporting.status import with_steps
from synth.core.command import Command, as_function
from synth.core.errors import SynthError
from synth.core.options import Incidental, Location, Positional, Rows, Seed
from synth.io.runs.progress import duration, money
from synth.io.runs.review_notes import review_notes
from synth.io.runs.run_state import is_run
from synth.text.embeddings import DEFAULT_EMBEDDER
from synth.training.evaluation import wording


@dataclass(frozen=True)
class Report:
    """The written file, which is path-like."""

    path: Path
    notes: list[str]

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return "\n".join([f"Wrote {self.path}", *self.notes])


class WriteReport(Command):
    """Write one HTML file that shows what a run kept, what it dropped and what it cost.

    It works offline, for any stage, and takes in nested steps and review decisions.
    """

    name = "report"
    example = "runs/good"
    output = "page"

    source: Positional[Rows[Location]]
    """a run folder"""
    out: Incidental[Location | None] = None
    """the file to write (default: RUN/report.html)"""
    embedding_model: str = DEFAULT_EMBEDDER
    """measures a generate run's diversity: a hub name, a folder, or none"""
    seed: Seed = 0

    def execute(self) -> Report:
        folder = run_folder(self.source)
        path = Path(self.out).expanduser() if self.out else folder / "report.html"
        if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
            raise SynthError(f"--out takes the name of an .html file, and {path} is not one.")
        root = folder.resolve()
        embeddings = contrast.Embeddings(self.embedding_model)
        runs = [figures.Figures(found, root, self.seed, embeddings) for found in with_steps(root)]
        style = "".join((PAGES / name).read_text("utf-8") for name in ("theme.css", "report.css"))
        style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
        page = _templates().get_template("report.html")
        html = page.render(
            title=root.name, runs=runs, seed=self.seed, style=style, style_hash=style_hash
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        html = without_folders(html, root, (run.paths for run in runs))
        path.write_text(html, encoding="utf-8", errors="replace")
        made = (run.folder for run in with_steps(folder) if is_run(run.folder))
        notes = [*(note for run in made for note in review_notes(run)), embeddings.problem]
        return Report(path, list(dict.fromkeys(filter(None, notes))))


report = as_function(WriteReport, "report")


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PAGES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"n": _shown, "share": _share, "money": money, "duration": duration}
    templates.filters |= {"visible": _visible, "both_ends": _both_ends}
    templates.filters |= {"percent": wording.percent, "chance": wording.chance}
    templates.filters |= {"masked": survey.masked}
    templates.globals |= {
        "measure_charts": figures.measure_charts,
        "difference": figures.difference,
        "flat": _flat,
        "wording": wording,
        "SAMPLED_CHARS": survey.SAMPLED_CHARS,
        "EMBEDDED": contrast.EMBEDDED,
        "COMPARED_TOKENS": diversity.COMPARED_TOKENS,
    }
    return templates


def _shown(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return shortened(value if isinstance(value, str) else orjson.dumps(value).decode(), 300)
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.4g}"


def _share(part: float, whole: float = 1) -> str:
    share = part / whole if whole else 0
    return wording.percent(share) if 0 < min(share, 1 - share) <= 0.0005 else f"{share:.1%}"


def _both_ends(text: str) -> str:
    """A long prompt has its question before the passages, or after them."""
    return text if len(text) <= 600 else f"{text[:300]} … {text[-300:]}"


def _visible(text: str) -> str:
    """Names the characters that print nothing, which are often what cleaning changed."""
    return "".join(
        c if c.isprintable() else "↵" if c == "\n" else f"‹U+{ord(c):04X}›" for c in text
    )


def _flat(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings as dotted names, less those that are not set."""
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        elif value not in (None, "", []):
            yield prefix + name, value
