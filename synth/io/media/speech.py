"""What is said in or about a video, as captions: subtitle files, and AVSD's dialogues."""

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson
from semantic_text_splitter import TextSplitter

from synth.core.errors import SynthError
from synth.core.records import Document, Meta, Reject, Rejection, digest
from synth.io.documents import subtitles
from synth.io.documents.reading import Reading
from synth.io.media.media_types import medium_of
from synth.io.text import read_text

SUBTITLES = (".srt", ".vtt", ".ass", ".ssa")
_PART_CHARS = 1500


def subtitle_scenes(path: Path) -> Iterator[Document | Rejection]:
    """A subtitle file's parts, for the sound or video beside it: talk.mp4 for talk.en.srt."""
    beside = sorted(path.parent.glob(f"{glob.escape(Path(path.stem).stem)}.*"))
    named = (x for stem in (path.stem, Path(path.stem).stem) for x in beside if x.stem == stem)
    file = next((x for x in named if medium_of(x.name) in ("video", "audio")), None)
    whole = Document(text="", meta=Meta(source=str(path)))
    try:
        whole.text = subtitles.extract(path.read_bytes(), Reading()).text
    except SynthError:
        raise
    except Exception as error:  # the parser's own types
        yield Reject("unreadable", str(error)[:200]).located("read", whole)
        return
    if not file:
        yield Reject("no_media", f"no {path.stem}.mp4 or the like").located("read", whole)
    elif not whole.text:
        yield Reject("no_caption").located("read", whole)
    else:
        for number, text in enumerate(TextSplitter(_PART_CHARS).chunks(whole.text), 1):
            yield _scene(text.split("\n"), str(file), "speech", path, f"part {number}")


def dialogue_scenes(path: Path) -> list[Document]:
    """A scene for each video. Empty unless the file has one of AVSD's two forms."""
    with path.open("rb") as file:
        if path.suffix.lower() != ".json" or b'"question"' not in file.read(20_000):
            return []
    try:
        content = orjson.loads(read_text(path))
    except ValueError:
        return []  # the reader of rows names the line
    match content:
        case {"dialogs": list(dialogs)}:
            videos = [(x.get("image_id"), x) for x in dialogs if isinstance(x, dict)]
        case dict():
            videos = [(id, x) for id, x in content.items() if isinstance(x, dict)]
        case _:
            return []
    scenes = []
    for name, video in videos:
        if name and (lines := list(_lines(video))):
            media = str(name) if medium_of(str(name)) else f"{name}.mp4"
            scenes.append(_scene(lines, media, "dialogue", path, f"video {name}"))
    return scenes


def _lines(video: dict[str, Any]) -> Iterator[str]:
    turns = video.get("data") or video.get("dialog")
    for turn in turns if isinstance(turns, list) else ():
        match turn:
            case {"question": str(asked), "answer": str(said)} if "__UNDISCLOSED__" not in said:
                yield f"{asked.rstrip(' ?？')}? {said}"
    yield from (video[key] for key in ("caption", "summary") if isinstance(video.get(key), str))


def _scene(lines: list[str], media: str, form: str, source: Path, place: str) -> Document:
    text = "\n".join(filter(None, (" ".join(line.split()) for line in lines)))
    extra = {"media": media, "medium": medium_of(media), "form": form}
    meta = Meta(source=str(source), place=place, extra=extra)
    return Document(id=digest([media, text]), text=text, meta=meta)
