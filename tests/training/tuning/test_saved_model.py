"""What a training leaves, on bases and with processes that are out of the ordinary."""

import json
import os

import pytest
from training.tuning.small_models import TINY, with_weights

import synth

pytestmark = pytest.mark.model
pytest.importorskip("trl")
transformers = pytest.importorskip("transformers")
SECRET = "Zanzibar-4471"
ASKED = [{"role": "user", "content": "Hello?"}]
# Each process prints what looks like the start of a report, with no end of line.
NOISE = """
import os, sys, threading, time
def chatter():
    while True:
        os.write(1, b'\\n@synth {"st')
        time.sleep(0.05)
if "RANK" in os.environ:
    threading.Thread(target=chatter, daemon=True).start()
"""


def write_rows(path, numbers, *more):
    rows = [{"instruction": f"Code {n}?", "output": f"{SECRET} 密码 {n}"} for n in numbers]
    path.write_text("\n".join([*map(json.dumps, rows), *more]))
    return path


def gemma_with_vision(folder):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    vision = sizes | {"num_attention_heads": 2, "image_size": 28, "patch_size": 14}
    config = transformers.Gemma3Config(
        text_config=TINY, vision_config=vision, mm_tokens_per_image=4
    )
    with_weights(folder, config, "AutoModelForImageTextToText")
    (folder / "generation_config.json").write_text('{"temperature": 0.6, "top_p": 0.9}')
    (folder / "preprocessor_config.json").write_text('{"image_seq_length": 4}')
    return folder


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """Gemma 3 with vision and a `temperature`, on two processes that print a great deal."""
    home = tmp_path_factory.mktemp("home of ada")
    (home / "sitecustomize.py").write_text(NOISE)
    long = json.dumps({"instruction": f"{SECRET}?", "output": "On. " * 99})
    broken = json.dumps({"messages": [{"role": SECRET, "content": SECRET}]})
    options = {"held_out": write_rows(home / "held.jsonl", range(9, 11), long), "max_length": 99}
    options |= {"model": gemma_with_vision(home / "base"), "template_vars": {"mood": "curt"}}
    trainer = {"activation_checkpointing": True}
    tuning = synth.Tuning(epochs=2, batch_size=4, processes=2, trainer=trainer)
    data = write_rows(home / "data.jsonl", range(8), long, broken)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", f"{home}{os.pathsep}{os.environ.get('PYTHONPATH', '')}")
        return synth.train(data, out=home / "tuned", tuning=tuning, **options)


def test_a_vision_model_trains_on_two_processes_whatever_they_print(tuned):
    stats = tuned.manifest.stats
    assert (stats["processes"], stats["steps"]) == (2, 4)
    assert stats["loss_after"] < stats["loss_before"]


def test_sampling_settings_without_do_sample_are_saved_and_stay_greedy(tuned):
    assert not transformers.GenerationConfig.from_pretrained(tuned.path).do_sample
    assert json.loads((tuned.path / "generation_config.json").read_text())["temperature"] == 0.6


def test_servers_find_the_template_with_its_variables_the_rope_base_and_the_processor(tuned):
    def read(name):
        return json.loads((tuned.path / name).read_text())

    tokenizer = transformers.AutoTokenizer.from_pretrained(tuned.path)
    assert "Be curt." in tokenizer.apply_chat_template(ASKED, tokenize=False)
    assert "Be calm." in tokenizer.apply_chat_template(ASKED, tokenize=False, mood="calm")
    assert read("tokenizer_config.json")["chat_template"] == tokenizer.chat_template
    text = read("config.json")["text_config"]
    assert (text["rope_theta"], text["rope_local_base_freq"]) == (1e6, 1e4)
    assert read("preprocessor_config.json") == {"image_seq_length": 4}
    modelfile = (tuned.path / "Modelfile").read_text()
    assert "Be curt." in modelfile and 'PARAMETER stop "<|im_end|>"' in modelfile


def test_the_folder_holds_no_row_and_no_path(tuned):
    files = [file for file in tuned.path.rglob("*") if file.is_file()]
    assert {file.parent.name for file in files} == {"tuned", "adapter"}
    for secret in (SECRET, "home of ada", transformers.__path__[0]):
        assert [file.name for file in files if secret.encode() in file.read_bytes()] == []
    assert f"Use it with --model {tuned.path}" in str(tuned)


def test_each_dropped_row_is_counted_and_can_be_found(tuned):
    assert (tuned.kept, tuned.rejected) == (8, 2)
    places = [drop.detail.partition(":")[0] for drop in tuned.rejections()]
    assert places == ["data.jsonl, line 9", "data.jsonl, line 10"]
    assert "Held out: kept 2, rejected 1 (too_long 1)." in tuned.manifest.notes


def test_full_dpo_is_measured_as_it_is_saved(tmp_path):
    """At this rate, bfloat16 cannot hold a change to any weight."""
    config = transformers.LlamaConfig(**TINY, initializer_range=1.0)
    base = with_weights(tmp_path / "base", config)
    pairs = [{"prompt": f"Say {n}.", "chosen": SECRET, "rejected": "No."} for n in range(8)]
    tuning = synth.Tuning(full=True, epochs=1, learning_rate=1e-7, trainer={"bf16": False})
    run = synth.train(pairs, model=base, held_out=pairs[:4], out=tmp_path / "out", tuning=tuning)
    from safetensors.torch import load_file

    old, new = (load_file(folder / "model.safetensors") for folder in (base, run.path))
    assert all(new[name].equal(old[name]) for name in old)
    assert run.manifest.stats["preference"]["reward"][0] == 0.5
    assert not [x for x in run.path.rglob("*") if x.is_dir() or SECRET.encode() in x.read_bytes()]


def test_a_mixture_of_experts_gets_an_adapter_on_its_experts(tmp_path):
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    base = with_weights(tmp_path / "base", transformers.Qwen3MoeConfig(**TINY, **experts))
    tuning = synth.Tuning(epochs=2, learning_rate=0.01)
    data = write_rows(tmp_path / "data.jsonl", range(8))
    run = synth.train(data, model=base, out=tmp_path / "out", tuning=tuning)
    from safetensors.torch import load_file

    old, new = (load_file(folder / "model.safetensors") for folder in (base, run.path))
    assert new.keys() == old.keys()
    assert any(not new[name].equal(old[name]) for name in old if ".experts." in name)


def test_a_full_training_saves_checkpoints_of_a_base_with_a_stray_temperature(tmp_path):
    base = with_weights(tmp_path / "base", transformers.LlamaConfig(**TINY))
    (base / "generation_config.json").write_text('{"temperature": 0.6}')
    data, tuning = write_rows(tmp_path / "data.jsonl", range(4)), synth.Tuning(full=True, epochs=1)
    run = synth.train(data, model=base, out=tmp_path / "tuned", tuning=tuning)
    assert json.loads((run.path / "generation_config.json").read_text())["temperature"] == 0.6
