"""Greedy has no repetition penalty, whatever the model's generation_config.json says."""

import pytest
from backend_calls import ask, chat
from scripted_model import echo

import synth


@pytest.mark.parametrize(
    ("owners", "temperature", "extra", "sent"),
    [
        (["vllm"], 0, {}, 1.0),
        (["sglang"], 0, {}, 1.0),
        (["vllm", "sglang"], 0, {}, 1.0),
        (["vllm"], 0.7, {}, None),
        (["vllm"], 0, {"repetition_penalty": 1.1}, 1.1),
        (["openai"], 0, {}, None),
        ([None], 0, {}, None),
        (["vllm", "llamacpp"], 0, {}, None),
    ],
)
def test_only_a_server_with_a_default_penalty_is_told(serve, owners, temperature, extra, sent):
    servers = [serve(echo, owner=owner) for owner in owners]
    model = synth.Model(base_url=[server.url for server in servers], extra_body=extra)
    ask(model, chat(temperature=temperature))
    bodies = [body for server in servers for body in server.requests]
    assert [body.get("repetition_penalty") for body in bodies] == [sent]


def test_a_replica_that_lists_no_models_may_be_any_server(serve):
    servers = [serve(echo, models=()), serve(echo, owner="vllm")]
    ask(synth.Model(base_url=[server.url for server in servers]), chat())
    assert "repetition_penalty" not in servers[0].requests[0]


def test_the_journal_keeps_its_keys(serve, tmp_path):
    server = serve(echo)
    (tmp_path / "in.txt").write_text("Question?\n")
    files = {"seeds": tmp_path / "in.txt", "out": tmp_path / "run"}
    for server.owner in (None, "vllm"):
        model = synth.Model(base_url=server.url, temperature=0)
        assert synth.generate("respond", model=model, **files).kept == 1
    assert len(server.requests) == 1
