"""The inputs of `synth media` as records: bare files, chats with media, and captions."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from synth.core.errors import SynthError
from synth.core.options import Columns
from synth.core.records import Document, Example, Message, Meta, Reject, Rejection, sensor_files
from synth.curate.media.motion import channels_in
from synth.curate.media.options import Preparing
from synth.io.examples.example_reader import read_examples
from synth.io.media.captions import read_captions, speech_scenes
from synth.io.media.media_types import MEDIA_MARK, medium_of
from synth.io.sources.rows import ROW_FORMATS
from synth.io.tables.table_reader import cell_text, read_tables
from synth.io.text import format_of


class Part(NamedTuple):
    """One file of a record."""

    path: Path
    modality: str
    time: float | None = None  # what an IMU clip is centred on


def records_of(item: Path | str, columns: Columns) -> Iterator[Example | Rejection]:
    """The records of one input: a media file, subtitles, chats with media, or captions."""
    file = item if isinstance(item, Path) and item.is_file() else None
    if file and not file.stat().st_size:
        yield Rejection(stage="read", reason="empty_file", detail=str(file))
    elif file and (medium := medium_of(str(file))):
        yield _bare(medium, file).with_media(medium, str(file))
    elif file and _is_motion(file):
        yield _bare("imu", file, imu=str(file))
    elif file and (scenes := speech_scenes(file)):
        yield from map(_captioned, scenes)
    elif file and format_of(file) not in set(ROW_FORMATS) - {".txt"}:
        yield Rejection(stage="read", reason="unsupported_format", detail=str(file))
    elif _holds_chats(item, columns):
        yield from read_examples(item, columns)
    else:
        yield from map(_captioned, read_captions(item))


def _bare(medium: str, file: Path, **extra: str) -> Example:
    turn = Message(role="user", content=f"<{medium}>")
    return Example(messages=[turn], meta=Meta(source=str(file), extra=extra))


def is_bare(record: Example) -> bool:
    """Whether a record is one media file with no text."""
    said = [turn.content for turn in record.messages]
    return len(record.media) == 1 and said == [f"<{record.media[0][0]}>"]


def parts_of(record: Example, roots: list[Path], options: Preparing) -> list[Part]:
    extra, parts = record.meta.extra, []
    marks = Counter(MEDIA_MARK.findall("".join(record.said_by("user"))))
    if lacking := marks - Counter(f"<{kind}>" for kind, _ in record.media):
        raise Reject("missing_media", f"its text has more {min(lacking)} marks than files")
    for kind, name in [*record.media, *sensor_files(record)]:
        places = (root / name for root in [*roots, Path(record.meta.source).parent])
        with suppress(OSError, ValueError):  # a record may hold any text as a path
            if path := next((place for place in places if place.is_file()), None):
                time = _seconds(extra.get("time")) if kind == "imu" else None
                is_picture = kind == "image" and is_bare(record)
                parts.append(Part(path, _image_kind(path, options) if is_picture else kind, time))
                continue
        remedy = "Synth fetches no address" if "://" in name else "see --media-root"
        raise Reject("missing_media", f"{name[:200]}; {remedy}")
    return parts


def _seconds(value: object) -> float | None:
    try:
        return float(text) if (text := cell_text(value)) else None
    except ValueError:
        raise Reject("malformed_row", "its 'time' is not a number of seconds") from None


def _image_kind(path: Path, options: Preparing) -> str:
    for kind, pattern in (("depth", options.depth), ("thermal", options.thermal)):
        names = [name.lower() for name in path.parts[-2:]]
        words = re.findall("[a-z]+", " ".join(names))
        if any(fnmatchcase(x, pattern.lower()) for x in [*names, *words]):
            return kind
    return "image"


def _is_motion(path: Path) -> bool:
    with suppress(SynthError):
        tables = read_tables(path) if format_of(path) in (".csv", ".tsv") else ()
        return any(channels_in(table.header) for table in tables)
    return False


def _holds_chats(item: Path | str, columns: Columns) -> bool:
    try:
        next(read_examples(item, columns), None)
    except SynthError:
        if columns:
            raise
        return False
    return True


def _captioned(scene: Document | Rejection) -> Example | Rejection:
    if isinstance(scene, Rejection):
        return scene
    medium, captions = scene.meta.extra["medium"], scene.text.split("\n")
    record = Example.of(f"<{medium}>", captions[0]).with_media(medium, scene.meta.extra["media"])
    record.meta = Meta(
        source=scene.meta.source, place=scene.meta.place, extra={"captions": captions}
    )
    return record
