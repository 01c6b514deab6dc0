"""Keeps local folders out of what is shared: cards, published rows and reports."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

_ROOTED = re.compile(r"[/\\]|[A-Za-z]:[/\\]|(~\w*|\.\.)[/\\]|file:/")


def is_rooted(text: str) -> bool:
    """Whether it starts at a root, a drive, a home or a parent folder, on any system."""
    return bool(_ROOTED.match(text))


def last_name(path: str) -> str:
    """The last part of a POSIX or Windows path."""
    return PureWindowsPath(path).name


def is_local_path(text: str) -> bool:
    """Whether a text is the rooted path of a file or folder, and not a route such as /api/users."""
    if not is_rooted(text) or "\n" in text:
        return False
    path = PureWindowsPath(text)
    is_file = re.fullmatch(r"\.\w{1,10}", path.suffix)
    is_here = os.path.exists(text)  # noqa: PTH110 (takes any text)
    return len(path.parts) > 2 and bool(is_file or is_here or not text.startswith(("/", "\\")))


def folder_hider(folders: Iterable[str | Path]) -> Callable[[str], str]:
    """A function that takes these folders off the paths in a text."""
    below_root = {str(x).rstrip("/\\") for x in folders if len(PureWindowsPath(x).parts) > 1}
    if not below_root:
        return str
    longest_first = "|".join(map(re.escape, sorted(below_root, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w./~-])(?:{longest_first})[/\\]", re.ASCII)
    return lambda text: pattern.sub("", text)


def map_texts(change: Callable[[str], str], value: Any) -> Any:
    """A JSON value with each of its strings changed, keys too."""
    if isinstance(value, dict):
        return {map_texts(change, key): map_texts(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(change, item) for item in value]
    return change(value) if isinstance(value, str) else value
