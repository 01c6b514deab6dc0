"""Reads captions: COCO files, or rows of a media path and its captions."""

from collections.abc import Iterator
from typing import Any

from synth.files.examples.columns import plain
from synth.files.sources.paths import expand
from synth.files.sources.rows import Row, read_rows
from synth.options import Source, as_list
from synth.records import Document, Meta, Rejection, digest

_MEDIA = (
    *("image", "images", "image_path", "image_url", "video", "videos", "video_path", "video_url"),
    *("media", "path", "file", "file_name", "filename", "file_path", "url", "图片", "视频", "路径"),
)
_CAPTIONS = ("captions", "caption", "sentences", "descriptions", "description", "text", "描述")
_VIDEO_FORMATS = (".mp4", ".webm", ".mkv", ".mov", ".avi", ".m4v", ".mpg", ".mpeg", ".flv", ".wmv")


def read_captions(source: Source) -> Iterator[Document | Rejection]:
    """One document per image or video: a caption a line, with `media` and `medium` in its extra."""
    by_media: dict[str, tuple[Meta, list[str]]] = {}  # a file's captions may lie far apart
    for item in expand(source):
        for row in _rows(read_rows(item, (*_MEDIA, *_CAPTIONS, "annotations"))):
            found = row if isinstance(row, Rejection) else _media_and_captions(row)
            if isinstance(found, Rejection):
                yield found
            else:
                by_media.setdefault(found[0].extra["media"], (found[0], []))[1].extend(found[1])
    for media, (meta, captions) in by_media.items():
        text = "\n".join(dict.fromkeys(captions))
        yield Document(id=digest([media, text]), text=text, meta=meta)


def _rows(rows: Iterator[Row | Rejection]) -> Iterator[Row | Rejection]:
    for row in rows:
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
        return row.rejected("no_media", "it needs one path, in a column such as image or video")
    # Numbered columns too: caption_1, caption_2.
    names = [name for name in fields if name.rstrip("0123456789_ ") in _CAPTIONS]
    cells = [_fields(cell).get("raw", cell) for name in names for cell in as_list(fields[name])]
    captions = [" ".join(cell.split()) for cell in cells if isinstance(cell, str) and cell.strip()]
    if not captions:
        return row.rejected("no_caption", "it needs text in a column such as caption or captions")
    named_video = column.startswith(("video", "视频"))
    is_video = named_video or path.strip().partition("?")[0].lower().endswith(_VIDEO_FORMATS)
    extra = {"media": path.strip(), "medium": "video" if is_video else "image"}
    return Meta(source=row.source, place=row.place, extra=extra), captions


def _fields(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
