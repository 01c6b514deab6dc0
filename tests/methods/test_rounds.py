"""`generate --train`: the loops on SmolLM2-135M, and on a server with models tuned elsewhere."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from methods.scripted_steps import principled, step_of, typed
from mock_server import last, refusal
from scripted_model import rng_for, sentence

import synth
from synth.llm.weights import weights_identity
from synth.methods.rounds import Rounds

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SEEDS = {
    "Why is the sky blue?": "Air scatters blue light more than red light.",
    "Why does bread rise?": "Yeast makes gas, and the dough traps it.",
}
SEGMENTS = {
    "Tides": "The Moon pulls on the oceans, so the sea rises and falls twice in about a day. "
    "The Sun adds a smaller pull, which makes spring tides at the new and the full Moon.",
    "Rust": "Iron rusts when it meets both water and oxygen, and salt speeds the change up. "
    "Paint, oil or a coat of zinc keeps the water out and so protects the metal for years.",
    "Frost": "On a clear night the ground loses heat quickly and cools the air just above it. "
    "Once that air is below freezing, its vapour settles on grass as small ice crystals.",
}


@pytest.fixture
def humpback(tmp_path):
    seeds, corpus = tmp_path / "seeds.jsonl", tmp_path / "corpus.md"
    rows = [{"instruction": asked, "output": answer} for asked, answer in SEEDS.items()]
    seeds.write_text("\n".join(map(json.dumps, rows)))
    corpus.write_text("".join(f"## {title}\n\n{text}\n\n" for title, text in SEGMENTS.items()))
    return ["generate", "backtranslation", "--seeds", seeds, "--corpus", corpus, "--min-chars", 50]


def asked_of(out):
    """Each step of the journal, with the models that answered it."""
    with closing(sqlite3.connect(out / "journal.sqlite")) as journal:
        pairs = journal.execute("SELECT step, model FROM replies").fetchall()
    return {step: {model for other, model in pairs if other == step} for step, _ in pairs}


def chats(folder):
    return [[turn.content for turn in row.messages] for row in synth.Run(folder).records()]


def tuned(out, *rounds):
    """Checks that each round's weights are new, and gives their identities."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    folders = [out / "steps" / f"{name}-model" for name in rounds]
    matrices = []
    for file in [hf_hub_download(SMALL, "model.safetensors"), *folders]:
        with safe_open(file / "model.safetensors" if file in folders else file, "pt") as weights:
            matrices.append(weights.get_tensor("model.layers.9.mlp.up_proj.weight"))
    assert not any(one.equal(other) for i, one in enumerate(matrices) for other in matrices[:i])
    return [weights_identity(str(folder), {}) for folder in folders]


def trained_at(out):
    return {log.parent.name: log.stat().st_mtime_ns for log in out.glob("steps/*/train.log")}


@pytest.mark.model
def test_backtranslation_trains_and_uses_each_model(cli, humpback, tmp_path):
    pytest.importorskip("trl")
    out = tmp_path / "run"
    command = [*humpback, "--model", SMALL, "--train", "--train-epochs", 2, "--temperature", 0]
    command += ["--min-score", 1, "--skip", "copies_text", "missing_input", "source_reference"]
    command += ["--train-learning-rate", 0.001]
    status, _, errors = cli(*command, "--out", out, "--max-total-tokens", 0)
    assert status == 3 and "budget" in errors
    first = trained_at(out)
    assert first.keys() == {"backward-model", "forward-0-model"}

    status, summary, errors = cli(*command, "--out", out)
    assert status == 0, errors
    assert first.items() < trained_at(out).items()
    backward, *forward = tuned(out, "backward", "forward-0", "forward-1")
    assert asked_of(out) == {"backward": {backward}, "score": set(forward)}
    run = synth.Run(out)
    assert run.manifest.hashes["judge model"] == forward[1]
    assert run.manifest.stats["form"] == "trained" and "training rounds" in summary
    assert "forward-1 is final" in summary  # at --min-score 1, rescoring changes nothing
    assert run.kept and run.kept + run.rejected == len(SEGMENTS)
    assert {row.answer for row in run.records()} <= set(SEGMENTS.values())

    moved = shutil.move(out, tmp_path / "moved")
    before = trained_at(moved)
    assert cli(*command, "--out", moved)[0] == 0
    assert synth.Run(moved).manifest.usage.sent == 0 and trained_at(moved) == before
    shutil.rmtree(moved)  # three models


@pytest.mark.model
def test_self_align_clones_with_the_engraved_model(tmp_path):
    pytest.importorskip("trl")
    out = tmp_path / "run"
    run = synth.generate(
        "self-align",
        out=out,
        n=2,
        red_team_share=1,
        skip=["no_principle", "exemplar_leak", "bad_topic", "scaffolding", "no_caveat"],
        model=synth.Model(name=SMALL, max_tokens=120),
        train=True,
        rounds=Rounds(epochs=2, learning_rate=0.001),
    )
    asked = asked_of(out)
    assert asked["verbose"] == set(tuned(out, "engraved"))
    assert asked["principled"] == {weights_identity(SMALL, {})}
    engraving = chats(out / "steps/engraved-data")
    assert len(engraving) == 2 and not any('"principles"' in answer for _, answer in engraving)
    assert [row.prompt for row in run.records()] == [question for question, _ in engraving]
    shutil.rmtree(out)


def humpback_server(body):
    if body["model"] == "back":
        return next(f"Explain {name}." for name, text in SEGMENTS.items() if text in last(body))
    disliked = {"m0": "Frost", "m1": "Tides", "judge": "Rust"}[body["model"]]
    return "2" if disliked in last(body) else "5"


@pytest.mark.slow
def test_backtranslation_with_models_tuned_elsewhere(cli, serve, humpback, tmp_path):
    server, second = (
        serve(humpback_server, models=["base", "back", "m0"]),
        serve(humpback_server, models=["m1"]),
    )
    out = tmp_path / "run"
    command = [*humpback, "--base-url", server.url, "--model", "base", "--out", out, "--train"]
    status, _, errors = cli(*command)
    assert status == 2 and "--train-elsewhere" in errors and not out.exists()

    command.append("--train-elsewhere")
    status, _, errors = cli(*command)
    assert status == 3 and "--tuned backward=MODEL forward-0=MODEL" in errors
    assert not server.requests
    export = next(line for line in errors.splitlines() if "synth export" in line).split()
    assert cli(*export[1:-1], tmp_path / export[-1])[0] == 0
    exported = [json.loads(row)["messages"] for row in (tmp_path / export[-1]).open()]
    assert [chat[-1]["content"] for chat in exported] == list(SEEDS)

    command += ["--tuned", "backward=back", "forward-0=m0"]
    status, _, errors = cli(*command)
    assert status == 3 and "--tuned backward=back forward-0=m0 forward-1=MODEL" in errors
    sent = next(body["messages"] for body in server.requests if body["model"] == "back")
    assert sent[:-1] == exported[0][:-2]  # asked as it was trained, with no demonstrations
    training = chats(out / "steps/forward-1-data")
    assert {chat[1] for chat in training} == {*SEEDS, "Explain Tides.", "Explain Rust."}
    tags = [chat[0] for chat in training]
    assert tags[0] == tags[1] != tags[2] == tags[3]

    command += ["--tuned", f"forward-1=m1@{second.url}"]
    spent = synth.Run(out).manifest.usage.tokens
    assert cli(*command, "--max-total-tokens", spent)[0] == 3 and not second.requests
    status, summary, _ = cli(*command)
    assert status == 0 and f"synth export {out}/steps/forward-2-data" in summary
    run = synth.Run(out)
    assert {row.prompt for row in run.records()} == {"Explain Frost.", "Explain Rust."}
    assert [chat[1] for chat in chats(out / "steps/forward-2-data")[2:]] == [
        c[0] for c in chats(out)
    ]
    assert run.manifest.counts.reasons == {"low_score": 1}
    assert run.manifest.stats["form"] == "tuned_elsewhere"
    assert (len(server.requests), len(second.requests), run.manifest.usage.requests) == (6, 3, 9)
    assert cli(*command)[0] == 0 and synth.Run(out).manifest.usage.sent == 0

    status, _, errors = cli(*humpback, "--base-url", server.url, "--model", "back", "--out", out)
    assert status == 2 and "--train" in errors and synth.Run(out).kept == 2


def test_a_training_set_stays_while_a_model_stands_for_it(cli, serve, humpback, tmp_path):
    server, out = serve(humpback_server, models=["base", "back", "m0", "m1"]), tmp_path / "run"
    command = [*humpback, "--base-url", server.url, "--model", "base", "--out", out, "--train"]
    command += ["--train-elsewhere", "--tuned", "backward=back", "forward-0=m0"]
    assert cli(*command, "forward-1=m1")[0] == 0
    before = chats(out), chats(out / "steps/forward-1-data")

    status, _, errors = cli(*command, "forward-1=m1", "--min-score", 1)
    assert status == 3 and "the training set of forward-1" in errors and "--update" in errors
    assert (chats(out), chats(out / "steps/forward-1-data")) == before
    assert synth.Run(out).manifest.usage.requests == len(server.requests)

    status, _, errors = cli(*command, "--min-score", 1, "--update")
    assert status == 3 and "forward-1=MODEL" in errors
    assert len(chats(out / "steps/forward-1-data")) == len(SEEDS) + len(SEGMENTS)


def test_a_mistyped_model_is_free_to_correct(cli, serve, humpback, tmp_path):
    def script(body):
        return refusal(404, "No such model") if body["model"] == "n0" else humpback_server(body)

    server = serve(script, models=["base", "back", "m0", "m1"])
    command = [*humpback, "--base-url", server.url, "--model", "base", "--out", tmp_path / "run"]
    command += ["--train", "--train-elsewhere", "--train-iterations", 1, "--tuned", "backward=back"]
    status, _, errors = cli(*command, "forward-0=n0")
    assert status == 2 and "'n0'" in errors
    assert cli(*command, "forward-0=m0")[0] == 0
    assert [body["model"] for body in server.requests].count("back") == len(SEGMENTS)
    status, _, errors = cli(*command, "forward-0=m1")
    assert status == 2 and "judge model" in errors


def test_a_judge_stands_in_for_the_forward_model(cli, serve, humpback, tmp_path):
    server, out = serve(humpback_server, models=["base", "back", "judge"]), tmp_path / "run"
    command = [*humpback, "--base-url", server.url, "--model", "base", "--judge-model", "judge"]
    command += ["--out", out, "--train", "--train-elsewhere", "--tuned", "backward=back"]
    assert cli(*command, "--with-seeds")[0] == 0
    kept = {row.prompt for row in synth.Run(out).records()}
    assert kept == {*SEEDS, "Explain Frost.", "Explain Tides."}
    assert len(chats(out / "steps/forward-1-data")) == 4
    steps = {step.name for step in (out / "steps").iterdir()}
    assert steps == {"backward-data", "curated-1", "forward-1-data"}


def test_an_iteration_that_keeps_nothing_stops(cli, serve, humpback, tmp_path):
    server = serve(
        lambda body: "1" if body["model"] == "m0" else "Why?", models=["base", "back", "m0"]
    )
    command = [*humpback, "--base-url", server.url, "--model", "base", "--out", tmp_path / "run"]
    command += ["--train", "--train-elsewhere", "--tuned", "backward=back", "forward-0=m0"]
    status, _, errors = cli(*command)
    assert status == 3 and "--min-score" in errors and synth.Run(tmp_path / "run").rejected == 3


def test_self_align_with_a_model_tuned_elsewhere(cli, serve, tmp_path):
    def script(body):
        rng = rng_for(body)
        if body["model"] == "engraved":
            return f"At length. {sentence(rng, 30)}"
        if step_of(body["messages"]) == "principled":
            return principled(sentence(rng), ["none"])
        if "topics" in last(body):
            return typed(topics=[sentence(rng, 2), sentence(rng, 20)])
        return sentence(rng)

    server, out = serve(script, models=["base", "engraved"]), tmp_path / "run"
    command = ["generate", "self-align", "--base-url", server.url, "--model", "base", "--n", 3]
    command += ["--red-team-share", 1, "--skip", "no_principle"]
    assert cli(*command, "--out", tmp_path / "prompted")[0] == 0
    assert synth.Run(tmp_path / "prompted").manifest.stats["form"] == "prompts"

    command += ["--out", out, "--train", "--train-elsewhere"]
    assert cli(*command)[0] == 3
    brief = chats(out / "steps/engraved-data")
    assert cli(*command, "--tuned", "engraved=engraved")[0] == 0
    assert [(q, answer[:10]) for q, answer in chats(out)] == [(q, "At length.") for q, _ in brief]
    assert {last(body) for body in server.requests[-3:]} == {q for q, _ in brief}  # with no draft
    assert {row.meta.extra["brief_model"] for row in synth.Run(out).records()} == {"base"}
    assert synth.Run(out).rejected == synth.Run(out / "steps/principled").rejected >= 3


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--train", "--turns", 2], "--turns"),
        (["--train", "--tuned", "backwards=x"], "Did you mean 'backward'"),
        (["--train-epochs", 1], "need --train"),
        (["--train", "--train-iterations", 0], "Bad value for --train-iterations"),
        (["--train", "--train-trainer", "weight_decy=1"], "Did you mean 'weight_decay'"),
        (["--train", "--tuned", "forward-1=./nowhere"], "'./nowhere' is not a folder"),
        (["--train", "--judge-model", "x", "--tuned", "forward-0=y"], "stands in for"),
        (["--train", "--train-elsewhere", "--min-chars", 2000], "too_short"),
    ],
)
def test_bad_usage_stops_before_any_round(cli, humpback, tmp_path, words, cause):
    status, _, errors = cli(*humpback, "--out", tmp_path / "run", *words)
    assert status == 2 and cause in errors and not (tmp_path / "run/steps").exists()


def test_other_strategies_have_no_rounds(cli, tmp_path):
    status, _, errors = cli("generate", "self-instruct", "--train", "--out", tmp_path / "run")
    assert status == 2 and "synth train" in errors
