"""Plain text from the web, an archive or a message."""

from synth.files.documents.reading import Reading
from synth.files.text import encoding_of
from synth.records import Document, Reject


def extract(data: bytes, reading: Reading) -> Document:
    return Document(text=decode(data).replace("\r\n", "\n"))


def decode(data: bytes) -> str:
    if (found := encoding_of(data)) is None:
        raise Reject("unreadable", "It is not text. Check the file's name.")
    return data.decode(found, "replace")
