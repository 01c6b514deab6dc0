"""`synth train` on a one-layer model with SmolLM2's tokenizer."""

import json
import math
import signal
import subprocess
import sys
import time

import pytest

import synth
from synth.training.tuning.options import Tuning

pytestmark = pytest.mark.model
pytest.importorskip("trl")
psutil = pytest.importorskip("psutil")
BASE = "HuggingFaceTB/SmolLM2-135M"
QUICK = ["--epochs", 2, "--batch-size", 4, "--learning-rate", 0.01]


def make_model(folder, **changes):
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, set_seed

    set_seed(0)
    sizes = {"num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 64, "head_dim": 16}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    config = AutoConfig.from_pretrained(BASE, initializer_range=0.2, **sizes, **heads, **changes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    AutoTokenizer.from_pretrained(BASE).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("tiny"))


def write_rows(path, numbers, *more):
    rows = [
        {"instruction": f"Count to {n}.", "output": "One more. " * (n % 4 + 1)} for n in numbers
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in [*rows, *more]))
    return path


def loss_of(folder, rows):
    """Per trained token, computed with no trainer."""
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    total = tokens = 0
    for row in rows:
        ids, labels = (torch.tensor([row[key]]) for key in ("input_ids", "labels"))
        count = int((labels[:, 1:] != -100).sum())
        total, tokens = total + count * model(ids, labels=labels).loss.item(), tokens + count
    return total / tokens


def rows_of(source, tuned, **options):
    """The rows as a training encoded them. Its own folder keeps none."""
    import pyarrow.parquet

    out = synth.encode(source, tokenizer=tuned, out=tuned.with_name("rows"), **options).path
    return pyarrow.parquet.read_table(out / "data.parquet").to_pylist()


def weights(folder):
    from safetensors.torch import load_file

    return load_file(folder / "model.safetensors")


def test_a_base_model_becomes_a_chat_model(cli, tiny, tmp_path):
    long = {"instruction": "Go on.", "output": "and on " * 100}
    data, out = write_rows(tmp_path / "data.jsonl", range(12), long), tmp_path / "tuned [1]"
    held_out = write_rows(tmp_path / "held.jsonl", range(20, 25))
    command = ["train", data, "--model", tiny, "--out", out, "--held-out", held_out]
    command += ["--max-length", 64, *QUICK]
    status, summary, errors = cli(*command)
    assert status == 0, errors
    assert "kept 12, rejected 1" in summary and "too_long 1" in summary
    run = synth.Run(out)
    (drop,) = run.rejections()
    assert drop.detail.startswith("data.jsonl, line 13: ") and "the limit is 64" in drop.detail

    stats, rows = run.manifest.stats, rows_of(held_out, out)
    assert stats["loss_after"] < stats["loss_before"] - 0.3
    assert stats["loss_before"] == pytest.approx(loss_of(tiny, rows), abs=0.02)
    assert stats["loss_after"] == pytest.approx(loss_of(out, rows), abs=0.02)
    assert weights(out).keys() == weights(tiny).keys()
    assert (out / "adapter/adapter_model.safetensors").exists()

    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(out)
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": "Count to 20."}], add_generation_prompt=True, tokenize=False
    )
    assert tokenizer.decode(rows[0]["input_ids"]).startswith(prompt + "One more.")
    assert [label for label in rows[0]["labels"] if label != -100][-1] == tokenizer.eos_token_id
    model = synth.Model(name=str(out), max_tokens=2)
    answered = synth.generate("respond", seeds=held_out, model=model, out=tmp_path / "answers")
    assert answered.manifest.usage.output_tokens > 0

    written = (out / "manifest.json").stat().st_mtime_ns
    assert cli(*command, "--micro-batch", 1)[:2] == (0, summary)
    assert (out / "manifest.json").stat().st_mtime_ns == written
    write_rows(data, range(11))
    status, _, errors = cli(*command, "--lora-rank", 4)
    assert status == 2 and "data, --lora-rank" in errors and "--update" in errors
    assert synth.Run(out).manifest == run.manifest


def test_a_stopped_training_resumes_to_the_same_weights(cli, tiny, tmp_path):
    data, out = write_rows(tmp_path / "data.jsonl", range(14)), tmp_path / "stopped"
    command = ["train", data, "--model", tiny, *QUICK, "--epochs", 5, "--full"]
    command += ["--validation", 0.1]

    def stop(how):
        before = set(out.glob("checkpoints/checkpoint-*/trainer_state.json"))
        words = [sys.executable, "-m", "synth", *command, "--out", out, "--checkpoint-minutes", 0]
        with subprocess.Popen(map(str, words)) as process:
            while not set(out.glob("checkpoints/checkpoint-*/trainer_state.json")) - before:
                assert process.poll() is None
                time.sleep(0.01)
            trainers = psutil.Process(process.pid).children()
            process.send_signal(how)
        psutil.wait_procs(trainers, timeout=10)  # an orphan goes on saving until its next report
        return process.returncode

    assert stop(signal.SIGINT) == 130
    assert synth.Run(out).manifest.status == "interrupted"
    assert stop(signal.SIGKILL) == -signal.SIGKILL
    (out / "checkpoints/checkpoint-19").mkdir()  # as a kill in the middle of a save leaves it
    status, _, errors = cli(*command, "--out", out, "--seed", 1)
    assert status == 2 and "--seed" in errors

    assert cli(*command, "--out", out)[0] == cli(*command, "--out", tmp_path / "straight")[0] == 0
    stats = synth.Run(out).manifest.stats
    rows = rows_of(data, out, validation=0.1)
    assert 2 <= stats["resumed_at"] < stats["steps"] == 5 * math.ceil(len(rows) / 4)
    assert stats["tokens"] >= 5 * sum(len(row["labels"]) for row in rows) and stats["epochs"] < 5.1
    assert stats["loss_before"] == synth.Run(tmp_path / "straight").manifest.stats["loss_before"]
    assert not (out / "checkpoints").exists()
    resumed, straight, base = weights(out), weights(tmp_path / "straight"), weights(tiny)
    assert all(resumed[name].equal(straight[name]) for name in base)
    assert not any(resumed[name].equal(base[name]) for name in base)


def test_an_encoded_run_with_new_tokens_on_two_processes(tmp_path):
    from transformers import AutoTokenizer

    untied, out = make_model(tmp_path / "untied", tie_word_embeddings=False), tmp_path / "tuned"
    extended = AutoTokenizer.from_pretrained(untied)
    extended.add_tokens(["One more"])
    extended.save_pretrained(tmp_path / "extended")
    encoded = synth.encode(
        write_rows(tmp_path / "data.jsonl", range(24)),
        tokenizer=tmp_path / "extended",
        out=tmp_path / "encoded",
        chat_template="chatml",
        pack=True,
        max_length=64,
        file_format="jsonl",
    )
    held_out = write_rows(tmp_path / "held.jsonl", range(30, 33))
    tuning = Tuning(epochs=2, batch_size=4, learning_rate=0.01, processes=2)
    stats = synth.train(encoded, model=untied, out=out, held_out=held_out, tuning=tuning)
    stats = stats.manifest.stats
    assert stats["processes"] == 2 and stats["new_stop_tokens"] == ["<|im_end|>"]
    assert stats["loss_after"] < stats["loss_before"] - 0.3
    rows = rows_of(held_out, out)
    # Each process measures a share of the rows, so this fails if their weights have drifted apart.
    assert stats["loss_after"] == pytest.approx(loss_of(out, rows), abs=0.01)

    tokenizer = AutoTokenizer.from_pretrained(out)
    assert tokenizer.eos_token == "<|im_end|>" and "<|im_start|>" in tokenizer.chat_template
    stop = tokenizer.eos_token_id
    assert stop in json.loads((out / "generation_config.json").read_text())["eos_token_id"]
    head, old_head = (weights(folder)["lm_head.weight"] for folder in (out, untied))
    assert len(head) == len(old_head) + 1
    assert not head[stop].equal(old_head[stop]) and head[100].equal(old_head[100])


def test_documents_and_chats_train_for_a_number_of_tokens(cli, tiny, tmp_path):
    chats, notes = write_rows(tmp_path / "chats.jsonl", range(12)), tmp_path / "notes.txt"
    notes.write_text("The ferry leaves at nine. " * 250)
    command = ["train", notes, chats, "--model", tiny, "--full", "--learning-rate", 0.01]
    command += ["--tokens", 6000, "--train-on", "everything", "--batch-size", 16]
    command += ["--template-vars", "unused=1", "--trainer", "bf16=false"]
    status, summary, errors = cli(*command, "--out", tmp_path / "joined")
    assert status == 0, errors
    rows = rows_of([notes, chats], tmp_path / "joined", train_on="everything")
    assert len(rows) == 15 and sum(row["labels"] == row["input_ids"] for row in rows) == 3
    stats, size = synth.Run(tmp_path / "joined").manifest.stats, sum(len(r["labels"]) for r in rows)
    assert stats["tokens"] == stats["steps"] * size and 6000 <= stats["tokens"] < 6000 + size
    assert f"Tokens trained: {stats['tokens']:,}" in summary

    # Rows that lie end to end must train as TRL's own padded ones do.
    assert cli(*command, "--out", tmp_path / "padded", "--micro-batch", 2)[0] == 0
    padded = synth.Run(tmp_path / "padded").manifest.stats
    assert padded["tokens"] == stats["tokens"]
    assert dict(padded["training_loss"]) == pytest.approx(dict(stats["training_loss"]), abs=0.002)


def test_a_failure_of_the_trainer_is_one_sentence(cli, tiny, tmp_path):
    data = write_rows(tmp_path / "data.jsonl", range(4))
    status, _, errors = cli(
        "train", data, "--model", tiny, "--out", tmp_path / "out", "--trainer", "optim=guesswork"
    )
    assert status == 2 and "guesswork" in errors and "Traceback" not in errors


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--max-length", 4], "too_long 4"),
        (["--validation", 0.5, "--held-out", "data.jsonl"], "not both"),
        (["--trainer", "packing=true"], "'packing' cannot be set"),
        (["--trainer", "wieght_decay=1"], "Did you mean 'weight_decay'"),
        (["--tokens", 9, "--epochs", 1], "not both"),
        (["--model", "."], "no config.json"),
    ],
)
def test_bad_usage_is_refused_before_training(cli, tiny, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "data.jsonl", range(4))
    status, _, errors = cli("train", "data.jsonl", "--model", tiny, "--out", "out", *words)
    assert status == 2 and cause in errors
    assert not (tmp_path / "out/train.log").exists()


def test_rows_of_another_tokenizer_are_refused(cli, tiny, tmp_path):
    vocabulary = json.loads((tiny / "tokenizer.json").read_text())
    ids = vocabulary["model"]["vocab"]
    ids["a"], ids["b"] = ids["b"], ids["a"]
    (other := tmp_path / "other.json").write_text(json.dumps(vocabulary))
    data = write_rows(tmp_path / "data.jsonl", range(4))
    encoded = synth.encode(data, tokenizer=other, chat_template="chatml", out=tmp_path / "encoded")
    command = ["train", encoded.path, "--model", tiny, "--out", tmp_path / "out"]
    assert "ids are not the model's" in cli(*command)[2]
    assert "encoded already" in cli(*command, "--max-length", 9)[2]
