import asyncio
import json
from typing import ClassVar

import pytest
from mock_server import completion
from scripted_model import echo, self_instruct, slowly

import synth
from synth.core.records import Rejection
from synth.llm.request import Reply
from synth.llm.runner.stall import StallGuard


def greedy(body):
    """Uses as many tokens as a server can."""
    prompt = len(json.dumps(body["messages"], separators=(",", ":")))
    return completion(self_instruct(body), tokens=(prompt, body["max_tokens"] - 1))


@pytest.mark.parametrize("budget", [{"max_total_tokens": 200_000}, {"max_cost": 0.25}])
@pytest.mark.slow
def test_caps_hold_with_requests_in_flight_and_across_runs(serve, tmp_path, budget):
    server, out = serve(slowly(greedy)), tmp_path / "run"
    model = synth.Model(base_url=server.url, concurrency=64, input_price=1, output_price=2)
    sent = []
    for _ in range(2):
        with pytest.raises(synth.StoppedEarly, match="budget"):
            synth.generate(
                "self-instruct", out=out, n=500, model=model, budget=synth.Budget(**budget)
            )
        sent.append(len(server.requests))
    usages = [greedy(body)["usage"] for body in server.requests]
    inputs = sum(usage["prompt_tokens"] for usage in usages)
    outputs = sum(usage["completion_tokens"] for usage in usages)
    spent = {"max_total_tokens": inputs + outputs, "max_cost": (inputs + 2 * outputs) / 1e6}
    ((name, cap),) = budget.items()
    assert 0.95 * cap < spent[name] <= cap
    assert sent[1] - sent[0] <= 1
    run = synth.Run(out)
    assert (run.manifest.status, run.manifest.usage.tokens) == ("stopped", inputs + outputs)
    assert run.kept > 10


def test_a_cost_cap_needs_prices(serve, tmp_path):
    model, budget = synth.Model(base_url=serve(echo).url), synth.Budget(max_cost=1)
    with pytest.raises(synth.SynthError, match="prices"):
        synth.generate("self-instruct", out=tmp_path / "run", model=model, budget=budget)


def test_prices_given_later_price_the_whole_run(serve, tmp_path):
    server = serve(self_instruct)
    synth.generate("self-instruct", out=tmp_path, n=10, model=synth.Model(base_url=server.url))
    priced = synth.Model(base_url=server.url, input_price=1000, output_price=2000)
    run = synth.generate("self-instruct", out=tmp_path, n=10, model=priced)
    assert run.manifest.usage.cost == pytest.approx(0.02 * len(server.requests))
    paid_for = run.kept + run.manifest.counts.unused
    assert paid_for > run.kept
    rate = str(run).partition("Per 1,000 kept or unused")[2]
    assert f"cost {20 * len(server.requests) / paid_for:,.2f}" in rate


def test_a_stall_names_its_reasons_and_counts_only_fresh_replies(serve, cli, tmp_path):
    server = serve(lambda body: '{"tasks": ["Draw a picture of my cat"]}')
    words = ["generate", "self-instruct", "--out", tmp_path, "--base-url", server.url]
    for attempt in (1, 2):
        status, out, err = cli(*words, "--stall-after", 30)
        assert status == 3
        assert "blocked_word" in err
        assert "kept 0" in out
        assert 30 * attempt <= len(server.requests) < 100 * attempt


def test_a_low_but_steady_yield_is_no_stall():
    guard = StallGuard(30)
    for gap in (25, 29, 60, 200, 400):
        for _ in range(gap):
            guard.rejected(Rejection(stage="", reason="low_score"))
            guard.count(1)
        guard.kept()
        guard.count(1)
    with pytest.raises(synth.StoppedEarly, match="low_score"):
        guard.rejected(Rejection(stage="", reason="low_score"))
        guard.count(10_000)


class Judged(synth.Strategy):
    prompts: ClassVar = {"write": "Write {{ n }}", "judge": "Judge {{ text }}"}

    def items(self):
        return range(60)

    async def make(self, item, work):
        text = await work.ask("write", n=item)
        work.keep(synth.Example.of(text, "x", score=await work.rate("judge", text=text)))


def test_verdicts_go_to_the_judge_on_the_same_server(serve, tmp_path):
    server = serve(lambda body: "4" if body["model"] == "big" else echo(body))
    model = synth.Model(name="small", base_url=server.url)
    run = synth.generate(Judged, out=tmp_path, model=model, judge_model="big")
    assert {record.meta.extra["score"] for record in run.records()} == {4}
    assert sum(body["model"] == "big" for body in server.requests) == 60


def test_two_in_process_models_run_in_phases(monkeypatch, tmp_path):
    loaded, loads = set(), []

    class Resident:
        concurrency, in_process, status = 4, True, ""

        def __init__(self, model):
            self.name = model.name

        async def identify(self):
            return self.name

        async def complete(self, request, key, seed):
            if self.name not in loaded:
                loaded.add(self.name)
                loads.append(len(loaded))
            await asyncio.sleep(0.001)
            return Reply("3" if request.logprobs else key)

        def all_waiting(self):
            pass

        abandon = all_waiting

        async def close(self):
            loaded.discard(self.name)

    monkeypatch.setattr(synth.Model, "connect", lambda model, journal: Resident(model))
    assert synth.generate(Judged, out=tmp_path, model="writer", judge_model="judge").kept == 60
    assert loads == [1, 1]
