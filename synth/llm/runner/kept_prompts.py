"""A run folder keeps the shipped prompts that it was made with, so new wording costs it nothing."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import orjson

from synth.core.assets import FIRST_RELEASE_PROMPTS
from synth.io.runs.folder import RunWriter
from synth.io.runs.journal_file import JOURNAL
from synth.llm.journal import Journal
from synth.llm.prompts import Prompts


def keep_prompts(prompts: Prompts, run: RunWriter) -> Prompts:
    """`prompts` in the wording of the folder, which is stored on its first use."""
    outermost = run.outermost
    with closing(Journal(outermost.path)) as journal:
        old = outermost.previous
        kept = _as_kept(prompts, journal, bool(old and old.outputs and not old.release))
        journal.remember("prompts", {"shipped": kept.shipped, "added": kept.added})
    return kept


def peek_prompts(prompts: Prompts, folder: Path) -> Prompts:
    """The same for a dry run, which stores nothing."""
    if not (folder / JOURNAL).is_file():
        return prompts
    with closing(Journal(folder)) as journal:
        return _as_kept(prompts, journal, False)


def _as_kept(prompts: Prompts, journal: Journal, from_first_release: bool) -> Prompts:
    stored = journal.recall("prompts")
    if not stored and (from_first_release or journal.count(journal.folder)):
        # The first release stored only a hash of its prompts, so the package carries a copy.
        stored = {"shipped": orjson.loads(FIRST_RELEASE_PROMPTS.read_bytes()), "added": {}}
    if not stored:
        return prompts
    added = {k: v for k, v in prompts.shipped.items() if k not in stored["shipped"]}
    return replace(prompts, shipped=stored["shipped"], added=added | stored["added"])
