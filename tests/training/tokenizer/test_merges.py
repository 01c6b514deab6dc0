"""The textbook examples, and the incremental counts against a full recount."""

import math
import re
from collections import Counter
from itertools import islice, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models

from synth.training.tokenizer.inspect import inspect_tokenizer
from synth.training.tokenizer.merges import learn_merges
from synth.training.tokenizer.train_tokenizer import train_tokenizer
from synth.training.tokenizer.vocabulary_options import Vocabulary

LOW = {"low": 5, "lower": 2, "newest": 6, "widest": 3}
HUG = {"hug": 10, "pug": 5, "pun": 12, "bun": 4, "hugs": 5}


@pytest.fixture
def learned(tmp_path):
    """The pieces that `train` learns from the words, in the order of their ids."""

    def train(words, **options):
        (tmp_path / "a.txt").write_text("".join(f"{word}\n" * n for word, n in words.items()))
        train_tokenizer(tmp_path / "a.txt", out=tmp_path / "out", vocabulary=Vocabulary(**options))
        ids = Tokenizer.from_file(str(tmp_path / "out/tokenizer.json")).get_vocab()
        return [piece for piece in sorted(ids, key=ids.get) if piece[0] not in "<[\n"]

    return train


def merged(pieces):
    return [piece for piece in pieces if len(piece.removeprefix("##")) > 1]


def inspected(model, text, tmp_path):
    Tokenizer(model).save(str(tmp_path / "tokenizer.json"))
    return inspect_tokenizer(tmp_path / "tokenizer.json", text=text)


def test_bpe_example(learned):
    merges = learn_merges(([*word, "</w>"], count) for word, count in LOW.items())
    assert " ".join(merge.piece for merge in islice(merges, 12)) == (
        "es est est</w> lo low ne new newest</w> low</w> wi wid widest</w>"
    )
    # The library has no end mark here, and breaks the later ties otherwise.
    pieces = merged(learned(LOW, algorithm="bpe", vocab_size=100))
    assert pieces[:4] == ["es", "est", "lo", "low"]
    assert {"newest", "widest", "lower"} <= set(pieces)


def test_wordpiece_example(learned, tmp_path):
    spelled = [([word[0], *(f"##{x}" for x in word[1:])], n) for word, n in HUG.items()]
    first, second = islice(learn_merges(spelled, likelihood=True, prefix="##"), 2)
    assert (first.left, first.right, first.score, second.score) == ("##g", "##s", 1 / 20, 1 / 36)
    pieces = learned(HUG, algorithm="wordpiece", score="likelihood", vocab_size=19)
    assert merged(pieces) == ["##gs", "hu", "hugs"]
    assert merged(learned(HUG, algorithm="wordpiece", vocab_size=19))[0] == "##ug"

    names = ["[UNK]", "b", "h", "p", "##g", "##n", "##s", "##u", "##gs", "hu", "hug"]
    model = models.WordPiece({name: number for number, name in enumerate(names)})
    assert list(inspected(model, "hugs", tmp_path).pieces.values()) == [["hug", "##s"]]


def test_unigram_example(learned, tmp_path):
    strict = {w[a:b] for w in HUG for b in range(len(w) + 1) for a in range(b) if w[a:b] != w}
    counts = {x: sum(n * word.count(x) for word, n in HUG.items()) for x in sorted(strict)}
    assert sum(counts.values()) == 210
    model = models.Unigram([(piece, math.log(n / 210)) for piece, n in counts.items()])
    best = {"hug": 0.071428, "pug": 0.007710, "pun": 0.006168, "bun": 0.001451, "hugs": 0.001701}
    for word, probability in best.items():
        shown = re.search(r"log probability (\S+)", str(inspected(model, word, tmp_path)))
        assert math.exp(float(shown[1])) == pytest.approx(probability, rel=1e-3)
    pruned = learned(HUG, algorithm="unigram", vocab_size=13)
    assert set("hugpnbs") <= set(pruned) and len(merged(pruned)) == 1


@given(
    st.dictionaries(st.text("abc", min_size=1, max_size=9), st.integers(1, 9), max_size=8),
    st.booleans(),
    st.integers(1, 4),
)
def test_each_merge_is_the_best_by_a_full_recount(counts, likelihood, least):
    words = [(list(word), count) for word, count in counts.items()]

    def scores():
        singles, pairs = Counter(), Counter()
        for symbols, count in words:
            singles.update(symbols * count)
            pairs.update(list(pairwise(symbols)) * count)
        return {
            (a, b): n / (singles[a] * singles[b] if likelihood else 1)
            for (a, b), n in pairs.items()
            if n >= least
        }

    for merge in learn_merges(counts.items(), likelihood=likelihood, min_frequency=least):
        assert merge.score == scores()[merge[:2]] == max(scores().values())
        pair = rf"\b{merge.left} {merge.right}\b"
        words = [(re.sub(pair, merge.piece, " ".join(x)).split(), n) for x, n in words]
    assert not scores()
