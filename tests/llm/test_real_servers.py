"""Generation and the judge against servers that are already running. See CONTRIBUTING.md."""

import json
import os

import pytest

import synth

pytestmark = pytest.mark.model


@pytest.fixture(params=["SYNTH_TEST_OLLAMA", "SYNTH_TEST_LLAMA_CPP"])
def model(request):
    if not (served := os.environ.get(request.param)):
        pytest.skip(f"{request.param} is not set")
    name, _, url = served.rpartition("@")
    return synth.Model(
        name=name or None, base_url=url, concurrency=2, temperature=0, max_tokens=100
    )


def test_an_over_long_prompt_is_rejected_and_the_others_are_answered(model, tmp_path):
    stock = " ".join(f"Shelf {n} holds a box of nails, and a tin of paint." for n in range(1500))
    rows = ["What is the capital of France?", f"{stock} Say OK.", "Repeat the word apple."]
    (tmp_path / "in.txt").write_text("\n".join(rows))
    options = {"seeds": tmp_path / "in.txt", "out": tmp_path / "run", "model": model}
    run = synth.generate("respond", **options)
    paris, apple = run.records()
    assert ("Paris" in paris.answer, "apple" in apple.answer.lower()) == (True, True)
    assert run.manifest.counts.reasons == {"prompt_too_long": 1}
    assert synth.generate("respond", **options).manifest.usage.sent == 0


def test_the_judge_reads_probabilities(model, tmp_path):
    rows = [{"instruction": "What is the capital of France?", "output": "It is Paris."}]
    (tmp_path / "in.json").write_text(json.dumps(rows))
    run = synth.filter(
        tmp_path / "in.json", out=tmp_path / "run", judge=True, min_score=1, model=model
    )
    (score,) = (row.meta.extra["answer_score"] for row in run.records())
    assert 1 < score < 5
    assert score != round(score)


def test_a_wrong_address_is_named(model, tmp_path):
    wrong = synth.Model(name=model.name or "any", base_url=f"{model.base_url}/none")
    with pytest.raises(synth.SynthError, match="ends in /v1"):
        synth.generate("self-instruct", out=tmp_path, n=1, model=wrong)
