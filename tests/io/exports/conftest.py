from itertools import count

import pytest


@pytest.fixture
def jsonl(rows_file):
    """Writes rows to a new file. A list is a chat: of messages, or of alternating texts."""
    numbers = count()

    def row(given):
        if not isinstance(given, list):
            return given
        roles = ("user", "assistant")
        turns = [
            {"role": roles[i % 2], "content": turn} if isinstance(turn, str) else turn
            for i, turn in enumerate(given)
        ]
        return {"messages": turns}

    return lambda *rows: rows_file(*map(row, rows), name=f"input{next(numbers)}.jsonl")
