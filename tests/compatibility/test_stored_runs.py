"""Each `format-N` folder is a reviewed run as that version wrote it. Never regenerate one."""

import shutil
from pathlib import Path

import pytest

import synth
from synth.io.runs.migration import FORMAT_VERSION


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(f"format-{request.param}"), tmp_path / "stored")


def contents(run):
    return [row.answer for row in run.records()], [drop.reason for drop in run.rejections()]


def test_a_stored_run_opens_with_its_decisions(stored):
    assert contents(synth.Run(stored / "run")) == (["Blue.", "梨。"], ["cut_off"])


def test_a_stored_journal_spares_every_request(stored, serve):
    (stored / "run" / "data.jsonl").unlink()
    server = serve(lambda body: "Paid for twice.")
    files = {"seeds": stored / "questions.jsonl", "out": stored / "run"}
    run = synth.generate("respond", model=synth.Model(base_url=server.url), **files)
    assert not server.requests
    assert contents(run) == (["Blue.", "梨。"], ["cut_off"])
