"""Each method end to end on SmolLM2-135M.

It writes too poorly to pass the quality rules, so they are off: what is tested is that real
replies parse into well-formed records, and that a rerun is answered from the journal.
"""

import json

import pytest

from synth import Example, Model, generate
from synth.methods.built_in import BUILT_IN
from synth.methods.strategy import CHAT_RULES

pytestmark = pytest.mark.model
MODEL = Model(name="HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens=96)
FACTS = [
    "A brown dog catches a red ball in a park. Dogs need a walk every day to stay healthy.",
    "Two women drink tea in a kitchen. Green tea should be brewed for two minutes.",
    "A boy rides a blue bicycle to school. A bicycle chain needs oil once a month.",
    "A farmer picks apples from a tree. Apples keep for months in a cool cellar.",
    "A white boat sails on a calm lake. Sailors wear life jackets to stay safe.",
    "A cat sleeps on a warm sofa. Most cats sleep for fifteen hours a day.",
]
NOUNS = ["fruit", "bird", "colour", "river", "planet", "tree"]
OPTIONS = {
    "evol-instruct": {"seeds": "input.jsonl", "epochs": 2},
    "self-align": {"red_team_share": 1},
    "self-qa": {"corpus": "input.jsonl", "questions": 2, "turns": 2},
    "backtranslation": {"corpus": "input.jsonl", "demonstrations": 2},
    "caption-qa": {"captions": "input.jsonl", "questions": 2},
}


@pytest.mark.parametrize("strategy", OPTIONS)
def test_on_a_real_model(strategy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [{"text": text, "image": f"{number}.jpg"} for number, text in enumerate(FACTS)]
    if strategy == "evol-instruct":
        rows = [{"instruction": f"Name one {noun}, in one word."} for noun in NOUNS]
    (tmp_path / "input.jsonl").write_text("\n".join(map(json.dumps, rows)))
    skip = [*BUILT_IN[strategy].rules, *CHAT_RULES]
    options = {"out": "run", "model": MODEL, "n": 2, "skip": skip, **OPTIONS[strategy]}

    run = generate(strategy, **options)
    written = (tmp_path / "run/data.jsonl").read_text()
    kept = [Example(**json.loads(line)) for line in written.splitlines()]
    assert len(kept) == 2
    assert all(row.prompt and row.answer and row.meta.model == MODEL.name for row in kept)
    assert run.manifest.usage.output_tokens > 0
    if strategy == "backtranslation":
        assert all(row.answer in FACTS and 1 <= row.meta.extra["score"] <= 5 for row in kept)

    assert generate(strategy, **options).manifest.usage.sent == 0
    assert (tmp_path / "run/data.jsonl").read_text() == written
