import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mock_server import last

import synth
from synth.curate.selection.choosing import choose

SUBJECTS = ["bake bread", "tune guitar", "prune roses"]


def row(prompt, **columns):
    return {"prompt": prompt, "output": "Like so.", **columns}


def prompts(run):
    return [example.prompt for example in run.records()]


def test_the_best_are_kept_in_input_order_and_every_row_is_counted(tmp_path):
    scores = [3, "4.5", None, 1, 5, "n/a"]
    rows = [row(f"q{at}", Score=score) for at, score in enumerate(scores)]
    run = synth.select(rows, n=2, out=tmp_path / "a")
    assert prompts(run) == ["q1", "q4"]
    assert (run.manifest.counts.unused, run.manifest.counts.reasons) == (2, {"no_score": 2})
    assert "Chosen: mean score 4.75" in str(run)
    assert "As many at random: mean score" in str(run)
    assert prompts(synth.select(rows, n=1, lowest=True, out=tmp_path / "a")) == ["q3"]
    assert "ran out" in str(synth.select(rows, n=9, out=tmp_path / "a"))


def test_ties_do_not_go_to_the_first_file_and_sources_can_be_balanced(tmp_path):
    for name, count in (("a", 300), ("b", 100)):
        lines = (json.dumps(row(f"{name}{at}", score=5)) for at in range(count))
        (tmp_path / f"{name}.jsonl").write_text("\n".join(lines))
    files = str(tmp_path / "*.jsonl")
    plain = synth.select(files, n=100, out=tmp_path / "run")
    assert 10 < sum(text[0] == "b" for text in prompts(plain)) < 40
    even = synth.select(files, n=100, balance="source", out=tmp_path / "run")
    assert Counter(text[0] for text in prompts(even)) == {"a": 50, "b": 50}


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), min_size=1), st.integers(1, 30))
def test_groups_are_as_even_as_they_can_be_and_give_their_best(rows, n):
    groups, is_fine = map(np.array, zip(*rows, strict=True))
    chosen = choose(np.arange(len(rows)), groups, n, lambda places: is_fine[places])
    assert len(chosen) == min(n, is_fine.sum())
    counts = np.bincount(groups[chosen], minlength=4)
    for group in range(4):
        available = np.flatnonzero((groups == group) & is_fine)
        assert sorted(chosen[groups[chosen] == group]) == list(available[: counts[group]])
        assert counts[group] == len(available) or counts[group] >= counts.max() - 1


@pytest.fixture
def clustered(tmp_path):
    """60, 20 and 10 rows on three subjects, the commonest scoring best."""
    rng, subjects = np.random.default_rng(0), np.repeat([0, 1, 2], [60, 20, 10])
    vectors = 6 * np.eye(64)[subjects] + rng.standard_normal((90, 64)) / 2
    vectors[1] = vectors[0] * 3
    np.save(tmp_path / "v.npy", vectors)
    rows = [row(f"How to {SUBJECTS[x]}?", score=-at) for at, x in enumerate(subjects)]
    return {"source": rows, "vectors": tmp_path / "v.npy", "out": tmp_path / "run", "n": 36}


def test_topics_are_found_named_and_balanced_and_repeats_passed_over(clustered):
    run = synth.select(**clustered, balance="topic", topics=3, diverse=True)
    topics = Counter(example.meta.extra["topic"] for example in run.records())
    assert topics == {"bake, bread": 13, "guitar, tune": 13, "prune, roses": 10}
    (repeat,) = run.rejections()
    assert repeat.record.meta.extra["score"] == -1
    assert repeat.detail.startswith(f"cosine 1.000 with {next(run.records()).id}: ")


def test_the_model_names_topics_once(clustered, serve):
    server = serve(lambda body: "Baking." if "bread" in last(body) else "Hobbies")
    options = {"balance": "topic", "topics": 3, "model": synth.Model(base_url=server.url)}
    for _ in range(2):
        run = synth.select(**clustered, **options, name_topics=True)
    assert set(run.manifest.stats["groups"]) == {"Baking", "Hobbies", "Hobbies 2"}
    assert len(server.requests) == run.manifest.usage.requests == 3


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"by": "scor"}, "Did you mean 'score'"),
        ({"balance": "sorce", "vectors": None}, "Did you mean 'source'"),
        ({"by": ["score", "length"]}, "below 0"),
        ({"source": [row("q", score=1)], "diverse": True}, "90 vectors, and the input 1"),
        ({"source": [row("q")]}, "filter --judge"),
        ({"topics": 4}, "need --balance topic"),
    ],
)
def test_mistakes_are_named(clustered, options, says):
    with pytest.raises(synth.SynthError, match=says):
        synth.select(**clustered | options)


@pytest.mark.model
def test_real_embeddings_part_subjects_across_languages_and_are_kept(tmp_path, monkeypatch):
    food = [
        "How do I bake bread?",
        "Give me a soup recipe.",
        "怎么做红烧肉？",
        "How long do eggs boil?",
    ]
    code = ["Sort a list in Python.", "如何用 Java 反转字符串？"]
    options = {"n": 4, "by": "random", "balance": "topic", "topics": 2, "out": tmp_path}
    rows = list(map(row, food + code))
    assert prompts(synth.select(rows, **options))[2:] == code
    monkeypatch.setattr("synth.text.meanings.Embedder", None)
    assert synth.select(rows, **options | {"n": 2}).kept == 2
