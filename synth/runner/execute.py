"""Runs a job into a run folder."""

import asyncio
from collections.abc import Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from typing import Any, TypeVar

from synth.errors import SynthError
from synth.llm.journal import Journal
from synth.llm.model import Model
from synth.records import digest
from synth.runner.budget import Budget, Ledger
from synth.runner.dispatch import Dispatcher, Lane
from synth.runner.job import Job, ModelChoice
from synth.runner.schedule import Scheduler
from synth.runner.stall import StallGuard
from synth.runner.work import Setting
from synth.runs.folder import RunWriter

T = TypeVar("T")
_SAMPLING = ("temperature", "top_p", "max_tokens", "thinking_tokens", "extra_body")


def run_job(
    job: Job,
    run: RunWriter,
    *,
    model: ModelChoice = None,
    judge_model: ModelChoice = None,
    budget: Budget | None = None,
    update: bool = False,
) -> None:
    models = {"model": Model.of(model)}
    if judge_model:
        models["judge model"] = Model.of(judge_model).beside(models["model"])
    run.progress.total = job.n or job.total
    try:
        block_on(_run(job, run, models, budget or Budget(), update))
    except KeyboardInterrupt:
        run.manifest.status = "interrupted"
        raise
    if run.previous and run.previous.counts.kept > run.manifest.counts.kept == job.n:
        run.manifest.notes.append(
            f"The folder held {run.previous.counts.kept:,} records, and the figures above cover "
            "them all. They are still in the journal: a larger --n brings them back at no cost."
        )


async def _run(
    job: Job, run: RunWriter, models: dict[str, Model], budget: Budget, update: bool
) -> None:
    async with AsyncExitStack() as cleanup:
        journal = Journal([*run.around, run][0].path, run.path)
        cleanup.callback(journal.close)
        lanes, hashes = [], dict(job.hashes)
        for role, model in models.items():
            backend = model.connect(journal)
            cleanup.push_async_callback(backend.close)
            lanes.append(Lane(model, backend, await backend.identify()))
            hashes[role] = lanes[-1].identity
            hashes[f"{role} sampling"] = digest([getattr(model, name) for name in _SAMPLING])
        fact = f"{journal.place(run.path)}hashes"
        if not update:
            old, replied = journal.recall(fact), {row[0] for row in journal.totals(run.path)}
            silent = [role for role in models if role in old and old[role] not in replied]
            # A mistyped judge is free to correct, though the other model has replied.
            _refuse_changes(old | {role: hashes[role] for role in silent}, hashes, run)
        ledger = Ledger(budget, journal, {lane.identity: lane.model for lane in lanes}, run)
        run.manifest.hashes = hashes

        def tie_folder() -> None:
            # Not before a reply: a mistyped model or key must be free to correct.
            journal.remember(fact, hashes)

        dispatcher = Dispatcher(lanes, journal, ledger, job.seed, tie_folder)
        name = lanes[0].model.name or lanes[0].identity.partition("@")[0]
        setting = Setting(job.name, job.prompts, job.variables, job.seed, name)
        await Scheduler(job, setting, run, dispatcher, StallGuard(budget.stall_after)).run()
        if ledger.usage.requests:
            tie_folder()


def _refuse_changes(old: Mapping[str, str], new: Mapping[str, str], run: RunWriter) -> None:
    changed = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    if old and changed:
        raise SynthError(
            f"Changed since {run.path} was made: {', '.join(changed)}. Add --update to go on "
            "there, buying only the replies that are new, or use another --out."
        )


def block_on(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run to the end, even where a loop is already running, as in a notebook."""
    if asyncio._get_running_loop() is None:
        return asyncio.run(coroutine)
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)
    try:
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(loop.run_until_complete, task).result()
            except KeyboardInterrupt:
                loop.call_soon_threadsafe(task.cancel)
                raise
    finally:
        loop.close()
