"""A list in a sentence, cut to a readable length."""

from collections.abc import Sequence


def listed(parts: Sequence[str], most: int, gap: str = ", ") -> str:
    """The first `most` parts, and how many more there are."""
    shown = gap.join(parts[:most])
    return f"{shown}{gap}and {len(parts) - most:,} more" if len(parts) > most else shown
