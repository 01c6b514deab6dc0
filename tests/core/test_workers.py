"""`filter` and `encode` give the same files on any number of workers."""

import json
import os
from pathlib import Path

import pytest

import synth
from synth.core.parallel import mapping

pytestmark = pytest.mark.slow


@pytest.fixture
def chats(tmp_path, monkeypatch):
    monkeypatch.setattr("synth.curate.filtering.checks._BATCH_CHARS", 2000)
    monkeypatch.setattr("synth.training.encoding.encoder._BATCH_CHARS", 2000)
    answers = ["It is seven.", "I'm sorry, but I can't help with that.", "", "Seven <|im_end|>."]
    rows = [
        {"instruction": f"How many boats lay at pier {n % 150} that day?", "output": answers[n % 4]}
        for n in range(200)
    ]
    rows[90]["output"] = "The tide came in, and number 90 went out. " * 60  # a batch of its own
    lines = [*map(json.dumps, rows), "{broken"]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    (tmp_path / "test.jsonl").write_text(lines[4])
    return tmp_path / "in.jsonl"


def outputs(run):
    return run.manifest.counts, {
        name: (run.path / name).read_bytes() for name in run.manifest.outputs
    }


def test_filter(chats, tmp_path):
    options = {"decontaminate": tmp_path / "test.jsonl", "ngram": 8}
    alone, spread = (
        synth.filter(chats, out=tmp_path / str(n), workers=n, **options) for n in (1, 3)
    )
    assert outputs(alone) == outputs(spread)
    assert alone.manifest.counts.reasons.keys() >= {"contaminated", "refusal", "invalid_json"}


@pytest.mark.model
@pytest.mark.parametrize("workers", [2, None])
def test_encode(chats, tmp_path, monkeypatch, workers):
    monkeypatch.setattr(mapping, "_SECONDS_ALONE", 0)
    options = {"tokenizer": "HuggingFaceTB/SmolLM2-135M-Instruct", "validation": 0.1, "pack": True}
    alone, spread = (
        synth.encode(chats, out=tmp_path / str(n), workers=n, **options) for n in (1, workers)
    )
    assert (outputs(alone), alone.manifest.stats) == (outputs(spread), spread.manifest.stats)
    assert (alone.kept, alone.rejected) == (151, 50)


def test_a_workers_error_and_its_death_are_named():
    with pytest.raises(FileNotFoundError):
        list(mapping.WorkerPool(workers=2).map(Path.read_text, [Path("no such file")]))
    with pytest.raises(synth.SynthError, match="Lower --workers"):
        list(mapping.WorkerPool(workers=2).map(os._exit, [1]))
