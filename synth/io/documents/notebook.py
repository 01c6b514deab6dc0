"""A Jupyter notebook as Markdown: its prose, its code, and what the code printed."""

import re
from collections.abc import Iterator
from typing import Any

import orjson

from synth.core.records import Document, Reject
from synth.io.documents.plain import decode
from synth.io.documents.reading import Reading
from synth.io.documents.writing import fenced

_LONGEST_OUTPUT = 2000  # characters; more is a log or a dump
_EMBEDDED = re.compile(r"!\[([^\]]*)\]\((?:data|attachment):[^)]*\)|<img [^>]*src=.data:[^>]*>")


def extract(data: bytes, reading: Reading) -> Document:
    notebook = orjson.loads(decode(data))
    if "cells" not in notebook:
        raise Reject("unsupported_format", "It is a notebook from before 2015. Save it again.")
    language = notebook.get("metadata", {}).get("language_info", {}).get("name", "")
    blocks = (block for cell in notebook["cells"] for block in _blocks(cell, language))
    return Document(text="\n\n".join(filter(str.strip, blocks)))


def _blocks(cell: dict[str, Any], language: str) -> Iterator[str]:
    source = "".join(cell.get("source", "")).strip("\n")
    if cell.get("cell_type") != "code":
        yield _EMBEDDED.sub(r"\1", source)
    elif source.strip():
        yield fenced(source, language)
    for output in cell.get("outputs", ()):
        forms = output.get("data", {})
        text = "".join(output.get("text") or forms.get("text/plain", "")).strip("\n")
        is_stand_in = text.startswith("<") and len(forms) > 1  # <Figure size 640x480>
        if text.strip() and not is_stand_in and output.get("name") != "stderr":
            kept = text[:_LONGEST_OUTPUT].rpartition("\n")[0] + "\n..."
            yield fenced(text if len(text) <= _LONGEST_OUTPUT else kept, "text")
