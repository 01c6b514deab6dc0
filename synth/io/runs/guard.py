"""The change guard: a folder's contents are replaced by other ones only under --update."""

from collections.abc import Mapping
from pathlib import Path

from synth.core.errors import SynthError

GO_ON = "go on there, buying only the replies that are new"


def changes(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    """The names whose values differ. With nothing old, nothing has changed."""
    return [name for name in {**old, **new} if old and old.get(name) != new.get(name)]


def refuse_changes(
    changed: list[str], folder: Path, then: str = GO_ON, error: type[SynthError] = SynthError
) -> None:
    """Raise `error` if anything has `changed`. `then` says what --update would do."""
    if changed:
        raise error(
            f"Changed since {folder} was made: {', '.join(changed)}. "
            f"Add --update to {then}, or use another --out."
        )
