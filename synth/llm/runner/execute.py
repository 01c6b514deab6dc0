"""The one way to run a model job: the preview, the folder, the change guard and the models."""

from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path

from synth.core.errors import StoppedEarly, SynthError
from synth.core.options import Location
from synth.io.runs.folder import RunWriter, open_run
from synth.io.runs.run import Run
from synth.llm.journal import Journal
from synth.llm.model import Model, ModelChoice
from synth.llm.runner.bookkeeper import Bookkeeper
from synth.llm.runner.budget import Budget, Ledger
from synth.llm.runner.calls import JUDGE, MAIN, Setting
from synth.llm.runner.dispatch import Dispatcher
from synth.llm.runner.endpoint import Endpoint
from synth.llm.runner.event_loop import block_on
from synth.llm.runner.job import Job
from synth.llm.runner.job_guard import JobGuard, LeaveAsItIs, leave_if_finished, refuse_lost_replies
from synth.llm.runner.kept_prompts import kept_prompts
from synth.llm.runner.preview import preview_job
from synth.llm.runner.schedule import Scheduler
from synth.llm.runner.served_weights import identify_weights, latest_weights
from synth.llm.runner.stall import StallGuard


def execute(
    job: Job,
    out: Location,
    model: ModelChoice = None,
    budget: Budget | None = None,
    dry_run: bool = False,
    update: bool = False,
) -> Run:
    """Run `job` into the folder `out`, buying only the replies that its journal lacks."""
    main = Model.of(model)
    if job.draws_samples and main.temperature == 0:
        raise SynthError("At --temperature 0, all --samples would be the same. Leave it out.")
    models = {MAIN: main}
    for role in filter(job.roles.get, job.roles):
        other = Model.of(job.roles[role])
        models[role] = other.with_connection_of(main) if role == JUDGE else other.as_peer_of(main)
    roles = tuple({MAIN, JUDGE, *job.roles})
    names = dict.fromkeys(models, "")  # known once the models are connected
    setting = Setting(job.name, job.prompts, job.variables, job.seed, roles, names)
    if dry_run:
        prompts = kept_prompts(job.prompts, Path(out), store=False)
        return preview_job(job, replace(setting, prompts=prompts), out, models)
    settings = {**job.settings, "model": main, "budget": budget}
    command = job.command or job.name
    with open_run(out, command, settings, kind=job.kind, inputs=job.inputs, replays=True) as run:
        refuse_lost_replies(run, update)
        prompts = kept_prompts(job.prompts, run.outermost.path, store=True)
        setting = replace(setting, prompts=prompts)
        run.progress.total = job.n or job.total
        run.manifest.stats |= job.stats
        run.manifest.notes += job.notes
        if prompts.hash() != job.prompts.hash() and not run.around:
            kept = "The folder keeps the prompts that it was made with. A new --out gets today's."
            run.manifest.notes.append(kept)
        try:
            with suppress(LeaveAsItIs), job.around(run):
                if job.steps:
                    run.manifest.hashes = dict(job.hashes)
                    leave_if_finished(run, update)
                    job.steps(run, prompts)
                else:
                    block_on(_ask(job, setting, run, models, budget or Budget(), update))
        except (KeyboardInterrupt, StoppedEarly) as stop:
            if isinstance(stop, KeyboardInterrupt):
                run.manifest.status = "interrupted"
            _note_what_is_left(job, run)
            raise
        run.manifest.notes += setting.notes
        if run.previous and run.previous.counts.kept > run.manifest.counts.kept == job.n:
            run.manifest.notes.append(
                f"The folder held {run.previous.counts.kept:,} records, and the figures above "
                "cover them all. They are still in the journal: the command that made them "
                "brings them back at no cost, with --update if you have changed more than --n."
            )
    return Run(out)


def _note_what_is_left(job: Job, run: RunWriter) -> None:
    kept, done = run.manifest.counts.kept, run.progress.done or 0
    if job.n and kept < job.n:
        run.manifest.notes.append(f"It is {job.n - kept:,} short of --n {job.n:,}.")
    elif job.total and not job.n and done < job.total:
        run.manifest.notes.append(
            f"Still to do: up to {job.total - done:,} of {job.total:,} items."
        )


async def _ask(
    job: Job,
    setting: Setting,
    run: RunWriter,
    models: Mapping[str, Model],
    budget: Budget,
    update: bool,
) -> None:
    """Connect the models, check the folder against the job, and run its items."""
    async with AsyncExitStack() as cleanup:
        journal = Journal(run.outermost.path, run.path)
        cleanup.callback(journal.close)
        endpoints = {}
        for role, model in models.items():
            backend = model.connect(journal)
            backend.is_tested = role in job.scored_roles
            cleanup.push_async_callback(backend.close)
            endpoints[role] = Endpoint(model, backend, await backend.identify())
        probed = {
            x: x.identity for x in endpoints.values() if job.missed and x.model.kind == "openai"
        }
        for endpoint, name in probed.items():
            endpoint.identity = latest_weights(journal, name) or name

        def guard_and_keeper() -> tuple[JobGuard, Bookkeeper]:
            guard = JobGuard(job, setting.prompts, endpoints, run, journal, update)
            guard.check()
            ledger = Ledger(budget, journal, {x.identity: x.model for x in endpoints.values()}, run)
            return guard, Bookkeeper(journal, ledger, guard.remember)

        guard, keeper = guard_and_keeper()
        if not any(latest_weights(journal, name) for name in probed.values()):
            leave_if_finished(run, update)  # there is nothing that a probe could compare with
        if job.missed and probed:
            await identify_weights(probed, keeper, job.missed, update, run.manifest.notes)
            guard, keeper = guard_and_keeper()
            leave_if_finished(run, update)

        def before_sending() -> None:
            guard.before_sending()
            if job.warm_up:
                job.warm_up()

        ledger = keeper.ledger
        cleanup.callback(lambda: run.manifest.notes.extend([*keeper.notes, *ledger.notes()]))
        dispatcher = Dispatcher(endpoints, keeper, job.seed, before_sending)
        names = {
            role: x.model.name or x.identity.partition("@")[0] for role, x in endpoints.items()
        }
        setting = replace(setting, model_names=names)
        await Scheduler(job, setting, run, dispatcher, StallGuard(budget.stall_after)).run()
        if ledger.usage.requests:
            guard.remember()
