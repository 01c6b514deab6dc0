"""What each command calls its rows, where "kept" and "rejected" would mislead."""

from typing import NamedTuple


class Words(NamedTuple):
    candidates: str
    kept: str
    no: str = ""  # a fair answer of no, which is no rejection
    colour: str = "kept"


_USUAL_WORDS = Words("Candidates", "Kept")
_WORDS = {
    "table errors": Words("Cells checked", "Flagged", "Found sound", "rejected"),
    "table impute": Words("Cells tried", "Filled", "Left empty"),
    "table match": Words("Pairs compared", "Matches", "No match"),
    "table schema": Words("Pairs compared", "Matches", "No match"),
}


def words_of(command: str) -> Words:
    return _WORDS.get(command, _USUAL_WORDS)
