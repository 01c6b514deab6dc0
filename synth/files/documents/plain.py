"""Plain text from the web, which may be in any encoding."""

import chardet

from synth.files.documents.reading import Reading
from synth.records import Document, Reject


def extract(data: bytes, reading: Reading) -> Document:
    return Document(text=decode(data).replace("\r\n", "\n"))


def decode(data: bytes) -> str:
    """The bytes as text. chardet detects the encoding, and considers a page's charset tag."""
    found = chardet.detect(data, max_bytes=len(data), prefer_superset=True)["encoding"]
    if found is None:
        raise Reject("unreadable", "It is not text. Check the file's name.")
    return data.decode(found, "replace")
