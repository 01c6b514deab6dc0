"""Rewrites parts of a zip archive, such as an Office file."""

import io
import shutil
import zipfile


def with_parts(archive: zipfile.ZipFile, changed: dict[str, bytes]) -> io.BytesIO:
    """A copy of the archive, in which these parts have new content."""
    with zipfile.ZipFile(copy := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
        for name in archive.namelist():
            source = io.BytesIO(changed[name]) if name in changed else archive.open(name)
            with new.open(name, "w") as target:
                shutil.copyfileobj(source, target)
    return copy
