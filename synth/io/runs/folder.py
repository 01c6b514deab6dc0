"""Writing a run folder: one writer at a time, and outputs swapped in only when whole."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic_core import to_jsonable_python

from synth.core.errors import StoppedEarly, SynthError
from synth.core.input_log import input_notes
from synth.core.options import Location, Source, as_list
from synth.core.records import Record, Rejection
from synth.io.runs.drops import Repeats
from synth.io.runs.held import Held
from synth.io.runs.journal_file import JOURNAL
from synth.io.runs.jsonl_writer import JsonlWriter
from synth.io.runs.manifest import MANIFEST, LostManifest, Manifest, this_release
from synth.io.runs.migration import upgrade_checkpoints
from synth.io.runs.progress import Progress
from synth.io.runs.run_state import DATA, MIXED, REJECTED, UNUSED, is_run, records_held
from synth.io.runs.swap import STAGING, Swap, commit, finish_swap, is_pending

_OPEN: ContextVar[tuple["RunWriter", ...]] = ContextVar("open_runs", default=())


class RunWriter:
    """What a stage writes through. Get one from `open_run`."""

    def __init__(self, path: Path, manifest: Manifest, previous: Manifest | None) -> None:
        self.path = path
        self.manifest = manifest
        self.previous = previous
        self.held_before = records_held(path, previous) if previous else 0
        # The open runs that this one is a step of, the outermost first.
        self.around = [
            run for run in _OPEN.get() if path.resolve().is_relative_to(run.path.resolve())
        ]
        self.outermost = self.around[0] if self.around else self
        self.progress = Progress(manifest)
        self._keeps_previous = self._has_moved_on = False
        self._repeats = Repeats()
        self.staging = path / STAGING
        self._parts: list[RunWriter] = []
        self._locks = ExitStack()  # of its parts
        self._writers: dict[str, JsonlWriter] = {}
        self._kinds: dict[str, str] = {}
        shutil.rmtree(self.staging, ignore_errors=True)
        self.staging.mkdir(exist_ok=True)

    def part(self, name: str, kind: str, inputs: Source = ()) -> "RunWriter":
        """The run steps/NAME, whose outputs are swapped in together with this one's, or never."""
        path = self.path / "steps" / name
        part = self._locks.enter_context(_locked(path, self.manifest.command, {}, inputs, False))
        self._parts.append(part)
        part._begin()
        part.rows(DATA, kind)
        return part

    def stage(self, name: str, kind: str) -> Path:
        """Where to write the output `name`. It moves into the folder when the run ends."""
        self.manifest.outputs[name] = kind
        return self.staging / name

    def rows(self, name: str, kind: str) -> JsonlWriter:
        """The writer of a JSON Lines output."""
        if name not in self._writers:
            self._writers[name] = JsonlWriter(self.stage(name, kind))
        return self._writers[name]

    def keep(self, record: Record | Held) -> None:
        self._write_record(DATA, record)
        self.manifest.counts.kept += 1

    def reject(self, rejection: Rejection) -> None:
        self.rows(REJECTED, "rejection").write(self._repeats.number(rejection.to_row()))
        counts = self.manifest.counts
        counts.rejected += 1
        counts.reasons[rejection.reason] = counts.reasons.get(rejection.reason, 0) + 1

    def leave_unused(self, record: Record | Held) -> None:
        """Save a good record that was not needed."""
        self._write_record(UNUSED, record)
        self.manifest.counts.unused += 1

    def _write_record(self, name: str, record: Record | Held) -> None:
        """A file is of the kind of its records, whatever kind it was opened as."""
        _, kind, line = record if isinstance(record, Held) else Held.of(record)
        self.rows(name, kind).write_line(line)
        if self._kinds.setdefault(name, kind) != kind:
            self._kinds[name] = MIXED
        self.manifest.outputs[name] = self._kinds[name]

    def keep_previous(self, note: str) -> None:
        """Leave the folder's outputs as they are, whatever this run has written."""
        assert self.previous
        self.previous.notes = list(dict.fromkeys([*self.previous.notes, note]))
        self._keeps_previous = True

    def move_on(self, **stats: Any) -> None:
        """Save how far its steps have come. From here on, the last run's status no longer holds."""
        self._has_moved_on = True
        for manifest in filter(None, (self.manifest, self.previous)):
            manifest.stats |= stats
        self._begin()

    def _begin(self) -> None:
        # Until the swap, the manifest must go on describing the files that are there.
        new = self.manifest
        standing = self.previous or Manifest(
            command=new.command, settings=new.settings, stats=new.stats
        )
        standing.model_copy(update={"status": "running", "message": ""}).save(self.path)

    def _commit(self) -> None:
        new, old_run = self.manifest, self.previous
        if self._parts and new.status != "done":
            return
        # An unfinished run never takes saved records away.
        takes_away = new.status != "done" and self.held_before > new.counts.kept
        if old_run and (takes_away or self._keeps_previous):
            ending = {"status": new.status, "message": new.message}
            standing = old_run.model_copy(update=ending | {"usage": new.usage or old_run.usage})
            standing.save(self.path)
            standing.back_up(self.path)
            return
        runs, swap = [*self._parts, self], Swap([], {})
        for run in runs:
            run.manifest.status = new.status
            run._finish_staging(swap)
        first = next(iter(swap.new))  # one file can take its predecessor's place in one step
        commit(self.path, Swap([path for path in swap.old if path != first], swap.new))
        for run in runs:
            run.manifest.back_up(run.path)

    def _finish_staging(self, swap: Swap) -> None:
        """Complete the staged files, and add them to `swap`."""
        new, old_run = self.manifest, self.previous
        if old_run and self.held_before < old_run.counts.kept:
            new.notes.append(
                f"{DATA} had only {self.held_before:,} of its {old_run.counts.kept:,} records, "
                "and has been written again."
            )
        self.rows(REJECTED, "rejection")
        new.notes += input_notes()
        for writer in self._writers.values():
            writer.close()
        new.save(self.staging)
        names = (Path(name).name for name in (old_run.outputs if old_run else ()))
        # Somebody may have edited the manifest.
        swap.old.extend(self.path / x for x in names if x not in ("", "..", STAGING, MANIFEST))
        swap.new.update({self.path / x: self.staging / x for x in [*new.outputs, MANIFEST]})

    def _discard(self, error: BaseException | None) -> None:
        with self._locks:
            with suppress(SynthError):
                finish_swap(self.path)
            if not is_pending(self.path):  # or else the staged files are the run's outputs
                for run in [*self._parts, self]:
                    run._clear_up(error)

    def _clear_up(self, error: BaseException | None) -> None:
        for writer in self._writers.values():
            with suppress(OSError):
                writer.close()
        shutil.rmtree(self.staging, ignore_errors=True)
        with suppress(OSError, SynthError):
            standing = Manifest.load(self.path)
            if standing.status == "running":
                is_ctrl_c = isinstance(error, KeyboardInterrupt)
                standing.status = "interrupted" if is_ctrl_c else "failed"
                standing.message = str(error) if isinstance(error, SynthError) else ""
                (standing if self._has_moved_on else self.previous or standing).save(self.path)


@contextmanager
def open_run(
    out: Location,
    command: str,
    settings: Mapping[str, Any],
    *,
    kind: str | None = None,
    inputs: Source = (),
    replays: bool = False,
) -> Iterator[RunWriter]:
    """Lock the folder `out` and write a run into it.

    `kind` is what data.jsonl holds, so that the file is there even when nothing is kept.
    Outputs are swapped in on success and on `StoppedEarly`; any other failure leaves the old
    ones. A stage that sets `manifest.status = "interrupted"` has its partial outputs kept too.
    A command that `replays` a journal may go on in a folder that has lost its manifest.
    """
    try:
        with _locked(Path(out), command, settings, inputs, replays) as run:
            yield from _write(run, kind)
    except OSError as error:
        if error.errno not in _DISK_FULL:
            raise
        raise StoppedEarly(
            f"No space is left for {Path(out)}. What was saved is intact: free some and run again."
        ) from error


@contextmanager
def _locked(
    path: Path, command: str, settings: Mapping[str, Any], inputs: Source, replays: bool
) -> Iterator[RunWriter]:
    _check_target(path, inputs)
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / ".lock", blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise SynthError(
            f"Another process is writing {path}. Wait, or use another --out."
        ) from None
    try:
        previous = _previous(path, replays)
        if previous and previous.outputs and previous.command != command:
            raise SynthError(f"{path} holds a 'synth {previous.command}' run. Use another --out.")
        upgrade_checkpoints(path)
        manifest = Manifest(command=command, release=this_release(), settings=as_json(settings))
        yield RunWriter(path, manifest, previous)
    finally:
        lock.release()


_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _previous(path: Path, replays: bool) -> Manifest | None:
    if not ((path / MANIFEST).exists() or (path / JOURNAL).exists() or is_run(path)):
        return None
    try:
        return Manifest.load(path)
    except LostManifest:
        if not replays:
            raise
    return None


def _write(run: RunWriter, kind: str | None) -> Iterator[RunWriter]:
    outer_runs = _OPEN.set((*_OPEN.get(), run))
    try:
        run._begin()
        if kind:
            run.rows(DATA, kind)
        with run.progress.shown(instead_of=run.around[-1].progress if run.around else None):
            yield run
        run.manifest.status = "done"
        run._commit()
    except StoppedEarly as stop:
        run.manifest.status, run.manifest.message = "stopped", str(stop)
        run._commit()
        raise
    except KeyboardInterrupt:
        if run.manifest.status == "interrupted":
            run._commit()
        raise
    finally:
        _OPEN.reset(outer_runs)
        run._discard(sys.exception())


def _check_target(path: Path, inputs: Source) -> None:
    if path.is_file():
        raise SynthError(f"--out takes a folder, and {path} is a file.")
    for source in map(os.fspath, as_list(inputs)):
        if Path(source).resolve() in (path.resolve(), path.resolve() / DATA):
            raise SynthError(f"{source} is both the input and --out. Use another --out.")
        if Path(source).resolve() in path.resolve().parents and not is_run(Path(source)):
            raise SynthError(
                f"{path} lies in {source}, so a rerun would read it. Use another --out."
            )
    if path.is_dir() and not ((path / MANIFEST).exists() or is_run(path)):
        names = [entry.name for entry in path.iterdir() if not entry.name.startswith(".")]
        if any(not name.startswith(JOURNAL) for name in names):
            raise SynthError(f"{path} holds files that Synth did not write. Use another --out.")


def as_json(settings: Mapping[str, Any]) -> dict[str, Any]:
    return dict(to_jsonable_python(dict(settings), fallback=_described))


def _described(value: object) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else type(value).__name__
