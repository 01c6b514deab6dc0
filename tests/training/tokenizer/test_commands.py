import json
import random

import pyarrow.parquet
import pytest
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from synth.io.tokenizers import load_tokenizer
from synth.training.tokenizer.inspect import inspect_tokenizer

ENGLISH = "the kettle boils water and then stops , so rinse its filter every 12 days . Never"
CHINESE = "水壶 烧开 以后 自动 断电 ， 请 定期 清洗 滤网 。 不要 空烧 保持 底座 干燥"
MIXED = "Never rinse the kettle.\n  水壶烧开以后自动断电，请定期清洗滤网。 12 days\n"
LOSSLESS = [
    "byte-bpe",
    "bpe",
    "unigram",
    "char",
    "bpe --byte-fallback",
    "unigram --byte-fallback",
    "sentencepiece",
    "sentencepiece --byte-fallback",
    "sentencepiece --model-type bpe --byte-fallback",
    "sentencepiece --model-type char",
]
BY_WORD = ["wordpiece", "wordpiece --score likelihood", "word", "sentencepiece --model-type word"]


def sentences(words, space, seed=0):
    rng = random.Random(seed)
    return "".join(space.join(rng.choices(words.split(), k=12)) + "\n" for _ in range(200))


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("texts")
    (folder / "en.txt").write_text(sentences(ENGLISH, " "), encoding="utf-8")
    (folder / "zh.txt").write_text(sentences(CHINESE, ""), encoding="utf-8")
    return folder


@pytest.fixture
def train(cli, tmp_path):
    def run(source, algorithm, *more):
        words = ["--vocab-size", 450, "--algorithm", *algorithm.split(), *more]
        status, _, error = cli("tokenizer", "train", source, "--out", tmp_path / "made", *words)
        assert status == 0, error
        return tmp_path / "made"

    return run


@pytest.mark.parametrize("algorithm", LOSSLESS + BY_WORD)
@pytest.mark.slow
def test_a_trained_tokenizer_loads_and_encodes_chats(algorithm, texts, train, cli, tmp_path):
    folder = train(texts, algorithm, "--chat", "--reserved-tokens", "<tool>")
    loaded = AutoTokenizer.from_pretrained(folder)
    assert len(loaded) <= 450
    assert loaded.tokenize("水<tool>壶")[1] == "<tool>"
    for text in [MIXED, "unseen Ω 😀 龘龘 kettle\t!", " the  water ", ""]:
        if "sentencepiece" in algorithm:
            expected = SentencePieceProcessor(str(folder / "tokenizer.model")).encode(text)
        else:
            library = Tokenizer.from_file(str(folder / "tokenizer.json"))
            expected = library.encode(text, add_special_tokens=False).ids
        assert loaded.encode(text, add_special_tokens=False) == expected
    exact = MIXED if algorithm in LOSSLESS else "the kettle stops水壶烧开以后，自动断电。"
    exact += "Ω😀龘" if "byte" in algorithm else ""
    assert loaded.decode(loaded.encode(exact), skip_special_tokens=True) == exact

    chats = tmp_path / "chats.jsonl"
    chats.write_text(json.dumps({"instruction": "the kettle", "output": "水壶自动断电。"}))
    status, _, error = cli("encode", chats, "--tokenizer", folder, "--out", tmp_path / "encoded")
    assert status == 0, error
    (row,) = pyarrow.parquet.read_table(tmp_path / "encoded/data.parquet").to_pylist()
    trained = loaded.decode([label for label in row["labels"] if label != -100])
    assert trained == "水壶自动断电。<|im_end|>"


@pytest.mark.parametrize("algorithm", ["bpe", "unigram", "wordpiece", "sentencepiece"])
def test_coverage_leaves_rare_characters_out(algorithm, texts, train, tmp_path):
    (tmp_path / "a.txt").write_text(sentences(CHINESE, "") + "龘", encoding="utf-8")
    for coverage, kept in [(1, True), (0.999, False)]:
        folder = train(tmp_path / "a.txt", algorithm, "--character-coverage", coverage)
        assert ("龘" in AutoTokenizer.from_pretrained(folder).get_vocab()) == kept


@pytest.mark.parametrize(
    ("words", "message"),
    [
        *(
            (f"--algorithm {name} --vocab-size 20", "Raise --vocab-size")
            for name in ["byte-bpe", "bpe", "wordpiece", "unigram", "sentencepiece"]
        ),
        ("--algorithm bpe --score likelihood", "--score needs --algorithm wordpiece"),
        ("--reserved-tokens x", "two characters"),
        ("--chat-template missing.jinja", "missing.jinja"),
    ],
)
def test_what_cannot_be_trained_is_explained(words, message, texts, cli, tmp_path):
    status, _, error = cli("tokenizer", "train", texts, "--out", tmp_path / "x", *words.split())
    assert (status, message in error) == (2, True)


def test_an_input_without_text_is_explained(cli, tmp_path):
    (tmp_path / "a.txt").write_bytes(bytes(range(256)))
    status, _, error = cli("tokenizer", "train", tmp_path / "a.txt", "--out", tmp_path / "x")
    assert (status, "a.txt is not a text file" in error) == (2, True)


def test_inspect_shows_pieces_and_compares(texts, train, cli):
    folder = train(texts / "en.txt", "bpe")
    result = inspect_tokenizer(folder, text="the kettle水", corpus=texts)
    assert result.pieces[str(folder)] == ["the", "▁kettle", "<unk>"]
    english, chinese = result.fits[str(folder)].values()
    assert (english.unknown_rate, english.round_trip, chinese.round_trip) == (0, 1, 0)
    assert english.tokens_per_character < 0.3 < 0.9 < chinese.unknown_rate
    status, shown, _ = cli(
        "tokenizer", "inspect", folder, folder, "--corpus", texts, "--sample-mb", 0.02
    )
    assert (status, shown.count(str(folder)), "sampled from" in shown) == (0, 4, True)


def check_extension(cli, base, source, unseen, out, pieces):
    words = ["--tokenizer", base, "--add", pieces, "--out", out]
    status, _, error = cli("tokenizer", "extend", source, *words)
    assert status == 0, error
    old, new = load_tokenizer(base), AutoTokenizer.from_pretrained(out)
    assert old.get_vocab().items() < new.get_vocab().items()
    assert sorted(new.get_vocab().values()) == list(range(len(old) + pieces))
    assert new(ENGLISH) == old(ENGLISH)
    assert (new.chat_template, new.special_tokens_map) == (
        old.chat_template,
        old.special_tokens_map,
    )
    assert set(new.all_special_ids) == set(old.all_special_ids)
    ids = new.encode(unseen, add_special_tokens=False)
    return new.decode(ids), len(ids) / len(unseen)


@pytest.mark.parametrize(
    "algorithm",
    ["byte-bpe", "bpe", "unigram", "wordpiece", "sentencepiece --model-type bpe --byte-fallback"],
)
def test_extend_keeps_ids_and_shortens_the_new_language(algorithm, texts, train, cli, tmp_path):
    base = AutoTokenizer.from_pretrained(train(texts / "en.txt", algorithm, "--chat"))
    base.add_tokens(["<late>"])  # an id outside the model's own vocabulary
    base.save_pretrained(tmp_path / "base")
    unseen = sentences(CHINESE, "", seed=1).replace("\n", "")
    decoded, rate = check_extension(
        cli, tmp_path / "base", texts / "zh.txt", unseen, tmp_path / "x", 90
    )
    assert decoded == unseen
    assert rate < 0.6


def test_extend_refuses_a_word_model(texts, train, cli, tmp_path):
    words = ["--tokenizer", train(texts, "word"), "--out", tmp_path / "x"]
    status, _, error = cli("tokenizer", "extend", texts, *words)
    assert (status, "can be extended" in error) == (2, True)


@pytest.mark.parametrize(
    "base",
    ["mistral", pytest.param("HuggingFaceTB/SmolLM2-135M-Instruct", marks=pytest.mark.model)],
)
def test_extend_real_tokenizers(base, data, cli, tmp_path):
    base = data / "tokenizers/mistral_v1/tokenizer.model" if base == "mistral" else base
    lines = (data / "prose/zh_xquad.jsonl").read_bytes().splitlines()
    (tmp_path / "a.jsonl").write_bytes(b"\n".join(lines[5:]))
    unseen = "".join(json.loads(line)["text"] for line in lines[:5])
    decoded, rate = check_extension(cli, base, tmp_path / "a.jsonl", unseen, tmp_path / "x", 3000)
    assert decoded == unseen
    assert rate < 0.8 * len(load_tokenizer(base).encode(unseen)) / len(unseen)
