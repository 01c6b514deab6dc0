import pytest

import synth

pytestmark = pytest.mark.model
torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS = [
    {"question": "What is the capital of France?", "answer": "Paris"},
    {"question": "Which pier does the Orla ferry leave from?", "answer": "Quillon Wharf"},
]


def save_tiny_model(folder, seed):
    transformers.set_seed(seed)
    sizes = {"num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 64, "head_dim": 16}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.AutoConfig.from_pretrained(SMALL, **sizes, **heads)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(SMALL).save_pretrained(folder)


def test_answers_and_likelihood_agree_with_transformers(write, tmp_path):
    model = synth.Model(name=SMALL, max_tokens=12, engine={"dtype": "float32"})
    run = synth.evaluate(write(ROWS), model=model, out=tmp_path / "run")
    assert run.manifest.stats["scores"][SMALL]["contains"] == 0.5
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL)
    network = transformers.AutoModelForCausalLM.from_pretrained(SMALL, dtype=torch.float32)
    for row, record in zip(ROWS, run.records(), strict=True):
        turns = [{"role": "user", "content": row["question"]}]
        prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
        answer = tokenizer.encode(row["answer"])
        labels = torch.tensor([[-100] * len(prompt) + answer])
        loss = network(torch.tensor([prompt + answer]), labels=labels).loss.item()
        assert record.meta.extra["eval"]["answers"][SMALL]["loss"] == pytest.approx(loss, abs=1e-3)


def test_a_served_model_against_a_folder_that_is_trained_again(score, serve, tmp_path):
    folder, server = tmp_path / "model", serve(lambda body: "Paris")
    flags = ("--against", folder, "--max-tokens", 3)
    save_tiny_model(folder, seed=0)
    scores = score(ROWS, server, *flags).stats["scores"]
    assert {name: x["contains"] for name, x in scores.items()} == {"mock": 0.5, str(folder): 0}
    assert score(ROWS, server, *flags).manifest.usage.sent == 0
    save_tiny_model(folder, seed=1)
    assert "against model" in score(ROWS, server, *flags, status=2)
    assert score(ROWS, server, *flags, "--update").manifest.usage.sent == 2  # the folder's alone


def test_a_base_model_is_asked_in_the_plain_template_and_is_still_no_teacher(write, tmp_path):
    save_tiny_model(folder := tmp_path / "base", seed=0)
    (folder / "chat_template.jinja").unlink()
    model = synth.Model(name=str(folder), max_tokens=3)
    run = synth.evaluate(write(ROWS), model=model, out=tmp_path / "run")
    assert run.kept == 2 and "has no chat template, so it is given the plain one" in str(run)
    with pytest.raises(synth.SynthError, match="Choose an instruct model"):
        synth.generate("respond", seeds=write(ROWS), model=model, out=tmp_path / "rows")
