"""A run folder keeps the shipped prompts that it was made with, so new wording costs it nothing."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from synth.io.runs.journal_file import JOURNAL
from synth.llm.journal import Journal
from synth.llm.prompts import Prompts, Templates, variables_in


def kept_prompts(prompts: Prompts, folder: Path, store: bool) -> Prompts:
    """`prompts` in the wording of the journal in `folder`. If `store`, new ones join that."""
    if not (store or (folder / JOURNAL).is_file()):
        return prompts
    with closing(Journal(folder)) as journal:
        stored, today = journal.recall("prompts"), prompts.shipped
        shipped, added = (_usable(stored.get(part, {}), today) for part in ("shipped", "added"))
        if shipped:
            added = {name: new for name, new in today.items() if name not in shipped} | added
            prompts = replace(prompts, shipped=shipped, added=added)
        if store:
            journal.remember("prompts", {"shipped": prompts.shipped, "added": prompts.added})
    return prompts


def _usable(stored: Templates, today: Templates) -> dict[str, str]:
    """The stored templates, less any that reads a variable which today's step does not pass."""
    return {
        name: old
        for name, old in stored.items()
        if today.get(name, old) == old or variables_in(old) <= variables_in(today[name])
    }
