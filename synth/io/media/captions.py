"""Reads captions: COCO files, rows of a media path and its captions, subtitles and dialogues."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from synth.core.options import Source, as_list
from synth.core.records import Document, Meta, Rejection, digest
from synth.io.examples.columns import plain
from synth.io.media.media_types import medium_of
from synth.io.media.speech import SUBTITLES, dialogue_scenes, subtitle_scenes
from synth.io.runs.flat_rows import flat_row
from synth.io.runs.run_records import read_run
from synth.io.runs.run_state import is_run
from synth.io.sources.paths import expand
from synth.io.sources.rows import Row, read_rows

_MEDIA = (
    *("image", "images", "image_path", "image_url", "video", "videos", "video_path", "video_url"),
    *("media", "path", "file", "file_name", "filename", "file_path", "url", "图片", "视频", "路径"),
    *("audio", "audios", "audio_path", "audio_url", "音频"),
)
_NAMED = {"video": "video", "视频": "video", "audio": "audio", "音频": "audio"}
_CAPTIONS = ("captions", "caption", "sentences", "descriptions", "description", "text", "描述")


def read_captions(source: Source) -> Iterator[Document | Rejection]:
    """One document per media file: a caption a line, with `media` and `medium` in its extra."""
    by_media: dict[str, tuple[Meta, list[str]]] = {}  # a file's captions may lie far apart
    for item in expand(source):
        if isinstance(item, Path) and item.is_file():
            if medium_of(item.name):
                continue  # it lies beside its captions
            if scenes := speech_scenes(item):
                yield from scenes
                continue
        for row in _rows(item):
            found = row if isinstance(row, Rejection) else _media_and_captions(row)
            if isinstance(found, Rejection):
                yield found
            else:
                by_media.setdefault(found[0].extra["media"], (found[0], []))[1].extend(found[1])
    for media, (meta, captions) in by_media.items():
        text = "\n".join(dict.fromkeys(captions))
        yield Document(id=digest([media, text]), text=text, meta=meta)


def speech_scenes(file: Path) -> list[Document | Rejection]:
    """The scenes in a file of subtitles or dialogues. Empty for any other file."""
    return list((subtitle_scenes if file.suffix.lower() in SUBTITLES else dialogue_scenes)(file))


def _rows(item: Path | str) -> Iterator[Row | Rejection]:
    if isinstance(item, Path) and is_run(item):  # that of `synth media`, say
        for record in read_run(item):
            yield Row(flat_row(record), record.meta.source, record.meta.place)
        return
    for row in read_rows(item, (*_MEDIA, *_CAPTIONS, "annotations")):
        data = row.data if isinstance(row, Row) and isinstance(row.data, dict) else {}
        if isinstance(row, Row) and isinstance(data.get("annotations"), list):
            yield from _coco_rows(data, row.source)
        else:
            yield row


def _coco_rows(coco: dict[str, Any], source: str) -> Iterator[Row | Rejection]:
    captions: dict[str, list[Any]] = {}
    for note in map(_fields, coco["annotations"]):
        captions.setdefault(str(note.get("image_id")), []).append(note.get("caption"))
    for image in map(_fields, as_list(coco.get("images") or [])):
        key = str(image.get("id"))
        fields = {"file_name": image.get("file_name"), "captions": captions.pop(key, [])}
        yield Row(fields, source, f"image {key}")
    for key, orphans in captions.items():
        row = Row({"captions": orphans}, source, f"image {key}")
        yield row.rejected("no_media", "'images' has no entry with this id")


def _media_and_captions(row: Row) -> tuple[Meta, list[str]] | Rejection:
    fields = {plain(name): value for name, value in _fields(row.data).items() if value}
    column = next((name for name in _MEDIA if plain(name) in fields), "")
    paths = as_list(fields.get(plain(column)))
    path = _fields(paths[0]).get("path", paths[0]) if len(paths) == 1 else None
    if not isinstance(path, str) or not path.strip():
        return row.rejected("no_media", "it needs one path, in a column such as image or audio")
    # Numbered columns too: caption_1, caption_2.
    names = [name for name in fields if name.rstrip("0123456789_ ") in _CAPTIONS]
    cells = [_fields(cell).get("raw", cell) for name in names for cell in as_list(fields[name])]
    captions = [" ".join(cell.split()) for cell in cells if isinstance(cell, str) and cell.strip()]
    if not captions:
        return row.rejected("no_caption", "it needs text in a column such as caption or captions")
    named = next((kind for start, kind in _NAMED.items() if column.startswith(start)), "")
    extra = {"media": path.strip(), "medium": named or medium_of(path) or "image"}
    return Meta(source=row.source, place=row.place, extra=extra), captions


def _fields(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
