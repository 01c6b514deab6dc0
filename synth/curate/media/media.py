"""`synth media`"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from synth.core.command import as_function
from synth.core.errors import SynthError, require
from synth.core.options import (
    Columns,
    Incidental,
    Location,
    Positional,
    Source,
)
from synth.core.parallel.executors import Crashed, Local, cores
from synth.core.records import Example, Ids, Reject, Rejection, digest
from synth.curate.media.inputs import Part, is_bare, parts_of, records_of
from synth.curate.media.options import Preparing, Preset
from synth.io.runs.folder import RunWriter
from synth.io.runs.stage import Stage
from synth.io.sources.paths import expand

if TYPE_CHECKING:
    from synth.curate.media.preparing import Prepared

Started = list[tuple[Part, Future[Any]]]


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
        roots = [Path(root).expanduser() for root in (self.media_root, ".") if root]
        with closing(Local(self.workers or cores())) as pool:
            wanted = {ARRAYS: self.preset, CLIPS: options.clip_seconds}
            folders = [run.stage(name, "folder") for name in wanted if wanted[name]]
            for folder in folders:
                folder.mkdir()
            prepare = Preparer(self.preset, options, run.staging.absolute())
            started: dict[tuple[Part, bool], Future[Any]] = {}  # many rows may name one file

            def start(record: Example | Rejection) -> tuple[Example | Rejection, Started]:
                if isinstance(record, Rejection):
                    return record, []
                try:
                    keys = [(part, is_bare(record)) for part in parts_of(record, roots, options)]
                except Reject as drop:
                    return drop.located("media", record), []
                for key in keys:
                    started[key] = started.get(key) or pool.submit(prepare, *key)
                return record, [(key[0], started[key]) for key in keys]

            keeper = _Keeper(run, options)
            records = (record for item in items for record in records_of(item, self.columns))
            for record, files in _ahead(map(start, records), 4 * pool.workers):
                keeper.take(record, files)
            for file in (file for folder in folders for file in folder.iterdir()):
                if file.name not in keeper.files:
                    file.unlink()
            keeper.summarise()


media = as_function(Media, "media")


def _ahead(items: Iterable[Any], count: int) -> Iterator[Any]:
    waiting = deque[Any]()
    for item in items:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting


def _found_from_here(record: Example, files: Started) -> Example:
    """With the paths that were found, so that later commands need no --media-root."""
    paths = {f"{kind}s": list[str]() for kind, _ in record.media}
    for (kind, _), (part, _) in zip(record.media, files, strict=False):
        paths[f"{kind}s"].append(str(part.path))
    return record.model_copy(update=paths)


class _Keeper:
    """Writes the records in order."""

    def __init__(self, run: RunWriter, options: Preparing) -> None:
        from synth.curate.media.seen_images import SeenImages

        self._run, self._options, self._ids = run, options, Ids()
        self._kinds, self._uncut = Counter[str](), 0
        self._seen = SeenImages(options)
        self.files: set[str] = set()  # the arrays and clips that records name

    def take(self, record: Example | Rejection, files: Started) -> None:
        if isinstance(record, Rejection):
            return self._run.reject(record)
        try:
            results = [future.result() for _, future in files]
        except Crashed:
            drop = Reject("crashed", "it is damaged, or needs more than --max-memory-mb")
            return self._run.reject(drop.located("media", record))
        if not (results and results[0][0].start is not None):
            return self._write(_found_from_here(record, files), [found for (found,) in results])
        for clip in results[0]:
            # A dropped clip stays for the review page to play, but not among the good ones.
            name = Path("dropped" * bool(clip.fault), clip.part.path.name)
            if clip.fault and clip.part.path.exists():
                (clip.part.path.parent / "dropped").mkdir(exist_ok=True)
                clip.part.path.replace(clip.part.path.parent / name)
            path = self._run.path / "clips" / name
            own = Example.of(record.prompt, **record.meta.extra, start=clip.start)
            own.meta.source, own.meta.place = record.media[0][1], f"from {clip.start:g} s"
            self.files.add(name.parts[0])
            self._write(own.with_media(record.media[0][0], str(path)), [clip])
        return None

    def _write(self, record: Example, files: list["Prepared"]) -> None:
        self._ids.stamp(record)
        try:
            for file in files:
                if file.fault:
                    name = f"{file.part.path.name}: " * (not is_bare(record))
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
        arrays = {kind: f"arrays/{name}" for kind, name in file.arrays.items()}
        return {"modality": file.part.modality, **file.facts} | (
            {"arrays": arrays} if arrays else {}
        )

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
