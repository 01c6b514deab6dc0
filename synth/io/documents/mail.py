"""An email as a document: its subject and its body. Attachments are named, and not read."""

import email.policy
import re
from collections.abc import Iterator
from email.message import EmailMessage
from pathlib import Path
from typing import Any

from synth.core.records import Document, Meta, Reject
from synth.io.documents import html
from synth.io.documents.plain import decode
from synth.io.documents.reading import Reading
from synth.io.text import open_bytes

_SEPARATOR = re.compile(rb"From \S+ .*\d\d:\d\d")


def extract(data: bytes, reading: Reading) -> Document:
    message = email.message_from_bytes(data, policy=email.policy.default)
    assert isinstance(message, EmailMessage)
    if not any(name in message for name in ("from", "subject", "content-type")):
        raise Reject("unreadable", "It has no mail headers. Check the file's name.")
    if message.get_content_subtype() in ("encrypted", "pkcs7-mime", "x-pkcs7-mime"):
        raise Reject("encrypted", "It is encrypted. Save a copy that is not.")
    bodies = list(_bodies(message))
    text = "\n\n".join(filter(None, (_text(body, reading) for body in bodies)))
    unread = (part for part in message.iter_attachments() if not any(x is part for x in bodies))
    headers = {"title": "subject", "from": "from", "to": "to", "date": "date"}
    extra: dict[str, Any] = {key: str(message[x]) for key, x in headers.items() if message[x]}
    if attached := [part.get_filename() or "unnamed" for part in unread]:
        extra["unread_attachments"] = attached
    title = " ".join(extra.get("title", "").split())
    return Document(text=f"# {title}\n\n{text}" if title and text else text, meta=Meta(extra=extra))


def _bodies(part: Any) -> Iterator[Any]:
    """A picture in the middle of a mail cuts its body into parts."""
    if part.get_content_type() == "multipart/mixed" and part.is_multipart():
        for inner in part.iter_parts():
            yield from () if inner.get_filename() else _bodies(inner)
    # Plain text loses a page's superscripts and tables, so the HTML is preferred.
    elif (body := part.get_body(("html", "plain"))) is not None:
        yield body


def _text(body: Any, reading: Reading) -> str:
    text = decode(body.get_payload(decode=True)).replace("\r\n", "\n").strip()
    return html.whole_page(text, reading) if body.get_content_subtype() == "html" else text


def mailbox_messages(path: Path, reading: Reading) -> Iterator[bytes]:
    """Each message of an mbox file. One that is too large is cut just past the limit."""
    message, after_gap = bytearray(), True
    with open_bytes(path) as file:
        while line := file.readline(1 << 20):
            if after_gap and _SEPARATOR.match(line):
                if message.strip():
                    yield bytes(message)
                message.clear()
            elif len(message) <= reading.max_bytes:
                message += line[1:] if line.startswith(b">From ") else line
            after_gap = not line.strip()
    if message.strip():
        yield bytes(message)
