"""Plain text from the web, an archive or a message."""

from synth.core.records import Document, Reject
from synth.io.documents.reading import Reading
from synth.io.text import encoding_of


def extract(data: bytes, reading: Reading) -> Document:
    return Document(text=decode(data).replace("\r\n", "\n"))


def decode(data: bytes) -> str:
    if (found := encoding_of(data)) is None:
        raise Reject("unreadable", "It is not text. Check the file's name.")
    return data.decode(found, "replace")
