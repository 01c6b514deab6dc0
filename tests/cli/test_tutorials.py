"""Each tutorial's own commands, on fewer rows and a scripted model."""

import json
import random
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import pytest
from methods.scripted_steps import step_of, words
from mock_server import last
from workflows.test_publish import hub  # noqa: F401 (a fixture)

import synth
from synth.runner.shapes import sample_value
from synth.text.embeddings import DEFAULT_EMBEDDER, Embedder

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.model  # for the tokenizer and the embedder


@pytest.fixture
def follow(cli, serve, tmp_path, monkeypatch):
    def run(page, model, changes):
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
        text = (ROOT / "docs/tutorials" / page).read_text(encoding="utf-8")
        changes["http://localhost:8000/v1"] = serve(model).url
        for line in re.findall(r"^synth (.*)", text, re.M):
            status, printed, errors = cli(*(changes.get(x, x) for x in shlex.split(line)))
            assert status == 0, errors
        return printed

    monkeypatch.chdir(tmp_path)
    return run


def test_tickets_and_tool_calls(follow):
    rng, categories = random.Random(0), {}
    problems = {"billing": "charge|refund|invoice", "shipping": "parcel|box", "other": ""}

    def model(body):
        asked, schema = last(body), body.get("response_format", {}).get("json_schema", {})
        if order := re.search(r"order (\d{5})", asked):
            categories[order[1]] = next(x for x, sign in problems.items() if re.search(sign, asked))
            return f"{words(rng, 'zh' if '中文' in asked else 'en')} {order[1]}"
        if asked.startswith("File this"):
            order = re.search(r"\d{5}", asked)[0]
            return json.dumps({"category": categories[order], "order": int(order), "summary": "A."})
        if not schema:
            fixed = {"fits": "Yes", "could_help": "No", "result": "{}"}
            return fixed.get(step_of(body["messages"])) or words(rng, "en")
        value = sample_value(schema["schema"], words(rng, "en", 1))
        for call in (x for name, x in value.items() if name.startswith("call")):
            fresh = {"order": rng.randint(100, 999), "date": f"2031-03-{rng.randint(10, 28)}"}
            call |= {name: fresh[name] for name in fresh if name in call}
        told = f"{words(rng, 'en')} {json.dumps(value)}"
        if "question" in value:
            value |= {"request": words(rng, "en"), "question": "Which?", "reply": told}
        return json.dumps(
            value | {"request": told} if "call_1" in value and "reply" not in value else value
        )

    printed = follow("tickets.md", model, {"2000": "30", "500": "20"})
    rows = synth.Run("runs/tickets").to_pandas()
    assert Counter(rows.category) == {"billing": 12, "shipping": 12, "other": 6}
    assert Counter(rows.lang) == {"en": 21, "zh": 9}
    assert "kept 50, rejected 0" in printed
    assert "written into its answer" in printed


@pytest.fixture
def embedder():
    """Downloaded before the mock takes the Hub's place."""
    Embedder(DEFAULT_EMBEDDER)


def test_the_best_rows_published(follow, embedder, hub, tmp_path):  # noqa: F811
    rng = random.Random(0)
    (tmp_path / "chats").mkdir()
    for name in "ab":
        rows = [{"prompt": f"Is {words(rng, 'en')} {n}?", "output": "It is."} for n in range(150)]
        (tmp_path / f"chats/{name}.json").write_text(json.dumps(rows))
    changes = {"5000": "100", "my-org/best-chats": "org/set"}
    follow("best-rows.md", lambda _: rng.choice("2345"), changes)
    published = hub.rows("train") + hub.rows("test")
    assert (len(published), len({row["topic"] for row in published})) == (100, 20)
    assert hub.private
