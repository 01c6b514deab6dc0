"""What the change guard compares when a model job runs in a folder that is not new."""

import re
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from synth.core.errors import SynthError
from synth.core.options import spelled
from synth.core.records import digest
from synth.io.runs.folder import RunWriter, as_json
from synth.io.runs.guard import changes, refuse_changes
from synth.io.runs.journal_file import JOURNAL
from synth.io.runs.run_state import DATA, is_finished
from synth.llm.journal import Journal
from synth.llm.prompts import Prompts
from synth.llm.runner.calls import MAIN
from synth.llm.runner.endpoint import Endpoint
from synth.llm.runner.job import Job

_SAMPLING = ("temperature", "top_p", "max_tokens", "thinking_tokens", "extra_body")


class LeaveAsItIs(Exception):
    """Ends a job before its first item, and leaves the folder's outputs alone."""


def refuse_lost_replies(run: RunWriter, update: bool) -> None:
    """Refuse a folder whose journal has lost replies, since they would be bought again."""
    bought = run.previous.usage.requests if run.previous and run.previous.usage else 0
    data = run.path / DATA
    is_orphan = not run.previous and data.is_file() and data.stat().st_size > 0
    # A recipe gives --update to every step.
    if not (bought or is_orphan) or (update and not run.around):
        return
    file, held = run.outermost.path / JOURNAL, 0
    if file.is_file() and file.stat().st_size:
        with closing(Journal(file.parent)) as journal:
            held = sum(spent.requests for spent in journal.totals(run.path))
    if held < max(bought, 1):
        again = f"remove {run.path}" if run.around else "add --update"
        share = f"{held:,} of the {bought:,}" if bought else "none of the"
        raise SynthError(
            f"{file} has {share} replies that {run.path} was made from. "
            f"Restore it, or {again} to buy them again."
        )


def leave_if_finished(run: RunWriter, update: bool) -> None:
    """Raise `LeaveAsItIs` if another release finished this very job here, unless `update`.

    This one may word its prompts or read the replies otherwise, and would then pay again.
    """
    if not update and run.previous and _repeats(run) and is_finished(run.path, run.previous):
        run.keep_previous(
            "Another release of Synth finished this run, so it is left as it is. "
            "Add --update to make it again with this one."
        )
        raise LeaveAsItIs


def _repeats(run: RunWriter) -> bool:
    """Whether the job is one that another release completed in this folder."""
    old, new = run.previous, run.manifest
    if not (old and old.status == "done" and old.is_of_another_release):
        return False
    hashed = {re.sub("[- ]", "_", x.lstrip("-")) for x in old.hashes.keys() & new.hashes.keys()}
    unhashed = {x: value for x, value in new.settings.items() if x not in (*hashed, "budget")}
    retries = any(isinstance(x, dict) and x.get("retry_failed") for x in new.settings.values())
    return _agree(old.hashes, new.hashes) and _agree(old.settings, unhashed) and not retries


def _agree(old: Any, new: Any) -> bool:
    """Whether two settings are equal in the keys that both releases recorded."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return bool(old == new)
    names = {"name", *_SAMPLING} if "base_url" in new else new.keys()  # a model may have moved
    return all(_agree(old[name], new[name]) for name in old.keys() & names)


class JobGuard:
    """Unless `update`, it refuses a job that would replace the folder's records or pay again."""

    def __init__(
        self,
        job: Job,
        prompts: Prompts,
        endpoints: Mapping[str, Endpoint],
        run: RunWriter,
        journal: Journal,
        update: bool,
    ) -> None:
        self._run, self._journal = run, journal
        self._place = journal.place(run.path)
        self._options = as_json(job.options)
        self._hashes = {**job.hashes, "prompts": prompts.hash()}
        self._models = {x if x == MAIN else f"{x} model": y for x, y in endpoints.items()}
        for name, endpoint in self._models.items():
            self._hashes[name] = endpoint.identity
            sampling = [getattr(endpoint.model, x) for x in _SAMPLING]
            self._hashes[f"{name} sampling"] = digest(sampling)
        run.manifest.hashes = self._hashes | dict(job.free_hashes)
        self._old = {} if update else journal.recall(f"{self._place}hashes")
        self._is_inherited = not run.previous or run.previous.is_of_another_release

    def check(self) -> None:
        """Refuse another model, input or prompt."""
        totals = self._journal.totals(self._run.path)
        old, replied = self._old, {spent.model for spent in totals if spent.requests}
        # A mistyped judge is free to correct, though the other model has replied.
        silent = {x: self._hashes[x] for x in self._models if x in old and old[x] not in replied}
        changed = changes(old | silent, self._hashes)
        if self._is_inherited:
            changed = [name for name in changed if name in old and name in self._hashes]
        refuse_changes(changed, self._run.path)
        if self._is_inherited and old:  # the manifest may be this release's at the next run
            self._journal.remember(f"{self._place}hashes", self._hashes | old)

    def before_sending(self) -> None:
        """Refuse to pay for another option, or again for what another release had made."""
        if not self._old:
            return
        run, old = self._run, self._journal.recall(f"{self._place}options")
        changed = [name for name, value in self._options.items() if old.get(name, value) != value]
        refuse_changes(list(map(spelled, changed)), run.path)
        had, rebuilt = run.previous.counts.kept if run.previous else 0, run.manifest.counts.kept
        if self._is_inherited and (rebuilt < had or _repeats(run)):
            raise SynthError(
                f"Another release of Synth made {run.path}, and this one asks otherwise: the "
                f"journal gives {rebuilt:,} of its {had:,} records. Use another --out to keep "
                "them, or add --update to replace them, buying the replies that are new."
            )

    def remember(self) -> None:
        """Tie the folder to this job. Not before a reply: a mistyped model is free to correct."""
        self._journal.remember(f"{self._place}hashes", self._hashes)
        self._journal.remember(f"{self._place}options", self._options)
