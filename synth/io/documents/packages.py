"""A document that is a zip of XML parts: Word, PowerPoint and EPUB files."""

import io
import posixpath
import re
import zipfile
from typing import Any
from urllib.parse import unquote

from lxml import etree

from synth.core.records import Reject
from synth.io.archives import with_parts
from synth.io.documents.reading import Reading

_XML = etree.XMLParser(resolve_entities=False, no_network=True)
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/([\w/]+)")


class Package:
    def __init__(self, data: bytes, reading: Reading, suffix: str) -> None:
        if data.startswith(b"\xd0\xcf\x11\xe0"):
            if "EncryptedPackage".encode("utf-16-le") in data:
                raise Reject("encrypted", "It needs a password. Save a copy without one.")
            raise Reject(
                "unsupported_format", f"It is an old {suffix[:-1]} file. Save it as {suffix}."
            )
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        reading.check_size(sum(member.file_size for member in self._archive.infolist()))
        self.file = io.BytesIO(data)
        if "_rels/.rels" in self and _STRICT.search(self.read("_rels/.rels")):
            parts = (x for x in self._archive.namelist() if x.endswith((".xml", ".rels")))
            changed = {part: _STRICT.sub(_transitional, self.read(part)) for part in parts}
            self.file = with_parts(self._archive, changed)
            self._archive = zipfile.ZipFile(self.file)

    def __contains__(self, part: str) -> bool:
        return part in self._archive.NameToInfo

    def read(self, part: str) -> bytes:
        return self._archive.read(part)

    def xml(self, part: str) -> Any:
        return etree.fromstring(self.read(part), _XML)

    def links(self, part: str) -> dict[str, str]:
        """The parts that an Office part refers to, by their ids there."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        links = self.xml(listing) if listing in self else ()
        inner = (link for link in links if link.get("TargetMode") != "External")
        return {link.get("Id"): beside(part, link.get("Target")) for link in inner}


def _transitional(name: re.Match[bytes]) -> bytes:
    """Strict Open XML has its own namespaces, and libraries know only the usual ones."""
    rest = name[2].replace(b"Properties", b"-properties")
    return b"http://schemas.openxmlformats.org/%s/2006/%s" % (name[1], rest)


def beside(part: str, address: str) -> str:
    """The part that `address` names, as seen from `part`."""
    joined = posixpath.join(posixpath.dirname(part), unquote(address.partition("#")[0]))
    return posixpath.normpath(joined).lstrip("/")
