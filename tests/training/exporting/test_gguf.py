"""`synth export --format gguf`, with each file run in a real llama.cpp."""

import io
import json
import shutil
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from llama_cpp_server import llama_server
from training.tuning.small_models import CHATML, TINY, with_weights, without_weights

import synth

pytestmark = pytest.mark.slow
gguf = pytest.importorskip("gguf")
transformers = pytest.importorskip("transformers")
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = 'Name the colour.\n It\'s "one" word, in C:\\new {{ or }} {% 中文 %}.'
ASKED = ['I\'m "lost" (twice).', "在码头 12345", "What colour is grass?"]


def user(text):
    return [{"role": "user", "content": text}]


def post(url, route, **body):
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request("POST", route, json.dumps(body))
        return json.load(connection.getresponse())


def prompt_tokens(url, chat):
    prompt = post(url, "/apply-template", messages=chat)["prompt"]
    return post(url, "/tokenize", content=prompt, add_special=True)["tokens"]


def own_tokens(folder, chat):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]


def fields(file):
    return {name: field.contents() for name, field in gguf.GGUFReader(file).fields.items()}


def sentencepiece_llama(folder):
    """Random weights, and a vocabulary to which the chat's markers were added afterwards."""
    import sentencepiece

    with_weights(folder, transformers.LlamaConfig(**TINY | {"vocab_size": 302}, eos_token_id=2))
    for file in [*folder.glob("tokenizer*"), folder / "chat_template.jinja"]:
        file.unlink()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*ASKED, "system user assistant green"]),
        model_writer=(vocabulary := io.BytesIO()),
        vocab_size=300,
        model_type="bpe",
        byte_fallback=True,
        minloglevel=2,
    )
    (folder / "tokenizer.model").write_bytes(vocabulary.getvalue())
    tokenizer = transformers.LlamaTokenizer.from_pretrained(folder, chat_template=CHATML)
    tokenizer.add_special_tokens({"extra_special_tokens": ["<|im_start|>", "<|im_end|>"]})
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    """A recipe's folder, which trains under a system prompt and exports the result."""
    home = tmp_path_factory.mktemp("recipe")
    rows = [{"system": SYSTEM, "instruction": text, "output": "green"} for text in ASKED]
    steps = [
        {"command": "train", "model": str(sentencepiece_llama(home / "base")), "epochs": 1},
        {"command": "export", "source": "train", "format": "gguf", "out": "My model.gguf"},
    ]
    (home / "recipe.yaml").write_text(json.dumps({"steps": steps}))
    return synth.run(home / "recipe.yaml", input=rows, out=home / "run").path


def test_a_step_writes_the_model_with_its_markers_stop_and_system_prompt(recipe):
    file, tuned = recipe / "steps/export/My model.gguf", recipe / "steps/train"
    held = fields(file)
    assert held["tokenizer.ggml.tokens"][300:] == ["<|im_start|>", "<|im_end|>"]
    assert held["tokenizer.ggml.token_type"][300:] == [gguf.TokenType.CONTROL] * 2
    assert (held["tokenizer.ggml.eos_token_id"], held["tokenizer.ggml.eot_token_id"]) == (301, 2)
    assert held["general.file_type"] == gguf.LlamaFileType.MOSTLY_F16
    assert str(recipe.parent) not in str(held)
    with llama_server(file) as url:
        for given, system in (([], SYSTEM), ([{"role": "system", "content": "Hi."}], "Hi.")):
            prompt = post(url, "/apply-template", messages=[*given, *user("Go")])["prompt"]
            assert prompt.startswith(f"<|im_start|>system\n{system}<|im_end|>\n<|im_start|>user")
        chat = [{"role": "system", "content": "Hi."}, *user(ASKED[0])]
        assert prompt_tokens(url, chat) == own_tokens(tuned, chat)
    for folder, weights in ((file.parent, "./My model.gguf"), (tuned, ".")):
        text = (folder / "Modelfile").read_text("utf-8")
        assert f"FROM {weights}\n" in text and 'PARAMETER stop "<|im_end|>"' in text
        assert text.endswith(f'SYSTEM """{SYSTEM}"""\n')
    assert {path.name for path in file.parent.iterdir()} == {file.name, "Modelfile"}


def test_a_recipes_folder_stands_for_its_model_and_keeps_its_modelfile(recipe, cli, tmp_path):
    run = shutil.copytree(recipe, tmp_path / "run")
    tuned = run / "steps/train"
    own = (tuned / "Modelfile").read_bytes()
    status, out, err = cli(
        "export", run, "--format", "gguf", "--quantize", "--out", tuned / "A b.gguf"
    )
    assert status == 0, err
    assert fields(tuned / "A b.gguf")["general.file_type"] == gguf.LlamaFileType.MOSTLY_Q8_0
    assert (tuned / "Modelfile").read_bytes() == own
    assert "FROM ./A b.gguf\n" in (tuned / "A b.Modelfile").read_text("utf-8")
    assert f"llama-server --jinja -m '{tuned}/A b.gguf'" in out
    assert f"ollama create a-b -f '{tuned}/A b.Modelfile'" in out
    assert f"vllm serve {tuned}\n" in out and "system prompt" in out and "no history" in out


def test_chat_prompts_a_recipes_model_as_it_was_trained(recipe, cli, serve, monkeypatch):
    """The folder is served here, so that the requests can be read."""
    server = serve(lambda _: "green")
    monkeypatch.setattr("sys.stdin", io.StringIO("Grass?\nSky?\n"))
    cli("chat", "--model", recipe / "steps/train", "--base-url", server.url)
    assert server.requests[-1]["messages"] == [{"role": "system", "content": SYSTEM}, *user("Sky?")]
    monkeypatch.setattr("sys.stdin", io.StringIO("Grass?\n"))
    _, out, _ = cli(
        "chat", "--base-url", server.url, "--max-tokens", 2, "--against", recipe, recipe
    )
    assert list(json.loads(out)) == ["mock", str(recipe), f"{recipe} (against 2)"]


def test_a_failure_leaves_the_earlier_files(recipe, tmp_path):
    out = shutil.copytree(recipe / "steps/export", tmp_path / "out")
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    weights = shutil.copytree(recipe / "steps/train", tmp_path / "cut") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1000])
    with pytest.raises(synth.SynthError, match=r"Cannot convert .*cut .*files are whole"):
        synth.export(weights.parent, format="gguf", out=out / "My model.gguf")
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.parametrize(
    ("architecture", "says"),
    [
        ("OPTForCausalLM", "does not know the architecture OPTForCausalLM"),
        ("BertModel", "is a BertModel, which is no language model"),
        ("LlamaForCausalLM", "does not know the tokenizer"),
    ],
)
def test_what_llama_cpp_cannot_run_is_refused(tmp_path, architecture, says):
    file = with_weights(tmp_path / "model", transformers.LlamaConfig(**TINY)) / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"architectures": [architecture]}))
    with pytest.raises(synth.SynthError, match=says):
        synth.export(file.parent, format="gguf", out=tmp_path / "out/model.gguf")
    assert list((tmp_path / "out").iterdir()) == []


def test_a_models_own_code_never_runs(tmp_path, monkeypatch):
    """The converter trusts the code of some architectures, and GLM is one."""
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    config = transformers.Glm4Config(**TINY, pad_token_id=0, eos_token_id=2)
    folder = with_weights(tmp_path / "model", config)
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"auto_map": {"AutoConfig": "own.Config", "AutoTokenizer": ["own.Words", "own.Words"]}}
    for file in (folder / "config.json", folder / "tokenizer_config.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | own))
    with pytest.raises(synth.SynthError, match="does not know the tokenizer"):
        synth.export(folder, format="gguf", out=tmp_path / "model.gguf")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("other", "wanted"),
    [
        ({"system": "A."}, ("A.", True)),
        ({"system": "B."}, ("", True)),
        ({}, ("", True)),
        ({"system": "A.", "history": [["Hi.", "Hello."]]}, ("A.", False)),
    ],
)
def test_only_what_every_row_shares_is_kept(rows_file, tmp_path, other, wanted):
    from synth.training.tuning.train_rows import trained_on

    row = {"instruction": "Why?", "output": "So."}
    rows = rows_file(row | {"system": "A."}, row | other)
    assert trained_on(synth.encode(rows, tokenizer=SMOLLM, out=tmp_path / "run"))[:2] == wanted


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("model --format messages --out a.json", "model is a model, and --format messages is for"),
        ("model --format gguf --out a.json", "--out takes a .gguf file"),
        ("model model --format gguf --out a.gguf", "takes one model's folder"),
        ("in.jsonl --format gguf --out a.gguf", "in.jsonl holds no model"),
        ("rows --format gguf --out a.gguf", "rows holds no model"),
        ("in.jsonl --format messages --quantize --out a.json", "--quantize is for --format gguf"),
        ("adapter --format gguf --out a.gguf", "adapter is an adapter alone"),
        ("bare --format gguf --out a.gguf", "bare has a config.json, and no weights"),
        ("Qwen/Qwen3-0.6B --format gguf --out a.gguf", "Qwen/Qwen3-0.6B does not exist"),
    ],
)
def test_bad_usage_is_named(cli, rows_file, tmp_path, monkeypatch, words, says):
    monkeypatch.chdir(tmp_path)
    synth.dedup(rows_file({"instruction": "Why?", "output": "So."}), out="rows")
    for name in ("model", "bare"):
        without_weights(tmp_path / name, {"model_type": "llama"})
    (tmp_path / "bare/model.safetensors").unlink()
    (tmp_path / "adapter").mkdir()
    (tmp_path / "adapter/adapter_config.json").write_text("{}")
    status, _, err = cli("export", *words.split())
    assert (status, says in err) == (2, True), err
    assert not list(tmp_path.glob("a.*"))


def test_an_unfinished_recipe_gives_no_earlier_model(recipe, tmp_path):
    file = shutil.copytree(recipe, tmp_path / "run") / "manifest.json"
    file.write_text(file.read_text("utf-8").replace('"done"', '"stopped"'), "utf-8")
    with pytest.raises(synth.SynthError, match="is unfinished"):
        synth.export(file.parent, format="gguf", out=tmp_path / "model.gguf")


@pytest.mark.model
def test_llama_cpp_answers_as_the_folder_does(tmp_path):
    from huggingface_hub import hf_hub_download

    for name in ("model.safetensors", "tokenizer.json", "tokenizer_config.json", "config.json"):
        folder = Path(hf_hub_download(SMOLLM, name)).parent
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    exported = synth.export(folder, format="gguf", out=tmp_path / "smol.gguf")
    with llama_server(exported) as url:
        for chat in map(user, ASKED):
            assert prompt_tokens(url, chat) == own_tokens(folder, chat)
        for chat in map(user, ["What is the capital of France?", "Translate 'cat' into French."]):
            given = tokenizer.apply_chat_template(
                chat, add_generation_prompt=True, return_tensors="pt"
            )
            length = given["input_ids"].shape[1]
            written = model.generate(**given, max_new_tokens=24, do_sample=False)[0, length:]
            served = post(url, "/v1/chat/completions", messages=chat, max_tokens=24)
            said = served["choices"][0]["message"]["content"]
            assert said == tokenizer.decode(written, skip_special_tokens=True)
            assert served["usage"]["total_tokens"] == length + len(written)
