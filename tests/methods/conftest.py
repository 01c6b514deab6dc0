import json
from types import SimpleNamespace

import pytest
from methods.scripted_steps import script, step_of

from synth import Example


@pytest.fixture
def generate(cli, serve, tmp_path):
    """Runs `synth generate` on a scripted model. Keywords replace the replies of steps."""
    server = serve(None)

    def rows(name):
        path = tmp_path / name
        return [json.loads(line) for line in path.open(encoding="utf-8")] if path.exists() else []

    def run(*words, out="run", model=None, **replies):
        server.script, server.requests = model or script(**replies), []
        status, stdout, stderr = cli(
            "generate", *words, "--out", tmp_path / out, "--base-url", server.url
        )
        rejected = rows(f"{out}/rejected.jsonl")
        return SimpleNamespace(
            status=status,
            stdout=stdout,
            stderr=stderr,
            kept=[Example(**row) for row in rows(f"{out}/data.jsonl")],
            rejected=rejected,
            reasons={row["reason"] for row in rejected},
            sent=[body["messages"] for body in server.requests],
            steps=[step_of(body["messages"]) for body in server.requests],
        )

    return run
