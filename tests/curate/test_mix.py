from collections import Counter

import pytest

import synth
from synth.io.tokenizers import load_tokenizer


@pytest.fixture
def inputs(write):
    return (
        write([f"a {number}" for number in range(100)], "a.jsonl"),
        write([f"b {number} " + "word " * 20 for number in range(30)], "b.jsonl"),
    )


def shares(run):
    return Counter(record.text[0] for record in run.records())


def test_the_largest_mix_without_repeats_is_seeded(cli, inputs, tmp_path):
    words = ["mix", f"{inputs[0]}:2", f"{inputs[1]}:1", "--out"]
    for name, seed in [("one", 1), ("same", 1), ("other", 2)]:
        assert cli(*words, tmp_path / name, "--seed", seed)[0] == 0
    one, same, other = (list(synth.Run(tmp_path / n).records()) for n in ("one", "same", "other"))
    run = synth.Run(tmp_path / "one")
    assert shares(run) == {"a": 60, "b": 30} and run.manifest.counts.unused == 40
    assert one == same != other and len({record.text[0] for record in one[:20]}) == 2


def test_repeats_are_even_and_need_asking_for(inputs, tmp_path):
    with pytest.raises(synth.SynthError, match=r"has 30 rows, and its share is 70.*--repeat"):
        synth.mix(inputs, out=tmp_path / "out", n=141)
    records = list(synth.mix(inputs, out=tmp_path / "out", n=141, repeat=True).records())
    assert len({record.id for record in records}) == 141
    assert set(Counter(r.text for r in records if r.text[0] == "b").values()) == {2, 3}


def test_by_tokens(data, inputs, tmp_path):
    path = data / "tokenizers" / "mistral_v1" / "tokenizer.model"
    run = synth.mix(inputs, out=tmp_path / "out", by="tokens", tokenizer=path, n=600)
    tokenizer, tokens = load_tokenizer(path), Counter()
    for record in run.records():
        tokens[record.text[0]] += len(tokenizer.encode(record.text, add_special_tokens=False))
    assert abs(tokens["a"] - 300) <= 2 and abs(tokens["b"] - 300) <= 13


def test_examples_mix_with_examples_and_with_documents(inputs, write, tmp_path):
    examples = write([{"instruction": f"Q{n}", "output": "A"} for n in range(4)], "e.jsonl")
    run = synth.mix([f"{examples}:75%", f"{examples}:25%"], out=tmp_path / "out", n=4)
    assert [record.answer for record in run.records()] == ["A"] * 4
    run = synth.mix([inputs[0], examples], out=tmp_path / "out")
    assert Counter(map(type, run.records())) == {synth.Example: 4, synth.Document: 4}
    assert run.manifest.outputs["data.jsonl"] == "mixed"


@pytest.mark.parametrize(
    ("chats", "repeat", "taken", "says"),
    [(50, False, 26, "16.7% of the rows."), (9, False, 9, "take 26 rows"), (9, True, 26, "repeat")],
)
def test_every_record_and_a_share_of_general_chats(
    inputs, write, tmp_path, chats, repeat, taken, says
):
    general = write([{"instruction": f"Q{n}", "output": "A"} for n in range(chats)], "g.jsonl")
    run = synth.mix(
        inputs, out=tmp_path / "out", general=general, general_share=1 / 6, repeat=repeat
    )
    assert Counter(map(type, run.records())) == {synth.Document: 130, synth.Example: taken}
    assert run.manifest.counts.unused == max(chats - taken, 0) and says in str(run)


@pytest.mark.parametrize(
    ("text", "lang"), [("The ferry leaves at", "en"), ("渡轮的开船时间是", "zh")]
)
def test_built_in_general_chats_are_in_the_datas_language(write, tmp_path, text, lang):
    documents = write([f"{text} {n}" for n in range(18)], "d.jsonl")
    run = synth.mix(documents, out=tmp_path / "out", general_share=0.1)
    chats = [record for record in run.records() if isinstance(record, synth.Example)]
    assert [chat.meta.source[-8:] for chat in chats] == [f"{lang}.jsonl"] * 2
    assert synth.mix(documents, out=tmp_path / "out", general_share=0).kept == 18
    with pytest.raises(synth.SynthError, match="Leave out weights"):
        synth.mix(f"{documents}:2", out=tmp_path / "out", general_share=0.1)


@pytest.mark.parametrize("weight", ["-1", "nan", "heavy", "0", "0,5"])
def test_bad_weights(cli, inputs, tmp_path, weight):
    status, _, error = cli("mix", f"{inputs[0]}:{weight}", "--out", tmp_path / "out")
    assert status == 2 and "weight" in error


def test_the_summary_explains_repeats_and_an_input_that_gave_nothing(inputs, tmp_path):
    run = synth.mix([f"{inputs[0]}:1000", inputs[1]], out=tmp_path / "out", n=150, repeat=True)
    assert "150 rows, by repeating its 100" in str(run)
    assert "0 of its 30 rows. Its share is under one record" in str(run)
