"""An EPUB book as one document: its chapters, in reading order."""

from synth.core.records import Document, Meta, Reject
from synth.io.documents.html import whole_page
from synth.io.documents.packages import Package, beside
from synth.io.documents.plain import decode
from synth.io.documents.reading import Reading

_LOCKS = "META-INF/encryption.xml"
_CSS = "text/css"


def extract(data: bytes, reading: Reading) -> Document:
    book = Package(data, reading, ".epub")
    index = book.xml("META-INF/container.xml").find(".//{*}rootfile").get("full-path")
    listing = book.xml(index)
    items = {item.get("id"): item for item in listing.iterfind("{*}manifest/{*}item")}
    spine = [items[entry.get("idref")] for entry in listing.iterfind("{*}spine/{*}itemref")]
    chapters = [
        beside(index, item.get("href"))
        for item in spine
        if "html" in item.get("media-type", "") and "nav" not in item.get("properties", "").split()
    ]
    locked = book.xml(_LOCKS).iter("{*}CipherReference") if _LOCKS in book else ()
    if any(beside("", lock.get("URI", "")) in chapters for lock in locked):  # fonts may be, anyway
        raise Reject("encrypted", "Its text is under DRM. Use a copy without it.")
    sheets = (beside(index, x.get("href")) for x in items.values() if x.get("media-type") == _CSS)
    styles = "\n".join(decode(book.read(sheet)) for sheet in sheets if sheet in book)
    texts = (whole_page(decode(book.read(chapter)), reading, styles) for chapter in chapters)
    title = " ".join(listing.findtext("{*}metadata//{*}title", "").split())
    meta = Meta(extra={"title": title} if title else {})
    return Document(text="\n\n".join(filter(None, texts)), meta=meta)
