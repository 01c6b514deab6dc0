import pytest

from synth.core.input_log import input_notes, logging_inputs
from synth.io.documents.document_reader import read_documents


@pytest.fixture
def site(tmp_path):
    """Writes files into a folder, and gives its documents and what the summary would say."""

    def site(files, source=""):
        for name, content in files.items():
            (path := tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        with logging_inputs():
            return list(read_documents(tmp_path / "site" / source)), " ".join(input_notes())

    return site


@pytest.fixture
def shown(site):
    """The text of one page, which may have other files beside it."""

    def shown(name, content, beside=()):
        (document,), _ = site({name: content, **dict(beside)}, name)
        return document.text.rstrip("\n")

    return shown
