"""`synth media`"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from synth.core.errors import SynthError, require
from synth.core.options import Columns, Location, Out, Source, about, command
from synth.core.parallel.executors import Crashed, Local, cores
from synth.core.records import Example, Ids, Reject, Rejection, digest
from synth.curate.media.inputs import Part, is_bare, parts_of, records_of
from synth.curate.media.options import Preparing, Preset
from synth.io.runs.folder import RunWriter, open_run
from synth.io.runs.run import Run
from synth.io.sources.paths import expand

if TYPE_CHECKING:
    from synth.curate.media.preparing import Prepared

Started = list[tuple[Part, Future[Any]]]


@command
def media(
    source: Annotated[Source, about("media files or folders, chats that name some, or captions")],
    *,
    out: Out,
    preset: Annotated[Preset | None, about("also write each file as this model's arrays")] = None,
    media_root: Annotated[Location | None, about("where rows' relative paths start")] = None,
    workers: Annotated[int | None, about("processes (default: one for each core)", ge=1)] = None,
    columns: Columns = None,
    preparing: Preparing | None = None,
) -> Run:
    """Check that images, sounds, videos and IMU tables decode, and drop the poor ones.

    It can also cut long files into clips, and write arrays for ImageBind or Macaw-LLM.
    """
    settings = {name: value for name, value in locals().items() if name not in ("out", "workers")}
    for module in ("av", "PIL", "scipy"):
        require(module, "media")
    from synth.curate.media.preparing import ARRAYS, CLIPS, Preparer

    options, items = preparing or Preparing(), expand(source)
    if media_root and not Path(media_root).expanduser().is_dir():
        raise SynthError(f"There is no folder {media_root}. Check --media-root.")
    roots = [Path(root).expanduser() for root in (media_root, ".") if root]
    with (
        open_run(out, "media", settings, kind="example", inputs=source) as run,
        closing(Local(workers or cores())) as pool,
    ):
        wanted = {ARRAYS: preset, CLIPS: options.clip_seconds}
        folders = [run.stage(name, "folder") for name in wanted if wanted[name]]
        for folder in folders:
            folder.mkdir()
        prepare = Preparer(preset, options, run.staging.absolute())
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
        records = (record for item in items for record in records_of(item, columns))
        for record, files in _ahead(map(start, records), 4 * pool.workers):
            keeper.take(record, files)
        for file in (file for folder in folders for file in folder.iterdir()):
            if file.name not in keeper.files:
                file.unlink()
        keeper.summarise()
    return Run(out)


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
