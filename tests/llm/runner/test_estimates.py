"""What a dry run foretells, and what progress promises."""

import json
import re

import pytest
from mock_server import completion
from scripted_model import echo, self_instruct

import synth
from synth.io.runs.progress import Progress


def counting(script):
    """Bills four bytes a token."""

    def answer(body):
        text = script(body)
        return completion(
            text, tokens=(len(json.dumps(body["messages"])) // 4, len(text) // 4 + 20)
        )

    return answer


def foretold(preview, unit):
    ends = re.search(rf"([\d,]+)(?: to ([\d,]+))? {unit}", str(preview).rpartition("Expect")[2])
    return [int((end or ends[1]).replace(",", "")) for end in ends.groups()]


@pytest.mark.parametrize(("name", "script"), [("respond", echo), ("self-instruct", self_instruct)])
def test_a_run_spends_what_its_dry_run_foretold(serve, tmp_path, name, script):
    # The long rows come last, where a look at the first ones would miss them.
    rows = [f"Question {n}? " + "Think of the sea. " * 400 * (n > 60) for n in range(120)]
    (tmp_path / "in.txt").write_text("\n".join(rows))
    server = serve(counting(script))
    options = {"seeds": tmp_path / "in.txt"} if name == "respond" else {"n": 200}
    options |= {"out": tmp_path / "run", "model": synth.Model(base_url=server.url)}
    preview = synth.generate(name, dry_run=True, **options)
    assert not server.requests
    usage = synth.generate(name, **options).manifest.usage
    for unit, spent in {"requests": usage.requests, "tokens": usage.tokens}.items():
        low, high = foretold(preview, unit)
        assert low <= spent <= high
    assert "nothing would be sent" in str(synth.generate(name, dry_run=True, **options))


def test_a_dry_run_gives_the_reach_the_cost_and_what_is_new(serve, answer_rows):
    server = serve(echo)
    options = ["--base-url", server.url, "--input-price", 1, "--output-price", 2]
    said = answer_rows(*options, "--dry-run", "--n", 50)[1]
    assert "Items: 20. They can give at most 20 rows, so --n 50 cannot be reached." in said
    assert re.search(r"Expect 20 requests .* cost of 0\.00\d+ to 0\.04\d+", said)
    answer_rows(*options)
    said = answer_rows(*options, "--dry-run", rows=27)[1]
    assert "answers 20 of the items, and 7 are new" in said
    assert "Expect 7 requests" in said
    assert "answers 0 of" in answer_rows(*options, "--dry-run", "--model", "other")[1]
    assert len(server.requests) == 20


@pytest.mark.parametrize(("n", "is_promised"), [(10, True), (1000, False)])
@pytest.mark.parametrize("strategy", ["respond", "self-qa"])
def test_progress_promises_only_what_the_input_can_give(
    serve, tmp_path, monkeypatch, strategy, n, is_promised
):
    shown, lines = [], []
    monkeypatch.setattr(Progress, "restart_clock", lambda self: shown.append(self))
    server = serve(lambda body: lines.append(shown[0].line()) or "No.")
    rows = [
        {"instruction": f"Why {k}?", "text": f"Ferry {k} sails at dawn. " * 9} for k in range(60)
    ]
    (tmp_path / "in.json").write_text(json.dumps(rows))
    source = {"seeds" if strategy == "respond" else "corpus": tmp_path / "in.json"}
    model = synth.Model(base_url=server.url, concurrency=2)
    synth.generate(strategy, out=tmp_path / "run", n=n, model=model, **source)
    assert (f"/{n:,}" in lines[0]) == is_promised
