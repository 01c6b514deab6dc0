import json

import pytest


@pytest.fixture
def write(tmp_path):
    """Writes texts, or whole rows, to a JSON Lines file."""

    def write(rows, name="in.jsonl"):
        rows = [{"text": row} if isinstance(row, str) else row for row in rows]
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return tmp_path / name

    return write
