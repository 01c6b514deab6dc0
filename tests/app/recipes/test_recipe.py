import json
import zlib

import pytest
from mock_server import last
from scripted_model import rng_for, self_instruct, sentence

import synth

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAIN = """
steps:
  - command: generate respond
  - command: filter
    target: 30
  - command: export
    format: alpaca
    out: train.json
"""


def half_refused(body):
    if zlib.crc32(last(body).encode()) % 2:
        return "I'm sorry, but I cannot help with that request."
    return sentence(rng_for(body))


@pytest.fixture
def run_recipe(cli, tmp_path):
    (tmp_path / "in.txt").write_text("".join(f"Tell me about topic {n}.\n" for n in range(300)))

    def run(text, server, *more):
        (tmp_path / "recipe.yaml").write_text(text)
        files = ["--out", tmp_path / "run", "--input", tmp_path / "in.txt"]
        return cli("run", tmp_path / "recipe.yaml", *files, "--base-url", server.url, *more)

    return run


def test_generation_tops_up_to_the_target_and_a_rerun_redoes_only_the_change(
    serve, run_recipe, tmp_path
):
    server = serve(half_refused)
    assert run_recipe(CHAIN, server)[0] == 0
    run, sent = synth.Run(tmp_path / "run"), len(server.requests)
    assert len(list(run.records())) == run.kept == 30
    assert 30 < sent == run.manifest.usage.requests < 90
    assert len(list(run.rejections())) == run.rejected > 10
    assert len(json.loads((run.path / "steps/export/train.json").read_text())) == 30

    _, out, _ = run_recipe(CHAIN, server, "--set", "export.format=sharegpt")
    assert out.count("(unchanged)") == 2
    assert "conversations" in (run.path / "steps/export/train.json").read_text()
    assert len(server.requests) == sent

    assert "kept 40," in run_recipe(CHAIN.replace("30", "40"), server)[1]
    assert len({last(body) for body in server.requests}) == len(server.requests)


@pytest.mark.slow
def test_a_target_that_cannot_be_reached(serve, run_recipe):
    status, out, _ = run_recipe(CHAIN, serve(half_refused), "--set", "filter.target=250")
    assert (status, "ran out before the target" in out) == (0, True)


def test_a_filter_that_drops_everything_stops_the_top_up(serve, run_recipe):
    server = serve(lambda body: "Sorry, I cannot help with that.")
    status, _, err = run_recipe(CHAIN, server, "--set", "filter.target=5")
    assert (status, "refusal" in err) == (3, True)


@pytest.mark.slow
def test_one_budget_holds_for_all_steps(serve, run_recipe, tmp_path):
    server = serve(lambda body: self_instruct(body) if len(body["messages"]) > 2 else "Fine.")
    recipe = """
max-total-tokens: 6000
steps:
  - {command: generate self-instruct, name: grow, n: 60}
  - {command: generate respond, name: again}
  - {command: generate respond, name: thrice, system: Be brief.}
  - {command: generate self-instruct, name: more, n: 900}
"""
    status, _, err = run_recipe(recipe, server)
    assert (status, "Step 'more'" in err, "budget" in err) == (3, True, True)
    assert synth.Run(tmp_path / "run").manifest.usage.tokens == 15 * len(server.requests) <= 6000
    assert synth.Run(tmp_path / "run/steps/again").manifest.usage.requests == 60


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("command: export", "command: exprot", "step 3: Unknown command 'exprot'"),
        ("format: alpaca", "fromat: alpaca", "Did you mean 'format'?"),
        ("format: alpaca", "format: csv", "step 3: Bad value for --format"),
        ("target: 30", "decontaminate: absent.jsonl", "step 2: There is no file"),
        ("target: 30", "taget: 30", "Did you mean 'target'?"),
        ("target: 30", "target: many", "step 2"),
        ("generate respond", "generate respond\n    turnz: 2", "Did you mean 'turns'?"),
        ("steps:", "max_cots: 1\nsteps:", "Did you mean 'max_cost'?"),
        ("    target", "\ttarget", "line 5"),
    ],
)
def test_a_mistake_anywhere_shows_before_anything_is_spent(
    serve, run_recipe, tmp_path, old, new, says
):
    server = serve(half_refused)
    status, _, err = run_recipe(CHAIN.replace(old, new), server)
    assert says in err
    assert (status, server.requests, (tmp_path / "run").exists()) == (2, [], False)


def test_a_dry_run_shows_steps_and_first_prompts(serve, run_recipe):
    server = serve(half_refused)
    _, out, _ = run_recipe(CHAIN, server, "--dry-run")
    assert "Tell me about topic 0." in out
    assert "export: synth export" in out
    assert not server.requests


@pytest.mark.model
def test_chats_to_a_training_file(data, tmp_path):
    options = {"input": data / "chats/alpaca_zh_demo.json", "out": tmp_path / "run"}
    changes = {"encode.tokenizer": SMALL, "encode.show": 2}
    run = synth.run("chats-to-training", set=changes, **options)
    assert run.kept + run.rejected == 1000 and str(run).count("--- Sample") == 2
    assert (run.path / "data.parquet").stat().st_size > 100_000
    again = synth.run("chats-to-training", set=changes | {"encode.pack": True}, **options)
    assert str(again).count("(unchanged)") == 2


def test_a_dry_run_names_the_target_that_sets_the_cost(serve, tmp_path):
    model, small = synth.Model(base_url=serve(self_instruct).url), {"grow.n": 10}
    shown = synth.run("seeds-to-dataset", out=tmp_path / "r", model=model, set=small, dry_run=True)
    assert "until it keeps 1,000" in str(shown) and "--set filter.target=N" in str(shown)


def test_a_failed_step_says_where_its_rejections_are(serve, tmp_path):
    model, budget = synth.Model(base_url=serve(lambda _: "").url), synth.Budget(stall_after=5)
    with pytest.raises(synth.StoppedEarly, match=r"rejected.jsonl is in .*steps.grow\."):
        synth.run("seeds-to-dataset", out=tmp_path, model=model, budget=budget)
    assert (tmp_path / "steps/grow/rejected.jsonl").read_text()
