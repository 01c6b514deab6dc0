import json

import pytest


@pytest.fixture
def rows_file(tmp_path):
    def write(*rows, name="in.jsonl"):
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        (tmp_path / name).write_text("".join(lines), "utf-8")
        return tmp_path / name

    return write
