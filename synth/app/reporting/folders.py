"""A report is passed around, so its paths lose the folders above the run and its inputs."""

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from markupsafe import escape

from synth.text.local_paths import folder_hider, is_rooted, map_texts


def without_folders(html: str, root: Path, named: Iterable[Any]) -> str:
    """`named` are JSON values, whose paths are those of the inputs and models."""
    paths: set[str] = set()

    def note_path(text: str) -> str:
        if is_rooted(text) and "\n" not in text:
            paths.add(str(Path(text)))
        return text

    map_texts(note_path, list(named))
    folders = {root.parent, Path.cwd(), Path.home(), *(Path(path).parent for path in paths)}
    while needed := _telling_apart(paths, folders):
        folders = (folders | {folder.parent for folder in needed}) - needed
    escaped = (str(escape(str(folder))) for folder in folders)
    return folder_hider([*folders, *escaped])(html)


def _telling_apart(paths: Collection[str], folders: set[Path]) -> set[Path]:
    """The folders without which two paths would read the same, as a/model and b/model would."""
    hide = folder_hider(folders)
    shown = {path: hide(path) for path in paths}
    counts = Counter(shown.values())
    return folders & {Path(x.removesuffix(rest)) for x, rest in shown.items() if counts[rest] > 1}
