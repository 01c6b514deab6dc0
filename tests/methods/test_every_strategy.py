"""What the runner promises, held for each method."""

import json
import subprocess
import sys
import time
from functools import partial

import pytest
from methods.scripted_steps import input_for, script, step_of, write_rows
from mock_server import completion
from scripted_model import slowly

from synth import Run

STEPS = {
    "evol-instruct": {"evolve", "equal", "answer"},
    "self-align": {"tasks", "topics", "question", "principled", "verbose"},
    "self-qa": {"questions", "grounded_answer", "supported"},
    "backtranslation": {"backward", "score"},
    "caption-qa": {"pairs", "supported"},
}
each_strategy = pytest.mark.parametrize("strategy", STEPS)
each_language = pytest.mark.parametrize("lang", ["en", "zh"])


@each_strategy
@pytest.mark.slow
def test_kill_budget_stall_and_dry_run(strategy, generate, serve, tmp_path):
    words = [strategy, *input_for(strategy, tmp_path), "--n", 20, "--turns", 2, "--concurrency", 4]
    whole = generate(*words, out="whole", model=slowly(script(), 0.003))
    assert (whole.status, len(whole.kept)) == (0, 20)

    dry = generate(*words, "--dry-run", out="dry")
    assert (dry.status, dry.sent) == (0, [])
    assert not (tmp_path / "dry").exists()
    assert all(f"{step} =====" in dry.stdout for step in whole.steps)

    server = serve(slowly(script(), 0.05))
    command = [sys.executable, "-m", "synth", "generate", *map(str, words)]
    command += ["--entailment-model", "judge"]  # as tests/conftest.py has it in this process
    with subprocess.Popen(
        [*command, "--out", tmp_path / "killed", "--base-url", server.url]
    ) as run:
        while len(server.requests) < 30 and run.poll() is None:
            time.sleep(0.005)
        run.kill()
    resumed = generate(*words, out="killed")
    assert resumed.kept == whole.kept, resumed.stderr
    paid = [body["messages"] for body in server.requests]
    assert len(paid) >= 30
    assert sum(messages in paid for messages in resumed.sent) <= 4  # those in flight
    assert generate(*words, out="killed").sent == []

    def costly(body):
        return completion(script()(body), tokens=(300, 10))

    capped = generate(*words, "--max-total-tokens", 12_000, out="capped", model=costly)
    assert capped.status == 3
    assert 0 < Run(tmp_path / "capped").manifest.usage.tokens <= 12_000
    raised = generate(*words, out="capped")
    assert raised.kept == whole.kept
    assert not any(messages in capped.sent for messages in raised.sent)

    stalled = generate(*words, "--stall-after", 8, out="stalled", model=lambda _: "")
    assert stalled.status == 3
    assert "Stalled" in stalled.stderr
    assert "empty_reply" in stalled.stderr


@each_strategy
@each_language
@pytest.mark.slow
def test_language_context_and_system(strategy, lang, generate, tmp_path):
    (tmp_path / "context.txt").write_text("We sell {{ bikes }}.")
    options = ["--context", tmp_path / "context.txt", "--system", "Be kind.", "--n", 8]
    run = generate(strategy, *input_for(strategy, tmp_path, lang), *options, "--turns", 3)
    assert set(run.steps) >= STEPS[strategy] | {"follow_up"}
    for example in run.kept:
        assert [turn.role for turn in example.messages] == ["system", *["user", "assistant"] * 3]
        assert example.messages[0].content == "Be kind."
        assert (example.meta.lang, example.meta.strategy) == (lang, strategy)
    assert len(run.kept) == 8
    for messages in run.sent:
        step, system = step_of(messages), messages[0]["content"]
        assert system.isascii() == (lang == "en")
        assert ("We sell {{ bikes }}." in system) == (step not in ("equal", "score", "supported"))
        if step in ("answer", "grounded_answer", "principled", "verbose"):
            assert "Be kind." in system


@pytest.mark.parametrize("strategy", ["evol-instruct", "self-qa", "backtranslation", "caption-qa"])
@pytest.mark.slow
def test_more_input_buys_only_its_own_replies(strategy, generate, tmp_path):
    option, path = input_for(strategy, tmp_path, count=12)
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    # Made-up words may pass for Finnish, and a dropped row asks less.
    skipped = ["--skip", "wrong_language"] if strategy == "caption-qa" else []
    generate = partial(generate, strategy, *skipped)
    everything = generate(option, path, out="all")
    first = generate(option, write_rows(path, rows[3:]))
    assert generate(option, write_rows(path, rows)).status == 2
    second = generate(option, path, "--update")
    assert len(second.sent) == len(everything.sent) - len(first.sent) == len(everything.sent) / 4
    assert second.kept == everything.kept


@pytest.mark.parametrize("strategy", ["evol-instruct", "self-qa", "backtranslation", "caption-qa"])
def test_verdicts_go_to_the_judge(strategy, generate, serve, tmp_path):
    judge = serve(script(), models=["judge"])
    options = ["--judge-model", "judge", "--judge-base-url", judge.url, "--n", 3]
    run = generate(strategy, *input_for(strategy, tmp_path), *options)
    judged = {step_of(body["messages"]) for body in judge.requests}
    assert judged == STEPS[strategy] & {"equal", "score", "supported"}
    assert not judged & set(run.steps)
    assert len(run.kept) == 3


def test_help_says_what_each_strategy_suits(cli):
    _, listing, _ = cli("generate", "--help")
    assert all(f"{name:<17}You have" in listing for name in STEPS)
    assert "--min-score" in cli("generate", "backtranslation", "--help")[1]
