import random
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from synth.io.examples.example_reader import read_examples
from synth.text import rouge_pool
from synth.text.rouge_pool import MAX_TOKENS, Match, RougePool, rouge_l
from synth.text.words import tokens

ORACLE = RougeScorer(["rougeL"])
sentences = st.lists(st.sampled_from("abcdef"), min_size=1, max_size=24).map(" ".join)


def oracle(a, b):
    return Fraction(ORACLE.score(a, b)["rougeL"].fmeasure).limit_denominator(10_000)


def assert_as_a_scan(texts, threshold, score):
    pool, kept = RougePool(threshold), []
    for key, text in enumerate(texts):
        best, other = max(((score(text, texts[at]), -at) for at in kept), default=(0, 0))
        expected = Match(str(-other), float(best)) if best > Fraction(str(threshold)) else None
        assert pool.match(text) == expected
        assert pool.admit(text, str(key)) == expected
        if expected is None:
            kept.append(key)
    assert len(pool) == len(kept)


@given(st.text(st.characters(codec="ascii")), st.text("ab cD,1_'"))
def test_scores_are_rouge_scores_on_ascii(a, b):
    assert rouge_l(f"x {a}{b}", b) == pytest.approx(float(oracle(f"x {a}{b}", b)))


@settings(max_examples=150)
@given(st.lists(sentences, max_size=15), st.sampled_from([0, 0.3, 0.5, 0.7, 0.75, 0.9, 1]))
def test_the_pool_decides_as_rouge_score_does(texts, threshold):
    assert_as_a_scan(texts, threshold, oracle)


def fast_score(a, b):
    return Fraction(rouge_l(a, b)).limit_denominator(10_000)


@pytest.mark.parametrize("length", [20, 255, 700])
def test_edited_copies_around_the_threshold(length):
    draw = random.Random(length)
    base = [f"w{draw.randrange(length)}" for _ in range(length)]
    texts = []
    for _ in range(40):
        keep, add = draw.uniform(0.5, 1), draw.uniform(0, 0.6)
        words = [
            w + f" n{draw.random()}"[:8].replace(".", "") * (draw.random() < add) for w in base
        ]
        texts.append(" ".join(word for word in words if draw.random() < keep))
    assert_as_a_scan(texts, 0.7, fast_score)


def test_real_chinese_instructions(data):
    examples = read_examples(data / "instructions/alpaca_zh.jsonl.gz")
    assert_as_a_scan([next(examples).prompt for _ in range(300)], 0.6, fast_score)


def test_a_tie_is_kept():
    pool = RougePool()
    pool.add("a b c d e f g h i j", "first")
    assert pool.match("a b c d e f g x y z") is None
    assert pool.match("a b c d e f g h y z") == ("first", 0.8)


def test_tokens_by_script():
    assert tokens("用Ｐｙｔｈｏｎ写 Café, привет") == ["用", "python", "写", "café", "привет"]
    assert rouge_l("如何申请退货", "如何申请换货") == pytest.approx(5 / 6)


def test_texts_without_tokens_match_only_their_equals():
    pool = RougePool()
    found = [pool.admit(text, text) for text in ["???", "🙂", "", "??? ", ""]]
    assert found == [None, None, None, ("???", 1), ("", 1)]


def test_huge_texts_match_only_their_equals():
    pool, text = RougePool(), "word " * (MAX_TOKENS + 1)
    assert pool.admit(text, "huge") is None
    assert pool.match(text.upper()) == ("huge", 1)
    assert pool.match(text + "more") is None


def test_more_distinct_words_than_characters():
    pool = RougePool()
    pool.add("a b c d e", "old")
    pool._ids.update(dict.fromkeys(range(0x110000), 0))
    pool.add("v w x y z", "new")
    assert isinstance(rouge_pool._packed([pool._ids["z"]]), list)
    assert pool.match("a b c d z") == ("old", 0.8)
    assert pool.match("a w x y z") == ("new", 0.8)


@pytest.mark.parametrize("count", [3, 4, 7])
def test_texts_from_one_template(monkeypatch, count):
    monkeypatch.setattr("synth.text.rouge_pool._SHORT_LIST", 5)
    draw = random.Random(count)
    numbers = (draw.choices(range(40 * count), k=count + n % 2) for n in range(300))
    assert_as_a_scan([f"Sort these numbers: {some}" for some in numbers], 0.7, fast_score)
