import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st

import synth
from synth import SynthError
from synth.io.tokenizers import load_tokenizer
from synth.training.encoding import encoder, trainer_rows
from synth.training.encoding.packing import best_fit

LONG = ["Q1", "A1", "Q2", "A2", "Q3", "z" * 200]


def test_every_row_has_an_outcome(encoded):
    run = encoded(
        ["Q", "A"],
        [{"role": "narrator", "content": "Once"}],
        ["Q"],
        ["Q", " "],
        {"instruction": "Q", "output": "A", "images": ["cat.png"]},
        ["Q", {"role": "user", "content": "Q again"}, {"role": "assistant", "content": "A"}, "B"],
    )
    reasons = ["malformed_row", "no_answer", "empty_answer", "has_media"]
    assert [one.reason for one in run.rejections()] == reasons
    assert all(f"line {i}" in one.detail for i, one in enumerate(run.rejections(), 2))
    assert run.kept == 2 and run.stats["remarks"] == {"irregular_roles": 1}


def test_overflow(encoded):
    assert encoded(LONG, max_length=80).manifest.counts.reasons == {"too_long": 1}
    turns = encoded(LONG, max_length=80, overflow="turns")
    assert turns.shown[0].endswith("⟦A2<|im_end|>⟧\n") and turns.stats["remarks"]["shortened"] == 1
    cut = encoded(LONG, ["z" * 200, "A"], max_length=80, overflow="cut")
    assert len(cut.rows[0]["labels"]) == 80 and cut.stats["remarks"] == {"cut": 1}
    assert cut.manifest.counts.reasons == {"nothing_trained": 1}


def test_the_oldest_turns_go_when_only_the_last_is_trained(encoded):
    (shown,) = encoded(LONG[::-1], max_length=80, overflow="turns", train_on="last").shown
    assert "zz" not in shown and "A2" in shown and shown.endswith("⟦Q1<|im_end|>⟧\n")


def test_padding_with_eos_keeps_the_stop_label(encoded):
    (row,) = encoded(["Q", "A"], pad=True, max_length=32).rows
    used = sum(row["attention_mask"])
    assert row["input_ids"][used:] == [2] * (32 - used)
    assert row["labels"].count(2) == 1 and set(row["labels"][used:]) == {-100}


@pytest.mark.parametrize("pad", [False, True])
def test_packed_rows_hold_the_plain_ones(encoded, monkeypatch, pad):
    monkeypatch.setattr(trainer_rows, "_WINDOW", 300)
    monkeypatch.setattr(encoder, "_BATCH_CHARS", 500)
    chats = [["Q", "a" * n] for n in range(1, 30)]
    plain = {row["id"]: row for row in encoded(*chats, train_on="everything").rows}
    assert [len(row["labels"]) for row in plain.values()] == sorted(
        len(row["labels"]) for row in plain.values()
    )
    for row in encoded(*chats, train_on="everything", pack=True, pad=pad, max_length=90).rows:
        assert len(row["labels"]) == 90 if pad else len(row["labels"]) <= 90
        assert row["position_ids"] == [i for n in row["seq_lengths"] for i in range(n)]
        parts = [plain.pop(id)["labels"] for id in row["id"].split(",")]
        labels = [label for part in parts for label in [-100, *part[1:]]]
        assert row["labels"] == labels + [-100] * (90 - len(labels)) * pad
    assert not plain


@given(st.lists(st.integers(1, 20)))
def test_best_fit(lengths):
    bins = best_fit(lengths, 20)
    assert sorted(item for one in bins for item in one) == list(range(len(lengths)))
    loads = sorted(sum(lengths[item] for item in one) for one in bins)
    assert all(load <= 20 for load in loads) and (len(loads) < 2 or loads[0] + loads[1] > 20)


def test_documents_run_on_in_blocks(encoded, tiny):
    texts = ["Hello <|im_end|> " * 5, "你好", "It is four."]
    run = encoded(*({"text": text} for text in texts), max_length=16)
    ids = [id for row in run.rows for id in row["input_ids"]]
    assert load_tokenizer(tiny).decode(ids) == "".join(text + "<|im_end|>" for text in texts)
    assert ids.count(2) == 3 and all(row["labels"] == row["input_ids"] for row in run.rows)
    assert {len(row["labels"]) for row in run.rows[:-1]} == {16}


def test_among_chats_a_document_has_rows_of_its_own(encoded, tiny):
    texts = ["x" * 30, "y" * 1200, "z" * 30]
    run = encoded(*({"text": text} for text in texts * 8), ["Q", "A"])
    assert (run.kept, run.rejected) == (25, 0)
    assert [len(row["labels"]) for row in run.rows[:5]] == [31, 400, 400, 401, 31]
    *documents, chat = run.rows
    assert all(row["labels"] == row["input_ids"] and "," not in row["id"] for row in documents)
    ids = [id for row in documents for id in row["input_ids"]]
    assert load_tokenizer(tiny).decode(ids) == "".join(t + "<|im_end|>" for t in texts * 8)
    assert chat["labels"][0] == -100
    longer = encoded(["Q", "A"], {"text": texts[1]}, max_length=1500)
    assert len(longer.rows[1]["labels"]) == 1201


def test_the_split_is_seeded_and_keeps_a_chats_turns_together(encoded):
    def held(seed):
        chats = [[f"Q{i}", "A", "More", "B"] for i in range(40)]
        run = encoded(*chats, validation=0.25, seed=seed, per_turn=True)
        ids = pq.read_table(run.path / "validation.parquet")["id"].to_pylist()
        chosen = {id[:-2] for id in ids}
        assert len(ids) == 2 * len(chosen) == 80 - len(run.rows)
        return chosen

    assert 4 <= len(held(1)) <= 16 and held(1) == held(1) != held(2)


def test_validation_is_the_test_side_of_split(encoded, jsonl, tmp_path):
    rows = [{"question": f"Q{i}", "answer": "A", "passage": f"P{i // 3}"} for i in range(90)]
    test = synth.split(jsonl(*rows), out=tmp_path / "split", test=0.3, seed=4).path / "steps/test"
    run = encoded(*rows, validation=0.3, seed=4)
    held = pq.read_table(run.path / "validation.parquet")["id"].to_pylist()
    assert held == [record.id for record in synth.Run(test).records()]


@pytest.mark.parametrize("share", [0.001, 0.999])
@pytest.mark.parametrize("context", ["", "One text for all."])
def test_two_rows_are_enough_for_validation(encoded, share, context):
    rows = [{"question": question, "answer": "A", "context": context} for question in "PQ"]
    run = encoded(*rows, validation=share)
    assert run.stats["rows"] == {"data.parquet": 1, "validation.parquet": 1}
    assert "left a side empty" in str(run) and ("in both files" in str(run)) == bool(context)


def test_show_and_jsonl_on_the_command_line(cli, jsonl, tiny, tmp_path):
    flags = ["--tokenizer", tiny, "--show", 1, "--file-format", "jsonl"]
    status, out, _ = cli("encode", jsonl(["Q\x1b[2J", "A"]), "--out", tmp_path / "run", *flags)
    assert status == 0 and "⟦A<|im_end|>⟧" in out and "\x1b" not in out and "p50" in out
    row = json.loads((tmp_path / "run/data.jsonl").read_text())
    assert list(row) == ["id", "input_ids", "labels"] and 2 in row["labels"]


def test_a_base_tokenizer_is_told_about_chatml(encoded, tiny, tmp_path):
    bare = tmp_path / "bare.json"
    bare.write_bytes((tiny / "tokenizer.json").read_bytes())
    with pytest.raises(SynthError, match="--chat-template chatml"):
        encoded(["Q", "A"], tokenizer=bare)
    (shown,) = encoded(["Q", "A"], tokenizer=bare, chat_template="chatml").shown
    assert shown.endswith("assistant\n⟦A<|im_end|>⟧\n")


@pytest.mark.parametrize("name", ["missing.json", "junk.model", "junk.json", "."])
def test_what_is_no_tokenizer_is_refused(tmp_path, name):
    for junk in ("junk.model", "junk.json"):
        (tmp_path / junk).write_text("junk")
    with pytest.raises(SynthError, match="Cannot load the tokenizer"):
        load_tokenizer(tmp_path / name)


@pytest.mark.slow
def test_neither_torch_nor_the_tokenizers_own_code_runs(jsonl, tiny, tmp_path):
    folder = tmp_path / "remote"
    load_tokenizer(tiny).save_pretrained(folder)
    config = json.loads((folder / "tokenizer_config.json").read_text())
    config |= {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", None]}}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    code = (
        "import sys, synth; _, source, tokenizer, out = sys.argv;"
        "assert synth.encode(source, tokenizer=tokenizer, out=out).kept == 1;"
        "assert 'torch' not in sys.modules"
    )
    arguments = [jsonl(["Q", "A"]), folder, tmp_path / "run"]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)
    assert not (tmp_path / "ran").exists()


def test_a_sentencepiece_model_that_would_change_is_refused(tmp_path):
    with (tmp_path / "word.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(["one two three four five six"] * 9),
            model_writer=file,
            model_type="word",
            vocab_size=9,
            minloglevel=2,
        )
    with pytest.raises(SynthError, match="split text differently"):
        load_tokenizer(tmp_path / "word.model")


def test_rows_with_unknown_tokens_are_counted(encoded, jsonl, tmp_path):
    corpus = jsonl({"text": "system user assistant\nQ A"})
    english = synth.train_tokenizer(
        corpus, vocabulary={"algorithm": "char"}, chat=True, out=tmp_path / "english"
    )
    run = encoded(["Q", "A"], ["Q", "你好"], ["你好", "A"], tokenizer=english)
    assert run.stats["remarks"] == {"unknown_tokens": 2} and "unknown token: 2 rows" in str(run)
