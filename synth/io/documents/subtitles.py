"""Subtitles (SRT, WebVTT, SubStation) as prose, without their numbers and times."""

import html
import re

from synth.core.errors import require
from synth.core.records import Document
from synth.io.documents.page_text import unwrapped
from synth.io.documents.plain import decode
from synth.io.documents.reading import Reading

_PAUSE = 2000  # milliseconds of silence that end a paragraph
_BLINK = 100  # a cue as short as this only holds a line in place
_VOICE = re.compile(r"<v(?:\.[\w.]+)? +([^>]+)>")
_TIME_TAG = re.compile(r"<[\d:.]+>")
_BLOCK_GAP = re.compile(r"\n\n+")


def extract(data: bytes, reading: Reading) -> Document:
    text = decode(data).replace("\r\n", "\n").replace("\r", "\n")
    if text.lstrip().startswith("WEBVTT"):
        text = "WEBVTT\n\n" + "\n\n".join(map(_plain_cue, _BLOCK_GAP.split(text)))
    paragraphs: list[list[str]] = []
    end, shown = -_PAUSE, list[str]()
    for cue in require("pysubs2", "clean").SSAFile.from_string(text):
        if not cue.is_text:
            continue
        lines = list(filter(None, map(str.strip, html.unescape(cue.plaintext).split("\n"))))
        if cue.start - end >= _PAUSE or not paragraphs:
            paragraphs.append([])
        # Rolling captions show each line again above the next.
        above = "".join(shown[-1:])
        is_again = lines[:1] in ([above], [above.partition(": ")[2]]) and cue.start <= end
        is_rolling = is_again and (len(lines) + len(shown) > 2 or cue.duration < _BLINK)
        paragraphs[-1] += lines[1:] if is_rolling else lines
        end, shown = cue.end, lines or shown
    return Document(text="\n\n".join(filter(None, map(unwrapped, paragraphs))))


def _plain_cue(block: str) -> str:
    """A WebVTT cue less its name. pysubs2 would take that, or a note, for the last cue's text."""
    before, arrow, rest = block.partition("-->")
    cue = before.rpartition("\n")[2] + arrow + rest if arrow else ""
    return _TIME_TAG.sub("", _VOICE.sub(r"\1: ", cue))
