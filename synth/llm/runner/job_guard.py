"""What the change guard compares when a model job runs in a folder that is not new."""

from collections.abc import Mapping
from contextlib import closing

from synth.core.errors import SynthError
from synth.core.options import spelled
from synth.core.records import digest
from synth.io.runs.folder import RunWriter, as_json
from synth.io.runs.guard import changes, refuse_changes
from synth.io.runs.journal_file import JOURNAL
from synth.io.runs.run_records import DATA
from synth.llm.journal import Journal
from synth.llm.prompts import Prompts
from synth.llm.runner.calls import MAIN
from synth.llm.runner.job import Job
from synth.llm.runner.lane import Lane

_SAMPLING = ("temperature", "top_p", "max_tokens", "thinking_tokens", "extra_body")
# Settings that a hash stands for, or that have no bearing on the records.
_INCIDENTAL = ("budget", "dry_run", "out", "update")


class LeaveAsItIs(Exception):
    """Ends a job before its first item, and leaves the folder's outputs alone."""


def refuse_lost_replies(run: RunWriter, update: bool) -> None:
    """A journal that was emptied, removed or swapped for an older one would be bought again."""
    bought = run.previous.usage.requests if run.previous and run.previous.usage else 0
    data = run.path / DATA
    is_orphan = not run.previous and data.is_file() and data.stat().st_size > 0
    # A recipe gives --update to every step.
    if not (bought or is_orphan) or (update and not run.around):
        return
    file, held = run.outermost.path / JOURNAL, 0
    if file.is_file() and file.stat().st_size:
        with closing(Journal(file.parent)) as journal:
            held = journal.count(run.path)
    if held < max(bought, 1):
        again = f"remove {run.path}" if run.around else "add --update"
        share = f"{held:,} of the {bought:,}" if bought else "none of the"
        raise SynthError(
            f"{file} has {share} replies that {run.path} was made from. "
            f"Restore it, or {again} to buy them again."
        )


class JobGuard:
    def __init__(
        self,
        job: Job,
        prompts: Prompts,
        lanes: Mapping[str, Lane],
        run: RunWriter,
        journal: Journal,
        update: bool,
    ) -> None:
        self._run, self._journal, self._update = run, journal, update
        self._place = journal.place(run.path)
        self._options = as_json(job.options)
        self._hashes = {**job.hashes, "prompts": prompts.hash()}
        self._models = {role if role == MAIN else f"{role} model": x for role, x in lanes.items()}
        for name, lane in self._models.items():
            self._hashes[name] = lane.identity
            self._hashes[f"{name} sampling"] = digest([getattr(lane.model, x) for x in _SAMPLING])
        run.manifest.hashes = self._hashes | dict(job.free_hashes)
        self._old = {} if update else journal.recall(f"{self._place}hashes")

    def check(self) -> None:
        """Refuse another model, input or prompt."""
        totals = self._journal.totals(self._run.path)
        old, replied = self._old, {spent.model for spent in totals if spent.requests}
        # A mistyped judge is free to correct, though the other model has replied.
        silent = {x: self._hashes[x] for x in self._models if x in old and old[x] not in replied}
        refuse_changes(changes(old | silent, self._hashes), self._run.path)

    def before_sending(self) -> None:
        """Refuse to pay for another option. One that the journal can answer is free to change."""
        earlier = self._run.previous.settings if self._run.previous else {}
        old = self._journal.recall(f"{self._place}options") or earlier  # as the first release has
        changed = [name for name, value in self._options.items() if old.get(name, value) != value]
        refuse_changes(list(map(spelled, changed)) if self._old else [], self._run.path)

    def remember(self) -> None:
        """Tie the folder to this job. Not before a reply: a mistyped model is free to correct."""
        self._journal.remember(f"{self._place}hashes", self._hashes)
        self._journal.remember(f"{self._place}options", self._options)

    def spare_finished_run(self) -> None:
        """Raise `LeaveAsItIs` if another release finished this very job here.

        This one may read the same replies otherwise, and would then pay for the steps after them.
        """
        run, old, new = self._run, self._run.previous, self._run.manifest
        if not old or old.status != "done" or old.release == new.release:
            return
        hashed = {name.lstrip("-").replace("-", "_").replace(" ", "_") for name in new.hashes}
        compared = new.settings.keys() & old.settings.keys() - hashed - set(_INCIDENTAL)
        if (
            (not self._update or run.around)  # a recipe gives --update to every step
            and new.hashes.items() <= old.hashes.items()
            and all(old.settings[name] == new.settings[name] for name in compared)
            and all((run.path / name).is_file() for name in old.outputs)
            and run.held_before >= old.counts.kept
            and not any(lane.model.retry_failed for lane in self._models.values())
        ):
            run.keep_previous(
                "Another release of Synth finished this run, so it is left as it is."
                + ("" if run.around else " Add --update to read its replies with this one.")
            )
            raise LeaveAsItIs
