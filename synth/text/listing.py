"""A list in a sentence, cut to a readable length."""

from collections.abc import Sequence


def listed(parts: Sequence[str], most: int, gap: str = ", ") -> str:
    more = len(parts) - most
    return gap.join(parts[:most]) + f"{gap}and {more:,} more" * (more > 0)
