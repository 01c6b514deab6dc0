"""The sentences that explain a run's rejections."""

from pathlib import Path

from synth.checks.rules.catalog import SENTENCES
from synth.io.runs.manifest import MANIFEST, Manifest


def sentences_of(folder: Path) -> dict[str, str]:
    """The catalog's sentences, and those that a plug-in left in this run or in one of its steps.

    A plug-in's are a user's text, so a page must show them as text.
    """
    sentences = dict(SENTENCES)
    for path in [*sorted(folder.glob(f"steps/**/{MANIFEST}")), folder / MANIFEST]:
        own = Manifest.load(path.parent).stats.get("rules")
        if isinstance(own, dict):
            sentences |= {
                name: text for name, text in own.items() if text and isinstance(text, str)
            }
    return sentences
