import json

import pytest

from synth import Run


@pytest.fixture
def write(tmp_path):
    """Saves rows as JSON Lines, and gives the path."""

    def save(rows, name="test.jsonl"):
        path = tmp_path / name
        path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return path

    return save


@pytest.fixture
def score(cli, tmp_path, write):
    """Runs `synth eval` on rows, and gives the run with what it printed."""

    def run(rows, server, *flags, status=0):
        source, out = write(rows) if isinstance(rows, list) else rows, tmp_path / "run"
        code, printed, error = cli("eval", source, "--base-url", server.url, "--out", out, *flags)
        assert code == status, error
        if status == 2 or "--dry-run" in flags:
            return error + printed
        found = Run(out)
        found.printed, found.stats = printed, found.manifest.stats
        return found

    return run
