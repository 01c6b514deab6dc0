"""WARC and WET archives: the pages and texts in them, one at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from synth.core.errors import require
from synth.core.records import Reject
from synth.io.documents.reading import Reading
from synth.io.text import open_bytes

_FORMATS = {
    "text/html": "html",
    "application/xhtml+xml": "html",
    "application/pdf": "pdf",
    "text/plain": "plain",
    "text/markdown": "plain",
}


class Capture(NamedTuple):
    url: str
    format: str
    data: bytes
    problem: Reject | None = None


def captures(path: Path, reading: Reading) -> Iterator[Capture]:
    warc = require("fastwarc.warc", "clean")
    kinds = warc.WarcRecordType
    wanted = kinds.response | kinds.resource | kinds.conversion
    with open_bytes(path) as stream:
        for record in warc.ArchiveIterator(stream, record_types=wanted, auto_decode="all"):
            url = record.headers.get("WARC-Target-URI", "").strip("<>")
            http = record.http_headers if record.is_http else None
            media = (http or record.headers).get("Content-Type", "text/html")
            media = media.partition(";")[0].strip().lower()
            try:
                if http and not 200 <= (http.status_code or 200) < 300:
                    raise Reject("http_error", f"The server answered {http.status_code}.")
                if media not in _FORMATS:
                    raise Reject("unsupported_format", f"Its type is {media}.")
                data = record.reader.read(reading.max_bytes + 1)
                reading.check_size(len(data))
                coded = http and ("Content-Encoding" in http or "Transfer-Encoding" in http)
                if len(data) < record.content_length and not coded:
                    raise Reject("unreadable", "The file ends early. Fetch it again.")
            except Reject as problem:
                yield Capture(url, "", b"", problem)
            else:
                yield Capture(url, _FORMATS[media], data)
