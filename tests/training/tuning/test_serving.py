"""A saved model as Ollama and transformers 4 read it. With `ollama` on the PATH, in a real one."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from training.tuning.small_models import TINY, byte_tokenizer, with_weights

import synth

pytestmark = pytest.mark.slow
trl = pytest.importorskip("trl")
transformers = pytest.importorskip("transformers")
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA3_ROPE = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3_ROPE |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 64}
TURNS = ['I\'m "lost" (twice).', "Where?", "在码头\\n 12345", "好", "Thanks"]
CHATS = [
    [*system, *({"role": ("user", "assistant")[i % 2], "content": TURNS[i]} for i in range(turns))]
    for system in ([], [{"role": "system", "content": "Be brief."}])
    for turns in (1, 3, 5)
]


def loaded(base, tokenizer=None, template=None, **changes):
    """The model as a training holds it before the first step."""
    from synth.training.tuning.machine import Machine
    from synth.training.tuning.options import Plan
    from synth.training.tuning.sizing import Sizing
    from synth.training.tuning.student import read_student
    from synth.training.tuning.tuned_model import TunedModel

    tuning = synth.Tuning(full=True)
    setup = Sizing(tuning, read_student(str(base)), Machine(0, 10**12, False, True)).choose()
    plan = {"model": str(base), "tokenizer": str(tokenizer or base), "chat_template": template}
    plan |= {"template_vars": {}, "stop_token_ids": [2], "longest": 9, "data": base, "folder": base}
    return TunedModel(Plan(**plan | changes, held_out=None, seed=0, tuning=tuning, setup=setup))


def saved(base, rows=(), **options):
    out = base.with_name("tuned")
    shutil.rmtree(out, ignore_errors=True)
    assert loaded(base, **options).save(out, rows) == []
    return out


def llama(folder, **changes):
    return with_weights(folder / "base", transformers.LlamaConfig(**TINY | changes))


def read(file):
    return json.loads(file.read_text())


@pytest.mark.parametrize(
    ("rope", "scaling"),
    [
        ({"rope_type": "default"}, None),
        (
            {"rope_type": "linear", "factor": 2.0},
            {"type": "linear", "rope_type": "linear", "factor": 2.0},
        ),
        (LLAMA3_ROPE, {"type": "llama3", **LLAMA3_ROPE}),
    ],
)
def test_rope_is_written_in_both_spellings(tmp_path, rope, scaling):
    rope = {**rope, "rope_theta": 123456.0}
    out = saved(llama(tmp_path, rope_parameters=dict(rope)))
    config = read(out / "config.json")
    assert (config["rope_theta"], config["torch_dtype"]) == (123456, "bfloat16")
    assert config.get("rope_scaling") == scaling
    assert transformers.AutoConfig.from_pretrained(out).rope_parameters.items() >= rope.items()


def test_the_publishers_keys_stay_but_not_its_path(tmp_path):
    file = llama(tmp_path) / "config.json"
    file.write_text(json.dumps(read(file) | {"rope_scaling": None, "_name_or_path": "/home/ada"}))
    config = read(saved(file.parent) / "config.json")
    assert config["rope_scaling"] is None and "/home/ada" not in str(config)


def test_the_tokenizer_is_described_as_transformers_4_expects(tmp_path):
    tokenizer, base = byte_tokenizer(), llama(tmp_path)
    tokenizer.add_special_tokens({"extra_special_tokens": ["<|im_start|>"]})
    tokenizer.save_pretrained(base)
    config = read(saved(base) / "tokenizer_config.json")
    assert config["tokenizer_class"] == "PreTrainedTokenizerFast"
    assert config["additional_special_tokens"] == ["<|im_start|>"]
    assert "extra_special_tokens" not in config and config["add_bos_token"] is False


def test_sampling_and_long_rows_reach_the_modelfile(tmp_path):
    base = llama(tmp_path)
    assert "PARAMETER temperature 0\n" in (saved(base) / "Modelfile").read_text()
    (base / "generation_config.json").write_text('{"do_sample": true, "temperature": 0.6}')
    text = (saved(base, longest=5000) / "Modelfile").read_text()
    assert "PARAMETER temperature 0.6\n" in text and "PARAMETER num_ctx 8192\n" in text


def test_a_template_that_numbers_its_turns_gets_no_modelfile(tmp_path):
    template = "{% for m in messages %}[{{ loop.index }}] {{ m.content }}<|im_end|>{% endfor %}"
    (note,) = loaded(llama(tmp_path), template=template).save(tmp_path / "out", [])
    assert "no Modelfile" in note and not (tmp_path / "out/Modelfile").exists()


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)


@given(VALUES, st.sampled_from(["", "\n", "  {% if 1 %}\n{% endif %}", " a"]))
def test_a_saved_variable_renders_as_a_given_one(value, start):
    from transformers.utils.chat_template_utils import _compile_jinja_template as compiled

    from synth.training.tuning.serving import with_defaults

    source = start + "{% macro show() %}{{ x | tojson }}{% endmacro %}{{ show() }}"
    kept = compiled(with_defaults(source, {"x": value}, {}))
    assert kept.render() == compiled(source).render(x=value)
    assert kept.render(x=1) == compiled(source).render(x=1)


def test_fp8_weights_are_restored_and_saved_plain(tmp_path):
    import torch
    from safetensors.torch import load_file, save_file

    base = llama(tmp_path)
    plain = load_file(base / "model.safetensors")
    packed = {name: (x * 64).to(torch.float8_e4m3fn) for name, x in plain.items() if "proj" in name}
    scales = {
        f"{x}_scale_inv": torch.full([n // 32 for n in packed[x].shape], 1 / 64) for x in packed
    }
    save_file(plain | packed | scales, base / "model.safetensors")
    method = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [32, 32]}}
    (base / "config.json").write_text(json.dumps(read(base / "config.json") | method))
    assert {x.dtype for x in loaded(base).model.parameters()} == {torch.float32}
    out = saved(base)
    restored = load_file(out / "model.safetensors")
    assert restored.keys() == plain.keys() and "quantization_config" not in read(
        out / "config.json"
    )
    assert all(restored[name].float().equal(packed[name].float() / 64) for name in packed)


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    """Imports a folder into a server of its own, and gives a function that asks the model."""
    if not shutil.which("ollama"):
        pytest.skip("ollama is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host = f"127.0.0.1:{probe.getsockname()[1]}"
    home = str(tmp_path_factory.mktemp("ollama"))
    own = {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "OLLAMA_MODELS": home, "HOME": home}
    quiet = {"env": os.environ | own, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

    def ask(chat, **more):
        body = {"model": "tuned", "messages": chat, "stream": False, **more}
        body["options"] = {"num_predict": 8, "num_thread": 1}
        with closing(HTTPConnection(host, timeout=60)) as connection:
            connection.request("POST", "/api/chat", json.dumps(body))
            return json.load(connection.getresponse())

    def create(folder):
        subprocess.run(
            ["ollama", "create", "tuned", "-f", folder / "Modelfile"], check=True, **quiet
        )
        return ask

    with subprocess.Popen(["ollama", "serve"], **quiet) as server:
        while subprocess.run(["ollama", "list"], **quiet).returncode and server.poll() is None:
            time.sleep(0.1)
        yield create
        server.terminate()


@pytest.mark.model
@pytest.mark.parametrize("name", ["smollm2", "qwen3", "llama3_1", "gemma3", "mistral"])
def test_ollama_prompts_as_the_template_does(ollama, tmp_path, name):
    template = Path(trl.__file__).with_name("chat_templates").joinpath(f"{name}.jinja").read_text()
    variables = {"enable_thinking": False, "bos_token": '"""\\\u3000{{'}
    base = llama(tmp_path, vocab_size=49152)
    ask = ollama(saved(base, tokenizer=SMOLLM, template=template, template_vars=variables))
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM, chat_template=template)
    for chat in CHATS:
        options = {"tokenize": False, "add_generation_prompt": True, **variables}
        prompt = ask(chat, _debug_render_only=True)["_debug_info"]["rendered_template"]
        assert prompt == tokenizer.apply_chat_template(chat, **options)


@pytest.mark.model
def test_ollama_cuts_words_as_a_tokenizer_with_gpt2s_rule_does(ollama, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM)
    rows = tokenizer.apply_chat_template(CHATS, add_generation_prompt=True)["input_ids"]
    ask = ollama(saved(llama(tmp_path, vocab_size=len(tokenizer)), rows, tokenizer=SMOLLM))
    assert [ask(chat)["prompt_eval_count"] for chat in CHATS] == list(map(len, rows))


def test_ollama_reads_a_sentencepiece_vocabulary_and_adds_one_bos(ollama, data, tmp_path):
    template = "{{ bos_token }}.{% for m in messages %} [{{ m.role }}] {{ m.content }}{% endfor %}"
    source, base = data / "tokenizers/mistral_v1/tokenizer.model", llama(tmp_path, vocab_size=32000)
    (folder := tmp_path / "tokenizer").mkdir()
    shutil.copy(source, folder)
    transformers.LlamaTokenizer.from_pretrained(folder, add_bos_token=True).save_pretrained(folder)
    out = saved(base, tokenizer=folder, template=template)
    ask, tokenizer = ollama(out), transformers.AutoTokenizer.from_pretrained(out)
    rows = tokenizer.apply_chat_template(CHATS, add_generation_prompt=True)["input_ids"]
    assert [ask(chat)["prompt_eval_count"] for chat in CHATS] == list(map(len, rows))
