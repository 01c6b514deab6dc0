"""`synth media`: checks each record's files in workers, and writes the records in order."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from synth.core.command import as_function
from synth.core.errors import SynthError, require
from synth.core.options import Columns, Incidental, Location, Positional, Source
from synth.core.parallel.executors import Crashed, Local, cores
from synth.core.records import Example, Ids, Reject, Rejection, digest
from synth.curate.media.inputs import Part, is_bare, parts_of, records_of
from synth.curate.media.options import Preparing, Preset
from synth.io.runs.folder import RunWriter
from synth.io.runs.stage import Stage
from synth.io.sources.paths import expand

if TYPE_CHECKING:
    from synth.curate.media.preparing import Prepared

Started = tuple[Example | Rejection, list[Future[Any]]]  # a record, and the work on its files


class Media(Stage):
    """Check that images, sounds, videos and IMU tables decode, and drop the poor ones.

    It can also cut long files into clips, and write arrays for ImageBind or Macaw-LLM.
    """

    example = "clips/ --preset imagebind --out runs/media"

    source: Positional[Source]
    """media files or folders, chats that name some, or captions"""
    preset: Preset | None = None
    """also write each file as this model's arrays"""
    media_root: Location | None = None
    """where rows' relative paths start"""
    workers: Incidental[int | None] = Field(None, ge=1)
    """processes (default: one for each core)"""
    columns: Columns = None
    preparing: Preparing | None = None

    def check(self) -> None:
        for module in ("av", "PIL", "scipy"):
            require(module, "media")
        if self.media_root and not Path(self.media_root).expanduser().is_dir():
            raise SynthError(f"There is no folder {self.media_root}. Check --media-root.")

    def write(self, run: RunWriter) -> None:
        from synth.curate.media.preparing import ARRAYS, CLIPS, Preparer

        options, items = self.preparing or Preparing(), expand(self.source)
        wanted = {ARRAYS: self.preset, CLIPS: options.clip_seconds}
        folders = [run.stage(name, "folder") for name in wanted if wanted[name]]
        for folder in folders:
            folder.mkdir()
        prepare = Preparer(self.preset, options, run.staging.absolute())
        keeper = _Keeper(run, options)
        with closing(Local(self.workers or cores())) as pool:
            submit = cache(partial(pool.submit, prepare))  # many rows may name one file
            records = (record for item in items for record in records_of(item, self.columns))
            started = (self._start(record, submit, options) for record in records)
            for record, files in _ahead(started, 4 * pool.workers):
                keeper.take(record, files)
        for file in (file for folder in folders for file in folder.iterdir()):
            if file.name not in keeper.files:
                file.unlink()
        keeper.summarise()

    def _start(
        self, record: Example | Rejection, submit: Callable[..., Future[Any]], options: Preparing
    ) -> Started:
        if isinstance(record, Rejection):
            return record, []
        roots = [Path(root).expanduser() for root in (self.media_root, ".") if root]
        try:
            parts = parts_of(record, roots, options)
        except Reject as drop:
            return drop.located("media", record), []
        return record, [submit(part, is_bare(record)) for part in parts]


media = as_function(Media, "media")


def _ahead(items: Iterable[Started], count: int) -> Iterator[Started]:
    """The same items, each read `count` places early, so that their work has started."""
    waiting = deque[Started]()
    for item in items:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting


def _with_found_paths(record: Example, files: list["Prepared"]) -> Example:
    """The record with its files' paths as found, so that later commands need no --media-root."""
    paths = {f"{kind}s": list[str]() for kind, _ in record.media}
    for (kind, _), file in zip(record.media, files, strict=False):
        paths[f"{kind}s"].append(str(file.part.path))
    return record.model_copy(update=paths)


class _Keeper:
    """Keeps or rejects each record by what the workers found in its files."""

    def __init__(self, run: RunWriter, options: Preparing) -> None:
        from synth.curate.media.seen_images import SeenImages

        self._run, self._options, self._ids = run, options, Ids()
        self._kinds, self._uncut = Counter[str](), 0
        self._seen = SeenImages(options)
        self.files: set[str] = set()  # the arrays and clips that records name

    def take(self, record: Example | Rejection, started: list[Future[Any]]) -> None:
        if isinstance(record, Rejection):
            return self._run.reject(record)
        try:
            results = [future.result() for future in started]
        except Crashed:
            drop = Reject("crashed", "it is damaged, or needs more than --max-memory-mb")
            return self._run.reject(drop.located("media", record))
        if results and results[0][0].start is not None:
            return self._write_clips(record, results[0])
        files = [file for (file,) in results]
        return self._write(_with_found_paths(record, files), files)

    def _write_clips(self, record: Example, clips: list["Prepared"]) -> None:
        for clip in clips:
            # A dropped clip stays for the review page to play, but not among the good ones.
            name = Path("dropped" if clip.fault else "", clip.part.path.name)
            if clip.fault and clip.part.path.exists():
                (clip.part.path.parent / "dropped").mkdir(exist_ok=True)
                clip.part.path.replace(clip.part.path.parent / name)
            path = self._run.path / "clips" / name
            own = Example.of(record.prompt, **record.meta.extra, start=clip.start)
            own.meta.source, own.meta.place = record.media[0][1], f"from {clip.start:g} s"
            self.files.add(name.parts[0])
            self._write(own.with_media(record.media[0][0], str(path)), [clip])

    def _write(self, record: Example, files: list["Prepared"]) -> None:
        self._ids.stamp(record)
        try:
            for file in files:
                if file.fault:
                    name = "" if is_bare(record) else f"{file.part.path.name}: "
                    raise Reject(file.fault.reason, name + file.fault.detail)
            if len(files) == 1 and files[0].image_hash is not None:
                self._check_new(record, files[0].part, files[0].image_hash)
        except Reject as drop:
            return self._run.reject(drop.located("media", record))
        record.meta.extra["files"] = list(map(self._described, files))
        return self._run.keep(record)

    def _described(self, file: "Prepared") -> dict[str, Any]:
        self._kinds[file.part.modality] += 1
        self.files.update(file.arrays.values())
        is_long = file.facts.get("seconds", 0) > (self._options.clip_seconds or np.inf) + 0.5
        self._uncut += is_long and file.part.modality != "imu"
        described = {"modality": file.part.modality, **file.facts}
        if file.arrays:
            described["arrays"] = {kind: f"arrays/{name}" for kind, name in file.arrays.items()}
        return described

    def _check_new(self, record: Example, part: Part, bits: int) -> None:
        # Another question or answer about the same picture is another example.
        group = digest([part.modality, [turn.content for turn in record.messages]])
        if other := self._seen.earlier_copy(group, part.path, bits):
            raise Reject("same_image", f"it looks like {other}")

    def summarise(self) -> None:
        manifest = self._run.manifest
        manifest.stats["files"] = dict(self._kinds)
        kinds = ", ".join(f"{kind} {count:,}" for kind, count in self._kinds.most_common())
        manifest.notes.append(f"Files of the kept records: {kinds or 'none'}.")
        if self._uncut:
            manifest.notes.append(f"Not cut, since a text speaks of the whole: {self._uncut:,}.")
