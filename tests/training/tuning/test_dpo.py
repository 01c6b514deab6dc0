"""Pairs through `synth train`, and exported files through TRL's own trainers."""

import json

import pytest
from training.tuning.test_train import make_model, rows_of

import synth
from synth.training.tuning.train_pairs import write_sides

pytestmark = pytest.mark.model
trl = pytest.importorskip("trl")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("tiny"))


def test_generated_pairs_teach_a_preference(tiny, serve, tmp_path):
    seeds = [{"history": [["Hi", "Earlier."]], "instruction": f"Say {n}."} for n in range(24)]
    strong = synth.Model(base_url=serve(lambda _: "Certainly, gladly.").url)
    weak = synth.Model(base_url=serve(lambda _: "Go away.", models=["weak"]).url)
    pairs = synth.generate(
        "preferences", seeds=seeds, model=strong, weaker_model=weak, out=tmp_path / "pairs"
    )
    tuning = synth.Tuning(epochs=2, batch_size=4, learning_rate=0.01, trainer={"beta": 0.2})
    options = {"model": tiny, "validation": 0.3, "tuning": tuning, "out": tmp_path / "tuned"}
    run = synth.train(pairs, **options)
    found = run.manifest.stats["preference"]
    assert (run.kept, run.rejected, found["reward"][0]) == (24, 0, 1)
    assert 2 < found["pairs"] < 15
    assert "by DPO" in str(run)
    assert run.manifest.stats["epochs"] == 2  # by the tokens counted, so no padding is among them

    from transformers import AutoTokenizer

    decode = AutoTokenizer.from_pretrained(run.path).decode
    rows = rows_of(write_sides(pairs, None, tmp_path / "sides"), run.path)[:2]
    trained = [decode([x for x in row["labels"] if x >= 0], True).strip() for row in rows]
    assert trained == ["Certainly, gladly.", "Go away."]

    stamp = (run.path / "model.safetensors").stat().st_mtime_ns
    synth.train(pairs, **options)
    assert (run.path / "model.safetensors").stat().st_mtime_ns == stamp


def test_pairs_among_plain_rows_need_a_method(tiny, tmp_path):
    rows = [{"prompt": "Q", "chosen": "A", "rejected": "B"}, {"prompt": "Q", "output": "A"}]
    with pytest.raises(synth.SynthError, match="Add --method dpo"):
        synth.train(rows, model=tiny, out=tmp_path / "o")


@pytest.mark.parametrize("kind", ["dpo", "kto"])
def test_trl_takes_the_exported_files(data, tiny, tmp_path, kind):
    import datasets
    from transformers import AutoTokenizer

    file = synth.export(
        data / f"preference/{kind}_en_demo.json", format=kind, out=tmp_path / "rows.jsonl"
    )
    rows = datasets.load_dataset("json", data_files=str(file.path), cache_dir=tmp_path)["train"]
    assert rows[0] == json.loads(file.path.read_text("utf-8").partition("\n")[0])
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    options = {"use_cpu": True, "bf16": False, "report_to": "none", "save_strategy": "no"}
    config = getattr(trl, f"{kind.upper()}Config")(
        tmp_path, max_steps=1, max_length=256, per_device_train_batch_size=2, **options
    )
    trainer = getattr(trl, f"{kind.upper()}Trainer")(
        str(tiny), args=config, train_dataset=rows, processing_class=tokenizer
    )
    assert 0 < trainer.train().training_loss < 1
